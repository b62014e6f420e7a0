"""Grids, prior LLRs and results, against brute force; and the input that they refuse."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch

import ice_nb as ice
from ice_nb.detection import Detection, Detector, Spectrum
from ice_nb.receivers import batching
from ice_nb.signals import as_constellation


def comb(streams=1, symbols=6, subcarriers=12):
    "Pilots on symbols 1 and 4, on which each stream has a comb of its own."
    pilots = np.zeros((symbols, subcarriers, streams), complex)
    for stream in range(streams):
        pilots[[1, 4], stream::streams, stream] = 1j**stream
    data = ~pilots.any(-1)
    data[:, 5] = False
    return pilots.squeeze(), data


def setting(streams=1, constellation="qpsk", snr_db=10, slots=5, antennas=2):
    link = ice.Link(ice.Multipath(antennas, streams=streams), constellation, snr_db)
    return link, link.sample_slots(slots, ice.Grid(*comb(streams)), seed=0)


def brute_extrinsic(log_p, prior):
    "Each bit's LLR under the priors of the others, from one row of scores."
    labels = np.array(list(itertools.product([0, 1], repeat=len(prior))))
    each = -np.logaddexp(0, np.where(labels, -prior, prior))
    ratios = []
    for bit in range(len(prior)):
        weights = log_p + np.delete(each, bit, 1).sum(1)
        one = labels[:, bit] == 1
        ratios.append(np.logaddexp.reduce(weights[one]) - np.logaddexp.reduce(weights[~one]))
    return ratios


@pytest.mark.parametrize("streams, name", [(1, "bpsk"), (1, "8psk"), (1, "64qam"), (2, "16qam")])
@pytest.mark.parametrize("size", [0, 3, 1e9, math.inf])
def test_llrs_are_extrinsic_however_sure_the_prior(streams, name, size):
    link, slots = setting(streams, name, snr_db=20, slots=1)
    receiver = ice.baseline("least-squares", link)
    plain = receiver.detect(slots.y[0], slots.grid, name)
    rng = np.random.default_rng(0)
    prior = rng.normal(size=plain.llr.shape)
    large = rng.random(prior.shape) < 0.6
    prior[large] *= size
    found = receiver.detect(slots.y[0], slots.grid, name, prior_llr=prior)
    rows = zip(plain.log_posterior.double().numpy(), prior, strict=True)
    expected = np.array([brute_extrinsic(*row) for row in rows])
    np.testing.assert_allclose(found.llr, expected, rtol=1e-4, atol=2e-3)
    if size > 100:
        assert (found.bits.numpy() == (prior > 0))[large].all()
    else:
        posterior = ice.llr(found.log_posterior)
        np.testing.assert_allclose(posterior, expected + prior, rtol=1e-4, atol=2e-3)


def test_llr_of_impossible_symbols_is_infinite():
    assert ice.llr(torch.tensor([0.5, 0.5, 0, 0]).log()).tolist() == [-math.inf, 0]


def test_results_go_past_the_joint_limit():
    link, slots = setting(4, "256qam", snr_db=70, antennas=8)
    found = ice.detect_known_channel(slots)
    assert slots.symbols.max() > 2**31
    assert found.symbols.equal(slots.symbols)
    assert found.bits.equal(slots.bits) and (found.llr > 0).equal(slots.bits == 1)
    torch.testing.assert_close(found.points, slots.x[:, slots.grid.data])
    torch.testing.assert_close(found.mean, found.points)
    with pytest.raises(ValueError, match="joint posterior.*Use marginals"):
        found.log_posterior  # noqa: B018
    assert link.sample(3, seed=0).x.shape == (3, 15, 4)


class Echo(Detector):
    "Puts its input into every field, so that a piece in the wrong place shows."

    layouts = ("grids",)
    streams = None

    def cost(self, task):
        return 1

    def detect(self, task):
        y = task.y[:, task.data]
        task.tick(0.7)
        task.tick(0.7)
        return Detection(
            marginals=torch.view_as_real(y).movedim(-1, 0).log_softmax(0).movedim(0, -1),
            positions=task.positions,
            constellation=task.constellation,
            channel=task.y[..., None] * task.pilots[..., None, :],
            equalized=y,
            snr_db=y.real.sum((1, 2)),
            spectrum=Spectrum(
                doppler=y.abs().mT[..., :3],
                shifts=torch.arange(3.0),
                delay=y.abs().mT,
                delays=torch.arange(y.shape[1]) / 100,
            ),
        )


def test_pieces_and_leading_axes_keep_each_slot_with_its_pilots(monkeypatch):
    pilots, data = comb(2)
    rng = np.random.default_rng(0)
    pilots = pilots * np.exp(1j * rng.normal(size=(3, 1, 1, 1)))
    y = rng.normal(size=(2, 3, 6, 12, 2)) + 1j
    grid = ice.Grid(pilots, data, streams=2)
    receiver = ice.Receiver(Echo(), "Echo")
    monkeypatch.setattr(batching, "at_once", lambda device, cost: 4)
    found = receiver.detect(y, grid, "bpsk", progress=True)
    np.testing.assert_allclose(found.channel, y[..., None] * pilots[..., None, :])
    np.testing.assert_allclose(found.spectrum.delay, abs(y[:, :, data]).swapaxes(-1, -2))
    np.testing.assert_allclose(found.llr, (y.imag - y.real)[:, :, data])
    assert found.positions.tolist() == np.argwhere(data).tolist()
    assert found.expected_errors.shape == found.snr_db.shape == (2, 3)
    assert found.plot(4).get_suptitle() == found.plot((1, 1)).get_suptitle()
    assert f"SNR {found.snr_db[1, 1]:.1f} dB" in found.plot(4).get_suptitle()
    with pytest.raises(ValueError, match="index"):
        found.plot(6)


def test_a_model_with_no_channel_estimate_still_has_a_picture():
    frames = ice.scenario("time-varying").sample(1, seed=0)
    found = ice.load("gpt2-time-varying").detect(frames.y[0], frames.x[0, :3], "qpsk")
    assert [ax.get_title() for ax in found.plot().axes] == ["Soft symbols"]


def test_a_grid_takes_masks_of_any_type_and_keeps_its_own_copy():
    pilots, data = comb()
    for mask in (data.astype(int), data.astype(float), torch.tensor(data).byte(), data.tolist()):
        assert ice.Grid(pilots, mask).data.tolist() == data.tolist()
    grid = ice.Grid(pilots, data)
    pilots[:] = 0
    data[:] = False
    assert grid.pilots.any() and grid.data.any()


def test_the_number_of_streams_is_never_guessed():
    data = np.zeros((3, 3), bool)
    data[1, 1] = True
    pilots = np.zeros((3, 3, 3))
    pilots[0, :, :] = np.eye(3)
    pilots[1:, 0, 0] = 1
    assert ice.Grid(pilots, data).streams == 3
    pilots[0, 1, 1] = 0
    assert ice.Grid(pilots, data, streams=1).pilots.shape == (3, 3, 3, 1)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda p, d: (p.swapaxes(0, 1), d), r"data's shape \(6, 12\)"),
        (lambda p, d: (np.moveaxis(p, -1, 0), d), "streams=1"),
        (lambda p, d: (p, d, 3), "3 stream"),
        (lambda p, d: (p, 2 * d), "must be a mask"),
        (lambda p, d: (p, np.flatnonzero(d)), "axes"),
        (lambda p, d: (p, d | True), "symbol 1, subcarrier 0 holds both"),
        (lambda p, d: (0 * p[..., 0], d), "no pilot"),
        (lambda p, d: (p * [1, 0], d), "cannot tell the 2 streams apart"),
        (lambda p, d: (p[..., :1] * [1, 1j], d), "cannot tell the 2 streams apart"),
        (lambda p, d: (np.stack([p, p[..., [0, 0]]]), d, 2), r"apart in slot \(1,\)"),
        (lambda p, d: (torch.tensor(p != 0), d), "Boolean mask"),
        (lambda p, d: (p + np.nan, d), "finite"),
    ],
)
def test_a_bad_grid_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        ice.Grid(*change(*comb(2)))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda y: {"y": y.transpose(1, 2)}, "order of the axes"),
        (lambda y: {"y": y.movedim(-1, 1)}, "order of the axes"),
        (lambda y: {"y": y[0, ..., 0]}, r"y\[..., None\]"),
        (lambda y: {"y": 0 * y}, "only zeros"),
        (lambda y: {"pilots": ice.Grid(*comb(2))}, "1 stream"),
        (lambda y: {"pilots": ice.Grid(np.stack([comb()[0]] * 2), comb()[1], 1)}, "leading axes"),
        (lambda y: {"pilot_positions": [0]}, "left out with a Grid"),
        (lambda y: {"streams": 2}, "streams is 2"),
        (lambda y: {"causal": True}, "causal"),
        (lambda y: {"beam": 2}, "beam"),
        (lambda y: {"prior_llr": torch.zeros(5, 88)}, r"\(5, 44, 2\)"),
        (lambda y: {"prior_llr": torch.zeros(5, 44, 2) / 0}, "NaN"),
    ],
)
def test_bad_slots_are_refused(change, message):
    link, slots = setting()
    arguments = {"y": slots.y, "pilots": slots.grid, "constellation": "qpsk"} | change(slots.y)
    with pytest.raises(ValueError, match=message):
        ice.baseline("least-squares", link).detect(**arguments)


def test_each_receiver_says_which_layout_it_reads():
    link, slots = setting()
    with pytest.raises(ValueError, match="reads frames.*detect"):
        ice.baseline("tracker", link).detect(slots.y, slots.grid, "qpsk")
    with pytest.raises(ValueError, match="pass Grid"):
        ice.Receiver(Echo(), "Echo").detect(slots.y, [1], "qpsk")


def test_pilots_of_frames_must_tell_the_streams_apart():
    link = ice.Link(ice.Rayleigh(2, streams=2), "qpsk", 20)
    y = link.sample(2, seed=0).y
    receiver = ice.baseline("lmmse", link)
    same = [[1, 1], [-1, -1]]
    for pilots in (same, [[1, -1]]):
        with pytest.raises(ValueError, match="cannot tell the 2 streams apart"):
            receiver.detect(y, pilots, "qpsk")
    with pytest.warns(UserWarning, match="1 of 2 frames, first in number 1") as caught:
        receiver.detect(y, [[[1, 1], [1, -1]], same], "qpsk")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("spelling", ["qam1024", "QAM-1024", "1024_QAM", "1024 qam"])
def test_constellations_have_several_spellings(spelling):
    assert as_constellation(spelling).name == "1024qam"


def test_pilots_that_do_not_fit_get_a_message_whatever_the_pieces(monkeypatch):
    class Doubter(Echo):
        def detect(self, task):
            return replace(super().detect(task), fits=task.y.real[:, 0, 0, 0] > 0)

    monkeypatch.setattr(batching, "at_once", lambda device, cost: 1)
    receiver = ice.Receiver(Doubter(), "Doubter")
    grid = ice.Grid(*comb(2))
    y = np.array([1, -1, 1])[:, None, None, None] + np.full((6, 12, 2), 1j)
    with pytest.warns(UserWarning, match="do not fit the samples in 1 of 3 slots") as caught:
        assert receiver.detect(y, grid, "bpsk").fits.tolist() == [True, False, True]
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="do not fit the samples"):
        receiver.detect(y[1], grid, "bpsk")


def test_a_column_of_shared_pilots_is_not_taken_for_one_pilot_in_each_frame():
    stored = scipy.io.loadmat(Path(__file__).parent / "inputs" / "pilot_column.mat")
    y, column = stored["y"], stored["pilots"]
    with pytest.raises(ValueError, match=r"pilots\.ravel\(\).*pilot_positions=\[0\]"):
        ice.detect(y, column, "qpsk")
    assert np.mean(ice.detect(y, column.ravel(), "qpsk").symbols.numpy() != stored["sent"]) < 0.02

    link = ice.Link(ice.Rayleigh(2), "qpsk", snr_db=20, length=12)
    receiver = ice.baseline("least-squares", link)
    receiver.detect(y, column, "qpsk", pilot_positions=[0])
    for seed in range(100):
        frames = link.sample(2 + seed % 10, seed=seed)
        receiver.detect(frames.y, frames.x[:, :1], "qpsk")
