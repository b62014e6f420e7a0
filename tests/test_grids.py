"""The slot receiver against dense algebra and brute force, and on every kind of slot."""

import itertools
import math

import pytest
import torch
from torch.nn.functional import logsigmoid, softplus

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.detection.grids.channel import Context, Messages, channel_step
from ice_nb.detection.grids.detector import GridDetector
from ice_nb.detection.grids.noise import Noise
from ice_nb.detection.grids.symbols import (
    Matched,
    alphabet,
    final_scores,
    linear,
    propagated_scores,
    soft_symbols,
)
from ice_nb.signals import as_constellation, bits_of


def normal(seed, *shape):
    return torch.randn(shape, dtype=torch.complex128, generator=generator(seed))


def waves(positions, cycles):
    return torch.exp(1j * math.tau * torch.arange(positions).double()[:, None] * cycles)


def entropy(found, slots):
    return float(softplus((1 - 2 * slots.bits) * found.llr).mean())


def behind(slots, y=None):
    "The bit cross-entropy over the known channel's."
    found = ice.detect(slots.y if y is None else y, slots.grid, slots.constellation)
    return entropy(found, slots) / entropy(ice.detect_known_channel(slots), slots)


@pytest.mark.parametrize("streams, fourier", list(itertools.product([1, 2], [False, True])))
def test_the_channel_step_is_gaussian_conditioning(streams, fourier, monkeypatch):
    monkeypatch.setattr("ice_nb.detection.grids.channel.TOLERANCE", 0)
    monkeypatch.setattr("ice_nb.detection.grids.channel.FEWEST_STEPS", 60)
    symbols, subcarriers, antennas, delays = 3, 8, 2, 12
    in_time = waves(symbols, torch.tensor([-0.05, 0, 0.1]))
    in_frequency = waves(subcarriers, -torch.arange(delays).double() / delays)
    doppler = normal(0, streams, 3).abs().softmax(1)
    delay = (2 * normal(1, streams, delays).real).softmax(1)
    root = normal(2, streams + 1, antennas, antennas)
    covariances = root @ root.mH + torch.eye(antennas)
    sigma = covariances[-1] / 30
    x = normal(3, streams, symbols, subcarriers) * (torch.arange(subcarriers) % 3 > 0)
    y = normal(4, antennas, symbols, subcarriers)

    messages = Messages(x[None], (y * x.conj()[:, None])[None])
    context = Context(delay[None], doppler[None], covariances[None, :-1])
    noise = Noise(sigma.inverse()[None, None], torch.ones(1))
    both = (in_time[None, None], None if fourier else in_frequency[None, None])
    field = None
    for _ in range(4):
        field = channel_step(messages, context, noise, *both, 0, field)

    priors = []
    for s in range(streams):
        Q = (in_time * doppler[s]) @ in_time.mH
        P = (in_frequency * delay[s]) @ in_frequency.mH
        priors.append(torch.kron(covariances[s], torch.kron(Q, P)))
    K = torch.block_diag(*priors)
    X = torch.cat([torch.diag(each.flatten().repeat(antennas)) for each in x], 1)
    of_y = X @ K @ X.mH + torch.kron(sigma, torch.eye(symbols * subcarriers))
    dense = K @ X.mH @ torch.linalg.solve(of_y, y.flatten())
    torch.testing.assert_close(field.mean.flatten(), dense, atol=1e-6, rtol=0)


def brute_force(streams, name, noise_var, with_priors, elements=60):
    "A problem for the symbol step, every joint symbol, and the log-posterior of each."
    constellation = as_constellation(name)
    points = constellation.points.to(torch.complex128)
    index = torch.cartesian_prod(*[torch.arange(len(points))] * streams).view(-1, streams)
    h = normal(0, elements, 4, streams)
    sent = index[torch.randint(len(index), (elements,), generator=generator(1))]
    y = h @ points[sent, None] + noise_var**0.5 * normal(2, elements, 4, 1)
    scores = -(y - h @ points[index].T).abs().square().sum(1) / noise_var
    priors = None
    if with_priors:
        llr = 2 * normal(3, streams, 1, elements, constellation.bits).real
        signs = 2 * bits_of(torch.arange(len(points)), constellation.bits)[:, None] - 1
        priors = logsigmoid(signs * llr).sum(-1)[None]
        scores = scores + sum(priors[0, s, index[:, s]].T for s in range(streams))
    z = (h.mH @ y / noise_var).permute(2, 1, 0)
    matched = Matched(z, (h.mH @ h / noise_var).permute(1, 2, 0)[None])
    return matched, alphabet(constellation, h), priors, index, scores.softmax(1)


def marginals(index, posterior):
    "`(streams, points, elements)`"
    return torch.einsum("ej,jsp->spe", posterior, torch.nn.functional.one_hot(index).double())


@pytest.mark.parametrize("with_priors", [False, True])
@pytest.mark.parametrize(
    "streams, name", [(1, "256qam"), (1, "8psk"), (2, "16qam"), (2, "8psk"), (4, "qpsk")]
)
def test_the_symbol_step_is_brute_force(streams, name, with_priors):
    matched, letters, priors, index, posterior = brute_force(streams, name, 0.5, with_priors)
    scores, _ = final_scores(matched, letters, priors)
    found = (scores + priors if with_priors else scores).softmax(2)[0]
    torch.testing.assert_close(found, marginals(index, posterior), atol=1e-6, rtol=0)

    x = letters.points[index]
    mean = (posterior.to(x) @ x).T
    second = torch.einsum("ej,js,jt->ste", posterior.to(x), x, x.conj())
    soft = soft_symbols(matched, letters, priors)
    torch.testing.assert_close(soft.mean[0], mean, atol=1e-6, rtol=0)
    covariance = second - mean[:, None] * mean.conj()
    torch.testing.assert_close(soft.covariance[0], covariance, atol=1e-6, rtol=0)


def test_propagation_is_far_nearer_to_enumeration_than_the_linear_equaliser():
    matched, letters, _, index, posterior = brute_force(3, "16qam", 0.15, False, 300)
    exact = marginals(index, posterior)
    plain = linear(matched)
    propagated = propagated_scores(matched, plain, letters, None).softmax(2)[0]
    parts = torch.complex(plain.natural[0, 0], plain.natural[0, 1])
    error = parts[:, None] / plain.precision[0, 0, :, None] - letters.points[:, None]
    equalised = (-plain.precision[0, 0, :, None] * error.abs().square() / 2).softmax(1)
    assert (propagated - exact).abs().mean() < 0.6 * (equalised - exact).abs().mean()


def test_an_element_does_not_confirm_its_own_guess(monkeypatch):
    "On a tiny slot, a sample moves the channel at its own place, and that must not count again."
    grid = ice.comb_grid(6, symbols=3, pilot_symbols=[1])
    slots = ice.Link(ice.Multipath(8, 3000, 0), "qpsk", -3).sample_slots(100, grid, seed=0)
    with_cavity = behind(slots)
    monkeypatch.setattr("ice_nb.detection.grids.messages.LEAST_OTHERS", math.inf)
    assert with_cavity < 0.97 * behind(slots)


@pytest.mark.parametrize("streams, subcarriers", [(1, 48), (2, 96)])
def test_batch_scale_and_order_of_antennas_do_not_matter(streams, subcarriers):
    grid = ice.comb_grid(subcarriers, streams=streams)
    link = ice.Link(ice.Multipath(4, streams=streams), "16qam", (0, 25))
    y = link.sample_slots(5, grid, seed=0, neighbour=ice.Multipath(4, 30, 1), inr_db=3).y

    def probabilities(y):
        return ice.detect(y, grid, "16qam").marginals.exp()

    whole = probabilities(y)
    alone = torch.stack([probabilities(slot) for slot in y])
    scales = torch.tensor([1e-15, 1e-3, 1.001j, -7, 1e15])[:, None, None, None]
    for other in (alone, probabilities(y * scales), probabilities(y[..., [2, 0, 3, 1]])):
        torch.testing.assert_close(other, whole, atol=5e-3, rtol=0)


def scattered():
    symbol, subcarrier = torch.meshgrid(torch.arange(16), torch.arange(96), indexing="ij")
    at = (subcarrier - 3 * symbol) % 12 == 0
    return ice.Grid(4 / 3 * at.float(), ~at)


def cover_codes():
    pilots = torch.zeros(14, 96, 2)
    pilots[[2, 11], ::2] = 1
    pilots[[2, 11], 2::4, 1] = -1
    return ice.Grid(pilots, (pilots == 0).all(-1))


def packet(symbols=130):
    "A preamble and no later pilot, with guard bands and an empty carrier."
    used = (torch.arange(64) - 32).abs().sub(13.5).abs() < 13
    pilots = torch.zeros(symbols, 64)
    pilots[:2] = used.float()
    return ice.Grid(pilots, used & (pilots == 0))


def a_grid_for_each_slot():
    grid = ice.comb_grid(48)
    signs = normal(0, 6, 14, 48).real.sign()
    return ice.Grid(grid.pilots[..., 0] * signs, grid.data, streams=1)


SLOTS = {
    "scattered pilots": (scattered(), ice.Multipath(2), "64qam", 15),
    "cover codes": (cover_codes(), ice.Multipath(4, streams=2), "16qam", 8),
    "a long packet": (packet(), ice.Multipath(1, 200, 2), "16qam", 14),
    "pilots in the middle": (ice.comb_grid(24, 130, [70]), ice.Multipath(2, speed=2), "16qam", 10),
    "pilots that differ": (a_grid_for_each_slot(), ice.Multipath(2), "16qam", 8),
    "a late window": (ice.comb_grid(96), ice.TimingOffset(ice.Multipath(2), -0.06), "16qam", 8),
    "a long echo": (ice.comb_grid(96), ice.TimingOffset(ice.Multipath(2), 0.3), "16qam", 8),
    "64 antennas": (ice.comb_grid(48), ice.Multipath(64, 100), "16qam", -8),
    "1024-QAM": (ice.comb_grid(96), ice.Multipath(1, speed=10), "1024qam", 30),
    "8-PSK": (ice.comb_grid(96), ice.Multipath(1), "8psk", 10),
    "three streams": (ice.comb_grid(96, streams=3), ice.Multipath(4, streams=3), "qpsk", 3),
}


@pytest.mark.parametrize("name", SLOTS)
def test_every_kind_of_slot_is_near_the_known_channel(name):
    grid, channel, constellation, snr_db = SLOTS[name]
    slots = ice.Link(channel, constellation, snr_db).sample_slots(6, grid, seed=0)
    assert 0.99 < behind(slots) < 1.12


def test_the_edges_of_a_wide_band_converge_at_a_high_snr(monkeypatch):
    grid = ice.comb_grid(288, pilot_symbols=[2])
    slots = ice.Link(ice.Multipath(2), "64qam", 40).sample_slots(6, grid, seed=0)

    def error_at_the_edges():
        error = ice.detect(slots.y, grid, "64qam").channel - slots.h
        return error[:, :, [0, -1]].abs().square().mean() / slots.noise_var.mean()

    converged = error_at_the_edges()
    monkeypatch.setattr("ice_nb.detection.grids.channel.CLEAN_SNR", math.inf)
    assert converged < 0.7 * error_at_the_edges()


def test_empty_elements_are_never_read():
    grid = packet(14)
    slots = ice.Link(ice.Multipath(1), "16qam", 15).sample_slots(2, grid, seed=0)
    spiked = slots.y.clone()
    spiked[:, :, [0, 32]] = 1e4
    torch.testing.assert_close(*(ice.detect(y, grid, "16qam").llr for y in (spiked, slots.y)))


def test_what_it_says_it_found_is_true():
    link = ice.Link(ice.TimingOffset(ice.Multipath(2, 10), 0.1), "16qam", 8)
    slots = link.sample_slots(12, ice.comb_grid(144), seed=0)
    found = ice.detect(300 * slots.y, slots.grid, "16qam")
    true_db = 10 * (slots.h.abs().square().mean((1, 2, 3)) / slots.noise_var).log10()
    torch.testing.assert_close(found.snr_db, true_db, atol=0.4, rtol=0)
    assert (found.channel / 300 - slots.h).abs().square().mean() < 0.03 * slots.noise_var.mean()
    wrong = (found.symbols != slots.symbols).float().mean()
    assert 0.94 < found.expected_errors.mean() / wrong < 1.06
    peaks = found.spectrum.delays[found.spectrum.delay.argmax(-1)]
    assert (peaks - 0.1).abs().max() < 0.01

    error = found.equalized - slots.x[:, slots.grid.data]
    gain = slots.h.abs().square().sum(-1)[:, slots.grid.data] / slots.noise_var[:, None]
    assert 0.94 < (error.abs().square() * gain).mean() < 1.06


def test_true_prior_llrs_serve_as_pilots_and_are_not_returned():
    grid = ice.comb_grid(24, pilot_symbols=[2])
    slots = ice.Link(ice.Multipath(1, speed=40), "64qam", 14).sample_slots(16, grid, seed=0)
    prior = 20.0 * (2 * slots.bits - 1)
    prior[:, ::4] = 0
    sent = slots.bits[:, ::4]

    def without_a_prior(found):
        return softplus((1 - 2 * sent) * found.llr[:, ::4]).mean()

    helped = ice.detect(slots.y, grid, "64qam", prior_llr=prior)
    known = without_a_prior(ice.detect_known_channel(slots))
    assert without_a_prior(helped) < 1.05 * known
    assert without_a_prior(ice.detect(slots.y, grid, "64qam")) > 1.15 * known
    assert ((helped.llr[:, 1::4] > 0) != slots.bits[:, 1::4]).float().mean() > 0.02


@pytest.mark.parametrize("subcarriers, constellation", [(288, "64qam"), (24, "qpsk")])
def test_wrong_pilots_get_a_message(subcarriers, constellation):
    grid = ice.comb_grid(subcarriers)
    slots = ice.Link(ice.Multipath(2, speed=3), constellation, 20).sample_slots(1, grid, seed=0)
    wrong = ice.Grid(grid.pilots.roll(1, 1), grid.data)
    with pytest.raises(ValueError, match="do not fit"):
        ice.detect(slots.y, wrong, constellation)


def test_a_weak_preamble_is_not_taken_for_one_of_the_wrong_size():
    "Pilot tones put many data beside a channel whose size a few noisy pilots have guessed."
    pilots = torch.zeros(40, 24)
    pilots[0] = pilots[:, 12] = 1
    grid = ice.Grid(pilots, pilots == 0)
    slots = ice.Link(ice.LineOfSight(1), "bpsk", 0).sample_slots(40, grid, seed=0)
    assert ice.detect(slots.y, grid, "bpsk").fits.all()


def test_a_neighbour_that_spares_the_pilots_is_not_taken_for_a_boost():
    grid = ice.comb_grid(96)
    slots = ice.Link(ice.Multipath(2), "qpsk", 15).sample_slots(4, grid, seed=0)
    y = slots.y + normal(0, *slots.y.shape) * grid.data[..., None]
    assert ice.detect(y, grid, "qpsk").fits.all()


def test_noise_alone_gives_no_confident_bit():
    grid = ice.comb_grid(96)
    y = normal(0, 3, 14, 96, 2)
    assert ice.detect(y, grid, "16qam").llr.abs().max() < 2


@pytest.mark.parametrize("seed", range(8))
def test_the_data_never_make_a_random_link_worse(seed):
    choose = generator(seed, 7)

    def one_of(*options):
        return options[int(torch.randint(len(options), (), generator=choose))]

    antennas = one_of(2, 4)
    channel = ice.Multipath(antennas, one_of(20, 300, 1000), one_of(1, 30), one_of(1, 2))
    grid = ice.comb_grid(
        one_of(24, 96), pilot_symbols=one_of([2], [2, 11]), streams=channel.streams
    )
    link = ice.Link(channel, one_of("qpsk", "16qam"), one_of(-3, 4, 10))
    neighbour = one_of(None, ice.Multipath(antennas, one_of(30, 1000), 5))
    slots = link.sample_slots(6, grid, seed=seed, neighbour=neighbour)
    pilots_alone = ice.Receiver(GridDetector(rounds=0), "Pilots alone")
    rivals = (pilots_alone, ice.baseline("least-squares", link))
    best = min(entropy(each.detect(slots.y, grid, link.constellation), slots) for each in rivals)
    assert entropy(ice.detect(slots.y, grid, link.constellation), slots) < 1.01 * best
