"""Segments, masks and constellations of each stream, "auto", and the channel alone."""

import pytest
import torch

import ice_nb as ice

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
