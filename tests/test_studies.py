"""Every experiment script runs, in miniature, and leaves nothing behind.

A script is run with `--smoke`, or with each line of arguments in its list `SMOKE`.
"""

import ast
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import torch

from ice_nb.training.results import Experiment

ROOT = Path(__file__).parents[1]
FILES = sorted([*ROOT.glob("studies/*.py"), *ROOT.glob("benchmarks/*.py")])
SCRIPTS = [
    path for path in FILES if "Experiment(" in path.read_text() and "smoke" in path.read_text()
]


def smoke_runs():
    for script in SCRIPTS:
        lines = ["--smoke"]
        for node in ast.parse(script.read_bytes()).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "SMOKE":
                lines = ast.literal_eval(node.value)
        for line in lines:
            yield pytest.param(script, line, id=f"{script.parent.name}/{script.stem} {line}")


def stored():
    files = [*ROOT.glob("results/*"), *ROOT.glob("ice_nb/weights/*/*")]
    return {file: file.stat().st_mtime_ns for file in files}


@pytest.mark.parametrize(("script", "arguments"), list(smoke_runs()))
def test_smoke_run(script, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [str(script), *shlex.split(arguments)])
    write = Experiment.write

    def checked_write(self, name, table, *args, **details):
        assert len(table) > 0, f"{name} is empty"
        write(self, name, table, *args, **details)

    monkeypatch.setattr(Experiment, "write", checked_write)
    before = stored()
    threads = torch.get_num_threads()
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        assert not stop.code
    finally:
        torch.set_num_threads(threads)
    assert stored() == before
    assert list(tmp_path.iterdir()) == []
