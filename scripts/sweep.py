"""Run a papermill notebook on every combination of parameters, and skip the finished runs.

    python scripts/sweep.py runs/snr snr_db=0,5,10 seed=0,1 channel=time-invariant

Each run has a folder of its own. Its executed notebook appears beside that folder only when the run
has succeeded.
"""

import hashlib
import itertools
import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import papermill
import typer

from ice_nb.parameters import as_value
from ice_nb.storage import input_file, output_folder

TRAIN = Path(__file__).resolve().parents[1] / "nbs" / "06_train.ipynb"
LONGEST_NAME = 100  # Of a run's folder, before its hash


def read_grid(grid: list[str]) -> dict[str, list]:
    "The values of each parameter."
    values: dict[str, list] = {}
    for word in grid:
        name, _, text = word.partition("=")
        try:
            options = as_value(name, f"[{text}]")
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error
        if not (name.isidentifier() and options) or name in (*values, "run_dir"):
            raise typer.BadParameter(
                f"expected NAME=VALUE,VALUE with each name once, and no run_dir; got {word!r}"
            )
        values[name] = options
    return values


def combinations(grid: list[str]) -> dict[str, dict[str, Any]]:
    "The parameters of each run, under a name that depends on them alone."
    values = read_grid(grid)
    runs = {}
    for chosen in itertools.product(*values.values()):
        parameters = dict(sorted(zip(values, chosen, strict=True)))
        text = json.dumps(parameters, sort_keys=True)
        readable = re.sub(r"[^\w.]+", "-", text, flags=re.ASCII).strip("-")[:LONGEST_NAME]
        digest = hashlib.sha256(text.encode()).hexdigest()[:8]
        runs[f"{readable}-{digest}"] = parameters
    return runs


def literal(path: Path) -> str:
    "The path for papermill, which reads it as a template in which a brace must be doubled."
    return str(path).replace("{", "{{").replace("}", "}}")


def main(
    folder: Annotated[Path, typer.Argument(help="Where the runs go.")],
    grid: Annotated[list[str], typer.Argument(help="NAME=VALUE,VALUE for each parameter.")],
    notebook: Annotated[Path, typer.Option(show_default="nbs/06_train.ipynb")] = TRAIN,
    jobs: Annotated[int, typer.Option(min=1, help="How many jobs share the sweep.")] = 1,
    job: Annotated[int, typer.Option(min=0, help="Which of them this is, from 0.")] = 0,
) -> None:
    "Run the notebook on every combination. The same command resumes a sweep that was stopped."
    if job >= jobs:
        raise typer.BadParameter(f"--job must be below --jobs ({jobs}); got {job}")
    try:
        folder = output_folder("FOLDER", folder)
        notebook = input_file("--notebook", notebook)
    except (OSError, ValueError) as error:
        raise typer.BadParameter(str(error)) from error
    runs = list(combinations(grid).items())[job::jobs]
    folder.resolve().mkdir(parents=True, exist_ok=True)
    failures = 0
    for name, parameters in runs:
        finished = folder / f"{name}.ipynb"
        unfinished = folder / f"{name}.unfinished.ipynb"
        if finished.exists():
            print(f"skipped  {name}", flush=True)
            continue
        parameters["run_dir"] = str(folder / name)
        try:
            papermill.execute_notebook(
                literal(notebook), literal(unfinished), parameters, progress_bar=False
            )
        except papermill.PapermillExecutionError as error:
            failures += 1
            print(f"FAILED   {name}: {error.ename}: {error.evalue}", flush=True)
            continue
        unfinished.replace(finished)
        print(f"finished {name}", flush=True)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    typer.run(main)
