"""List the stale tables in results/, and rebuild those that this machine can.

    python scripts/results.py [--list] [NAME...]

A name may be a pattern, such as 'paper_*'. nbs/training/results.ipynb says what stale means.
"""

import json
import math
import os
import runpy
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

from ice_nb import __version__
from ice_nb.training.results import DATA, SPOT_CHECKS

Record = dict[str, Any]
# Processors differ by about 1e-5 in a check, and no table is quoted to four figures.
TOLERANCE = 1e-3


def records(patterns: list[str]) -> dict[str, Record]:
    "The record of each table that matches and that a run made. The others quote a paper."
    paths = sorted(Path("results").glob("*.json"))
    for pattern in patterns:
        if not any(fnmatch(path.stem, pattern) for path in paths):
            sys.exit(f"No table in results/ is called {pattern}.")
    found = {
        path.stem: json.loads(path.read_text(encoding="utf-8"))
        for path in paths
        if any(fnmatch(path.stem, pattern) for pattern in patterns)
    }
    return {name: record for name, record in found.items() if "command" in record}


def agree(stored: list[float], today: list[float]) -> bool:
    if len(stored) != len(today):
        return False
    pairs = zip(stored, today, strict=True)
    return all(math.isclose(old, new, rel_tol=TOLERANCE) for old, new in pairs)


def why_stale(record: Record, numbers: Callable[[str], list[float]]) -> list[str]:
    "The reasons to make a table again. `numbers` gives today's outcome of a spot check."
    checks = record.get("checks")
    if checks is None or None in checks.values():
        return ["its spot checks are unknown"]
    changed = [name for name, stored in checks.items() if not agree(stored, numbers(name))]
    reasons = [f"'{name}' has changed" for name in changed]
    if record["command"].startswith("python benchmarks/") and record["version"] != __version__:
        reasons.append(f"it times release {record['version']}")
    return reasons


def lacking(record: Record) -> list[str]:
    "What the table needs and this machine does not have."
    missing = []
    for need in record.get("needs", []):
        if need == "gpu":
            if not torch.cuda.is_available():
                missing.append("a GPU")
        elif need == "data":
            if not os.environ.get(DATA):
                missing.append(f"third-party data in ${DATA}")
        elif find_spec(need) is None:
            missing.append(f"`pip install {need}`")
    return missing


def rebuild(command: str) -> bool:
    "Run a recorded command with this Python, and say whether it succeeded."
    words = shlex.split(command)[1:]
    words = [os.environ[DATA] if word == f"${DATA}" else word for word in words]
    print(f"\n{command}", flush=True)
    return subprocess.run([sys.executable, *words]).returncode == 0


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Rebuild nothing.")] = False,
) -> None:
    tables = records(names or ["*"])
    numbers = runpy.run_path(SPOT_CHECKS)["numbers"]  # It runs each check once.
    reasons = {name: why_stale(record, numbers) for name, record in tables.items()}
    stale = defaultdict(list)  # One command may write several tables.
    for name, record in tables.items():
        if reasons[name]:
            stale[record["command"]].append(name)
    print(f"{sum(map(len, stale.values()))} of {len(tables)} tables are stale.")

    possible = []
    for command, made in stale.items():
        record = tables[made[0]]
        missing = lacking(record)
        took = f", in {record['run_seconds']} s" if "run_seconds" in record else ""
        commit = (record.get("commit") or "no commit")[:9]
        print(f"\n{', '.join(made)}\n    {command}\n    From {commit}, {record['hardware']}{took}.")
        print(f"    Stale because {', and '.join(reasons[made[0]])}.")
        if missing:
            print(f"    Left as it is: it needs {' and '.join(missing)}.")
        else:
            possible.append(command)
    if only_list:
        return

    failed = [command for command in possible if not rebuild(command)]
    if failed:
        sys.exit("\n    ".join(["These commands failed:", *failed]))
    if possible:
        print("\nRun the pages that read these tables again, so that they store the new figures.")


if __name__ == "__main__":
    typer.run(main)
