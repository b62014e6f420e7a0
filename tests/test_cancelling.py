"""The canceller finds each kind of distortion, names it, and leaves other slots alone."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from scipy import optimize, stats

import ice_nb as ice
from ice_nb.detection import Detector
from ice_nb.detection.canceller import Canceller, shrunk
from ice_nb.detection.grids.detector import GridDetector

PLAIN = ice.Receiver(GridDetector(), "Without cancelling")
GRID = ice.comb_grid(96, pilot_symbols=(2, 5, 8, 11))
AIR = ice.Multipath(2, 200, 5)
OFF_CENTRE = ice.Ofdm(256, 18, np.arange(-38, 58), 256 * 30e3)
WITHOUT_DC = ice.Ofdm(128, 9, np.r_[-48:0, 1:49], 128 * 30e3)


def losses(found, slots):
    "Each slot's bit cross-entropy."
    return torch.nn.functional.softplus((1 - 2 * slots.bits) * found.llr).mean((1, 2))


def read(slots, detect=ice.detect, **options):
    return detect(slots.y, slots.grid, slots.constellation, **options)


def amplified(count=2, snr_db=20):
    return ice.Link(ice.Amplifier(AIR, 3), "64qam", snr_db).sample_slots(count, GRID, seed=0)


def left_of_the_loss(slots, found):
    "0 if `found` is as good as on perfect hardware, and 1 if it is no better than not cancelling."
    perfect = losses(read(slots.perfect(), PLAIN.detect), slots).mean()
    plain = losses(read(slots, PLAIN.detect), slots).mean()
    assert plain > 1.5 * perfect
    return float((losses(found, slots).mean() - perfect) / (plain - perfect))


FAULTS = {
    "compression": (ice.Amplifier(AIR, 3), "amplifier"),
    "no column for DC": (ice.Waveform(ice.Amplifier(AIR, 3), WITHOUT_DC), "amplifier"),
    "AM/PM": (ice.Amplifier(AIR, 12, degrees=90), "amplifier"),
    "memory": (ice.Amplifier(AIR, 4, memory=0.5), "amplifier"),
    "deep clipping": (ice.Amplifier(AIR, 0), "amplifier"),
    "receiver's image": (ice.IQImbalance(AIR, -19), "iq_imbalance"),
    "transmitter's image": (ice.IQImbalance(AIR, -20, "transmitter"), "iq_imbalance"),
    "image off centre": (ice.Waveform(ice.IQImbalance(AIR, -18), OFF_CENTRE), "iq_imbalance"),
    "offset": (ice.Waveform(ice.FrequencyOffset(AIR, 0.06)), "oscillator"),
    "phase noise": (ice.Waveform(ice.PhaseNoise(AIR, 11)), "oscillator"),
    "Doppler": (ice.Waveform(ice.Multipath(2, 200, 190)), "doppler"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_removed_and_named(name):
    channel, cause = FAULTS[name]
    slots = ice.Link(channel, "64qam", 22).sample_slots(4, GRID, seed=0)
    found = read(slots)
    assert left_of_the_loss(slots, found) < 0.25
    shares = {kind: float(share.mean()) for kind, share in asdict(found.distortion).items()}
    assert shares[cause] > 0.6 * sum(shares.values())


@pytest.mark.parametrize("streams", [2, 4])
def test_each_stream_has_its_own_amplifier(streams):
    air = ice.Multipath(2 * streams, 200, 5, streams)
    link = ice.Link(ice.Amplifier(air, (2, 8), degrees=(-30, 30)), "64qam", 18)
    slots = link.sample_slots(2, ice.comb_grid(48, streams=streams), seed=0)
    assert left_of_the_loss(slots, read(slots)) < 0.25


def test_the_share_is_that_of_the_simulator():
    slots = amplified(4)
    error = (slots.y - slots.h * slots.x[..., None])[:, GRID.data].abs().square().mean((1, 2))
    true_share = 1 - slots.perfect().noise_var / error
    torch.testing.assert_close(read(slots).distortion.amplifier, true_share, atol=0.08, rtol=0)


def test_an_amplifier_is_found_beside_a_neighbour():
    link = ice.Link(ice.Amplifier(ice.Multipath(4, 100), 2), "64qam", 20)
    slots = link.sample_slots(4, GRID, seed=0, neighbour=ice.Multipath(4, 100))
    assert left_of_the_loss(slots, read(slots)) < 0.4


class Counting(Detector):
    "Counts the slots that it reads, and can spoil every reading but its first."

    layouts = ("grids",)
    streams = None

    def __init__(self, spoil=False):
        self.slots = 0
        self.spoil = spoil

    def cost(self, task):
        return 1

    def detect(self, task):
        if self.spoil and self.slots:
            task = replace(task, y=task.y + 0.2 * task.y.roll(1, 1))
        self.slots += len(task.y)
        return GridDetector().detect(task)


CLEAN = {
    "ordinary": (AIR, "64qam", 18, 96, None),
    "low SNR": (AIR, "qpsk", -2, 96, None),
    "too dense to read": (ice.Multipath(1), "256qam", 10, 48, None),
    "one block": (ice.Multipath(1), "16qam", 15, 12, None),
    "a neighbour": (ice.Multipath(4), "16qam", 12, 48, ice.Multipath(4)),
    "many antennas": (ice.Multipath(64), "16qam", -8, 48, None),
    "two streams": (ice.Multipath(2, streams=2), "16qam", 15, 48, None),
}


@pytest.mark.parametrize("name", CLEAN)
def test_clean_slots_are_read_once_and_unchanged(name):
    channel, constellation, snr_db, subcarriers, neighbour = CLEAN[name]
    grid = ice.comb_grid(subcarriers, streams=channel.streams)
    link = ice.Link(channel, constellation, snr_db)
    slots = link.sample_slots(12, grid, seed=0, neighbour=neighbour)
    inner = Counting()
    found = read(slots, ice.Receiver(Canceller(inner), name).detect)
    plain = read(slots, PLAIN.detect)
    assert inner.slots <= 13  # One false alarm is allowed, if it does no harm
    assert (losses(found, slots) <= 1.02 * losses(plain, slots)).all()


def test_a_reading_that_explains_less_is_not_kept():
    slots = amplified()
    inner = Counting(spoil=True)
    found = read(slots, ice.Receiver(Canceller(inner), "Spoilt").detect)
    assert inner.slots == 4
    torch.testing.assert_close(found.llr, read(slots, PLAIN.detect).llr)
    assert not found.distortion.amplifier.any()


@pytest.mark.parametrize("scale", [1e-25, 1e25j])
def test_scale_precision_and_the_rest_of_the_batch_do_not_matter(scale):
    slots = amplified()
    y = torch.cat([slots.perfect().y, slots.y])
    whole = ice.detect(scale * y, GRID, "64qam")
    alone = ice.detect(y[3].to(torch.complex128), GRID, "64qam")
    assert (whole.symbols[3] != alone.symbols).float().mean() < 0.01
    assert abs(whole.distortion.amplifier[3] - alone.distortion.amplifier) < 0.01
    assert whole.distortion.amplifier.bool().tolist() == [False, False, True, True]


def test_what_lies_on_empty_elements_is_ignored():
    data = GRID.data.clone()
    data[:, 40:44] = False
    grid = ice.Grid(GRID.pilots, data)
    y = ice.Link(ice.Amplifier(AIR, 3), "64qam", 22).sample_slots(1, grid, seed=0).y
    junk = torch.where((~data & GRID.data)[..., None], 100, y)
    found = ice.detect(junk, grid, "64qam")
    assert found.distortion.amplifier > 0.3
    torch.testing.assert_close(found.llr, ice.detect(y, grid, "64qam").llr)


def test_a_decoders_llrs_help_and_do_not_come_back():
    slots = amplified(snr_db=14)
    prior_llr = 20.0 * (2 * slots.bits - 1)
    found = read(slots, prior_llr=prior_llr)
    plain = losses(read(slots, PLAIN.detect, prior_llr=prior_llr), slots).mean()
    perfect = losses(read(slots.perfect(), PLAIN.detect, prior_llr=prior_llr), slots).mean()
    assert 0.9 * perfect < losses(found, slots).mean() < (plain + perfect) / 2


def test_shrinking_is_bayes_rule_at_the_likeliest_prior():
    estimate = torch.tensor([0.9, -1.4, 0.3, 2.0], dtype=torch.float64)
    precision = 4.0

    def surprise(variance):
        return -stats.norm.logpdf(estimate, scale=(variance + 1 / precision) ** 0.5).sum()

    variance = optimize.minimize_scalar(surprise, bounds=(0, 10), method="bounded").x
    found = shrunk(estimate.view(1, -1, 1), torch.tensor(precision))
    expected = estimate * variance / (variance + 1 / precision)
    torch.testing.assert_close(found.mean.flatten(), expected, atol=1e-4, rtol=0)
    assert float(found.evidence) == pytest.approx(surprise(0) - surprise(variance), abs=1e-4)
    assert not shrunk(0.1 * estimate.view(1, -1, 1), torch.tensor(precision)).mean.any()


def test_the_picture_shows_causes_only_if_there_are_some():
    slots = amplified(1)
    found = ice.detect(torch.cat([slots.y, slots.perfect().y]), GRID, "64qam")
    titles = [[ax.get_title() for ax in found.plot(i).axes] for i in range(2)]
    assert ["Causes of error" in each for each in titles] == [True, False]
