import itertools

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as bit_cross_entropy

import ice_nb as ice
from ice_nb.signals import bits_of


def error_rate(receiver, link, frames, at, **options):
    found = receiver.detect(frames.y, frames.x[:, at], link.constellation, at, **options)
    return (found.symbols != frames.symbols[:, found.positions]).float().mean(0)


@pytest.mark.parametrize("at", [[0], [0, 4], [4], [3, 1]])
@pytest.mark.parametrize(
    "channel", [ice.Rayleigh(2), ice.GaussMarkov(2, 0.95)], ids=["constant", "moving"]
)
def test_smoothing_is_close_to_the_sum_over_all_sequences(channel, at):
    link = ice.Link(channel, "qpsk", 3, 5)
    frames, points = link.sample(100, seed=0), link.constellation.points
    found = ice.baseline("cu-post", link).detect(
        frames.y.cdouble(), frames.x[:, at], "qpsk", at, beam=256
    )
    sequences = torch.tensor(list(itertools.product(range(4), repeat=5)))
    x, R = (
        points[sequences],
        getattr(channel, "correlation", 1.0) ** abs(torch.arange(5)[:, None] - torch.arange(5)),
    )
    K, y = R * x[:, :, None] * x[:, None].conj() + 10**-0.3 * torch.eye(5), frames.y.cdouble()
    weight = (
        -torch.einsum("fma,smn,fna->fs", y.conj(), K.inverse(), y).real - 2 * K.det().real.log()
    )
    weight = weight.masked_fill(
        (sequences[:, at] != frames.symbols[:, None, at]).any(-1), -torch.inf
    ).softmax(1)
    exact = torch.einsum(
        "fs,snk->fnk", weight, torch.eye(4).double()[sequences[:, found.positions]]
    )
    assert (exact * (exact.log() - found.log_posterior)).sum(-1).mean() < 0.02


def test_the_beam_beats_greedy_feedback_and_later_symbols_help_earlier_ones():
    link = ice.Link(ice.Rayleigh(1), "64qam", 25, 32)
    receiver, frames = ice.baseline("cu-post", link), link.sample(500, seed=0)
    greedy, causal, whole = (
        error_rate(receiver, link, frames, [0], **options)
        for options in ({"causal": True, "beam": 1}, {"causal": True}, {})
    )
    assert (
        causal[-5:].mean() < 0.9 * greedy[-5:].mean() and whole[:3].mean() < 0.8 * causal[:3].mean()
    )


# One pilot tells `universal` less: from that side it cannot yet know that the channel is slow.
@pytest.mark.parametrize("name, left", [("cu-post", 0.6), ("universal", 0.85)])
def test_a_later_pilot_mends_earlier_decisions(name, left):
    link = ice.Link(ice.GaussMarkov(1, 0.98), "qpsk", 12, 20)
    receiver, frames = (
        ice.load(name) if name == "universal" else ice.baseline(name, link),
        link.sample(150, seed=0),
    )
    without = error_rate(receiver, link, frames, [0])[-6:-1].mean()
    assert error_rate(receiver, link, frames, [0, 19])[-5:].mean() < left * without


def test_llrs_stay_calibrated_when_one_weak_pilot_leaves_the_phase_in_doubt():
    link = ice.Link(ice.Rayleigh(1), "qpsk", 8, 32)
    frames = link.sample(1500, seed=0)
    llr, bits = (
        ice.baseline("cu-post", link).detect(frames.y, frames.x[:, :1], "qpsk").llr,
        bits_of(frames.symbols[:, 1:], 2).float(),
    )
    assert min(
        bit_cross_entropy(llr * scale, bits) for scale in (0.3, 0.5, 0.7, 0.85, 1.2)
    ) > 0.97 * bit_cross_entropy(llr, bits)


@pytest.mark.parametrize("antennas, constellation", [(1, "qpsk"), (3, "8psk"), (16, "256qam")])
def test_universal_follows_a_frame_far_longer_than_its_training(antennas, constellation):
    link = ice.Link(ice.FrequencyOffset(ice.Rician(antennas, 30), 0.002), constellation, 28, 300)
    frames = link.sample(2, seed=0)
    assert error_rate(ice.load("universal"), link, frames, [0, 1, 2, 3]).mean() < 0.01


@pytest.mark.parametrize("name", ["universal", "time-varying"])
def test_a_stream_has_bounded_state(name):
    def size(value):
        if isinstance(value, torch.Tensor):
            return value.untyped_storage().nbytes()
        if isinstance(value, np.ndarray):
            return value.nbytes
        if isinstance(value, list | tuple):
            return sum(map(size, value))
        if isinstance(value, dict):
            return size(list(value.values()))
        return size(vars(value)) if "detection" in type(value).__module__ else 0

    frames = ice.scenario("time-varying").sample(1, 120, seed=0)
    stream = ice.load(name).stream("qpsk")
    sizes = []
    for n in range(120):
        stream.step(frames.y[0, n], frames.x[0, n])
        sizes.append(size(stream.feedback))
    assert 0 < max(sizes[60:]) <= max(sizes[:60])


@pytest.mark.parametrize("name", ["cu-post", "lmmse", "least-squares", "tracker", "universal"])
def test_frames_are_detected_alone_and_may_share_pilots(name):
    link = ice.Link(ice.Clarke(2, speeds=1), "16qam", 25, 12)
    receiver, frames = (
        ice.load(name) if name == "universal" else ice.baseline(name, link),
        link.sample(6, seed=0),
    )
    pilots, at = np.array([1, -1, 1j]), [7, 0, 1]
    y = frames.y.clone()
    y[:, at] *= (torch.tensor(pilots).cfloat() / frames.x[:, at])[..., None]
    together = receiver.detect(y.view(2, 3, 12, 2), pilots, "16qam", at)
    alone = receiver.detect(y[4], pilots, "16qam", at)
    torch.testing.assert_close(
        together.log_posterior[1, 1].exp(), alone.log_posterior.exp(), atol=1e-3, rtol=0
    )
    assert (
        together.symbols.flatten(0, 1) == frames.symbols[:, together.positions]
    ).float().mean() > 0.85


def test_least_squares_is_numpy_interpolation():
    link, at = ice.Link(ice.Clarke(1, speeds=3), "qpsk", 10), [2, 3, 9, 12]
    f = link.sample(1, seed=0)
    found = ice.baseline("least-squares", link).detect(f.y, f.x[:, at], "qpsk", at)
    np.testing.assert_allclose(
        found.channel.flatten(),
        np.interp(range(15), at, (f.y[0, at, 0] / f.x[0, at]).numpy()),
        atol=1e-6,
    )


def test_a_model_that_is_not_symmetric_in_time_is_not_run_backwards(tmp_path):
    class Growing(ice.Rayleigh):
        def sample(self, frames, length, generator):
            return (
                super().sample(frames, length, generator)
                * 0.2
                * 1.4 ** torch.arange(length)[:, None, None]
            )

    options = {"steps": 150, "batch_size": 32, "device": "cpu", "progress": False}
    assert not ice.train(
        ice.Link(Growing(2), snr_db=20, length=8), tmp_path / "a", **options
    ).model.two_sided
    assert ice.train(
        ice.Link(ice.Rayleigh(2), snr_db=20, length=8), tmp_path / "b", **options
    ).model.two_sided


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"pilots": [1, 0]}, "pilots must not be zero"),
        ({"pilots": [1000, -1000]}, "unit-power constellation"),
        ({"pilots": np.ones((3, 2))}, "leading axes"),
        ({"pilots": np.ones(15)}, "fewer than"),
        ({"pilot_positions": [0, 0]}, "pilot_positions"),
        ({"pilot_positions": [0, 15]}, "pilot_positions"),
        ({"pilot_positions": [0.5, 2]}, "pilot_positions"),
        ({"beam": 0}, "beam"),
        ({"y": np.ones((100_001, 1), np.complex64)}, "length of a frame"),
        ({"constellation": "17qam"}, "Did you mean"),
    ],
)
def test_bad_input_is_named(arguments, message):
    good = {
        "y": ice.scenario("time-varying").sample(2, seed=0).y,
        "pilots": [1, -1],
        "constellation": "qpsk",
    }
    with pytest.raises(ValueError, match=message):
        ice.load("universal").detect(**(good | arguments))


def test_the_quadrant_stays_as_doubtful_as_the_pilot_leaves_it():
    "On a still channel the data say nothing of the quadrant, so the pilot alone gives the answer."
    link = ice.Link(ice.Rayleigh(1), "qpsk", 20, 12)
    turn, x = torch.tensor(0.78j).exp(), link.sample(1, seed=0).x.cdouble()
    y = torch.cat([x[:, :1] * turn, x[:, 1:]], 1)[
        ..., None
    ]  # The pilot lies almost halfway between two quadrants.
    p = (
        ice.baseline("cu-post", link)
        .detect(y, x[:, :1], "qpsk", beam=4)
        .log_posterior.exp()
        .sort()
        .values[0]
    )
    sequences = torch.stack([torch.cat([x[0, :1], x[0, 1:] * 1j**k]) for k in range(4)])
    exact = (
        ((sequences.conj() @ y[0, :, 0]).abs().square() / (0.01 * 12.01)).softmax(0).sort().values
    )
    assert 0.05 < exact[-2] < 0.45
    torch.testing.assert_close(p, exact.expand_as(p), atol=0.02, rtol=0)


def test_universal_is_calibrated_from_one_pilot_on_a_moving_channel():
    link = ice.Link(
        ice.Clarke(2, speeds=(5, 17, 30), carrier_hz=3.5e9, symbol_seconds=35.7e-6), "16qam", 10, 20
    )
    frames = link.sample(200, seed=0)
    llr, bits = (
        ice.load("universal").detect(frames.y, frames.x[:, :1], "16qam").llr,
        bits_of(frames.symbols[:, 1:], 4).float(),
    )
    assert min(
        bit_cross_entropy(llr * scale, bits) for scale in (0.4, 0.6, 0.8, 1.3)
    ) > 0.95 * bit_cross_entropy(llr, bits)
