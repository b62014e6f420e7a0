"""Reduced linear attention at the sizes of Figures 1 and 2 of Letey et al. (2026).

    python studies/correlated_reduced.py --workers 8        # the stored results
    python studies/correlated_reduced.py --dims 16,32       # about a minute on one core

Each finished point of Figure 2 is kept under runs/, so a run that is stopped resumes.
"""

import multiprocessing
from collections.abc import Callable
from itertools import product, starmap
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer

from ice_nb.checks import generator
from ice_nb.correlated.prompts import Regression, exponential, power_law
from ice_nb.correlated.reduced import risk, sample_features, train_reduced
from ice_nb.storage import atomic
from ice_nb.training.results import Experiment

SMOKE = ["--smoke --dims 4"]
FAMILIES = {"exponential": exponential, "power_law": power_law}
# The authors' whole-number effective lengths for xi = 0 to 10
SHORTENED = [128, 98, 60, 42, 32, 26, 22, 19, 17, 15, 14]
# The authors' exponents: those of strong kernels, then those of weak ones
GAMMAS = [0.01, 0.02, 0.04, 0.08, 0.16, 0.3, 0.45, 0.5]
GAMMAS += [0.6, 0.75, 0.9, 1, 1.2, 1.7, 2.5, 4, 6.5, 10, 20, 50]


def figure_1(xi: int, query: str, runs: int) -> pd.DataFrame:
    "The exact risk of `runs` trained models."
    if query == "shortened":  # Independent inputs, at the effective length
        regression = Regression(32, SHORTENED[xi])
    else:
        regression = Regression(32, 128, exponential(xi), query)
    errors = [risk(regression, train_reduced(regression, seed=seed)) for seed in range(runs)]
    setting = {"xi": xi, "query": query, "length": regression.length}
    return pd.DataFrame(setting | {"seed": range(runs), "error": errors})


def figure_2(kernel: str, dim: int, parameter: float, runs: int, folder: Path) -> pd.DataFrame:
    "One row: the sampled test error and the three formulas, averaged over `runs` trained models."
    kept = folder / f"{kernel}-{dim}-{parameter:.6g}.csv"
    if kept.exists():
        return pd.read_csv(kept)

    regression = Regression(dim, dim, FAMILIES[kernel](parameter), "correlated")
    prompts = 4 * dim**2
    rows = []
    for seed in range(runs):
        rng = generator(seed, dim, round(parameter * 1e4))
        weights = train_reduced(regression, prompts, tasks=dim // 2, seed=rng)
        test = sample_features(regression, 2 * prompts, rng)
        sampled = (test.predict(weights) - test.label).square().mean().item()
        formulas = {form: risk(regression, weights, form) for form in ["exact", "weak", "strong"]}
        rows.append({"sampled": sampled, **formulas})

    table = pd.DataFrame(rows)
    row = {"kernel": kernel, "dim": dim, "parameter": parameter, **table.mean()}
    row["sampled_sd"] = table.sampled.std()
    row["difference_se"] = (table.sampled - table.exact).sem()
    with atomic(kept) as scratch:
        pd.DataFrame([row]).to_csv(scratch, index=False)
    return pd.read_csv(kept)


def gather(measure: Callable[..., pd.DataFrame], points: list[tuple], workers: int) -> pd.DataFrame:
    "The tables `measure(*point)`, joined. Each worker has one thread."
    if workers == 1:
        return pd.concat(starmap(measure, points))
    with multiprocessing.get_context("spawn").Pool(workers, torch.set_num_threads, (1,)) as pool:
        return pd.concat(pool.starmap(measure, points, chunksize=1))


def main(dims: str = "16,32,64,128", runs: int = 20, workers: int = 1, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    torch.set_num_threads(1)
    if smoke:
        runs = 2

    grid = [5] if smoke else range(11)
    queries = ["independent", "correlated", "shortened"]
    points = [(xi, query, 5 * runs) for xi, query in product(grid, queries)]
    run.write("correlated_reduced", gather(figure_1, points, workers), runs=5 * runs)

    points = []
    for kernel, dim in product(FAMILIES, map(int, dims.split(","))):
        parameters = np.geomspace(0.01, 50 * dim, 20) if kernel == "exponential" else GAMMAS
        points += [(kernel, dim, float(value), runs, run.folder) for value in parameters]
    run.write("correlated_strong", gather(figure_2, points, workers), runs=runs)


if __name__ == "__main__":
    typer.run(main)
