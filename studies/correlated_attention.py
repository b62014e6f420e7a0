"""Train the attention models of Figures 1 and 3 of Letey et al. (2026), and dissect the softmax.

    python studies/correlated_attention.py        # the stored results; minutes on a large GPU
    python studies/correlated_attention.py --xi 0,2,5,10 --seeds 1 --deep-seeds 0 --device cpu

Runs resume from runs/.
"""

import gc
from collections import defaultdict

import pandas as pd
import torch
import typer

from ice_nb.checks import pick_device
from ice_nb.correlated.asymptotics import effective_length
from ice_nb.correlated.attention import TEST, Trained, held_out, train_attention
from ice_nb.correlated.prompts import Regression, exponential
from ice_nb.studies.mechanism import dissect
from ice_nb.training.results import Experiment

SMOKE = ["--smoke --xi 0,5 --seeds 1 --deep-seeds 1 --device cpu"]
ONE_LAYER = ["linear", "softmax-mlp", "softmax", "linear-merged", "softmax-no-self"]
IN_FIGURE_1 = ["linear", "softmax-mlp"]


def settings(grid: list[float], shortened: bool) -> dict[tuple[float, str], Regression]:
    "The paper's prompts by (xi, query), and independent inputs at the effective length if asked."
    found = {}
    for xi in grid:
        found[xi, "independent"] = Regression(kernel=exponential(xi), query="independent")
        if xi > 0:  # At xi = 0 all three kinds are the same.
            found[xi, "correlated"] = Regression(kernel=exponential(xi), query="correlated")
    for xi in grid:
        if shortened and xi > 0:
            full = found[xi, "independent"]
            length = effective_length(full.length, full.summaries[2], full.noise_var)
            found[xi, "shortened"] = Regression(length=round(length))
    return found


def tables(
    trained: Trained, names: pd.DataFrame, prompts: int, device: torch.device
) -> dict[str, pd.DataFrame]:
    "What is kept of one ensemble. `names` says what each member is."
    keys = list(names.columns)
    curves = names.join(trained.curves.T).query("xi in (0, 5, 10) and query != 'shortened'")
    found = {
        "attention": names.join(trained.scores.drop(columns="seed")),
        "curves": curves.melt(keys, var_name="step", value_name="validation"),
    }
    if names.model[0].startswith("softmax") and names.depth[0] == 1:
        test = held_out(trained.members, 5 * prompts, TEST, device)
        measured, attention = dissect(trained.model, test)
        found["interventions"] = names.join(measured).query("query != 'shortened'")
        by_lag = names.join(pd.DataFrame(attention.numpy()))
        by_lag = by_lag.query("xi in (0, 2, 5, 10) and query != 'shortened'")
        found["lags"] = by_lag.melt(keys, var_name="lag", value_name="weight")
    return found


def mean_over_seeds(table: pd.DataFrame) -> pd.DataFrame:
    "The mean of the last column."
    table = table.drop(columns="seed")
    return table.groupby(list(table.columns[:-1]), as_index=False).mean()


def main(
    xi: str = "0,1,2,3,4,5,6,7,8,9,10",
    seeds: int = 3,
    deep_seeds: int = 2,
    device: str = "auto",
    smoke: bool = False,
) -> None:
    where = pick_device(device)
    run = Experiment(__file__, smoke, device=where, weights=[])
    grid = [float(value) for value in xi.split(",")]
    prompts = 2 if smoke else 4096
    steps = 2 if smoke else 10_000
    # Deep models are large, so each of their seeds is an ensemble of its own.
    jobs = [(model, 1, list(range(seeds))) for model in ONE_LAYER]
    jobs += [("softmax-mlp", 4, [seed]) for seed in range(deep_seeds)]

    kept = defaultdict(list)
    seconds = {}
    for model, depth, these in jobs:
        gc.collect()  # Free the last ensemble's prompts, which fill gigabytes.
        chosen = settings(grid, shortened=depth == 1 and model in IN_FIGURE_1)
        trained = train_attention(
            list(chosen.values()),
            model,
            depth,
            seeds=these,
            prompts=prompts,
            steps=steps,
            validate_every=128 if depth == 1 else 256,
            device=where,
            progress=False,
            bfloat16=depth > 1 and where.type == "cuda",
            run_dir=run.folder / f"{model}-{depth}-{these[0]}",
        )
        members = [
            (model, depth, *key, regression.length, seed)
            for seed in these
            for key, regression in chosen.items()
        ]
        names = pd.DataFrame(members, columns=["model", "depth", "xi", "query", "length", "seed"])
        for name, table in tables(trained, names, prompts, where).items():
            kept[name].append(table)
        job = f"{model}, depth {depth}, seeds {these}"
        seconds[job] = trained.metrics.seconds.iloc[-1]
        print(f"{job}: mean error {trained.scores.error.mean():.3f}", flush=True)

    for name, parts in kept.items():
        table = pd.concat(parts)
        if name in ("curves", "lags"):  # The mean is enough to draw.
            table = mean_over_seeds(table)
        details = {"prompts": prompts, "steps": steps, "training_seconds": seconds}
        run.write(f"correlated_{name}", table, **details)


if __name__ == "__main__":
    typer.run(main)
