"""The frame detector, told nothing: faults, calibration, invariance and each of its mechanisms."""

import runpy
from functools import cache
from pathlib import Path

import pytest
import torch

import ice_nb as ice
from ice_nb.studies.faults import Trouble, plain_method

EXPERIMENT = runpy.run_path(str(Path(__file__).parents[1] / "studies" / "detection.py"))
honesty = EXPERIMENT["honesty"]

TROUBLES = [
    Trouble("zeros", 2),
    Trouble("zeros", 30, "bpsk", 5, length=128),
    Trouble("zeros", 5, "16qam", 14, pilots=4, length=48),
    Trouble("gap", 30, "64qam", 24, length=128, antennas=2),
    Trouble("gap", 3, "8psk", 16, pilots=2, length=32),
    Trouble("click", 1),
    Trouble("click", 3, "qpsk", 6, antennas=2),
    Trouble("click", 20, "64qam", 26, length=100),
    Trouble("step", 6, "8psk", 15),
    Trouble("step", -20, "qpsk", 10),
    Trouble("repeat", 0, "16qam"),
    Trouble("repeat", 5, "256qam", 30),
    Trouble("none", 0, "qpsk", 6, pilots=32, length=2000),
    Trouble("none", 0, "16qam", 12, pilots=32, length=400),
    Trouble("none", 0, "qpsk", -8, pilots=32, length=200, antennas=8),
    Trouble("none", 0, "16qam", -3, pilots=4, antennas=64),
    Trouble("neighbour", 0, "16qam", pilots=16, antennas=4),
    Trouble("neighbour", 20, "qpsk", 15, pilots=10, antennas=3),
    Trouble("offset", -10, "16qam", 25, pilots=16),
    Trouble("offset", -3, "8psk", pilots=3, length=32),
    Trouble("echo", 0.25, "16qam", 25, pilots=16),
    Trouble("echo", 0.4, "8psk", pilots=24, length=96, antennas=2),
    Trouble("turn", 0.3, "qpsk", 14),
]


@pytest.mark.parametrize("trouble", TROUBLES, ids=lambda t: f"{t.kind}-{t.size}-{t.constellation}")
def test_no_worse_than_the_plain_method_and_seldom_sure_and_wrong(trouble):
    frames = trouble.sample(max(2, 2000 // trouble.length), seed=7)
    found = ice.detect(frames.y, frames.pilots, trouble.constellation)
    plain = frames.error_rate(plain_method(trouble, frames))
    assert frames.error_rate(found.symbols) <= 1.1 * plain + 0.005
    assert honesty(found.llr, frames.symbols)["sure_and_wrong"] <= 0.003


def test_universal_detects_as_the_front_door_does():
    frames = Trouble("click", 2, "16qam", 10, antennas=64).sample(3, seed=0)
    ours = ice.load("universal").detect(frames.y, frames.pilots, "16qam")
    assert ours.llr.equal(ice.detect(frames.y, frames.pilots, "16qam").llr)


def test_data_from_the_inner_points_alone_are_not_taken_for_a_drop_of_the_gain():
    link = ice.Link(ice.LineOfSight(1), "16qam", 18, 64)
    frames = link.sample(30, seed=0)
    inner = frames.symbols[:, 8:] & 0b1100
    y = frames.y.clone()
    y[:, 8:, 0] += link.constellation.points.cfloat()[inner] - frames.x[:, 8:]
    assert (ice.detect(y, frames.x[:, :8], "16qam").symbols != inner).float().mean() < 0.01


@pytest.mark.parametrize("second", [0, 1], ids=["dead", "copied"])
def test_an_antenna_that_adds_nothing_changes_nothing(second):
    frames = ice.Link(ice.Rayleigh(1), "16qam", 12, 32).sample(10, seed=0)
    alone = ice.detect(frames.y, frames.x[:, :2], "16qam")
    doubled = ice.detect(frames.y * torch.tensor([1, second]), frames.x[:, :2], "16qam")
    assert difference(alone, doubled) < 0.01


@pytest.mark.parametrize("index", [0, 5], ids=["one pilot on a still channel", "slow fading"])
def test_it_beats_the_classical_receivers_with_calibrated_llrs(index):
    link, at = list(EXPERIMENT["LINKS"].values())[index]
    frames = link.sample(300, seed=1)
    entropies = []
    for detect in (ice.baseline("least-squares", link).detect, ice.detect):
        found = detect(frames.y, frames.x[:, at], link.constellation, at)
        scores = honesty(found.llr, frames.symbols[:, found.positions])
        entropies.append(scores["bit_cross_entropy"])
    assert entropies[1] <= 1.05 * entropies[0]
    assert scores["rescaling_saves"] < 0.03 and scores["sure_and_wrong"] <= 0.003


def difference(one, other, rows=slice(None)):
    "The largest difference of probabilities in the median frame, which leaves ties aside."
    apart = one.log_posterior[rows].exp() - other.log_posterior.exp()
    return apart.abs().flatten(1).amax(1).median()


INVARIANT = {
    "fast fading": (ice.scenario("time-varying", snr_db=5), [0, 7, 14], 48),
    "weak": (ice.Link(ice.Clarke(2, speeds=0.7), "16qam", 8, 40), [0, 1, 2, 20], 48),
    "in pieces": (
        ice.Link(ice.Rician(2), "16qam", 12, 700),
        [n * (n + 30) // 9 for n in range(64)],
        3,
    ),
}


@pytest.mark.parametrize("case", INVARIANT)
def test_rounding_and_the_batch_change_the_result_by_rounding(case):
    link, at, count = INVARIANT[case]
    frames = link.sample(count, seed=0)

    def detect(y, rows=slice(None)):
        return ice.detect(y[rows], frames.x[rows, at], link.constellation, at)

    plain = detect(frames.y)
    nudge = 1e-7 * torch.randn(frames.y.shape, generator=torch.Generator().manual_seed(0))
    for other in (detect(frames.y * (1 + nudge)), detect(frames.y.cdouble())):
        assert difference(plain, other) < 1e-3
        assert (plain.symbols != other.symbols).float().mean() < 0.002
    assert difference(plain, detect(frames.y, slice(1, None, 2)), slice(1, None, 2)) < 1e-3

    one_is_zero = frames.y * (torch.arange(count) > 0)[:, None, None]
    assert detect(one_is_zero).symbols[1:].equal(plain.symbols[1:])


def test_several_streams_work_through_the_front_door_and_universal_says_that_it_takes_one():
    link = ice.Link(ice.Rayleigh(4, streams=2), "qpsk", 15, 24)
    frames = link.sample(8, seed=0)
    found = ice.detect(1e3 * frames.y, frames.x[:, :8], "qpsk", streams=2)
    assert (found.symbols == frames.symbols[:, 8:]).float().mean() > 0.99
    with pytest.raises(ValueError, match="1 stream"):
        ice.load("universal").detect(frames.y, frames.x[:, :8], "qpsk", streams=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("factor", [2, 4])
def test_oversampled_input_is_named(factor):
    frames = ice.Link(ice.Rician(1), "16qam", 30, 40).sample(6, seed=0)
    held = frames.y.repeat_interleave(factor, 1)
    y = sum(held.roll(shift, 1) for shift in range(factor))  # A triangular pulse
    with pytest.raises((ValueError, UserWarning), match="oversampled"):
        ice.detect(y, frames.x[:, :8], "16qam")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("antennas", [1, 2, 4])
def test_pilots_in_the_wrong_place_are_named(antennas):
    frames = ice.Link(ice.Rayleigh(antennas), "16qam", 25, 24).sample(6, seed=0)
    with pytest.raises((ValueError, UserWarning), match="do not fit"):
        ice.detect(frames.y, frames.x[:, :8], "16qam", range(1, 9))


@cache
def with_everything(case, exact, share):
    drawn = EXPERIMENT["draw_case"](case, share)
    return drawn, EXPERIMENT["measured"](drawn, EXPERIMENT["Ablation"](case, exact=exact))


SAVES_WORK = {"The first look": "updates", "Scouts": "updates", "Pieces": "steps"}


@pytest.mark.parametrize("mechanism", EXPERIMENT["ABLATIONS"])
def test_each_mechanism_earns_its_place(mechanism):
    change = EXPERIMENT["ABLATIONS"][mechanism]
    share = 0.5 if change.case == "Two streams" else 0.25
    case, whole = with_everything(change.case, change.exact, share)
    without = EXPERIMENT["measured"](case, change)
    if mechanism in SAVES_WORK:
        assert without[SAVES_WORK[mechanism]] > 2 * whole[SAVES_WORK[mechanism]]
    else:
        assert without["bit_cross_entropy"] > 1.02 * whole["bit_cross_entropy"]
