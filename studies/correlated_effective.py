"""The effective-length law under strain: the correlation length rises to the prompt's length.

    python studies/correlated_effective.py        # about a minute on one core

The model is reduced linear attention with an independent query, at the ratios of Figure 1 of
Letey et al. (2026).
"""

import pandas as pd
import typer
from scipy.optimize import brentq

from ice_nb.checks import generator
from ice_nb.correlated import (
    Regression,
    asymptotic_error,
    effective_length,
    exponential,
    risk,
    train_reduced,
)
from ice_nb.training.results import Experiment

ALPHA = 4
KAPPA = 10
TAU = 4
RUNS = {16: 100, 32: 30, 64: 8}  # By dimension: larger models vary less, and cost more


def correlated(dim: int, xi: float) -> Regression:
    return Regression(dim, ALPHA * dim, exponential(xi), "independent")


def worth(regression: Regression) -> float:
    _, _, k2 = regression.summaries
    return effective_length(regression.length, k2, regression.noise_var)


def correlation_length(dim: int, examples: int) -> float:
    "The xi at which a prompt is worth this many independent examples."
    return brentq(lambda xi: worth(correlated(dim, xi)) - examples, 0, ALPHA * dim, xtol=1e-6)


def errors(regression: Regression, runs: int, stream: int) -> pd.Series:
    "The exact test error of each of `runs` trained models."
    dim = regression.dim
    found = []
    for seed in range(runs):
        rng = generator(seed, dim, stream)
        weights = train_reduced(regression, TAU * dim**2, KAPPA * dim, seed=rng)
        found.append(risk(regression, weights))
    return pd.Series(found)


def measure(dim: int, xi: float, runs: int, twin: bool) -> dict[str, float]:
    "One row. With `twin`, also train on independent inputs at the effective length."
    regression = correlated(dim, xi)
    examples = worth(regression)
    found = errors(regression, runs, stream=0)
    row = {
        "dim": dim,
        "xi": xi,
        "concentration": regression.concentration,
        "effective_length": examples,
        "law": asymptotic_error(examples / dim, KAPPA, TAU, regression.noise_var),
        "runs": runs,
        "error": found.mean(),
        "error_se": found.sem(),
    }
    if twin:
        shortened = errors(Regression(dim, round(examples)), runs, stream=1)
        row |= {"shortened": shortened.mean(), "shortened_se": shortened.sem()}
    return row


def main(smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    rows = []
    for dim, runs in ({4: 2} if smoke else RUNS).items():
        length = ALPHA * dim
        examples = length // 2
        while examples >= 2:
            rows.append(measure(dim, correlation_length(dim, examples), runs, twin=True))
            examples //= 2
        rows.append(measure(dim, length, runs, twin=False))
    run.write("correlated_effective", pd.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
