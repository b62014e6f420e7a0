"""The frame detector, told nothing: faults, calibration, invariance and each of its mechanisms."""

import os
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import ice_nb as ice
from ice_nb.detection.detector import Task
from ice_nb.detection.frames import mistakes
from ice_nb.detection.frames.detector import FrameDetector
from ice_nb.links.channels import normal
from ice_nb.receivers.inputs import PilotsDoNotFit
from ice_nb.signals import as_constellation
from ice_nb.studies.faults import MISTAKES, READABLE, Fault, Faulty, textbook

EXPERIMENT = runpy.run_path(str(Path(__file__).parents[1] / "studies" / "detection.py"))
honesty = EXPERIMENT["honesty"]

FAULTS = [
    Fault("zeros", 2),
    Fault("zeros", 30, "bpsk", 5, length=128),
    Fault("zeros", 5, "16qam", 14, pilots=4, length=48),
    Fault("gap", 30, "64qam", 24, length=128, antennas=2),
    Fault("gap", 3, "8psk", 16, pilots=2, length=32),
    Fault("impulse", 1),
    Fault("impulse", 3, "qpsk", 6, antennas=2),
    Fault("impulse", 20, "64qam", 26, length=100),
    Fault("step", 6, "8psk", 15),
    Fault("step", -20, "qpsk", 10),
    Fault("repeat", 0, "16qam"),
    Fault("repeat", 5, "256qam", 30),
    Fault("none", 0, "qpsk", 6, pilots=32, length=2000),
    Fault("none", 0, "16qam", 12, pilots=32, length=400),
    Fault("none", 0, "qpsk", -8, pilots=32, length=200, antennas=8),
    Fault("none", 0, "16qam", -3, pilots=4, antennas=64),
    Fault("neighbour", 0, "16qam", pilots=16, antennas=4),
    Fault("neighbour", 20, "qpsk", 15, pilots=10, antennas=3),
    Fault("offset", -10, "16qam", 25, pilots=16),
    Fault("offset", -3, "8psk", pilots=3, length=32),
    Fault("echo", 0.25, "16qam", 25, pilots=16),
    Fault("echo", 0.4, "8psk", pilots=24, length=96, antennas=2),
    Fault("turn", 0.3, "qpsk", 14),
    Fault("zeros", 12, "qpsk", 12, antennas=4),
    Fault("impulse", 1, "qpsk", 15, antennas=2, streams=2),
    Fault("neighbour", 0, "qpsk", 20, pilots=12, antennas=4, streams=2),
    Fault("offset", -6, "bpsk", 15, pilots=12, antennas=3, streams=3),
    Fault("echo", 0.3, "qpsk", 20, pilots=24, length=96, antennas=3, streams=2),
    Fault("turn", 0.1, "qpsk", 15, pilots=12, antennas=4, streams=4),
]


def excess_over_plain(fault, frames_each):
    "Each frame's error rate less 1.1 times the plain method's, over three seeds."
    parts = [fault.sample(frames_each, seed) for seed in range(3)]
    joined = (torch.cat([getattr(part, f) for part in parts]) for f in ("y", "pilots", "symbols"))
    frames = Faulty(*joined, parts[0].scored)
    found = EXPERIMENT["detect_faulty"](fault, frames)
    assert honesty(found.llr, frames.symbols)["sure_and_wrong"] <= 0.003
    return frames.errors(found.symbols) - 1.1 * frames.errors(textbook(fault, frames))


def clearly_above(differences, margin=0.0):
    "Whether the mean of paired differences passes the margin, by a one-sided test at 5%."
    return differences.mean() - 1.645 * differences.std() / len(differences) ** 0.5 > margin


@pytest.mark.parametrize(
    "fault", FAULTS, ids=lambda f: f"{f.kind}-{f.size}-{f.constellation}-{f.streams}"
)
def test_no_worse_than_the_plain_method_and_seldom_sure_and_wrong(fault):
    excess = excess_over_plain(fault, max(1, 700 // (fault.length * fault.streams)))
    assert not clearly_above(excess, margin=0.002) and excess.mean() < 0.02


@pytest.mark.xfail(strict=True, reason="The gap can pass for a fade, which may flip the sign")
def test_a_long_gap_in_a_weak_signal_is_no_worse_than_the_plain_method():
    assert not clearly_above(excess_over_plain(Fault("gap", 20, "bpsk", 5), 200))


@pytest.mark.parametrize("kind", READABLE + MISTAKES)
def test_a_random_link_is_read_or_flagged_or_in_doubt(kind):
    "A few of the draws of `studies/detection.py random`, which also has four streams."
    seed = (READABLE + MISTAKES).index(kind) % 3
    found = EXPERIMENT["outcomes"](EXPERIMENT["random_fault"](kind, seed), 4, seed)
    assert found["sure_and_wrong"] == 0
    if kind in READABLE:
        assert found["flagged"] == 0 and found["ser"] <= 1.1 * found["plain"] + 0.01


def test_universal_detects_as_the_front_door_does():
    frames = Fault("impulse", 2, "16qam", 10, antennas=64).sample(3, seed=0)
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


SPREAD = torch.arange(0, 64, 8)


def clean(streams, constellation="qpsk", snr_db=22, antennas=2):
    return ice.Link(ice.Rayleigh(antennas, streams), constellation, snr_db, 64).sample(2, seed=0)


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.parametrize("mistake", ["later", "count from 0", "conjugates"])
def test_pilots_out_of_place_or_conjugated_are_named(mistake, streams):
    frames, at = clean(streams), SPREAD if streams == 1 else torch.arange(8)
    y = {"later": frames.y.roll(1, 1), "conjugates": frames.y.conj()}.get(mistake, frames.y)
    with pytest.raises(PilotsDoNotFit, match=mistake):
        ice.detect(y, frames.x[:, at], "qpsk", at + (mistake == "count from 0"), streams=streams)


def test_a_moving_channel_is_seldom_read_again_as_a_slip(monkeypatch):
    "No constant channel fits it, so samples that are merely weaker must not pass for a better fit."
    suspects, rivals = [], mistakes.rivals

    def only_count(*arguments):
        suspects.extend(
            len(r.y) for cause, _, r, _ in rivals(*arguments) if cause in mistakes.SLIPS
        )
        return []

    monkeypatch.setattr(mistakes, "rivals", only_count)
    frames = ice.Link(ice.Clarke(3, speeds=0.7), "16qam", 7).sample(40, 280, seed=0)
    at = torch.arange(0, 280, 20)
    ice.detect(frames.y, frames.x[:, at], "16qam", at)
    assert suspects and sum(suspects) <= 3


@pytest.mark.parametrize("streams, antennas", [(1, 1), (1, 4), (2, 2)])
def test_another_pilot_sequence_is_refused(streams, antennas):
    frames = clean(streams, antennas=antennas)
    with pytest.raises(PilotsDoNotFit, match="pilots do not fit"):
        ice.detect(frames.y, frames.x[:, 20:36], "qpsk", streams=streams)


def test_wrong_pilots_are_flagged_though_the_filter_removes_the_signal(monkeypatch):
    "64-QAM is too dense at this SNR to be read without pilots, which would give them away."
    frames = ice.Link(ice.Rayleigh(4), "64qam", 15, 64).sample(16, seed=0)

    def flagged():
        task = Task(frames.y, frames.x.roll(20, 1)[..., None] * ~data[:, None], data, qam, beam=12)
        return (~FrameDetector().detect(task).fits).float()

    data, qam = torch.arange(64) >= 8, as_constellation("64qam")
    ours = flagged()
    monkeypatch.setattr("ice_nb.detection.frames.mistakes.NOTHING_LEFT", 2)
    assert clearly_above(ours - flagged())


@pytest.mark.parametrize("at", [SPREAD, torch.arange(8)], ids=["spread", "first"])
@pytest.mark.parametrize(
    "sent, given, streams", [("qpsk", "16qam", 1), ("16qam", "qpsk", 1), ("qpsk", "16qam", 2)]
)
def test_the_constellation_that_fits_is_named(sent, given, streams, at):
    frames = clean(streams, sent, 25)
    with pytest.raises(PilotsDoNotFit, match=f"the data look like {sent.upper()}"):
        ice.detect(frames.y, frames.x[:, at], given, at, streams=streams)


@pytest.mark.parametrize("name, snr_db, boost_db", [("qpsk", 22, 3), ("256qam", 40, 1)])
def test_a_boost_that_was_not_declared_is_read_and_reported(name, snr_db, boost_db):
    fault = Fault("boost", boost_db, name, snr_db, length=96, spacing=12)
    frames = fault.sample(4, seed=0)
    found = EXPERIMENT["detect_faulty"](fault, frames)
    assert found.fits.all() and frames.errors(found.symbols).mean() < 0.01
    assert abs(found.diagnosis.boost_db.median() - boost_db) < 0.5
    assert "stronger than given" in found.diagnosis.describe(int(found.diagnosis.cause.argmax()))


def test_a_neighbour_that_sends_our_pilots_leaves_the_llrs_in_doubt():
    ours, theirs = (ice.Link(ice.Rayleigh(3), "qpsk", 20, 64).sample(6, seed=s) for s in (0, 1))
    x = torch.cat([ours.x[:, :6], theirs.x[:, 6:]], 1)
    found = ice.detect(ours.y + 3 * theirs.h * x[..., None], ours.x[:, :6], "qpsk")
    errors = (found.symbols != ours.symbols[:, 6:]).float().mean()
    assert errors < 2 * found.expected_errors.mean() + 0.05


def test_two_streams_are_read_before_the_pilots_tell_them_apart_and_causally_after():
    frames = clean(2, antennas=4)
    at = [0, 20, 40, 41, 42, 43]
    found = ice.detect(frames.y, frames.x[:, at], "qpsk", at, streams=2)
    assert found.symbols.equal(frames.symbols[:, found.positions])
    found = EXPERIMENT["kalman_bank"]().detect(
        frames.y, frames.x[:, :6], "qpsk", causal=True, streams=2
    )
    assert found.symbols.equal(frames.symbols[:, 6:])


def test_the_snr_leaves_out_a_dc_offset():
    fault = Fault("offset", -10, "qpsk", 20, length=200)
    frames = fault.sample(5, seed=0)
    assert (ice.detect(frames.y, frames.pilots, "qpsk").snr_db - 20).abs().max() < 1


def weak_tone(y, pilots, at, bits):
    "Six copies at -3 dB: our bit errors, less those of the best constant, turning channel."
    y = y / y.abs().square().mean().sqrt() + 2**0.5 * normal(
        torch.Generator().manual_seed(0), 6, len(y)
    )
    found = ice.detect(y[..., None], pilots, "qpsk", at)
    turns = torch.linspace(-0.1, 0.1, 1001)
    sums = (y[:, at] * pilots.conj()) @ (-1j * at[:, None] * turns).exp()
    best = sums.abs().argmax(1, keepdim=True)
    channel = sums.gather(1, best) * (1j * turns[best] * found.positions).exp()
    plain = torch.view_as_real(y[:, found.positions] / channel) < 0
    assert (found.bits != bits).float().mean() < (plain != bits).float().mean() + 0.01
    assert abs(found.snr_db.mean() + 3) < 1


def test_a_long_weak_tone():
    x = ice.Link(ice.Rayleigh(1), "qpsk", length=1120).sample(1, seed=0).x[0]
    is_pilot = torch.arange(1120) % 7 == 3
    weak_tone(x, x[is_pilot], is_pilot.nonzero()[:, 0], torch.view_as_real(x[~is_pilot]) < 0)


@pytest.mark.skipif("ICE_NB_MEASURED" not in os.environ, reason="needs the measured recordings")
@pytest.mark.parametrize("tone", ["tone_a", "tone_b"])
def test_a_recorded_nb_iot_tone(tone):
    file = np.load(Path(os.environ["ICE_NB_MEASURED"], "nbiot.npz"))
    names = ("y", "pilots", "positions", "bits")
    y, pilots, at, bits = (torch.from_numpy(file[f"{tone}_{name}"]) for name in names)
    weak_tone(y.cfloat(), pilots.cfloat(), at.long(), bits)


SAVES_WORK = {"The first look": "updates", "Scouts": "updates", "Pieces": "steps"}


@cache
def with_everything(case, exact, share, seeds):
    drawn = EXPERIMENT["draw_seeds"](case, share, range(seeds))
    return drawn, EXPERIMENT["measured"](drawn, EXPERIMENT["Ablation"](case, exact=exact))


@pytest.mark.parametrize("mechanism", EXPERIMENT["ABLATIONS"])
def test_each_mechanism_earns_its_place(mechanism):
    change = EXPERIMENT["ABLATIONS"][mechanism]
    seeds = 1 if mechanism == "Pieces" else 3
    case, whole = with_everything(change.case, change.exact, change.share, seeds)
    without = EXPERIMENT["measured"](case, change)
    if mechanism in SAVES_WORK:
        assert getattr(without, SAVES_WORK[mechanism]) > 2 * getattr(whole, SAVES_WORK[mechanism])
    else:
        assert clearly_above(without.entropy - whole.entropy)
