"""The Gaussian mixture, and the model that holds one. The gains are simulated: see `site`."""

import math

import pytest
import torch

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.experiment.report import report
from ice_nb.links.channels import normal, phasor, uniform
from ice_nb.receivers import mixture
from ice_nb.training.runs import read_config

QUICK = {"device": "cpu", "progress": False, "steps": 2, "batch_size": 8}
LENGTH = 8


def site(seed, frames=400):
    "Weak and strong frames, whose phases jump differently at each position, as a radio's might."
    rng = generator(seed)
    marks = phasor(uniform(generator(100), 0, math.tau, 2, LENGTH, 1))
    shapes = marks * torch.tensor([0.6, 1.3])[:, None, None]
    phase = phasor(uniform(rng, 0, math.tau, frames, 1, 2))
    return shapes.repeat(frames // 2, 1, 1) * phase + 0.02 * normal(rng, frames, LENGTH, 2)


HERE, AGAIN = (ice.Link(ice.Measured(site(seed)), "qpsk", 15) for seed in (0, 1))
ELSEWHERE = ice.Link(ice.Clarke(2, speeds=5), "qpsk", 15, LENGTH)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    "`universal`, as good as unchanged, with the mixture of `HERE`."
    folder = tmp_path_factory.mktemp("mixture") / "run"
    return ice.train(HERE, folder, start_from="universal", learning_rate=1e-6, **QUICK)


def entropy(receiver, link, scale=1):
    "At each position after the first."
    frames = link.sample(300, seed=5)
    log_p = receiver.log_posterior(scale * frames.y, frames.x, "qpsk")
    return -log_p.gather(-1, frames.symbols[..., None])[:, 1:, 0].mean(0)


def network(trained):
    return ice.Receiver(trained.model.network, "Network")


def test_the_model_is_as_good_as_whichever_part_suits_the_frames(trained):
    parts = (ice.baseline("gaussian-mixture", HERE), network(trained))
    for link, (right, wrong) in ((AGAIN, parts), (ELSEWHERE, parts[::-1])):
        ours, best, worst = (entropy(each, link)[2:].mean() for each in (trained, right, wrong))
        assert worst > best + 1
        assert ours < best + 0.1


def test_a_shape_is_known_at_the_slope_of_another_recording(monkeypatch):
    n = torch.arange(LENGTH)[:, None]
    bent = site(0)[::2] / site(0)[:1, :, :1] * phasor(0.08 * (n - 3.5) ** 2)
    flat = site(1)[::2] / site(1)[:1, :, :1] * phasor(2.0 * n)
    training = ice.Link(ice.Measured(torch.cat([bent, flat])), "qpsk", 15)
    crossed = ice.Link(ice.Measured(bent * phasor(2.0 * n)), "qpsk", 15)
    swapping = entropy(ice.baseline("gaussian-mixture", training), crossed)[2:].mean()
    monkeypatch.setattr(mixture, "swap_slopes", lambda h: h)
    assert swapping < entropy(ice.baseline("gaussian-mixture", training), crossed)[2:].mean() / 2


def test_the_first_level_tells_the_components_apart(trained, monkeypatch):
    with_levels = entropy(trained, AGAIN)[0]
    monkeypatch.setattr(mixture, "level_log_density", lambda y, *_: torch.zeros(len(y), 1))
    assert with_levels < 0.7 * entropy(trained, AGAIN)[0]
    assert with_levels < 0.8 * entropy(ice.baseline("gaussian-mixture", HERE), AGAIN)[0]


def test_the_density_of_a_level_has_the_moments_of_the_samples():
    rng = generator(0)
    h = phasor(uniform(rng, 0, math.tau, 100_000, 2)) * uniform(rng, 0.5, 1.5, 100_000, 1)
    x = torch.tensor([[0.8 + 0j]])
    received = (h * x + 0.3**0.5 * normal(rng, 100_000, 2)).abs().square().sum(1)
    level = h.abs().square().sum(1)
    levels = torch.stack([level.mean(), level.var() - mixture.LEVEL_DOUBT * level.mean() ** 2])
    grid = torch.arange(-8, 8, 0.01).exp()
    y = (grid[:, None] / 2).sqrt() * torch.ones(2, dtype=torch.complex64)
    mass = mixture.level_log_density(y, x, levels[:, None], torch.tensor([0.3]))[:, 0].exp() * 0.01
    found = [float(mass @ grid**k) for k in range(3)]
    assert found == pytest.approx([float((received**k).mean()) for k in range(3)], rel=0.02)


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e3, 1e9])
def test_a_capture_at_another_scale_is_read_by_the_network(trained, scale):
    frames = AGAIN.sample(20, seed=0)
    found = trained.log_posterior(scale * frames.y, frames.x, "qpsk")
    expected = network(trained).log_posterior(frames.y, frames.x, "qpsk")
    torch.testing.assert_close(found.exp(), expected.exp(), atol=0.01, rtol=0)


@pytest.mark.parametrize("positions", [[0], [2, 4], [4, 6], [7]])
def test_detection_keeps_its_place_wherever_the_pilots_are(trained, positions):
    frames = AGAIN.sample(40, seed=0)
    data = [n for n in range(LENGTH) if n not in positions]
    for receiver in (trained, ice.baseline("gaussian-mixture", HERE)):
        found = receiver.detect(frames.y, frames.x[:, positions], "qpsk", positions)
        assert (found.symbols != frames.symbols[:, data]).float().mean() < 0.05


@pytest.mark.parametrize(
    "antennas, streams, length, snr_db",
    [(1, 1, 2, 0), (3, 1, 20, (5, 25)), (2, 2, 5, 10), (2, 1, 6, 80)],
)
def test_any_measured_link_trains_loads_and_streams(antennas, streams, length, snr_db, tmp_path):
    gains = ice.Clarke(antennas, streams=streams).sample(20, length, generator(0))
    link = ice.Link(ice.Measured(gains, streams), "qpsk", snr_db)
    receiver = ice.train(link, tmp_path, width=8, layers=1, **QUICK)
    frames = link.sample(3, seed=0)
    y, x = frames.y.repeat(1, 2, 1)[:, :80], torch.cat([frames.x] * 2, 1)[:, :80]
    whole = ice.load(tmp_path).log_posterior(y, x, "qpsk")
    assert whole.isfinite().all() and torch.equal(whole, receiver.log_posterior(y, x, "qpsk"))
    stream = receiver.stream("qpsk")
    steps = torch.stack([stream.step(y[:, n], x[:, n]) for n in range(y.shape[1])], 1)
    torch.testing.assert_close(steps.exp(), whole.exp(), atol=0.02, rtol=0)


def test_beyond_the_recordings_length_the_network_answers_alone(trained):
    frames = AGAIN.sample(5, seed=0)
    y, x = frames.y.repeat(1, 2, 1), frames.x.repeat(1, 2)
    found, alone = (r.log_posterior(y, x, "qpsk")[:, LENGTH:] for r in (trained, network(trained)))
    torch.testing.assert_close(found.exp(), alone.exp(), atol=1e-3, rtol=0)


def test_fine_tuning_keeps_the_network_and_fits_a_new_mixture(trained, tmp_path):
    start = {"start_from": trained.info["folder"], "learning_rate": 1e-6, **QUICK}
    moved = ice.Link(ice.Measured(site(0).flip(1)), "qpsk", (10, 20))
    tuned = ice.train(moved, tmp_path / "moved", **start)
    assert entropy(tuned, moved).mean() < entropy(trained, moved).mean() / 2
    simulated = ice.train(ELSEWHERE, tmp_path / "simulated", **start)
    assert "mixture" not in read_config(tmp_path / "simulated")
    expected = entropy(network(trained), ELSEWHERE)
    torch.testing.assert_close(entropy(simulated, ELSEWHERE), expected, atol=0.01, rtol=0)


def test_only_a_model_with_a_belief_takes_a_mixture(tmp_path):
    with pytest.raises(ValueError, match="with a mixture, the architecture"):
        ice.train(HERE, tmp_path / "rnn", "rnn", with_mixture=True, **QUICK)
    assert "mixture" not in ice.train(HERE, tmp_path / "free", "scale-free", **QUICK).info


def test_the_reports_mixture_is_fitted_to_the_training_file(trained):
    moved = ice.Link(ice.Measured(site(0).flip(1)), "qpsk", 15)
    summaries = [report(trained, HERE, test, frames=50).summary for test in (AGAIN, moved)]
    same, other = (each.set_index("receiver").cross_entropy for each in summaries)
    assert same["Gaussian mixture"] < same["CU-Post, fitted Gaussian"]
    assert other["Gaussian mixture"] > 1
