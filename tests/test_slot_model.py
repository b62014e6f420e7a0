"""The slot model: its symmetries, its reach, and each mechanism against its absence."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import softplus

import ice_nb as ice
from ice_nb.experiment.slots import varied_batch
from ice_nb.experiment.store import build
from ice_nb.links.varied_slots import varied_slots
from ice_nb.models.slots import channel, context, layer, state
from ice_nb.models.slots.model import SlotConfig, SlotModel, scores_at
from ice_nb.signals import as_constellation


@pytest.fixture(scope="module")
def shipped():
    return ice.load("slots").alone()


def draw(count=8, subcarriers=48, antennas=2, streams=1, name="16qam", snr_db=14, **layout):
    link = ice.Link(ice.Multipath(antennas, streams=streams), name, snr_db)
    return link.sample_slots(count, ice.comb_grid(subcarriers, streams=streams, **layout), seed=1)


def entropy(found, slots):
    return softplus((1 - 2 * slots.bits) * found.llr).mean((1, 2))


def read(receiver, slots, **options):
    return entropy(receiver.detect(slots.y, slots.grid, slots.constellation, **options), slots)


def clearly_better(ours, theirs):
    "On the same slots, by three standard errors."
    lead = theirs - ours
    return lead.mean() > 3 * lead.std() / len(lead) ** 0.5


@pytest.mark.parametrize("streams", [1, 2])
def test_the_layers_never_wait_for_the_host(streams):
    grid = ice.comb_grid(30, streams=streams)
    y = torch.empty(2, 4, 14, 30, dtype=torch.complex64, device="meta")
    plan = state.plan_of(grid.pilots != 0, grid.data, as_constellation("64qam"), y)
    slots = state.samples_of(y, grid.pilots.permute(2, 0, 1)[None].to(y), None, plan)
    with torch.no_grad():
        _, answer = SlotModel(SlotConfig(pilot_layers=1, layers=2)).to("meta")(slots, plan)
        scores, _ = scores_at(answer, plan.letters, None, torch.arange(7, device="meta"))
    assert scores.is_meta and scores.shape == (2, streams, 64, 7)


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"subcarriers": 301, "count": 2},
        {"antennas": 64, "snr_db": -3, "count": 2},
        {"antennas": 6, "streams": 4, "count": 4},
        {"name": "1024qam", "snr_db": 30, "count": 16},
        {"name": "8psk", "snr_db": 10},
        {"symbols": 100, "pilot_symbols": range(2, 100, 7), "count": 2},
    ],
    ids=str,
)
def test_it_is_close_to_the_known_channel(shipped, case):
    slots = draw(**case)
    # A quarter more cross-entropy is about 0.7 dB at these points. Least squares is well beyond.
    assert (
        read(shipped, slots).mean() < 1.25 * entropy(ice.detect_known_channel(slots), slots).mean()
    )


def test_scale_phase_antenna_order_and_company_do_not_matter(shipped):
    slots = draw(4, antennas=3)
    llr = shipped.detect(slots.y, slots.grid, "16qam").llr
    for y in (slots.y * (3e-9 + 4e-9j), slots.y.flip(-1), slots.y[:1]):
        other = shipped.detect(y, slots.grid, "16qam").llr
        assert (other - llr[: len(y)]).abs().mean() < 0.01 * llr.abs().mean()


def test_it_reports_the_channel_the_snr_and_the_spectrum(shipped):
    grid = ice.comb_grid(96)
    x = torch.where(grid.data, 1.0, grid.pilots[..., 0])
    h = torch.exp(2j * torch.pi * (0.02 * torch.arange(14)[:, None] - 0.05 * torch.arange(96)))
    noise = torch.randn(x.shape, dtype=x.dtype, generator=torch.Generator().manual_seed(0))
    found = shipped.detect((7 * (h * x + 0.1 * noise))[..., None], grid, "bpsk")
    assert (found.channel[..., 0] / 7 - h).abs().square().mean() < 0.1 * 0.01
    assert abs(found.snr_db - 20) < 1
    spectrum = found.spectrum
    assert abs(spectrum.delays[spectrum.delay.argmax()] - 0.05) < 1 / 96
    assert abs(spectrum.shifts[spectrum.doppler.argmax()] - 0.02) < 1 / 28


def test_a_long_packet_is_followed_from_its_preamble(shipped):
    link = ice.Link(ice.Multipath(2), "qpsk", 15)
    slots = link.sample_slots(2, ice.comb_grid(48, 130, (0, 1)), seed=0)
    assert (
        read(shipped, slots).mean() < entropy(ice.detect_known_channel(slots), slots).mean() + 0.01
    )


def test_prior_llrs_sharpen_the_channel_and_stay_out_of_the_result(shipped):
    slots = draw(16, 12, snr_db=4, pilot_symbols=[2])
    told = read(shipped, slots, prior_llr=8.0 * (2 * slots.bits - 1))
    assert clearly_better(told, read(shipped, slots))
    assert told.mean() > 0.05  # The priors themselves have 0.0003


def test_any_grid_and_fault_gives_finite_llrs(shipped):
    rng = torch.Generator().manual_seed(5)
    for _ in range(15):
        slots = varied_slots(4000, rng)
        found = shipped.detect(slots.y, ice.Grid(slots.pilots, slots.data), slots.constellation)
        assert found.llr.isfinite().all() and found.channel.isfinite().all()


def test_training_beats_the_formulas(shipped):
    formulas = ice.Receiver(build({"architecture": "slots", "arguments": {}}, seed=0), "Untrained")
    slots = draw(32)
    assert clearly_better(read(shipped, slots), read(formulas, slots))


def test_every_weight_gets_a_gradient():
    model = ice.load("slots").model.requires_grad_()
    model.loss(*varied_batch(8000, torch.Generator().manual_seed(0))).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


def test_hard_slots_gain_from_further_layers(shipped):
    link = ice.Link(ice.Multipath(2, speed=50), "64qam", 20)
    slots = link.sample_slots(16, ice.comb_grid(48, pilot_symbols=[2]), seed=0)
    fixed = ice.load("slots").alone()
    fixed.model.config = replace(fixed.model.config, most_layers=fixed.model.config.layers)
    assert clearly_better(read(shipped, slots), read(fixed, slots))


def turning(slots, radians):
    return replace(slots, y=slots.y * torch.exp(1j * radians * torch.arange(14))[:, None, None])


def test_the_search_reads_an_offset_that_the_pilots_alias(shipped, monkeypatch):
    slots = turning(draw(snr_db=20), 0.6)
    with_search = read(shipped, slots)
    monkeypatch.setattr(layer, "phase_search", lambda scores, *_: (0 * scores[..., 0],) * 2)
    assert with_search.mean() < 0.2 * read(shipped, slots).mean()


def test_the_pilots_line_up_before_the_first_layer(shipped, monkeypatch):
    slots = turning(draw(16, name="64qam", snr_db=20), 0.33)
    lined_up = read(shipped, slots)
    monkeypatch.setattr(state, "offset_from_pilots", lambda p, *_: torch.zeros(len(p)))
    assert clearly_better(lined_up, read(shipped, slots))


def test_aliases_are_told_apart(shipped, monkeypatch):
    slots = draw(8, 48, 4, 4, "16qam", 16)
    told = read(shipped, slots)
    monkeypatch.setattr(context, "aliased", lambda energy, _: 0 * energy)
    assert clearly_better(told, read(shipped, slots))


def test_sparse_pilots_take_the_alias_nearest_no_delay(shipped):
    "Pilots 24 subcarriers apart cannot tell an echo from one 4% of a symbol later."
    dense = ice.comb_grid(288, pilot_symbols=(1, 5, 8, 12)).pilots
    is_pilot = torch.zeros(14, 288, dtype=torch.bool)
    for turn, symbol in enumerate((1, 5, 8, 12)):
        is_pilot[symbol, 12 + 24 * turn :: 96] = True
    link = ice.Link(ice.Multipath(2, delay_spread_ns=100), "16qam", 8)
    slots = link.sample_slots(6, ice.Grid(dense * is_pilot[..., None], ~is_pilot), seed=1)
    assert read(shipped, slots).mean() < read(ice.baseline("lmmse", link), slots).mean()


def test_the_probes_speed_the_solver_up_at_the_edges():
    x = torch.ones(8, 1, 1, 48, dtype=torch.complex128)
    band = channel.band_of(48, x)
    time = channel.time_modes(channel.polynomials(1), x.real.mean(3))
    basis = channel.SlotBasis(time, band, torch.ones_like(x[:, 0, 0, ::6, None, None]), 48)
    prior = (1e3 * (-band.delays.abs() / 0.02).exp()).expand(8, 1, 1, 1, -1)
    draws = torch.randn(prior.shape, dtype=x.dtype, generator=torch.Generator().manual_seed(0))
    messages = channel.SlotMessages(x, x, basis.synthesise(prior.sqrt() * draws))
    gradient = basis.analyse(messages.natural)
    solver, _ = channel.precondition(prior, time.seen[:, :, None, :, None], band)

    def solved(solver, steps):
        c = channel.channel_step(messages, basis, prior, 0 * gradient, gradient, solver, steps)
        return basis.synthesise(c)

    without = replace(solver, correction=0 * solver.correction)
    errors = [(solved(each, 2) - solved(solver, 100)).norm() for each in (solver, without)]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("setting", [{"width": 30}, {"layers": 0}, {"layers": 5, "most_layers": 4}])
def test_bad_sizes_are_named(setting):
    with pytest.raises(ValueError, match=list(setting)[-1]):
        SlotConfig(**setting)
