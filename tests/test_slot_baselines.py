"""Slots that links draw, and the classical receivers on them."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import softplus

import ice_nb as ice
from ice_nb.receivers.classical import LeastSquares, LMMSEPlan


def pattern(name):
    "Pilots `(8, 12, streams)`."
    pilots = np.zeros((8, 12, 1 if name in ("scattered", "preamble") else 2), complex)
    if name == "scattered":
        for n in range(8):
            pilots[n, 2 * n % 6 :: 6] = 4 / 3
    elif name == "preamble":
        pilots[:2] = 1
        pilots[2:, [2, 9]] = -1
    elif name == "combs":
        pilots[[1, 6], ::2, 0] = 1
        pilots[[1, 6], 1::2, 1] = 1j
    elif name == "code in frequency":
        pilots[[1, 6], ::2] = 1
        pilots[[1, 6], 2::4, 1] = -1
    elif name == "code in time":
        pilots[[2, 3], ::2] = 1
        pilots[3, ::2, 1] = -1
    scrambling = np.exp(2j * math.pi * np.random.default_rng(0).random((8, 12, 1)))
    return pilots * scrambling


def grid_of(name):
    pilots = pattern(name)
    return ice.Grid(pilots, ~pilots.any(-1))


PATTERNS = ["scattered", "preamble", "combs", "code in frequency", "code in time"]
ONE_STREAM = grid_of("preamble")


@pytest.mark.parametrize("name", PATTERNS)
def test_lmmse_is_dense_gaussian_conditioning(name):
    x = pattern(name)
    streams = x.shape[-1]
    rng = np.random.default_rng(1)
    in_time, across, y = (
        rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in [(8, 5), (12, 4), (8, 12)]
    )
    plan = LMMSEPlan(torch.tensor(x)[None], torch.tensor(in_time), torch.tensor(across), 0.3)

    prior = np.kron(np.kron(in_time @ in_time.conj().T, across @ across.conj().T), np.eye(streams))
    send = (np.eye(96)[:, :, None] * x.reshape(96, 1, streams)).reshape(96, -1)
    gain = prior @ send.conj().T @ np.linalg.inv(send @ prior @ send.conj().T + 0.3 * np.eye(96))
    posterior = (prior - gain @ send @ prior).reshape(96, streams, 96, streams)
    estimate = plan.estimate(torch.tensor(y)[None, ..., None])
    np.testing.assert_allclose(estimate.flatten(), gain @ y.flatten(), atol=1e-7)
    expected = np.einsum("esed->esd", posterior)
    np.testing.assert_allclose(plan.covariance.flatten(0, 2), expected, atol=1e-6)


@pytest.mark.parametrize("name", PATTERNS)
def test_least_squares_is_unbiased_and_knows_its_noise(name):
    grid = grid_of(name)
    link = ice.Link(ice.Rayleigh(8, grid.streams), snr_db=10)
    slots = link.sample_slots(500, grid, seed=0)
    receiver = LeastSquares(link)
    pilots = grid.pilots[None].to(torch.complex128)
    h = slots.h.view(500, 8, 12, 8, grid.streams)
    clean = (h * slots.x.view(500, 8, 12, 1, -1)).sum(-1)
    torch.testing.assert_close(receiver.estimate(clean, pilots)[0], h, atol=1e-5, rtol=0)
    estimate, covariance = receiver.estimate(slots.y, pilots)
    error = estimate - h
    measured = torch.einsum("bnkas,bnkat->nkst", error, error.conj()) / 4000
    assert (measured - covariance).abs().max() < 5 * 0.1 / math.sqrt(4000)


@pytest.mark.parametrize("name", ["scattered", "code in frequency"])
def test_knowing_more_is_better_and_lmmse_is_calibrated(name):
    grid = grid_of(name)
    channel = ice.PhaseNoise(ice.TimingOffset(ice.Multipath(3, streams=grid.streams)))
    link = ice.Link(channel, "16qam", 10)
    slots = link.sample_slots(200, grid, seed=1)
    results = [ice.detect_known_channel(slots)]
    results += [
        ice.baseline(b, link).detect(slots.y, grid, "16qam") for b in ("lmmse", "least-squares")
    ]
    losses = [-r.log_posterior.gather(-1, slots.symbols[..., None]).mean() for r in results]
    assert losses == sorted(losses)
    for found in results[:2]:
        wrong = (found.symbols != slots.symbols).float().mean()
        assert abs(wrong / found.expected_errors.mean() - 1) < 0.1
        assert abs((10 ** (found.snr_db / 10)).mean() / 10 - 1) < 0.15


@pytest.mark.parametrize("name", ["lmmse", "least-squares"])
def test_slots_with_their_own_pilots_are_detected_as_they_are_alone(name):
    pilots = pattern("combs") * np.exp(1j * np.random.default_rng(2).normal(size=(3, 8, 12, 2)))
    data = ~pilots[0].any(-1)
    link = ice.Link(ice.Multipath(streams=2), "qpsk", 10)
    slots = link.sample_slots(3, ice.Grid(pilots, data, streams=2), seed=0)
    receiver = ice.baseline(name, link)
    together = receiver.detect(slots.y, slots.grid, "qpsk").llr
    alone = receiver.detect(slots.y[1], ice.Grid(pilots[1], data), "qpsk").llr
    torch.testing.assert_close(together[1], alone, atol=1e-3, rtol=1e-3)


def test_the_known_channel_whitens_a_neighbour():
    link = ice.Link(ice.Multipath(3), "16qam", 5)
    slots = link.sample_slots(1, ONE_STREAM, seed=0, neighbour=ice.Multipath(3), inr_db=15)
    found = ice.detect_known_channel(slots)
    n, k = found.positions[7]
    g = slots.neighbour[0, n, k]
    covariance = slots.noise_var * torch.eye(3) + g @ g.mH
    expected = ice.known_channel_log_posterior(
        slots.y[0, n, k], slots.h[0, n, k], "16qam", 1, covariance
    )
    torch.testing.assert_close(found.log_posterior[0, 7], expected, atol=1e-3, rtol=1e-4)


def test_given_bits_are_sent_and_empty_elements_stay_empty():
    pilots = pattern("combs")
    data = ~pilots.any(-1)
    data[:, 0] = False
    bits = np.random.default_rng(0).integers(2, size=(2, data.sum(), 8))
    link = ice.Link(ice.Multipath(4, streams=2), "16qam", 60)
    slots = link.sample_slots(2, ice.Grid(pilots, data), seed=0, bits=bits)
    assert ice.detect_known_channel(slots).bits.tolist() == bits.tolist()
    np.testing.assert_allclose(slots.x[0][~data], pilots[~data], atol=1e-6)


def test_impairments_turn_a_whole_symbol_and_keep_the_band():
    def gains(channel):
        return ice.Link(channel).sample_slots(3, ONE_STREAM, seed=0).h

    inner = ice.Multipath()
    turn = gains(ice.FrequencyOffset(inner, 0.1)) / gains(inner)
    expected = torch.exp(2j * math.pi * 0.1 * torch.arange(8))[:, None, None].expand_as(turn)
    torch.testing.assert_close(turn, expected, atol=1e-4, rtol=0)
    assert gains(ice.Mixture([inner])).equal(gains(inner))
    rounded = ice.Link(ice.Quantized(inner, 1)).sample_slots(3, ONE_STREAM, seed=0).samples
    assert len(rounded.real.unique()) == 2


def test_each_context_keeps_its_own_band():
    mixture = ice.Mixture({"flat": ice.Rayleigh(2), "echoes": ice.Multipath(2)})
    slots = ice.Link(ice.PhaseNoise(mixture)).sample_slots(20, ONE_STREAM, seed=0)
    varies = slots.h.diff(dim=2).abs().amax((1, 2, 3)) > 1e-5
    assert varies.equal(slots.context == 1) and 0 < varies.sum() < 20


@pytest.mark.parametrize(
    "options, message",
    [
        ({"grid": grid_of("combs")}, "2 stream"),
        ({"grid": pattern("preamble")}, "must be a Grid"),
        ({"neighbour": ice.Rayleigh(3)}, "2 antennas"),
        ({"bits": np.zeros((2, 60))}, r"\(2, 60, 2\)"),
        ({"slots": 10**8}, "slots x elements"),
    ],
)
def test_bad_requests_for_slots_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ice.Link(ice.Multipath()).sample_slots(
            **{"slots": 2, "grid": ONE_STREAM, "seed": 0} | options
        )


def test_lmmse_on_frames_needs_a_channel_with_a_prior():
    link = ice.Link(ice.PhaseNoise(ice.Rayleigh()))
    frames = link.sample(2, seed=0)
    with pytest.raises(ValueError, match="needs the channel's correlation"):
        ice.baseline("lmmse", link).detect(frames.y, frames.x[:, :2], "qpsk")


@pytest.mark.parametrize("bits", [1, 2])
def test_the_known_channel_is_a_limit_behind_a_converter(bits):
    link = ice.Link(ice.Quantized(ice.Rayleigh(4), bits), "16qam", 25)
    slots = link.sample_slots(8, ice.comb_grid(48), seed=0)
    known, blind = (
        softplus((1 - 2 * slots.bits) * found.llr).mean()
        for found in (ice.detect_known_channel(slots), ice.detect(slots.y, slots.grid, "16qam"))
    )
    assert known < blind


@pytest.mark.parametrize("name", ["lmmse", "least-squares"])
def test_frames_with_their_own_pilots_are_detected_as_they_are_alone(name):
    link = ice.Link(ice.Clarke(2, speeds=2), "16qam", 10)
    frames = link.sample(3, seed=0)
    at = [1, 2, 9]
    receiver = ice.baseline(name, link)
    together = receiver.detect(frames.y, frames.x[:, at], "16qam", at).llr
    for y, x, expected in zip(frames.y, frames.x, together, strict=True):
        alone = receiver.detect(y, x[at], "16qam", at).llr
        torch.testing.assert_close(alone, expected, atol=1e-3, rtol=1e-3)
