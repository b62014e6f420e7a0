"""Train the scenarios' models as a user would: through papermill, with default settings.

    python studies/ship.py           # four predictive transformers; four minutes on two cores
    python studies/ship.py --gpt2    # two small GPT-2s; about a minute each on a GPU

The first writes results/shipped.csv. The GPT-2s are tabulated by paper.py, and `universal` has
its own script. Only `--install` replaces the weights in the package.
"""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd
import papermill
import typer

import ice_nb as ice
from ice_nb.checks import pick_device
from ice_nb.training.results import Experiment

ROOT = Path(__file__).resolve().parents[1]
PREDICTIVE = {
    "time-varying": {"channel": "time-varying"},
    "time-invariant": {"channel": "time-invariant"},
    "time-varying-16qam": {"channel": "time-varying", "constellation": "16qam"},
    "time-invariant-16qam": {"channel": "time-invariant", "constellation": "16qam"},
}
GPT2 = {
    "gpt2-time-varying": {"channel": "time-varying", "model": "gpt2"},
    "gpt2-time-invariant": {"channel": "time-invariant", "model": "gpt2"},
}


def train(folder: Path, parameters: dict[str, Any]) -> dict[str, Any]:
    "Run the training notebook in `folder`, and return the model's size and scores."
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    papermill.execute_notebook(
        ROOT / "nbs" / "06_train.ipynb", f"{folder}.ipynb", parameters | {"run_dir": str(folder)}
    )
    receiver = ice.load(folder)

    def scores(file: str) -> pd.DataFrame:
        (path,) = folder.glob(f"test-*/{file}")
        table = pd.read_csv(path)
        return table[(table.context == "all") & (table.receiver == receiver.name)]

    summary = scores("summary.csv").iloc[0]
    return {
        "parameters": receiver.info["parameters"],
        "steps": receiver.info["step"],
        "gap": summary.gap,
        "gap_ci": summary.gap_ci,
        "worst_position": scores("by_position.csv").gap.max(),
    }


def main(gpt2: bool = False, install: bool = False, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, pick_device(), weights=[])
    models = GPT2 if gpt2 else PREDICTIVE
    if smoke:
        models = {"time-varying": {"channel": "time-varying", "steps": 2, "test_frames": 20}}
    rows = []
    for name, parameters in models.items():
        rows.append({"model": name, **train(run.folder / name, parameters)})
        if install and not smoke:
            target = ROOT / "ice_nb" / "weights" / name
            for file in ("config.json", "weights.safetensors"):
                shutil.copy(run.folder / name / file, target)
    table = pd.DataFrame(rows)
    print(table.to_string())
    if not gpt2:
        # Rebuilding the table must never replace the weights.
        run.write("shipped", table, command="python studies/ship.py")


if __name__ == "__main__":
    typer.run(main)
