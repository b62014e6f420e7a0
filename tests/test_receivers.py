"""Properties that every receiver has, whatever is inside it."""

import numpy as np
import pytest
import torch

import ice_nb as ice
from ice_nb.experiment.store import shipped

# These tests take a few random symbols as pilots.
pytestmark = pytest.mark.filterwarnings("ignore:.*streams apart")

MOVING, STILL = (
    ice.scenario("time-varying", "16qam", 10, 8),
    ice.scenario("time-invariant", "qpsk", 0, 8),
)
MIMO = ice.Link(ice.Clarke(2, speeds=(1, 3), streams=2), "qpsk", 10, 8)
TINY = {"width": 16, "layers": 2}
CASES = {
    f"{name} {link.name}": (link, name, {})
    for link in (MOVING, STILL, MIMO)
    for name in ("cu-post", "cu-post-h-mmse", "cu-post-h-lmmse", "tracker")
}
CASES |= {"cu-post windowed": (MOVING, "cu-post", {"window": 4})}
CASES |= {
    f"{model} {link.name}": (link, model, TINY)
    for model, link in [
        ("predictive", MOVING),
        ("predictive", MIMO),
        ("scale-free", MOVING),
        ("gpt2", STILL),
        ("gpt2", MIMO),
        ("rnn", STILL),
        ("cnn", STILL),
    ]
}
CASES |= {
    name: (
        ice.scenario(
            "time-invariant" if "invariant" in name else "time-varying",
            "16qam" if "16qam" in name else "qpsk",
        ),
        name,
        None,
    )
    for name in shipped()
    if name != "slots"  # It reads no frames
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    link, name, options = CASES[request.param]
    if options is TINY:
        receiver = ice.train(
            link,
            tmp_path_factory.mktemp("run"),
            name,
            4,
            device="cpu",
            progress=False,
            batch_size=8,
            **TINY,
        )
    else:
        receiver = ice.load(name) if options is None else ice.baseline(name, link, **options)
    length = 2 * (receiver.model.window or 4) + 5  # Past the window, twice
    return (
        receiver,
        link.constellation,
        link.sample(5, length, seed=1),
        link.sample(5, length, seed=2),
    )


def close(a, b):
    torch.testing.assert_close(a.exp(), b.exp(), atol=2e-4, rtol=0)


def test_probabilities_sum_to_one(case):
    receiver, c, f, _ = case
    log_p = receiver.log_posterior(f.y.numpy(), f.x.numpy(), c)
    assert log_p.shape[:2] == f.symbols.shape and log_p.isfinite().all() and not log_p.requires_grad
    torch.testing.assert_close(log_p.exp().sum(-1), torch.ones(f.symbols.shape))


def test_no_output_depends_on_its_own_symbol_or_anything_later(case):
    receiver, c, f, other = case
    before = receiver.log_posterior(f.y, f.x, c)
    for n in sorted({0, 1, 4, f.y.shape[1] // 2, f.y.shape[1] - 3}):
        y, x = (
            torch.cat([f.y[:, : n + 1], other.y[:, n + 1 :]], 1),
            torch.cat([f.x[:, :n], other.x[:, n:]], 1),
        )
        after = receiver.log_posterior(y, x, c)
        close(after[:, : n + 1], before[:, : n + 1])
        assert not after[:, n + 1 :].allclose(before[:, n + 1 :], atol=1e-4)
        close(receiver.log_posterior(f.y[:, : n + 1], f.x[:, : n + 1], c), before[:, : n + 1])


def test_a_frame_does_not_depend_on_its_batch(case):
    receiver, c, f, _ = case
    together = receiver.log_posterior(f.y, f.x, c)
    close(receiver.log_posterior(f.y[3], f.x[3], c), together[3])
    close(receiver.log_posterior(f.y[None, :2], f.x[None, :2], c)[0], together[:2])


def test_one_frame_is_detected_as_it_is_in_a_batch(case):
    receiver, c, f, _ = case
    alone, among = (
        receiver.detect(f.y[i, :9], f.x[i, :2], c).log_posterior for i in (3, slice(None))
    )
    torch.testing.assert_close(alone.exp(), among[3].exp(), atol=5e-3, rtol=0)


def test_working_in_pieces_changes_nothing(case, monkeypatch):
    receiver, c, f, _ = case
    whole = receiver.log_posterior(f.y, f.x, c)
    monkeypatch.setattr("ice_nb.receivers.batching.at_once", lambda device, cost: 2)
    close(receiver.log_posterior(f.y, f.x, c), whole)


def test_stream_agrees_with_log_posterior(case):
    receiver, c, f, _ = case
    if receiver.name == "Universal":
        pytest.skip("its stream is the frame detector, and its log_posterior is the network")
    stream = receiver.stream(c)
    close(
        torch.stack([stream.step(f.y[:, n], f.x[:, n]) for n in range(f.y.shape[1])], 1),
        receiver.log_posterior(f.y, f.x, c),
    )


def test_stream_agrees_with_causal_detection(case):
    receiver, c, f, _ = case
    stream, found = receiver.stream(c), receiver.detect(f.y, f.x[:, :2], c, causal=True)
    steps = [stream.step(f.y[:, n], f.x[:, n] if n < 2 else None) for n in range(f.y.shape[1])]
    close(torch.stack(steps[2:], 1), found.log_posterior)


@pytest.mark.parametrize("at", [[0, 1], [6, 2], [-1, -2]])
def test_detection_shapes_and_sums(case, at):
    receiver, c, f, _ = case
    length = f.y.shape[1]
    at = [n % length for n in at]
    found = receiver.detect(
        f.y, f.x[:, at], c, pilot_positions=at, beam=min(receiver.model.beam, 4)
    )
    assert found.positions.tolist() == [n for n in range(length) if n not in at]
    assert found.points.shape == found.mean.shape == f.x[:, found.positions].shape
    assert found.bits.shape == found.llr.shape == (5, length - 2, c.bits * receiver.model.streams)
    assert found.llr.isfinite().all()
    torch.testing.assert_close(found.log_posterior.exp().sum(-1), torch.ones(5, length - 2))


def test_the_global_generator_is_left_alone(tmp_path):
    state = torch.get_rng_state()
    for model in ("predictive", "gpt2"):
        ice.train(
            STILL, tmp_path / model, model, 2, device="cpu", progress=False, batch_size=4, **TINY
        )
        ice.evaluate({"model": ice.load(tmp_path / model)}, STILL, frames=10)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    "name, limit, worst",
    [
        ("time-invariant", 0.001, 0.002),
        ("time-varying", 0.0003, 0.001),
        ("time-invariant-16qam", 0.003, 0.006),
        ("time-varying-16qam", 0.003, 0.006),
        ("gpt2-time-invariant", 0.03, 0.06),
        ("gpt2-time-varying", 0.03, 0.06),
    ],
)
def test_shipped_models_are_near_bayes(name, limit, worst):
    gap = (
        ice.evaluate({name: ice.load(name)}, CASES[name][0], frames=600, seed=7)
        .query("context == 'all'")
        .gap
    )
    assert 0 < gap.mean() <= limit and gap.max() <= worst


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda y, x: (y[..., :2], x, "qpsk"), "4 antennas.*universal"),
        (lambda y, x: (y * 1e3, x, "qpsk"), "scale.*universal"),
        (lambda y, x: (y * 1e-3, x, "qpsk"), "scale.*universal"),
        (lambda y, x: (y, x, "16qam"), "(takes 1 to 1|trained on).*universal"),
        (lambda y, x: (y, 3 * x, "qpsk"), "x (has energies|holds values)"),
        (lambda y, x: (y, np.arange(150).reshape(10, 15) % 4, "qpsk"), "indices"),
        (lambda y, x: (y, x[:, 1:], "qpsk"), "one entry for each position"),
        (lambda y, x: (y.real, x, "qpsk"), "y must be complex"),
    ],
)
@pytest.mark.parametrize("name", ["time-varying", "gpt2-time-varying"])
def test_a_model_for_one_link_refuses_another(name, change, message):
    frames = ice.scenario("time-varying").sample(10, seed=0)
    with pytest.raises(ValueError, match=message):
        ice.load(name).log_posterior(*change(frames.y, frames.x))
