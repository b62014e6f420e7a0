"""Tables record what made them, and `make results` rebuilds the stale ones that it can."""

import json
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ice_nb.training import sources
from ice_nb.training.results import Experiment, read_result
from ice_nb.training.sources import source_fingerprint

ROOT = Path(__file__).parents[1]
SCRIPT = """
import pandas as pd
from ice_nb.training.results import Experiment

Experiment(__file__, weights=[]).write("answer", pd.DataFrame({"value": [41]}))
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    "A script in a small repository with no history, which is the working folder."
    path = tmp_path / "studies" / "answer.py"
    path.parent.mkdir()
    path.write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    monkeypatch.delenv("ICE_NB_COMMIT", raising=False)
    monkeypatch.delenv("ICE_NB_MEASURED", raising=False)
    return path


@pytest.fixture
def package(tmp_path, monkeypatch):
    "A copy of the package, which fingerprints read in place of the real one."
    copy = shutil.copytree(
        sources.PACKAGE, tmp_path / "ice_nb", ignore=shutil.ignore_patterns("*.pyc")
    )
    monkeypatch.setattr(sources, "PACKAGE", copy)
    return copy


def append(path, text):
    path.write_bytes(path.read_bytes() + text.encode())


def make_results(*names, only_list=False):
    runpy.run_path(str(ROOT / "scripts" / "results.py"))["main"](list(names), only_list)


@pytest.mark.parametrize(
    "text",
    [
        "import ice_nb as ice\nice.load('time-varying')",
        "from ice_nb import load",
        "from ice_nb.experiment import store",
        "def late():\n    from ice_nb.experiment.store import load",
    ],
)
def test_fingerprint_follows_imports_to_distant_code(text, script, package):
    script.write_text(text)
    before = source_fingerprint(script)
    append(package / "posterior.py", "\n# A comment\n")
    append(package / "correlated" / "risks.py", "\nUNUSED_BY_THE_SCRIPT = 1\n")
    assert source_fingerprint(script) == before
    append(package / "posterior.py", "\nCHANGED = 1\n")
    assert source_fingerprint(script) != before


def test_fingerprint_covers_the_named_weights_or_all(script, package):
    choices = [None, ["universal"], ["time-varying"]]
    before = [source_fingerprint(script, models) for models in choices]
    append(package / "weights" / "universal" / "weights.safetensors", "x")
    after = [source_fingerprint(script, models) for models in choices]
    assert [old != new for old, new in zip(before, after, strict=True)] == [True, True, False]


def test_fingerprint_is_the_same_under_every_python(script):
    script.write_text(
        "class A:\n    def f(self, x, *, y=None):\n        return f'{x:>{y}} é', {**x}\n"
    )
    assert source_fingerprint(script, []) == "d9e0e772c9d9c524"


def test_a_misspelt_model_is_refused(script):
    with pytest.raises(ValueError, match="universl.*universal"):
        Experiment(script, weights=["universl"])


def test_work_does_not_resume_across_arguments_or_data(script, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    sys.argv.append(str(data))
    (data / "gains.npy").write_text("first")
    first = Experiment(script, data=data)
    assert first.origin["command"] == "python studies/answer.py $ICE_NB_MEASURED"
    assert Experiment(script, data=data).folder == first.folder
    (data / "gains.npy").write_text("second")
    second = Experiment(script, data=data)
    sys.argv.append("--frames=5")
    third = Experiment(script, data=data)
    assert len({first.folder, second.folder, third.folder}) == 3


def test_the_commit_is_recorded_with_any_change_to_it(script, package, monkeypatch):
    assert Experiment(script).origin["commit"] is None
    monkeypatch.setenv("ICE_NB_COMMIT", "abc")
    assert Experiment(script).origin["commit"] == "abc"

    git = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    for line in ("init -q", "add studies ice_nb/*.py ice_nb/training", "commit -qm first"):
        subprocess.run(shlex.split(f"{git} {line}"), check=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    origin = Experiment(script, weights=[]).origin
    assert (origin["commit"], origin["modified"]) == (head, False)
    append(script, "\nMORE = 1\n")
    assert Experiment(script, weights=[]).origin["modified"]


def test_only_stale_tables_are_rebuilt(script, capsys):
    runpy.run_path(str(script))
    append(script, "# A comment\n")
    make_results()
    assert "0 of 1 tables are stale" in capsys.readouterr().out

    script.write_text(SCRIPT.replace("41", "42"))
    make_results(only_list=True)
    assert "1 of 1 tables are stale" in capsys.readouterr().out
    assert read_result("answer").value.item() == 41
    make_results("ans*")
    assert read_result("answer").value.item() == 42
    with pytest.raises(SystemExit, match="question"):
        make_results("question")


@pytest.mark.parametrize("need", ["gpu", "data", "checkout", "no_such_library"])
def test_a_table_stays_when_the_machine_lacks_what_it_needs(need, script, capsys, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    runpy.run_path(str(script))
    record = Path("results/answer.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"needs": [need]}))
    script.write_text(SCRIPT.replace("41", "42"))
    make_results()
    assert "Left as it is" in capsys.readouterr().out
    assert read_result("answer").value.item() == 41
