"""Segments, masks and constellations of each stream, "auto", and the channel alone."""

import pytest
import torch
from torch.nn.functional import pad

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.detection import allocations
from ice_nb.detection.allocations import scored
from ice_nb.detection.detector import Task
from ice_nb.detection.result import Allocation
from ice_nb.links.channels import normal
from ice_nb.signals import as_constellation, prior_of_labels

PLAIN = ice.comb_grid(72)
BUNDLES = (torch.arange(72) // 24).expand(14, -1)


def drawn(grid=PLAIN, constellation="16qam", snr_db=20, antennas=2, slots=3):
    link = ice.Link(ice.Multipath(antennas, streams=grid.streams), constellation, snr_db=snr_db)
    return link.sample_slots(slots, grid, seed=0)


def test_each_segment_is_read_as_a_slot_of_its_own():
    slots = drawn()
    labels = torch.tensor([7, -1, 3])[BUNDLES]
    prior = torch.randn(3, 12 * 72, 4, generator=torch.Generator().manual_seed(0))
    grid = ice.Grid(PLAIN.pilots, PLAIN.data, segments=labels)
    found = ice.detect(slots.y, grid, "16qam", prior_llr=prior)
    band = slice(24, 48)
    own = found.positions[:, 1] // 24 == 1
    part = ice.Grid(PLAIN.pilots[:, band], PLAIN.data[:, band])
    alone = ice.detect(slots.y[:, :, band], part, "16qam", prior_llr=prior[:, own])
    torch.testing.assert_close(found.llr[:, own], alone.llr, atol=0.3, rtol=0.02)
    torch.testing.assert_close(found.channel[:, :, band], alone.channel, atol=0.01, rtol=0)
    assert (found.snr_db - ice.detect(slots.y, PLAIN, "16qam").snr_db).abs().max() < 0.5


def test_a_hop_costs_nothing_once_it_is_declared():
    plain = ice.comb_grid(72, pilot_symbols=(2, 9))
    slots = drawn(plain, "qpsk", 10, slots=6)
    late = torch.arange(14) > 6
    y, x = (torch.cat([each[:3, :7], each[3:, 7:]], 1) for each in (slots.y, slots.x))
    grid = ice.Grid(plain.pilots, plain.data, segments=late[:, None].expand(-1, 72))
    wrong = ((ice.detect(y, grid, "qpsk").points - x[:, plain.data]).abs() > 0.1).sum()
    known = ice.detect_known_channel(slots).symbols != slots.symbols
    assert wrong <= 1.3 * (known[:3, : 6 * 72].sum() + known[3:, 6 * 72 :].sum()) + 5


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (BUNDLES.T, "must have the shape"),
        (BUNDLES / 2, "whole numbers"),
        (torch.arange(14)[:, None].expand(-1, 72) > 11, "segment 1 has none"),
        (torch.arange(14 * 72).view(14, 72) % 31, "interleave"),
    ],
)
def test_bad_segments_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        ice.Grid(PLAIN.pilots, PLAIN.data, segments=labels)


def test_another_receiver_refuses_segments_by_name():
    receiver = ice.baseline("least-squares", ice.Link(ice.Multipath(2)))
    with pytest.raises(ValueError, match="does not read segments"):
        receiver.detect(drawn().y, ice.Grid(PLAIN.pilots, PLAIN.data, segments=BUNDLES), "16qam")


TWO = ice.comb_grid(72, streams=2)
COVERED = ice.Grid(PLAIN.pilots * torch.tensor([[1, 1], [1, -1]]).repeat(36, 1), PLAIN.data)
LOW = torch.arange(72) < 36


def sent(grid, names, amplitude=1.0, snr_db=25, antennas=4, slots=2):
    "Samples, points `(slots, data, streams)` and gains. `amplitude` broadcasts to the pilots."
    rng = generator(1)
    h = drawn(grid, antennas=antennas, slots=slots).h.view(slots, *grid.shape, antennas, -1)
    rows = [as_constellation(name).points.cfloat() for name in names]
    size = (slots, *grid.shape)
    x = torch.stack([row[torch.randint(len(row), size, generator=rng)] for row in rows], -1)
    x = x * amplitude * grid.data[..., None]
    y = (h * (x + grid.pilots)[..., None, :]).sum(-1)
    return y + 10 ** (-snr_db / 20) * normal(rng, *y.shape), x[:, grid.data], h


def test_the_symbol_step_of_a_mixture_is_bayes_rule():
    rng = generator(0)
    members = (as_constellation("qpsk"), as_constellation("16qam"))
    y, h = normal(rng, 1, 30, 2), 2 * normal(rng, 1, 30, 2, 2)
    amplitude = torch.rand(1, 30, 2, generator=rng) + 0.5
    amplitude[:, :10, 1] = 0
    allocation = Allocation(
        members, torch.where(amplitude > 0, torch.arange(2), -1), *[amplitude] * 2
    )
    prior = torch.randn(1, 30, 8, generator=rng)
    task = Task(y, h[..., 0], torch.ones(30), members[1], prior)
    scores, _ = scored(task, allocation, (h.mH @ y[..., None])[..., 0], h.mH @ h)

    x = torch.stack(torch.meshgrid(*[each.points.cfloat() for each in members], indexing="ij"), -1)
    signal = torch.einsum("nas,ns,pqs->npqa", h[0], amplitude[0] + 0j, x)
    joint = -(y[0, :, None, None] - signal).abs().square().sum(-1)
    first = (joint + prior_of_labels(prior[0, :, 4:])[:, None]).logsumexp(2)
    second = (joint + prior_of_labels(prior[0, :, :2])[:, :, None]).logsumexp(1)
    expected = torch.stack([pad(ice.llr(first), (0, 2)), ice.llr(second)], 1)
    torch.testing.assert_close(ice.llr(scores[0]), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(("scale", "plan"), [(1e-12, TWO), (1e12, COVERED)])
def test_each_stream_has_its_own_constellation_and_mask(scale, plan):
    sends = TWO.data[..., None] & torch.stack([LOW | True, LOW], 1)
    y, x, h = sent(plan, ["qpsk", "64qam"], sends, 30)
    found = ice.detect(scale * y, ice.Grid(plan.pilots, sends), ["qpsk", "64qam"])
    torch.testing.assert_close(found.points, x)
    torch.testing.assert_close(found.mean, x, atol=0.05, rtol=0)
    assert found.carried[0].sum(0).tolist() == [864] * 2 + [0] * 4 + [432] * 6
    assert (found.llr[~found.carried].abs() < 1e-4).all() and not found.bits[~found.carried].any()
    assert (found.channel / scale - h)[:, :, LOW].abs().square().mean() < 1e-3
    assert found.expected_errors.max() < 1e-3 and (found.snr_db - 30).abs().max() < 3


def test_rounds_gain_on_the_pilots_and_the_errors_are_as_expected(monkeypatch):
    y, x, h = sent(TWO, ["qpsk", "16qam"], snr_db=6, slots=4)
    found = ice.detect(y, TWO, ["qpsk", "16qam"])
    wrong = ((found.points - x).abs() > 0.01).any(-1).float().mean()
    assert float(found.expected_errors.mean()) == pytest.approx(float(wrong), rel=0.2)
    monkeypatch.setattr(allocations, "ROUNDS", 0)
    first = ice.detect(y, TWO, ["qpsk", "16qam"])
    assert (found.channel - h).abs().square().mean() < 0.7 * (
        first.channel - h
    ).abs().square().mean()


def test_a_mask_for_each_slot_reads_each_as_it_would_be_read_alone():
    masks = PLAIN.data & torch.stack([LOW, ~LOW, LOW & False])[:, None]
    y, _, _ = sent(PLAIN, ["16qam"], masks[..., None], 10, slots=3)
    prior = torch.randn(3, 864, 4, generator=generator(0))
    found = ice.detect(y, ice.Grid(PLAIN.pilots, masks), "16qam", prior_llr=prior)
    own = masks[1, PLAIN.data]
    alone = ice.detect(y[1], ice.Grid(PLAIN.pilots, masks[1]), "16qam", prior_llr=prior[1, own])
    torch.testing.assert_close(found.llr[1, own], alone.llr, atol=0.05, rtol=0.01)
    assert not found.carried[2].any() and found.llr[2].abs().max() < 1e-4


def test_a_stream_may_be_absent_from_a_segment():
    own = torch.stack([LOW | True, torch.arange(72) < 24], 1)
    plan = ice.Grid(COVERED.pilots * own, COVERED.data)
    y, x, _ = sent(plan, ["16qam", "16qam"], own)
    grid = ice.Grid(plan.pilots, plan.data[..., None] & own, segments=BUNDLES)
    torch.testing.assert_close(ice.detect(y, grid, "16qam").points, x)


def test_more_streams_than_one_comb_holds():
    grid = ice.comb_grid(72, streams=6)
    rng = generator(0)
    labels = torch.randint(4, (14, 72, 6), generator=rng)
    x = as_constellation("qpsk").points.cfloat()[labels] * grid.data[..., None] + grid.pilots
    y = x @ normal(rng, 6, 8) + 0.05 * normal(rng, 14, 72, 8)
    assert ice.detect(y, grid, "qpsk").marginals.argmax(-1).equal(labels[grid.data])


def test_a_wrong_constellation_in_a_list_is_named():
    y, _, _ = sent(TWO, ["qpsk", "qpsk"])
    with pytest.raises(ValueError, match="look like QPSK"):
        ice.detect(y, TWO, ["qpsk", "16qam"])


def test_auto_finds_each_blocks_constellation_and_power():
    names = ["qpsk", "16qam", "64qam", "256qam", "qpsk", "16qam"]
    amplitudes = torch.tensor([1.9, 0.62, 1, 1.2, 0, 1])
    parts = [sent(PLAIN, [n], a, 35)[:2] for n, a in zip(names, amplitudes, strict=True)]
    block = torch.arange(72) // 12
    y = sum(part[0] * (block == k)[:, None] for k, part in enumerate(parts))
    block = block.repeat(12)
    x = sum(part[1][..., 0] * (block == k) for k, part in enumerate(parts))
    found = ice.detect(y, PLAIN, "auto")
    assert (found.allocation.bits[..., 0] == torch.tensor([2, 4, 6, 8, 0, 4])[block]).all()
    assert (found.allocation.amplitude[..., 0] - amplitudes[block]).abs().max() < 0.02
    assert (found.points - x).abs().max() < 0.04
    assert "Blocks" in [ax.get_title() for ax in found.plot().axes]


def test_auto_reads_an_ordinary_slot_as_if_it_had_been_told():
    slots = drawn(TWO, antennas=4)
    found = ice.detect(slots.y, TWO, "auto")
    assert found.bits[found.carried].equal(ice.detect(slots.y, TWO, "16qam").bits.flatten())


def test_auto_is_not_sure_that_a_narrow_neighbour_is_data():
    y, _, _ = sent(PLAIN, ["qpsk"], LOW[:, None], antennas=1)
    y[:, :, 60:] += 0.5 * normal(generator(2), 2, 14, 12, 1)
    found = ice.detect(y, PLAIN, "auto").allocation
    wrong = found.bits[..., 0] != 2 * LOW.repeat(12)
    assert wrong.float().mean() < 0.1 and (found.confidence[wrong] < 0.5).all()


def test_auto_is_in_doubt_where_it_cannot_tell():
    found = ice.detect(drawn(PLAIN, "64qam", 3).y, PLAIN, "auto")
    assert found.allocation.confidence.mean() < 0.8
    crowded = ice.detect(drawn(TWO, "qpsk", antennas=1, slots=1).y, TWO, "auto").allocation
    assert (crowded.choice >= 0).all() and crowded.confidence.max() < 0.5


@pytest.mark.parametrize("segments", [None, BUNDLES])
def test_the_channel_alone_covers_every_element_whatever_the_data_are(segments):
    y, _, h = sent(TWO, ["8psk", "bpsk"], 5.0)
    found = ice.detect(y, ice.Grid(TWO.pilots, segments=segments))
    assert (found.channel - h).abs().square().mean((0, 1, 3, 4)).max() < 0.03
    assert found.llr.shape[:2] == (2, 0)
    found.plot()


@pytest.mark.parametrize(
    ("grid", "constellation", "message"),
    [
        (TWO, "auto", 'the constellation "auto"'),
        (TWO, ["qpsk", "16qam"], "a constellation for each stream"),
        (TWO, ["qpsk"] * 3, "one for each of 2"),
        (TWO, None, "constellation"),
        (ice.Grid(TWO.pilots), None, "no data"),
        (ice.Grid(TWO.pilots, TWO.data[..., None] & torch.tensor([True, False])), "qpsk", "mask"),
    ],
)
def test_another_receiver_refuses_the_rest_by_name(grid, constellation, message):
    receiver = ice.baseline("least-squares", ice.Link(ice.Multipath(2, streams=2)))
    with pytest.raises(ValueError, match=message):
        receiver.detect(drawn(TWO).y, grid, constellation)


def test_bad_masks_are_named():
    with pytest.raises(ValueError, match="data must end in"):
        ice.Grid(TWO.pilots, TWO.data[..., None].expand(-1, -1, 3))
    grid = ice.Grid(PLAIN.pilots, PLAIN.data & torch.stack([LOW, ~LOW])[:, None])
    with pytest.raises(ValueError, match="leading axes"):
        ice.detect(drawn().y, grid, "qpsk")
    with pytest.raises(ValueError, match="one mask"):
        drawn(grid)
    with pytest.raises(ValueError, match="on a Grid"):
        ice.detect(drawn().y[0], torch.ones(4), "auto")


def test_a_stream_keeps_its_channel_in_the_blocks_where_it_is_silent():
    plain = ice.comb_grid(192, streams=2)
    slots = ice.Link(ice.Multipath(4, streams=2), "16qam", 15).sample_slots(3, plain, seed=0)
    block = torch.arange(192) // 12
    silent = torch.stack([(block >= 7) & (block < 11), (block >= 3) & (block < 7)], 1)
    silent = plain.data[..., None] & silent
    y = slots.y - (slots.h * (slots.x * silent)[..., None, :]).sum(-1)
    found = ice.detect(y, ice.Grid(plain.pilots, plain.data[..., None] & ~silent), "16qam")
    # Each pilot alone has an error of half the noise, and smoothing must beat that.
    assert (found.channel - slots.h).abs().square().mean() < 10**-1.5 / 2
