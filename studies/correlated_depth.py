"""Do bfloat16 or weight averaging change the error of Softmax+MLP at depth 4?

    python studies/correlated_depth.py        # about seven minutes on one core

A paired test, on prompts of half the dimension and length of Figure 1 of Letey et al. (2026), at
the same alpha, kappa and tau. Runs resume from runs/.
"""

import pandas as pd
import typer

from ice_nb.correlated import Regression, exponential, train_attention
from ice_nb.training.results import Experiment

VARIANTS: dict[str, dict] = {
    "float32": {},
    "bfloat16": {"bfloat16": True},
    "averaged weights": {"average": 100},
}


def main(smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    regression = Regression(16, 64, exponential(3), "correlated")
    tables = []
    for name, options in VARIANTS.items():
        trained = train_attention(
            regression,
            "softmax-mlp",
            depth=4,
            width=32,
            seeds=[0, 1],
            prompts=2 if smoke else 1024,
            tasks=160,
            steps=2 if smoke else 2560,
            validate_every=256,
            device="cpu",
            run_dir=run.folder / name,
            **options,
        )
        tables.append(trained.scores.assign(variant=name))
    run.write("correlated_depth", pd.concat(tables))


if __name__ == "__main__":
    typer.run(main)
