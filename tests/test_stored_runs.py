"""Run folders made by each release load with the same outputs, and resume."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ice_nb as ice
from ice_nb.experiment.training import configure
from ice_nb.training.runs import default_run_dir, load_tensors, read_config

FORMAT1 = Path(__file__).parent / "fixtures" / "format1"
RUNS = [
    f"{release}/{case}"
    for release in ("0.1.0", "0.2.0", "0.3.0")
    for case in ("predictive", "scale-free", "gpt2", "rnn", "cnn", "quantized-streams")
] + ["0.3.0/measured"]
LINK = ice.scenario("time-varying", snr_db=10, length=6, antennas=2)
QUANTIZED = ice.Link(ice.Quantized(ice.Rayleigh(2, streams=2)), "qpsk", (5, 15), 6)
FIRST_DEFAULT = {"evidence": False, "heads": 2, "components": 6}  # The changelog's upgrade step


@pytest.mark.parametrize("run", RUNS)
def test_a_released_run_loads_with_the_same_outputs(run):
    stored = np.load(FORMAT1 / run / "expected.npz")
    log_p = ice.load(FORMAT1 / run).log_posterior(stored["y"], stored["x"], "qpsk")
    np.testing.assert_allclose(log_p, stored["log_posterior"], atol=1e-4, rtol=1e-4)


def test_a_released_slot_reader_loads_with_the_same_outputs():
    folder = FORMAT1 / "0.3.0" / "slot-reader"
    stored = np.load(folder / "expected.npz")
    found = ice.load(folder).detect(
        stored["y"], ice.Grid(stored["pilots"], stored["data"]), "16qam"
    )
    np.testing.assert_allclose(found.llr, stored["llr"], atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("run", RUNS)
def test_a_released_checkpoint_resumes(run, tmp_path):
    unfinished = shutil.ignore_patterns("weights.*")
    folder = shutil.copytree(FORMAT1 / run, tmp_path / "run", ignore=unfinished)
    config = read_config(folder)
    settings = {"width": 8, "layers": 1, **config["recipe"]}
    if run.startswith("0.1.0") and config["architecture"] == "predictive":
        settings |= FIRST_DEFAULT
    link = QUANTIZED if "quantized" in run else LINK
    if "measured" in run:
        link = ice.Link(ice.Measured(np.load(folder / "expected.npz")["gains"]), "qpsk", 10, 6)
        settings["with_mixture"] = False  # The changelog's upgrade step
    ice.train(link, folder, config["architecture"], device="cpu", progress=False, **settings)

    # Training magnifies rounding, so the final weights depend on the processor.
    # The state must have carried over.
    old, before = load_tensors(FORMAT1 / run / "checkpoint.safetensors")
    new, after = load_tensors(folder / "checkpoint.safetensors")
    assert [row["step"] for row in after["history"]] == [32, 64]
    assert after["history"][0] == before["history"][0]
    assert old.keys() == new.keys()
    assert {int(t) for name, t in new.items() if name.endswith("/step")} == {64}


@pytest.mark.parametrize(
    "preset, name",
    [
        ("predictive", "time-varying-qpsk-predictive-3a629cf5"),
        ("gpt2-paper", "time-varying-qpsk-gpt2-40a518ce"),
    ],
)
def test_a_default_folder_keeps_its_released_name(preset, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    receiver = ice.train(LINK, None, preset, 1, device="cpu", progress=False, width=8, layers=1)
    assert Path(receiver.info["folder"]).name == name


@pytest.mark.parametrize(
    "scenario, digest", [("time-invariant", "0ce97a56"), ("time-varying", "a633904d")]
)
def test_the_upgrade_step_finds_the_scenario_runs_of_0_2_0(scenario, digest):
    sizes = {"width": 24, "components": 8, "landmarks": 0, "steps": 5600}
    config, recipe = configure(ice.scenario(scenario), "predictive", sizes)
    assert default_run_dir("run", config | vars(recipe)).name == f"run-{digest}"
