"""One run of reduced linear attention, as in Figure 1 of Letey et al. (2026), and two slower ways.

    python benchmarks/correlated.py

The rivals sample 4,096 whole training prompts and 8,192 test prompts, the smaller of the paper's
two test sizes. They get single precision, batches that fit the cache and our own solvers, so the
ratio measures sampling and scoring alone.
"""

from functools import partial

import pandas as pd
import torch
import typer
from timing import seconds

from ice_nb.checks import generator
from ice_nb.correlated import Regression, exponential, risk, train_reduced
from ice_nb.correlated.reduced import Features, direct_solution, features, iterative_solution
from ice_nb.training.results import Experiment

TASKS = 320
BATCH = 64  # Prompts that fit the cache


def ours(regression: Regression, prompts: int) -> float:
    return risk(regression, train_reduced(regression, prompts, TASKS, seed=0))


def whole_prompts(regression: Regression, prompts: int, direct: bool) -> float:
    rng = generator(0)

    def draw(count: int, pool: torch.Tensor | None) -> Features:
        batches = [features(regression.sample(BATCH, rng, pool)) for _ in range(count // BATCH)]
        fields = zip(*batches, strict=True)
        return Features(*map(torch.cat, fields))

    training = draw(prompts, regression.pool(TASKS, rng))
    test = draw(2 * prompts, None)
    weights = direct_solution(training) if direct else iterative_solution(regression, training)
    return (test.predict(weights) - test.label).square().mean().item()


def main(smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    regression = Regression(kernel=exponential(5), query="correlated")
    prompts = 4096
    budget = 3.0
    if smoke:
        regression = Regression(4, 16, exponential(5), "correlated")
        prompts = BATCH
        budget = 0.0
    our_seconds = seconds(partial(ours, regression, prompts), budget)
    rows = []
    for solver, direct in [("conjugate gradients", False), ("direct solve", True)]:
        rival_seconds = seconds(partial(whole_prompts, regression, prompts, direct), budget)
        rows.append(
            {
                "work": "Reduced linear attention, Figure 1",
                "rival": f"whole prompts, {solver}",
                "unit": "point",
                "our_seconds": our_seconds,
                "rival_seconds": rival_seconds,
                "times_faster": rival_seconds / our_seconds,
            }
        )
    table = pd.DataFrame(rows)
    run.write("speed_correlated", table)
    print(table.to_string())


if __name__ == "__main__":
    typer.run(main)
