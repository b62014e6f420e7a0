"""Error rates against SNR: closed forms, the stop, the code, and receivers by name."""

import math

import pytest
import torch

import ice_nb as ice
from ice_nb.experiment.coded import count_errors
from ice_nb.experiment.curves import error_curves, plot_error_curves
from ice_nb.links.slots import Multipath
from ice_nb.receivers.inputs import PilotsDoNotFit

STILL = ice.Link(ice.LineOfSight(1), "qpsk", length=12)  # A gain of 1: noise alone


def grid(subcarriers, streams=1):
    data = torch.ones(6, subcarriers, dtype=torch.bool)
    data[1] = False
    comb = torch.arange(subcarriers)[:, None] % streams == torch.arange(streams)
    return ice.Grid(~data[..., None] * comb * (1 + 0j), data)


@pytest.mark.parametrize("pilots, share", [((0, 5, 6), 9 / 12), (grid(8), 5 / 6)])
def test_the_known_channel_follows_the_closed_form(pilots, share):
    table = error_curves("known-channel", STILL, [6, 0], pilots, errors=10**6, max_blocks=3000)
    for row in table.itertuples():
        ber = math.erfc(math.sqrt(10 ** (row.snr_db / 10) / 2)) / 2
        assert abs(row.ber - ber) < row.ber_high - row.ber_low < 0.2 * ber
        assert abs(row.ser - (1 - (1 - ber) ** 2)) < row.ser_high - row.ser_low
        assert row.ebno_db == pytest.approx(row.snr_db - 10 * math.log10(2 * share))
    assert table.snr_db.tolist() == [0, 6]


def test_each_receiver_stops_at_its_own_errors_and_none_means_an_upper_bound():
    def deaf(trial):
        return torch.ones(trial.slots.bits.shape)

    table = error_curves([deaf, "known-channel"], STILL, 30, errors=5, max_blocks=2000)
    early, clean = table.itertuples()
    assert early.receiver == "deaf" and 5 <= early.block_errors <= early.blocks < 2000
    assert (clean.blocks, clean.ber, clean.ber_low) == (2000, 0, 0)
    assert clean.ber_high == pytest.approx(1 - 0.025 ** (1 / 2000))


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.parametrize("on_grid", [False, True])
def test_receivers_by_name_find_clean_data_from_pilots(on_grid, streams):
    link = ice.Link(Multipath(4, 10, speed=0, streams=streams), "16qam", length=8)
    pilots = grid(8, streams) if on_grid else (1, 3, 6, 7)
    names = ["lmmse", "known-channel", "least-squares"] + ["default"] * (streams == 1)
    table = error_curves(names, link, [-10, 35], pilots, max_blocks=4)
    assert table.receiver.nunique() == len(names)
    assert (table.query("snr_db == 35").ser == 0).all()
    assert (table.query("snr_db == -10").ser > 0.5).all()


def test_a_baseline_by_name_is_told_each_snr_and_a_converter_is_known():
    link = ice.Link(ice.Quantized(ice.Rayleigh(2)), "16qam", snr_db=-20, length=6)
    told = ice.baseline("least-squares", ice.Link(link.channel, "16qam", 8, 6))
    receivers = {"name": "least-squares", "built": told, "known": "known-channel"}
    name, built, known = error_curves(receivers, link, 8, max_blocks=300).ber
    assert known < name == built


@pytest.mark.parametrize("pilots", [(0, 1), grid(1000)])  # Frames joined, and a slot split
def test_the_code_has_its_threshold_where_theory_puts_it(pilots):
    pytest.importorskip("sionna")
    # At rate 1/2, QPSK's capacity needs 0.2 dB, and 5G's code about 1.5 dB.
    table = error_curves("known-channel", STILL, [-1, 3], pilots, 0.5, max_blocks=3)
    assert table.bler.tolist() == [1, 0]
    assert table.ber[1] > 0.05 and table.decoded_ber[1] == 0
    assert len(plot_error_curves(table).axes) == 4


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"receivers": ["known-chanel"]}, "Did you mean 'known-channel'"),
        ({"receivers": []}, "receivers must be"),
        ({"receivers": [lambda trial: torch.zeros(3)]}, "must give LLRs"),
        ({"snr_db": []}, "snr_db"),
        ({"snr_db": [0, math.nan]}, "snr_db"),
        ({"pilots": [12]}, "pilot_positions"),
        ({"pilots": grid(8, 2)}, "stream"),
        ({"code_rate": 2}, "code_rate"),
        ({"errors": 0}, "errors"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    arguments = {"receivers": "known-channel", "link": STILL, "snr_db": [0]}
    with pytest.raises(ValueError, match=message):
        error_curves(**(arguments | changes))


def test_a_receiver_that_finds_no_signal_scores_as_a_guess():
    def lost(trial):
        raise PilotsDoNotFit("the pilots do not fit the samples.")

    table = ice.error_curves([lost], ice.Link(ice.Rayleigh(1)), [-20], max_blocks=200)
    assert table.ber_low[0] < 0.5 < table.ber_high[0]


def test_the_loop_sends_each_batch_once_and_lets_a_latecomer_catch_up():
    sent = []

    def send(point, number):
        sent.append((point, number))
        return torch.tensor([number, 0])

    def unfinished(counts):
        def had(name):
            return len(counts[name][0].batches) if counts[name] else 0

        names = ["early", "also early"] + ["late"] * (had("early") >= 2)
        return [(0, name) for name in names if had(name) < 3]

    counts = count_errors(["early", "also early", "late"], send, lambda _, x: x, unfinished)
    assert [number for _, number in sent] == [0, 1, 0, 1, 2]
    for points in counts.values():
        assert points[0].wrong.tolist() == [0, 0, 1, 0, 2, 0]
        assert (points[0].blocks, points[0].lost) == (6, 2)
