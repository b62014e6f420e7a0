"""Slots go through the same training, saving and scoring as frames."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.cli.main import app
from ice_nb.experiment.named_links import make_slots
from ice_nb.experiment.slots import SLOT_RECIPE, configure_slots, slot_batches, varied_batch
from ice_nb.experiment.store import shipped
from ice_nb.signals import symbols_of
from ice_nb.training import loop
from ice_nb.training.runs import read_config

GRID = ice.comb_grid(12)
LINK = ice.Link(ice.Multipath(), "qpsk", 10)
SOURCE = ice.SlotLink(LINK, GRID)
CLEAN = ice.Link(ice.Multipath(), "qpsk", 40).sample_slots(6, GRID, seed=0)
QUICK = {"batch_size": 1000, "device": "cpu", "progress": False}
READER = Path(__file__).parent / "fixtures/format1/0.3.0/slot-reader"


class Matched(nn.Module):
    def __init__(self, bits):
        super().__init__()
        self.out = nn.Linear(2, bits)

    def forward(self, y, pilots, data):
        h = (y * pilots.conj()).sum(1, keepdim=True)
        return self.out(torch.view_as_real((y * h.conj()).sum(3)))


def save(path, **changes):
    arrays = {"y": CLEAN.y, "pilots": GRID.pilots[..., 0], "data": GRID.data, "bits": CLEAN.bits}
    np.savez(path, **{k: v for k, v in (arrays | changes).items() if v is not None})
    return path


def test_the_long_run_is_the_shipped_recipe():
    config, recipe, broad = configure_slots([SOURCE], None, {"steps": 16000})
    stored = read_config(shipped()["slots"])
    assert (config["arguments"], vars(recipe)) == (stored["arguments"], stored["recipe"])
    assert "link" not in config
    rng = generator(0)
    expected = [varied_batch(SLOT_RECIPE["batch_size"], rng) for _ in range(2)]
    drawn = slot_batches([SOURCE], broad, recipe.batch_size, range(2), generator(0))
    torch.testing.assert_close(drawn, [list(batch) for batch in expected], rtol=0, atol=0)


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "BLOCK", 1)
    options = {"model": "slots", "steps": 2, "width": 8, "checkpoint_seconds": 0, **QUICK}
    whole = ice.train(LINK, tmp_path / "whole", **options)
    train_block = loop.train_block

    def stop_after_one(stepper, source, steps, *rest):
        if steps.start:
            raise KeyboardInterrupt
        return train_block(stepper, source, steps, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "train_block", stop_after_one)
        ice.train(LINK, tmp_path / "cut", **options)
    ice.train(LINK, tmp_path / "cut", **options)
    resumed = ice.load(tmp_path / "cut").model.state_dict()
    torch.testing.assert_close(resumed, whole.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("streams", [1, 2])
def test_a_batch_has_the_bits_that_its_samples_carry(streams):
    "Each slot has its own pilots, and a channel that passes stream s to antenna s."
    points = ice.Link(ice.Rayleigh(), "16qam").constellation.points.to(torch.complex64)
    comb = ice.comb_grid(12, streams=streams)
    grid = ice.Grid(torch.stack([comb.pilots, -comb.pilots]), comb.data, streams)
    slots = ice.Link(ice.Rayleigh(2, streams=streams), "16qam").sample_slots(2, grid, seed=0)
    x = slots.x.view(2, *grid.shape, streams)
    recorded = ice.RecordedSlots(x, grid, slots.bits, "16qam", snr_db=100)
    for y, pilots, data, _, bits, *_ in slot_batches([recorded], 0, 2000, range(4), generator(0)):
        sent = torch.where(data[..., None], points[symbols_of(bits)], pilots)
        scale = y.abs().sum((1, 2, 3), keepdim=True) / sent.abs().sum((1, 2, 3), keepdim=True)
        torch.testing.assert_close(y / scale, sent, atol=1e-3, rtol=0)


def test_fine_tuning_mixes_in_the_broad_simulator():
    _, _, broad = configure_slots([SOURCE], None, {}, ice.load("slots"))
    batches = slot_batches([SOURCE], broad, 1000, range(8), generator(0))
    assert sum(not batch[1].equal(GRID.pilots) for batch in batches) == 2


@pytest.mark.parametrize("kind", ["gains", "recording"])
def test_the_command_fine_tunes_on_a_file(kind, tmp_path):
    file = save(tmp_path / "slots.npz")
    if kind == "gains":
        np.savez(file, h=CLEAN.h)
    words = "--start-from slots --snr-db 5 --steps 1 --set batch_size=1000 --test-frames 3"
    run = ["--run-dir", str(tmp_path / "run"), "--device", "cpu", "--quiet"]
    result = CliRunner().invoke(app, ["train", str(file), *words.split(), *run])
    assert result.exit_code == 0, (result.output, result.exception)
    assert all(name in result.output for name in ("Least squares", "ice.detect", "shipped"))
    assert ("Known channel" in result.output) == ("LMMSE" in result.output) == (kind == "gains")
    assert list(tmp_path.glob("run/test-*/summary.csv"))
    before, after = (ice.load(each).model.state_dict() for each in ("slots", tmp_path / "run"))
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 0.01


def test_your_own_module_learns_loads_and_takes_any_scale(tmp_path):
    trained = ice.train(SOURCE, tmp_path, Matched, steps=64, learning_rate=0.05, **QUICK)
    loaded = ice.load(tmp_path, model=Matched)
    table = ice.evaluate([loaded], SOURCE, frames=20).set_index("receiver")
    assert table.cross_entropy["Known channel"] < table.cross_entropy["Matched"] < 0.2
    llr = trained.detect(CLEAN.y, GRID, "qpsk").llr
    extrinsic = loaded.detect(1e-9 * CLEAN.y, GRID, "qpsk", prior_llr=llr.flip(0)).llr
    torch.testing.assert_close(extrinsic, llr, atol=1e-3, rtol=1e-3)
    with pytest.raises(ValueError, match="was trained on"):
        loaded.detect(CLEAN.y, GRID, "16qam")


def test_a_recorded_slot_is_scored_once_at_each_snr():
    recorded = ice.RecordedSlots(CLEAN.y, GRID, CLEAN.bits, "qpsk", (0, 10))
    table = ice.evaluate("least-squares", recorded)
    assert list(table.slots) == [6, 6, 6] and table.cross_entropy.is_monotonic_decreasing


def test_frames_are_never_made_into_flat_slots(tmp_path):
    gains = LINK.sample(8, seed=0).h
    np.save(tmp_path / "frames.npy", gains)
    for name, axes in [("frames.npy", None), ("frames.npy", "frames,length,antennas")]:
        with pytest.raises(ValueError, match="hold frames"):
            make_slots(tmp_path / name, snr_db=10, axes=axes)
    with pytest.raises(ValueError, match="holds frames"):
        ice.train(ice.Link(ice.PhaseNoise(ice.Measured(gains))), tmp_path / "run", "slots")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "slot-reader"}, "use model='slots'"),
        ({"start_from": READER}, "use model='slots'"),
        ({"start_from": "universal"}, "must be a slot model"),
        ({"model": "gpt2"}, "on slots"),
        ({"start_from": "slots", "width": 8}, "setting's name"),
    ],
)
def test_what_cannot_train_on_slots_is_named(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ice.train(SOURCE, tmp_path, **options)


@pytest.mark.parametrize("bits", [None, CLEAN.bits[:, 1:], 2 * CLEAN.bits])
def test_a_recording_needs_its_bits(bits, tmp_path):
    with pytest.raises(ValueError, match="bits"):
        make_slots(save(tmp_path / "slots.npz", bits=bits), snr_db=10)
