"""Slots that are sent sample by sample, against closed forms, direct sums and Sionna."""

import math
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from torch.testing import assert_close

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.links.channels import normal
from ice_nb.links.link import describe
from ice_nb.links.standard import borrowed
from ice_nb.posterior import power

GRID = ice.comb_grid(96)
OFDM = ice.Ofdm(128, 9, 96, 3.84e6)
needs_sionna = pytest.mark.skipif(find_spec("sionna") is None, reason="needs the sionna extra")


def draw(channel, slots=8, grid=GRID, snr_db=100, **options):
    return ice.Link(channel, "64qam", snr_db).sample_slots(slots, grid, seed=0, **options)


class Paths(ice.Channel):
    "Paths of gain 1, with these delays in samples and Doppler shifts in spacings."

    antennas = 1

    def __init__(self, delays=(0.0,), shifts=(0.0,)):
        self.delays, self.shifts = torch.tensor(delays), torch.tensor(shifts)

    def taps(self, count, symbols, rng):
        time = 137 * (torch.arange(symbols) - 1.5) - 0.5  # The samples at which gains are drawn
        gains = torch.exp(2j * math.pi * self.shifts[:, None] * time / 128)
        return gains.expand(count, -1, -1)[..., None, None], self.delays / OFDM.sample_rate


def waveform_at(x, times):
    "The sum of tones, written out, for one slot `(symbols, subcarriers)`."
    n = (times // 137).long()
    j = times - 137 * n - 9
    tones = torch.exp(2j * math.pi * OFDM.subcarriers * j[:, None] / 128)
    return (x[n % len(x)] * tones).sum(1) / 128**0.5 * ((n >= 0) & (n < len(x)))


@pytest.mark.parametrize("ppm", [0, 200, -200])
def test_paths_and_the_clock_against_the_direct_sum(ppm):
    delays, shifts = (0.3, 5.5, 20.25), (0.1, -0.04, 0.0)
    slots = draw(ice.ClockOffset(Paths(delays, shifts), ppm), 1)
    t = torch.arange(14 * 137).double()
    expected = sum(
        torch.exp(2j * math.pi * shift * t / 128)
        * waveform_at(slots.x[0], t / (1 + 1e-6 * ppm) - delay)
        for delay, shift in zip(delays, shifts, strict=True)
    )
    assert power(slots.samples[0, :, 0] - expected).mean() < 10**-5.5


@pytest.mark.parametrize("streams", [1, 3])
def test_perfect_hardware_and_short_echoes_leak_nothing(streams):
    channel = ice.TimingOffset(ice.Multipath(2, 100, 0, streams), (-0.005, 0.005))
    slots = draw(ice.Waveform(channel), grid=ice.comb_grid(96, streams=streams), snr_db=10)
    assert_close(slots.y, slots.perfect().y, atol=1e-4, rtol=0)
    assert_close(slots.h, slots.perfect().h, atol=1e-4, rtol=0)
    noise = slots.perfect(20).y - slots.y  # Nine times the noise
    assert power(noise).mean() / 81 == pytest.approx(0.1, rel=0.03)
    assert_close(slots.noise_var, torch.full((8,), 0.1))


def test_a_carrier_offset_keeps_a_sinc():
    slots = draw(ice.Waveform(ice.FrequencyOffset(Paths(), 0.1)))
    kept = np.sinc(0.1 * 128 / 137) ** 2
    assert power(slots.h).mean() == pytest.approx(kept, rel=0.003)
    assert slots.noise_var.mean() == pytest.approx(1 - kept, rel=0.05)
    assert (slots.h[:, 1:] / slots.h[:, :-1]).angle().mean() == pytest.approx(0.2 * math.pi, 0.01)


def test_phase_noise_leaks_a_sixth_of_its_variance():
    slots = draw(ice.Waveform(ice.PhaseNoise(Paths(), 10)), 64)
    assert slots.noise_var.mean() == pytest.approx(math.radians(10) ** 2 * 128 / 137 / 6, rel=0.1)


def test_a_clock_offset_tilts_the_gains_and_leaks_at_the_edges():
    slots = draw(ice.ClockOffset(Paths(), 200))
    leak = (math.pi * 200e-6) ** 2 / 3 * OFDM.subcarriers.square().mean()
    assert slots.noise_var.mean() == pytest.approx(float(leak), rel=0.15)
    assert slots.perfect().h.angle().abs().max() < 1e-5


@pytest.mark.parametrize("smoothness, degrees", [(1, 0), (3, 40)])
def test_the_amplifier_has_bussgangs_gain(smoothness, degrees):
    def curve(level):
        u = level / 10**0.3
        turn = np.exp(1j * math.radians(degrees) * u / (1 + u))
        return turn * (1 + u**smoothness) ** (-0.5 / smoothness)

    gain = quad(lambda v: v * curve(v) * np.exp(-v), 0, 40, complex_func=True)[0]
    out = quad(lambda v: v * abs(curve(v)) ** 2 * np.exp(-v), 0, 40)[0]
    slots = draw(ice.Amplifier(Paths(), 3, smoothness, degrees), 32)
    assert abs(slots.h.mean() - gain / out**0.5) < 0.005
    assert 0.5 < slots.noise_var.mean() / (1 - abs(gain) ** 2 / out) < 0.75  # The rest: out of band


def test_memory_changes_the_distortion_and_not_weak_signals():
    weak = draw(ice.Amplifier(Paths(), 60, memory=0.5))
    assert_close(weak.y, weak.perfect().y, atol=1e-3, rtol=0)
    plain, remembering = (draw(ice.Amplifier(Paths(), 3, memory=m)) for m in (0, 0.5))
    assert power(plain.y - remembering.y).mean() > 0.2 * plain.noise_var.mean()


def test_each_stream_has_its_own_amplifier():
    slots = draw(
        ice.Amplifier(ice.Rayleigh(1, 2), 0, degrees=(-90, 90)), 32, ice.comb_grid(96, 14, (2,), 2)
    )
    turn = (slots.h / slots.perfect().h).mean((1, 2, 3)).angle()
    assert (turn[:, 0] - turn[:, 1]).std() > 0.3


def test_a_transmitters_image_passes_through_the_channel():
    channel = ice.IQImbalance(ice.Multipath(2, 100, 0), -20, at="transmitter")
    slots = draw(channel, 1, ice.comb_grid(49, pilot_symbols=[0]))
    clean = slots.perfect()
    b = (slots.y - clean.y) / (clean.h * slots.x.flip(2).conj()[..., None])
    assert abs(b.mean().abs() - 0.1) < 1e-3 and (b - b.mean()).abs().mean() < 1e-3


def test_one_bit_converters_follow_the_arcsine_law():
    "Before the FFT, with a band that fills it, the signal keeps 2/π of the power."
    channel = ice.Waveform(ice.Quantized(Paths(), 1), ice.Ofdm(96, 8, 96, 1e6))
    slots = draw(channel, 32)
    assert len(slots.samples.real.unique()) == 2
    assert power(slots.h).mean() / power(slots.y).mean() == pytest.approx(2 / math.pi, rel=0.02)


def test_the_gains_and_noise_behind_a_converter_are_honest():
    slots = ice.Link(ice.Quantized(ice.Multipath(2), 2), "qpsk", 20).sample_slots(8, GRID, seed=0)
    llr = ice.detect_known_channel(replace(slots, undistorted=None)).llr
    wrong = ((llr > 0) != slots.bits).float().mean()
    assert wrong == pytest.approx(float((-llr.abs()).sigmoid().mean()), rel=0.25)


def test_contexts_keep_their_own_hardware_and_a_neighbour_is_heard():
    parts = {"bent": ice.Amplifier(ice.Rayleigh(2), 0), "clean": ice.Mixture([ice.Rayleigh(2)])}
    slots = draw(
        ice.TimingOffset(ice.Mixture(parts), 0.01), 16, snr_db=50, neighbour=ice.Rayleigh(2)
    )
    assert (slots.noise_var > 1e-3).equal(slots.context == 0) and 0 < slots.context.sum() < 16
    rest = (slots.y - slots.h * slots.x[..., None])[slots.context == 1]
    heard = power(slots.neighbour[slots.context == 1]).mean()
    assert power(rest).mean() == pytest.approx(float(heard) + 1e-5, rel=0.05)


@needs_sionna
def test_modulation_and_late_echoes_match_sionna():
    delays = (0.0, 3.0, 14.0)
    slots = draw(ice.Waveform(Paths(delays, (0.0,) * 3)), 1)
    with borrowed("cpu") as phy:
        x = torch.nn.functional.pad(slots.x, (16, 16))[:, None, None]
        sent = phy.ofdm.OFDMModulator(9)(x)
        taps = torch.zeros(1, 1, 1, 1, 1, 14 * 137 + 14, 15, dtype=torch.complex64)
        taps[..., [0, 3, 14]] = 1
        received = phy.channel.ApplyTimeChannel(14 * 137, 15)(sent, taps)
        y = phy.ofdm.OFDMDemodulator(128, 0, 9)(received)
    assert_close(OFDM.modulate(slots.x[..., None]).flatten(), sent.flatten(), atol=1e-4, rtol=0)
    assert_close(
        OFDM.demodulate(slots.samples).flatten(), y[..., 16:-16].flatten(), atol=1e-3, rtol=0
    )


@needs_sionna
def test_a_3gpp_channel_leaks_as_its_doppler_says():
    slots = draw(ice.Waveform(ice.TDL("A", 30, 0.05 * 30e3 * 3e8 / 3.5e9)), 16)
    leak = slots.noise_var.mean() / power(slots.h).mean()
    assert leak == pytest.approx((math.pi * 0.05) ** 2 / 6, rel=0.25)


@pytest.mark.parametrize("prefix", [0, 5, [7, 0, 3]])
@pytest.mark.parametrize("subcarriers", [7, [3, -8, 1], [-0.5, 0.5, 7.5]])
def test_demodulate_undoes_modulate(prefix, subcarriers):
    ofdm = ice.Ofdm(16, prefix, subcarriers, 1e6)
    x = normal(generator(0), 2, 6, len(ofdm.subcarriers), 3).numpy().astype(complex)
    assert_close(ofdm.demodulate(ofdm.modulate(x)), torch.from_numpy(x))


def test_links_that_differ_in_their_numerology_are_told_apart():
    one, other = (ice.Waveform(ice.Rayleigh(), ice.Ofdm(64, p, 48, 1e6)) for p in (8, 16))
    assert describe(one) != describe(other)


class OnlyGains(ice.Rayleigh):
    def grid(self, count, symbols, subcarriers, rng):
        return normal(rng, count, len(subcarriers), symbols, self.antennas, 1)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ice.Ofdm(64, 16, range(1, 53), 20e6), "count from the carrier"),
        (lambda: ice.Ofdm(64, 16, [1, 1], 20e6), "differ"),
        (lambda: ice.Ofdm(64, 16, [0.5, 1], 20e6), "whole numbers"),
        (lambda: ice.Ofdm(64, 0.25, 48, 20e6), "prefix"),
        (lambda: OFDM.modulate(np.ones((14, 96))), "None"),
        (lambda: OFDM.modulate(np.ones((14, 48, 1))), "96 subcarriers"),
        (lambda: ice.Ofdm(64, [5, 4], 48, 1e6).modulate(np.ones((3, 48, 1))), "3 symbols"),
        (lambda: OFDM.demodulate(np.ones((2, 500), complex)), "one symbol"),
        (lambda: ice.Link(ice.Amplifier(ice.Rayleigh())).sample(1, seed=0), "Amplifier acts on"),
        (lambda: draw(ice.Waveform(ice.Multipath(spacing_hz=15e3), OFDM)), "spacing_hz"),
        (lambda: draw(ice.Amplifier(OnlyGains())), "taps"),
        (lambda: ice.IQImbalance(ice.Rayleigh(), 25), "image_db"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
