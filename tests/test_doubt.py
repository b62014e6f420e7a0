"""Slots with faults and mistakes: none may be sure and wrong, and none that is usable refused."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.detection.grids.detector import GridDetector
from ice_nb.links.channels import normal
from ice_nb.receivers.doubt import Doubting
from ice_nb.receivers.inputs import PilotsDoNotFit
from ice_nb.studies.slot_faults import (
    SIZES,
    SLOT_MISTAKES,
    SlotFault,
    outcome,
    random_fault,
    sure_and_wrong,
)


def measured(name):
    if "ICE_NB_MEASURED" not in os.environ:
        pytest.skip("ICE_NB_MEASURED does not name the folder of third-party recordings")
    return np.load(Path(os.environ["ICE_NB_MEASURED"]) / f"{name}.npz")


def errors(found, slots):
    return (found.symbols != slots.symbols).float().mean(1)


def honest(found, slots):
    return (errors(found, slots) <= 2 * found.expected_errors + 0.05).all()


def plainly(slots, link):
    return ice.baseline("least-squares", link).detect(slots.y, slots.grid, slots.constellation)


def comb_of_two():
    "Our pilots on the even subcarriers, and the odd ones empty."
    grid = ice.comb_grid(144)
    return ice.Grid(grid.pilots * (torch.arange(144) % 2 == 0)[:, None] * 2**0.5, grid.data)


READ = {
    "an offset of 0.055 of the spacing": SlotFault("turn", 0.055 * 15 / 14),
    "any fixed turn": SlotFault("turn", 0.3),
    "a turn that the rounds do not follow": SlotFault("turn", 0.13, "256qam", 34),
    "phase noise": SlotFault("walk", 14),
    "a hop": SlotFault("hop", 7, "qpsk", 10, pilot_symbols=(2, 9)),
    "a step of timing": SlotFault("timing", 16 / 2048),
    "a boost of 1 dB": SlotFault("boost", 1, "256qam", 34),
    "a neighbour on the other comb": SlotFault("neighbour", 14, antennas=4, grid=comb_of_two()),
    "a neighbour on five symbols": SlotFault("neighbour", 5, antennas=4),
    "a new precoder every two blocks": SlotFault("precoder", 24, "256qam", 34),
    "three empty symbols": SlotFault("silence", 3),
    "an empty third of the band": SlotFault("narrow", 1 / 3),
}


@pytest.mark.parametrize("name", READ)
def test_a_usable_slot_is_read(name):
    fault = READ[name]
    result = outcome(fault, 4, seed=1)
    assert not result["flagged"].any() and not sure_and_wrong(result).any()
    clean = outcome(replace(fault, kind="none"), 4, seed=1)["errors"].mean()
    assert result["errors"].mean() <= min(1.5 * clean + 0.003, result["plain"].mean())


@pytest.mark.parametrize("kind, size", [("silence", 3), ("narrow", 1 / 3)])
def test_elements_that_were_not_sent_stay_in_doubt(kind, size):
    slots, sent = SlotFault(kind, size).sample(2, seed=0)
    assert ice.detect(slots.y, slots.grid, "16qam").llr[:, ~sent].abs().max() < 1e-3


@pytest.mark.parametrize(
    "name, snr_db, boost_db", [("qpsk", 20, 3), ("64qam", 20, -3), ("64qam", 20, 10)]
)
def test_a_boost_is_read_through_and_reported(name, snr_db, boost_db):
    slots, _ = SlotFault("boost", boost_db, name, snr_db).sample(2, seed=0)
    found = ice.detect(slots.y, slots.grid, name)
    assert found.fits.all() and honest(found, slots)
    assert (found.diagnosis.boost_db - boost_db).abs().max() < 0.25
    assert f"dB {'stronger' if boost_db > 0 else 'weaker'} than given" in found.diagnosis.describe()
    assert (found.channel - slots.h).abs().square().mean() < slots.noise_var.mean()


@pytest.mark.parametrize("bits, name", [(2, "QPSK"), (6, "64QAM")])
def test_another_constellation_is_named(bits, name):
    slots, _ = SlotFault("other", bits, snr_db=26).sample(2, seed=0)
    with pytest.raises(PilotsDoNotFit, match=f"the data look like {name}"):
        ice.detect(slots.y, slots.grid, "16qam")


def test_measured_qpsk_is_named():
    burst = measured("two_streams_qpsk")
    grid = ice.Grid(burst["pilots"], burst["data"])
    with pytest.raises(PilotsDoNotFit, match="the data look like QPSK"):
        ice.detect(burst["y"], grid, "16qam")


@pytest.mark.parametrize("name", ["two_streams_2", "two_streams_3"])
def test_a_measured_burst_is_honest_and_no_worse_than_its_equaliser(name):
    burst = measured(name)
    found = ice.detect(burst["y"], ice.Grid(burst["pilots"], burst["data"]), "16qam")
    points = found.constellation.points
    sliced = points[(found.equalized[..., None] - points).abs().argmin(-1)]
    wrong, plain = ((x - torch.tensor(burst["points"])).abs() > 0.1 for x in (found.points, sliced))
    assert wrong.any(1).float().mean() < 2 * found.expected_errors + 0.05
    assert wrong.sum() <= plain.sum()


def test_a_measured_tone_is_read_on_a_grid_too():
    file = measured("nbiot")
    pilots = np.zeros_like(file["tone_b_y"])
    pilots[file["tone_b_positions"]] = file["tone_b_pilots"]
    grid = ice.Grid(pilots[:, None], pilots[:, None] == 0)
    found = ice.detect(file["tone_b_y"][:, None, None], grid, "qpsk")
    assert (found.bits.numpy() == file["tone_b_bits"]).all()


@pytest.mark.parametrize("subframe", range(10))
def test_no_subframe_of_a_live_lte_cell_is_refused(subframe):
    cell = measured("lte")
    y, pilots = cell["y"][subframe, :, :240, None], cell["pilots"][subframe, :, :240]
    assert ice.detect(y, ice.Grid(pilots, ~(pilots != 0).any(-1)), "qpsk").fits


def test_a_live_lte_cell_is_read_where_it_sends():
    cell = measured("lte")
    data = ~(cell["pilots"][4] != 0).any(-1)
    found = ice.detect(
        cell["y"][4, :, :480, None], ice.Grid(cell["pilots"][4, :, :480], data[:, :480]), "qpsk"
    )
    sureness = found.llr.abs().mean(-1)
    symbol, subcarrier = found.positions.T
    sent, empty = (
        sureness[(symbol >= 3) & at].mean() for at in (subcarrier < 240, subcarrier >= 240)
    )
    assert found.fits and sent > 10 * empty


def test_few_pilots_leave_a_slot_read_or_in_doubt():
    pilots = torch.zeros(14, 288, dtype=torch.complex64)
    pilots[2, ::12] = normal(generator(0), 24).sgn()
    fault = SlotFault("none", grid=ice.Grid(pilots, pilots == 0), delay_spread_ns=300, speed=20)
    result = outcome(fault, 12, seed=0)
    assert not sure_and_wrong(result).any()


@pytest.mark.xfail(strict=True, reason="0.086 of bits against 0.056: the evidence prefers bundles")
def test_a_precoder_from_each_subcarriers_svd_is_no_worse_than_plain():
    link = ice.Link(ice.Multipath(2, 300, 3, streams=2), "16qam", 20)
    slots = link.sample_slots(4, ice.comb_grid(144, streams=2), seed=0)
    noise = slots.y - (slots.h * slots.x[..., None, :]).sum(-1)
    h = slots.h @ torch.linalg.svd(slots.h[:, :1]).Vh.mH
    slots = replace(slots, y=(h * slots.x[..., None, :]).sum(-1) + noise)
    ours, plain = ice.detect(slots.y, slots.grid, "16qam"), plainly(slots, link)
    assert (ours.bits != slots.bits).sum() <= (plain.bits != slots.bits).sum()


@pytest.mark.xfail(
    strict=True, reason="0.81 nats against 0.58: the core takes an alias of the delay"
)
def test_three_streams_on_pilots_in_pairs_are_no_worse_than_lmmse():
    "5G's type 2 pilots: two ports share each pair of subcarriers, by a cover code."
    k = torch.arange(144)
    cover = torch.stack([k % 6 < 2, (k % 6 < 2) * (-1) ** k, k % 6 // 2 == 1], -1)
    plan = ice.comb_grid(144)
    grid = ice.Grid(plan.pilots * cover * 3**0.5, plan.data)
    link = ice.Link(ice.TDL("E", 4, 300, 3, streams=3), "16qam", 20)
    slots = link.sample_slots(4, grid, seed=0)
    ours = ice.detect(slots.y, grid, "16qam")
    lmmse = ice.baseline("lmmse", link).detect(slots.y, grid, "16qam")
    ours, lmmse = (
        torch.nn.functional.softplus((1 - 2 * slots.bits) * f.llr).mean() for f in (ours, lmmse)
    )
    assert ours <= lmmse


@pytest.mark.parametrize(
    "fault",
    [
        SlotFault("none", 0, "256qam", 28, 4, 2),
        SlotFault("none", 0, "64qam", 22, pilot_symbols=(2,), speed=85),
    ],
    ids=["256qam", "1000 Hz"],
)
def test_rescaling_the_llrs_gains_little(fault):
    slots, _ = fault.sample(8, seed=0)
    margin = (1 - 2 * slots.bits) * ice.detect(slots.y, slots.grid, slots.constellation).llr
    losses = [
        torch.nn.functional.softplus(scale * margin).mean() for scale in (1, 0.9, 0.7, 0.5, 0.3)
    ]
    assert min(losses) > 0.95 * losses[0]


@pytest.mark.parametrize("shape", [(64, 1), (1, 64)])
def test_a_grid_that_is_a_frame_is_read_as_one(shape):
    frames = ice.Link(ice.Rayleigh(2), "qpsk", 12, length=64).sample(8, seed=0)
    data = (torch.arange(64) > 0).view(shape)
    grid = ice.Grid(frames.x.view(8, *shape) * ~data, data, streams=1)
    found = ice.detect(frames.y.view(8, *shape, 2), grid, "qpsk")
    torch.testing.assert_close(found.llr, ice.detect(frames.y, frames.x[:, :1], "qpsk").llr)
    assert found.channel.shape == (8, *shape, 2) and found.positions.shape == (63, 2)


@pytest.fixture(scope="module")
def weak_tone():
    frames = ice.Link(ice.LineOfSight(1), "qpsk", -3, length=1120).sample(4, seed=0)
    data = torch.arange(1120) % 7 != 3
    grid = ice.Grid((frames.x * ~data)[..., None], data[:, None], streams=1)
    return frames, data, ice.detect(frames.y[:, :, None], grid, "qpsk")


def test_a_weak_tone_is_read_as_well_as_by_the_mean_of_its_pilots(weak_tone):
    frames, data, found = weak_tone
    mean = (frames.y[..., 0] * frames.x.conj())[:, ~data].mean(1, keepdim=True)
    plain = torch.view_as_real((frames.y[..., 0] * mean.conj())[:, data]) < 0
    bits = torch.view_as_real(frames.x[:, data]) < 0
    assert (found.bits != bits).sum() < 1.02 * (plain != bits).sum()


@pytest.mark.xfail(strict=True, reason="the frame detector is up to 1.6 dB off at this SNR")
def test_a_weak_tone_has_its_snr(weak_tone):
    assert (weak_tone[2].snr_db + 3).abs().max() < 1


def test_a_spur_on_one_subcarrier_does_not_lower_the_snr():
    slots, _ = SlotFault("none").sample(4, seed=0)
    y = slots.y.clone()
    y[:, :, 72] += 4
    with_spur, without = (ice.detect(each, slots.grid, "16qam").snr_db for each in (y, slots.y))
    assert (with_spur - without).abs().max() < 1


@pytest.mark.parametrize("core", ["default", "slots"])
def test_clicks_cost_only_their_own_elements(core):
    receiver = ice if core == "default" else ice.load(core)
    slots, _ = SlotFault("none", 0, "64qam", subcarriers=96).sample(2, seed=0)
    y = slots.y.clone()
    y[:, 3::4, 5::16] *= 30
    spared = (y == slots.y).all(-1)[:, slots.grid.data]
    found, clean = (receiver.detect(each, slots.grid, "64qam") for each in (y, slots.y))
    ours, least = ((each.symbols != slots.symbols)[spared].sum() for each in (found, clean))
    assert found.fits.all() and ours < 1.2 * least


def test_a_declared_precoder_costs_little():
    fault = READ["a new precoder every two blocks"]
    slots, clean = (each.sample(2, seed=1)[0] for each in (fault, replace(fault, kind="none")))
    labels = (torch.arange(144) // 24).expand(14, -1)
    found = ice.detect(
        slots.y, ice.Grid(slots.grid.pilots, slots.grid.data, segments=labels), "256qam"
    )
    least = errors(ice.detect(clean.y, clean.grid, "256qam"), clean).mean()
    assert errors(found, slots).mean() < 1.5 * least + 0.003


def test_the_slot_model_has_the_same_wrappers():
    receiver = ice.load("slots")
    slots, _ = SlotFault("hop", 7, subcarriers=48).sample(1, seed=0)
    labels = (torch.arange(14)[:, None] >= 7).expand(-1, 48)
    declared = ice.Grid(slots.grid.pilots, slots.grid.data, segments=labels)
    for grid, name in [(slots.grid, "16qam"), (declared, "16qam"), (declared, "auto")]:
        assert (
            receiver.detect(slots.y, grid, name).points - slots.x[:, grid.data]
        ).abs().mean() < 0.02
    with pytest.raises(PilotsDoNotFit):
        receiver.detect(slots.y.conj(), slots.grid, "16qam")
    with pytest.raises(ValueError, match="segments"):
        receiver.alone().detect(slots.y, declared, "16qam")


def test_a_block_that_its_pilots_contradict_is_left_in_doubt():
    class Locked(GridDetector):
        "Ends a quarter turn off on the second block."

        def detect(self, task):
            turn = torch.where(torch.arange(task.y.shape[2]) // 12 == 1, 1j, 1)[:, None]
            found = super().detect(replace(task, y=task.y * turn ** task.data[..., None]))
            return replace(found, channel=found.channel / turn)

    slots, _ = SlotFault("none").sample(1, seed=0)
    found = ice.Receiver(Doubting(Locked()), "Locked").detect(slots.y, slots.grid, "16qam")
    assert honest(found, slots)


def test_a_blank_slot_is_flagged_and_the_others_read():
    slots, _ = SlotFault("none").sample(3, seed=0)
    slots.y[1] = 0
    with pytest.warns(UserWarning, match="all zero in 1 of 3 slots"):
        found = ice.detect(slots.y, slots.grid, "16qam")
    assert found.fits.tolist() == [True, False, True] and found.llr[1].abs().max() < 1e-3
    assert errors(found, slots)[[0, 2]].max() < 0.01


def test_a_clean_slot_is_read_once(monkeypatch):
    slots, _ = SlotFault("none").sample(16, seed=0)
    monkeypatch.setattr("ice_nb.receivers.doubt.second_thoughts", None)
    core, ours = (ice.Receiver(each, "") for each in (GridDetector(), Doubting(GridDetector())))
    torch.testing.assert_close(*(r.detect(slots.y, slots.grid, "16qam").llr for r in (core, ours)))


def test_prior_llrs_stay_out_of_a_second_reading():
    slots, _ = SlotFault("hop", 7, snr_db=12).sample(2, seed=0)
    prior = 3 * normal(generator(0), *slots.bits.shape).real.sign() * 0.1
    with_prior, without = (
        ice.detect(slots.y, slots.grid, "16qam", prior_llr=p).llr for p in (prior, None)
    )
    assert abs(((with_prior - without) * prior).mean() / prior.square().mean()) < 0.1


@pytest.mark.parametrize("kind", SIZES)
def test_random_faults_are_never_sure_and_wrong(kind):
    result = outcome(random_fault(kind, 100), 2, seed=100)
    assert not sure_and_wrong(result).any()
    if kind not in SLOT_MISTAKES:
        assert not result["flagged"].any()
        assert result["errors"].mean() <= result["plain"].mean()


def test_half_a_band_of_missing_samples_does_not_break_the_rounds():
    slots, sent = random_fault("narrow", 33).sample(2, seed=33)
    missing = slots.grid.data.masked_scatter(slots.grid.data, ~sent)
    found = ice.Receiver(GridDetector(), "").detect(
        slots.y * ~missing[..., None], slots.grid, "16qam"
    )
    assert (found.symbols != slots.symbols)[:, sent].float().mean() < 0.02


def test_bpsk_is_not_bent_on_to_a_few_points_of_256qam():
    slots, _ = SlotFault("other", 1, "256qam", snr_db=30).sample(2, seed=0)
    with pytest.raises(PilotsDoNotFit, match="the data look like BPSK"):
        ice.detect(slots.y, slots.grid, "256qam")


@pytest.mark.parametrize("seed", [60, 62, 93, 94])
def test_a_step_of_timing_in_a_moving_channel_is_cut_where_it_is(seed):
    "On these links the pilots alone put the cut a symbol or two off, which loses those symbols."
    assert outcome(random_fault("timing", seed), 2, seed)["errors"].max() < 0.03


@pytest.mark.filterwarnings("error")
def test_moving_one_slots_cut_leaves_the_others_alone():
    slots, _ = random_fault("timing", 29).sample(2, seed=29)
    given = (slots.grid, slots.constellation)
    together = ice.detect(slots.y, *given).symbols
    apart = torch.cat([ice.detect(y, *given).symbols for y in slots.y.split(1)])
    assert (together != apart).float().mean() < 0.002
