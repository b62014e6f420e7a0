"""Tables record what made them, and `make results` rebuilds the stale ones that it can."""

import json
import runpy
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import ice_nb as ice
from ice_nb.training import results
from ice_nb.training.results import SPOT_CHECKS, Experiment, read_result

ROOT = Path(__file__).parents[1]
SCRIPT = """
import pandas as pd
from ice_nb.training.results import Experiment

Experiment(__file__).write("answer", pd.DataFrame({"value": [41]}))
"""
CHECK = """
import json

def numbers(name):
    return [{}]

if __name__ == "__main__":
    print(json.dumps({{"gain": numbers("gain")}}))
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    "A script in a small repository with no history, which is the working folder."
    path = tmp_path / "studies" / "answer.py"
    path.parent.mkdir()
    path.write_text(SCRIPT)
    (tmp_path / SPOT_CHECKS).write_text(CHECK.format(1.0))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    monkeypatch.delenv("ICE_NB_COMMIT", raising=False)
    monkeypatch.delenv("ICE_NB_MEASURED", raising=False)
    return path


def append(path, text):
    path.write_bytes(path.read_bytes() + text.encode())


def make_results(*names, only_list=False):
    runpy.run_path(str(ROOT / "scripts" / "results.py"))["main"](list(names), only_list)


def spot_checks():
    return runpy.run_path(str(ROOT / SPOT_CHECKS))


def edit_record(**changes):
    record = Path("results/answer.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | changes))


def test_every_spot_check_runs_and_every_stored_one_exists():
    module = spot_checks()
    for name in module["CHECKS"]:
        assert module["numbers"](name) and min(module["numbers"](name)) > 0, name
    named = {name for names in module["RESTS_ON"].values() for name in names}
    for path in ROOT.glob("results/*.json"):
        named |= set(json.loads(path.read_text(encoding="utf-8")).get("checks", {}))
    assert named <= set(module["CHECKS"])


@pytest.mark.parametrize("name", ["frames", "frames_of_streams", "slots"])
def test_a_check_notices_a_detector_that_is_one_percent_surer(name, monkeypatch):
    agree = runpy.run_path(str(ROOT / "scripts" / "results.py"))["agree"]
    before = spot_checks()["numbers"](name)
    assert agree(before, spot_checks()["numbers"](name))
    detect = ice.detect

    def surer(*arguments, **options):
        found = detect(*arguments, **options)
        return replace(found, marginals=(1.01 * found.marginals).log_softmax(-1))

    monkeypatch.setitem(vars(ice), "detect", surer)
    assert not agree(before, spot_checks()["numbers"](name))


def test_a_command_rests_on_its_longest_match_or_on_everything():
    module = spot_checks()
    assert "training gpt2" in module["rests_on"]("python studies/paper.py --size full")
    assert "training gpt2" not in module["rests_on"]("python studies/paper.py --size shipped")
    assert module["rests_on"]("python studies/new.py") == list(module["CHECKS"])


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


def test_the_commit_is_recorded_with_any_change_to_it(script, monkeypatch):
    monkeypatch.setattr(results, "files", lambda package: script.parent)
    assert Experiment(script).origin["commit"] is None
    monkeypatch.setenv("ICE_NB_COMMIT", "abc")
    assert Experiment(script).origin["commit"] == "abc"

    git = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    for line in ("init -q", "add studies", "commit -qm first"):
        subprocess.run(shlex.split(f"{git} {line}"), check=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    origin = Experiment(script).origin
    assert (origin["commit"], origin["modified"]) == (head, False)
    append(script, "\nMORE = 1\n")
    assert Experiment(script).origin["modified"]


def test_only_stale_tables_are_rebuilt(script, capsys):
    runpy.run_path(str(script))
    Path(SPOT_CHECKS).write_text(CHECK.format(1.0001))  # As on another processor
    make_results()
    assert "0 of 1 tables are stale" in capsys.readouterr().out

    Path(SPOT_CHECKS).write_text(CHECK.format(1.01))
    script.write_text(SCRIPT.replace("41", "42"))
    make_results(only_list=True)
    assert "'gain' has changed" in capsys.readouterr().out
    assert read_result("answer").value.item() == 41
    make_results("ans*")
    assert read_result("answer").value.item() == 42
    with pytest.raises(SystemExit, match="question"):
        make_results("question")


@pytest.mark.parametrize("need", ["gpu", "data", "no_such_library"])
def test_a_table_stays_when_the_machine_lacks_what_it_needs(need, script, capsys, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    runpy.run_path(str(script))
    edit_record(needs=[need], checks={"gain": [2.0]})
    script.write_text(SCRIPT.replace("41", "42"))
    make_results()
    assert "Left as it is" in capsys.readouterr().out
    assert read_result("answer").value.item() == 41


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"version": "0.1.0"}, "0 of 1 tables"),
        ({"command": "python benchmarks/answer.py"}, "0 of 1 tables"),
        ({"command": "python benchmarks/answer.py", "version": "0.1.0"}, "times release 0.1.0"),
        ({"checks": {"gain": None}}, "checks are unknown"),
        ({"checks": {"gain": [1.0, 1.0]}}, "'gain' has changed"),
    ],
)
def test_old_timings_and_unknown_checks_are_stale(changes, said, script, capsys):
    runpy.run_path(str(script))
    edit_record(**changes)
    make_results(only_list=True)
    assert said in capsys.readouterr().out
