"""The simple predictors that bracket trained attention, at the sizes of the regression paper.

    python studies/correlated_probes.py        # about a minute on one core

They get the training budget of Figure 1 of Letey et al. (2026).
"""

from itertools import product

import pandas as pd
import typer

from ice_nb.checks import generator
from ice_nb.correlated.probes import bayes_floor, last_label_risk, positional_linear, smoother
from ice_nb.correlated.prompts import Regression, exponential
from ice_nb.correlated.reduced import best_weights, risk
from ice_nb.training.results import Experiment

TASKS = 320


def measure(regression: Regression, prompts: int, seed: int) -> dict[str, float]:
    "The error of each predictor, fitted to `prompts` prompts and tested on five times as many."
    test = regression.sample(5 * prompts, generator(seed, 2))
    rng = generator(seed, 1)
    training = regression.sample(prompts, rng, regression.pool(TASKS, rng))
    predictions = {
        "Smoother": smoother(training, test),
        "Smoother without self": smoother(training, test, attend_self=False),
        "Positional linear": positional_linear(training, test),
    }
    formulas = {
        "Bayes floor": bayes_floor(regression),
        "Last label": last_label_risk(regression),
        "Best reduced linear": risk(regression, best_weights(regression)),
    }
    return formulas | {
        name: (found - test.label).square().mean().item() for name, found in predictions.items()
    }


def main(smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    prompts = 64 if smoke else 4096
    grid = [2] if smoke else [0, 1, 2, 3, 5, 7, 10]
    rows = []
    for xi, query, seed in product(grid, ["independent", "correlated"], range(3)):
        regression = Regression(kernel=exponential(xi), query=query)
        for probe, error in measure(regression, prompts, seed).items():
            rows.append({"xi": xi, "query": query, "seed": seed, "probe": probe, "error": error})
    run.write("correlated_probes", pd.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
