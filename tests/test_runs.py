"""Runs lose nothing: kills, other settings, damage, divergence, and several processes."""

import json
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import papermill
import psutil
import pytest
import torch
from safetensors.torch import load_file

import ice_nb as ice
from ice_nb.experiment.report import make_link
from ice_nb.experiment.store import build
from ice_nb.experiment.training import batches, configure
from ice_nb.links.link import describe
from ice_nb.training import loop
from ice_nb.training.runs import load_tensors

NOTEBOOK = Path(__file__).parents[1] / "nbs" / "06_train.ipynb"
LINK = ice.scenario("time-varying", length=6)
SMALL = {"device": "cpu", "progress": False, "batch_size": 8, "width": 16}


def same_weights(a, b):
    a, b = (load_file(Path(folder) / "weights.safetensors") for folder in (a, b))
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def kill_after_first_checkpoint(command, folder):
    process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
    while not (folder / "checkpoint.safetensors").exists():
        assert process.poll() is None, "the run ended before it wrote a checkpoint"
        time.sleep(0.005)
    launcher = psutil.Process(process.pid)
    launcher.suspend()  # Or it may reap a worker that we are about to kill
    for each in [*launcher.children(recursive=True), launcher]:
        each.kill()
    process.wait()
    assert not (folder / "weights.safetensors").exists()


def test_papermill_resumes_after_kill_9_with_the_same_weights(tmp_path):
    def command(folder):
        return [
            sys.executable,
            "-m",
            "papermill",
            NOTEBOOK,
            tmp_path / "out.ipynb",
            "-p",
            "run_dir",
            folder,
            "-y",
            "{steps: 256, length: 6, device: cpu, checkpoint_seconds: 0, test_frames: 20, "
            "settings: {batch_size: 8}}",
        ]

    kill_after_first_checkpoint(command(tmp_path / "broken"), tmp_path / "broken")
    history = load_tensors(tmp_path / "broken" / "checkpoint.safetensors")[1]["history"]
    subprocess.run(command(tmp_path / "broken"), check=True, capture_output=True)
    ice.train(LINK, tmp_path / "whole", steps=256, device="cpu", progress=False, batch_size=8)
    assert same_weights(tmp_path / "broken", tmp_path / "whole")
    assert (
        load_tensors(tmp_path / "broken" / "checkpoint.safetensors")[1]["history"][: len(history)]
        == history
    )
    names = {path.name for path in (tmp_path / "broken").rglob("*")}
    assert names >= {
        "config.json",
        "metrics.csv",
        "summary.csv",
        "by_position.csv",
        "cross_entropy.png",
        "accuracy.png",
    }


def test_papermill_names_a_misspelled_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'snr_db'"):
        papermill.execute_notebook(
            NOTEBOOK, tmp_path / "out.ipynb", {"snr_bd": 3}, progress_bar=False, cwd=tmp_path
        )
    assert not (tmp_path / "runs").exists()


def test_papermill_on_measured_files(tmp_path):
    for seed, name in enumerate(["train", "test"]):
        np.save(
            tmp_path / name,
            1e-3 * ice.Link(ice.Clarke(2, speeds=3)).sample(50, 6, seed=seed).h.numpy(),
        )
    parameters = {
        "channel": "train.npy",
        "test_channel": "test.npy",
        "constellation": "16qam",
        "snr_db": 15,
        "steps": 4,
        "test_frames": 50,
    }
    papermill.execute_notebook(
        NOTEBOOK, tmp_path / "out.ipynb", parameters, progress_bar=False, cwd=tmp_path
    )
    [summary] = (tmp_path / "runs").glob("*/*/summary.csv")
    assert all(
        name in summary.read_text()
        for name in ("fitted Gaussian", "LMMSE", "Predictive transformer", "1 to 5")
    )


def test_other_settings_are_refused_or_get_their_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = Path(ice.train(LINK, steps=2, **SMALL).info["folder"])
    stored = {
        path: path.read_bytes()
        for path in first.glob("[!.]*.safetensors")
        if path.stem == "checkpoint"
    }
    assert Path(ice.train(LINK, steps=2, **SMALL).info["folder"]) == first
    others = [
        (LINK, {"steps": 3}, "steps is 2 there and 3 here"),
        (LINK, {"steps": 2, "seed": 1}, "seed"),
        (ice.scenario("time-varying", length=6, carrier_hz=1e9), {"steps": 2}, "carrier_hz"),
    ]
    for link, changes, message in others:
        with pytest.raises(FileExistsError, match=message):
            ice.train(link, first, **changes, **SMALL)
        assert Path(ice.train(link, **changes, **SMALL).info["folder"]) != first
    assert stored and all(path.read_bytes() == content for path, content in stored.items())


def test_measured_data_is_the_same_setting_on_any_number_of_threads():
    gains, before, seen = LINK.sample(20_000, seed=0).h * 0.37, torch.get_num_threads(), []
    for threads in (1, 2, 3):
        torch.set_num_threads(threads)
        seen.append(describe(ice.Measured(gains)))
    torch.set_num_threads(before)
    assert seen[0] == seen[1] == seen[2]


def test_an_edited_channel_class_is_another_setting(tmp_path):
    class Mine(ice.Channel):
        antennas, _gain = 2, 1

        def sample(self, frames, length, generator):
            return self._gain * torch.randn(
                frames, length, 2, dtype=torch.complex64, generator=generator
            )

    ice.train(ice.Link(Mine()), tmp_path, steps=2, **SMALL)
    Mine._gain = -1
    with pytest.raises(FileExistsError, match="probe"):
        ice.train(ice.Link(Mine()), tmp_path, steps=2, **SMALL)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="not a run folder"):
        ice.train(LINK, tmp_path, steps=2, **SMALL)
    assert (tmp_path / "metrics.csv").read_text() == "mine"


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]],
)
@pytest.mark.parametrize("name", ["checkpoint.safetensors", "weights.safetensors"])
def test_damage_is_named(tmp_path, name, damage):
    ice.train(LINK, tmp_path, steps=2, **SMALL)
    (tmp_path / name).write_bytes(broken := damage((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        ice.load(tmp_path) if name.startswith("weights") else ice.train(
            LINK, tmp_path, steps=2, **SMALL
        )
    assert (tmp_path / name).read_bytes() == broken


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"steps": 0}, "steps"),
        ({"steps": "many"}, "steps"),
        ({"model": "gtp2"}, "Did you mean 'gpt2'"),
        ({"learning_rte": 1}, "Did you mean 'learning_rate'"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"device": "tpu"}, "device"),
        ({"width": 15, "heads": 2}, "multiple of heads"),
        ({"seed": -1}, "seed"),
        ({"compile": "no"}, "True or False"),
        ({"tensorboard": "false"}, "True or False"),
        ({"evidence": "false"}, "True or False"),
    ],
)
def test_bad_values_are_named_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        ice.train(LINK, tmp_path / "run", **(SMALL | changes))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("model", ["predictive", "gpt2"])
def test_divergence_stops_the_run(tmp_path, model):
    with pytest.raises(FloatingPointError, match="diverged.*learning_rate"):
        ice.train(LINK, tmp_path, model, 96, learning_rate=1e4, **SMALL)
    assert not (tmp_path / "weights.safetensors").exists()


def test_fine_tuning_starts_from_the_given_weights(tmp_path):
    parent = ice.train(LINK, tmp_path / "parent", steps=32, **SMALL)
    child = ice.train(
        LINK,
        tmp_path / "child",
        steps=1,
        start_from=tmp_path / "parent",
        learning_rate=1e-9,
        progress=False,
        device="cpu",
    )
    torch.testing.assert_close(child.model.state_dict(), parent.model.state_dict())


def test_a_home_folder_and_numpy_values_mean_the_same_everywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    ice.train(LINK, "~/run", steps=2, learning_rate=0.5, **SMALL)
    same = {"steps": np.int64(2), "learning_rate": np.float32(0.5), "bfloat16": 0}
    again = ice.train(LINK, "~/run", **same, **SMALL)
    assert again.info["folder"] == ice.load("~/run").info["folder"] == str(tmp_path / "home/run")
    assert not (tmp_path / "~").exists()


def test_models_fitted_together_end_as_each_does_alone(tmp_path):
    changes = [{"steps": 33, "batch_size": 4, "learning_rate": rate} for rate in (0.01, 0.02)]
    configs, recipes = zip(*(configure(LINK, "predictive", each) for each in changes), strict=True)
    models = [build(config, seed=0) for config in configs]
    source = partial(batches, LINK, LINK.length, recipes[0], 0)
    loop.fit_together(models, recipes, source, torch.device("cpu"))
    alone = ice.train(LINK, tmp_path, device="cpu", progress=False, **changes[1])
    torch.testing.assert_close(models[1].state_dict(), alone.model.state_dict(), atol=0, rtol=0)


def test_the_default_model_trains_in_bfloat16(tmp_path):
    assert ice.train(LINK, tmp_path, steps=2, bfloat16=True, **SMALL).info["step"] == 2


def test_tensorboard_gets_the_metrics(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    ice.train(LINK, tmp_path, steps=40, tensorboard=True, **SMALL)
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    history = load_tensors(tmp_path / "checkpoint.safetensors")[1]["history"]
    assert [(e.step, e.value) for e in logged] == [
        (row["step"], pytest.approx(row["loss"])) for row in history
    ]


WORKER = """
import json, os, sys
import ice_nb as ice
import torch.distributed as dist

class Recorded(ice.Rayleigh):
    def sample(self, frames, length, generator):
        h = super().sample(frames, length, generator)
        if frames == 32 * 8:
            with open(f"{sys.argv[1]}-rank{os.environ['RANK']}.log", "a") as log:
                print(h.real.sum().item(), file=log)
        return h

link = ice.Link(Recorded(2), length=5)
options = {"device": "cpu", "batch_size": 8, "checkpoint_seconds": 0, "progress": False}
receiver = ice.train(link, sys.argv[1], steps=192, width=16, **options)

# A second run, which every rank starts from the first one's files, in the same group
group = dist.group.WORLD
ice.train(link, f"{sys.argv[1]}-second", steps=2, start_from=sys.argv[1], **options)
assert group is not None and dist.group.WORLD is group
with open(f"{sys.argv[1]}-rank{os.environ['RANK']}.json", "w") as file:
    json.dump(receiver.model.embed.weight.tolist(), file)
"""


def test_two_processes_see_different_frames_agree_and_resume(tmp_path):
    (script := tmp_path / "worker.py").write_text(WORKER)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
        script,
    ]
    subprocess.run([*launch, tmp_path / "whole"], check=True)
    seen, weights = (
        [(tmp_path / f"whole-rank{rank}.{kind}").read_text() for rank in (0, 1)]
        for kind in ("log", "json")
    )
    assert len(set(seen[0].split() + seen[1].split())) == 12 and weights[0] == weights[1]
    assert json.loads(weights[0]) == ice.load(tmp_path / "whole").model.embed.weight.tolist()
    kill_after_first_checkpoint([*launch, tmp_path / "broken"], tmp_path / "broken")
    subprocess.run([*launch, tmp_path / "broken"], check=True)
    assert same_weights(tmp_path / "broken", tmp_path / "whole")


def test_a_disk_that_fills_during_a_checkpoint_loses_nothing(tmp_path, monkeypatch):
    link, save = ice.scenario("time-varying", length=5), loop.save_tensors
    options = {
        "steps": 96,
        "batch_size": 8,
        "device": "cpu",
        "checkpoint_seconds": 0,
        "progress": False,
    }
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def save_then_fill(*arguments):
        try:
            # The system itself refuses the second one, halfway.
            if (tmp_path / "full" / "checkpoint.safetensors").exists():
                resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
            save(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, match="checkpoint.safetensors, which is unchanged"),
    ):
        patch.setattr(loop, "save_tensors", save_then_fill)
        ice.train(link, tmp_path / "full", **options)
    resumed, unbroken = (
        ice.train(link, tmp_path / name, **options).model.state_dict() for name in ("full", "other")
    )
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)


def test_channels_with_length_and_antennas_swapped_are_refused_until_named(tmp_path):
    np.save(
        path := tmp_path / "gains.npy",
        ice.Link(ice.Clarke(2), length=14).sample(5, seed=0).h.mT.numpy(),
    )
    with pytest.raises(ValueError, match="swapped"):
        make_link(path, snr_db=10)
    for axes, length in [("frames,antennas,length", 14), ("frames,length,antennas", 2)]:
        assert make_link(path, snr_db=10, axes=axes).length == length
