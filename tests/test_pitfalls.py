"""Small inputs on which users of similar libraries got wrong results."""

import importlib.util
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
from scipy import integrate, special
from test_files import save_v73

import ice_nb as ice
from ice_nb.signals import as_constellation, bits_of


@pytest.fixture(scope="module")
def universal():
    return ice.load("universal")


@pytest.fixture(params=["cu-post", "lmmse", "universal"])
def receiver_for(request):
    "A receiver of each kind, for a link."
    return lambda link: (
        ice.load("universal") if request.param == "universal" else ice.baseline(request.param, link)
    )


def test_llr_is_log_p1_over_p0(receiver_for):
    x = torch.tensor([1 + 1j, 1 + 1j, 1 - 1j]) / 2**0.5  # Two pilots, then the bits 0, 1
    y = x[:, None] * torch.tensor([0.6 + 0.8j, -1])
    found = receiver_for(ice.Link(ice.Rayleigh(2), snr_db=30)).detect(y, x[:2], "qpsk")
    assert found.bits.tolist() == [[0, 1]] and found.llr.sign().tolist() == [[-1, 1]]


@pytest.mark.parametrize("page", ["02_signals", "guides/command", "guides/detect_your_capture"])
def test_the_docs_warn_of_matlabs_sign(page):
    text = (Path(__file__).parents[1] / "nbs" / f"{page}.ipynb").read_text(encoding="utf-8")
    assert "MATLAB uses the opposite" in text


@pytest.mark.parametrize("constellation", ["bpsk", "qpsk", "64qam"])
@pytest.mark.parametrize(
    "channel", [ice.Rayleigh(3), ice.Clarke(3), ice.LineOfSight(3), ice.GaussMarkov(3)]
)
def test_ten_db_is_unit_signal_over_a_tenth_of_noise_at_each_antenna(channel, constellation):
    f = ice.Link(channel, constellation, snr_db=10).sample(20_000, 2, seed=0)
    signal = f.h * f.x[..., None]
    np.testing.assert_allclose(signal.abs().square().mean((0, 1)), 1, rtol=0.04)
    np.testing.assert_allclose((f.y - signal).abs().square().mean((0, 1)), 0.1, rtol=0.025)


def test_ebno():
    assert ice.snr_db_from_ebno(7, bits=4, code_rate=1 / 2) == pytest.approx(10.01, abs=0.005)


def psk_error_rate(size, snr):
    "Craig's integral."

    def term(angle):
        return math.exp(-snr * math.sin(math.pi / size) ** 2 / math.sin(angle) ** 2)

    return integrate.quad(term, 0, math.pi - math.pi / size)[0] / math.pi


def qam_error_rate(size, snr):
    return 1 - (1 - (1 - size**-0.5) * special.erfc(math.sqrt(1.5 * snr / (size - 1)))) ** 2


@pytest.mark.parametrize(
    "name, snr_db, formula", [("64qam", 19, qam_error_rate), ("8psk", 10, psk_error_rate)]
)
def test_gray_labels_and_the_textbook_error_rate(name, snr_db, formula):
    points = as_constellation(name).points.numpy()
    distance = abs(points[:, None] - points)
    neighbours = np.argwhere(np.isclose(distance, distance[distance > 0].min()))
    assert len(neighbours) >= 2 * len(points) and all(
        int(i ^ j).bit_count() == 1 for i, j in neighbours
    )
    f = ice.Link(ice.LineOfSight(1), name, snr_db).sample(10_000, 10, seed=0)  # The gain is 1
    wrong = (
        ice.known_channel_log_posterior(f.y, f.h, name, 10 ** (-snr_db / 10)).argmax(-1)
        != f.symbols
    )
    expected = formula(len(points), 10 ** (snr_db / 10))
    assert wrong.double().mean() == pytest.approx(
        expected, abs=4 * math.sqrt(expected / wrong.numel())
    )


def test_custom_labels_and_priors_reach_the_posterior_the_bits_and_the_llrs():
    points, labels, prior = (
        np.array([1, 1j, -1, -1j]),
        np.array([2, 0, 3, 1]),
        np.array([0.55, 0.05, 0.1, 0.3]),
    )
    custom = ice.Constellation(points, labels, prior)
    link = ice.Link(
        ice.LineOfSight(1), custom, snr_db=0
    )  # The gain is 1, so Bayes' rule is one line
    f = link.sample(400, 4, seed=0)
    np.testing.assert_allclose(
        [(abs(f.x.numpy() - point) < 1e-6).mean() for point in points], prior, atol=0.05
    )
    p = prior * np.exp(-(abs(f.y[:, 1:].numpy() - points) ** 2))
    p /= p.sum(-1, keepdims=True)
    bits = np.stack([labels // 2, labels % 2], 1)
    found = ice.baseline("cu-post", link).detect(f.y, f.x[:, :1], custom)
    np.testing.assert_allclose(
        found.log_posterior.exp()[..., labels], p, atol=5e-4
    )  # The smoother floors variances
    np.testing.assert_allclose(found.llr, np.log(p @ bits) - np.log(p @ (1 - bits)), atol=1e-2)
    np.testing.assert_array_equal(found.bits, bits[p.argmax(-1)])


def test_a_trained_model_follows_custom_labels_and_priors(universal):
    points, labels, prior = (
        as_constellation("qpsk").points,
        [2, 0, 3, 1],
        torch.tensor([0.55, 0.05, 0.1, 0.3]),
    )
    f = ice.scenario("time-varying").sample(8, seed=0)
    plain = universal.log_posterior(f.y, f.x, "qpsk")
    custom = universal.log_posterior(f.y, f.x, ice.Constellation(points, labels, prior))
    torch.testing.assert_close(
        custom[..., labels], (plain + prior.log()).log_softmax(-1), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("snr_db", [60, 100, math.inf])
def test_little_or_no_noise_in_single_precision(receiver_for, snr_db):
    link = ice.Link(ice.Rayleigh(2), "64qam", min(snr_db, 100))
    f, receiver = link.sample(8, seed=0), receiver_for(link)
    y = f.h * f.x[..., None] if snr_db == math.inf else f.y
    found = receiver.detect(y, f.x[:, :2], "64qam")
    assert (
        found.llr.dtype == torch.float32
        and found.llr.isfinite().all()
        and found.log_posterior.isfinite().all()
    )
    assert found.symbols.equal(f.symbols[:, 2:]) and (found.llr > 0).long().equal(
        bits_of(f.symbols[:, 2:], 6)
    )
    assert receiver.name == "LMMSE" or receiver.log_posterior(y, f.x, "64qam").isfinite().all()


def test_errors_do_not_rise_with_snr_on_a_fading_channel(receiver_for):
    at, rates = [0, 1, 8, 15], []
    for snr_db in (
        10,
        20,
        30,
        40,
        50,
    ):  # One seed: the same gains and symbols, and the same noise made smaller
        link = ice.Link(ice.Clarke(2, speeds=2), "16qam", snr_db, length=16)
        f = link.sample(60, seed=0)
        found = receiver_for(link).detect(f.y, f.x[:, at], "16qam", at)
        rates.append(float((found.symbols != f.symbols[:, found.positions]).float().mean()))
    assert rates[0] > 0.05 and np.diff(rates).max() <= 0.003, rates


@pytest.fixture(scope="module")
def burst():
    return ice.Link(ice.Clarke(2, speeds=1), "16qam", 20).sample(8, seed=0)


@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_the_scale_of_a_capture_does_not_matter(universal, burst, scale):
    plain, scaled = (universal.detect(s * burst.y, burst.x[:, :2], "16qam") for s in (1, scale))
    assert scaled.symbols.equal(plain.symbols)
    torch.testing.assert_close(scaled.llr, plain.llr, atol=1e-2, rtol=1e-2)


def test_sixteen_bit_integers_give_the_decisions_of_floats(universal, burst, tmp_path):
    counts = (8000 * torch.view_as_real(burst.y)).round().short().numpy()
    counts.tofile(tmp_path / "burst.ci16")
    np.save(tmp_path / "burst.npy", counts)
    expected = universal.detect(burst.y, burst.x[:, :2], "16qam").symbols
    for y in (
        ice.read_array(tmp_path / "burst.ci16", antennas=2).reshape(burst.y.shape),
        ice.read_array(tmp_path / "burst.npy", axes="frames,length,antennas,iq"),
    ):
        assert universal.detect(y, burst.x[:, :2], "16qam").symbols.equal(expected)


@pytest.mark.parametrize("speed", [0, 5])
def test_slow_clarke_fading_over_200_symbols(speed):
    link = ice.Link(ice.Clarke(4, speeds=speed), snr_db=30, length=200)
    f = link.sample(2500, seed=0)
    expected = special.j0(2 * math.pi * 2.9e9 * speed / 3e8 * 1e-3 * np.arange(200))
    np.testing.assert_allclose((f.h * f.h[:, :1].conj()).mean((0, 2)), expected, atol=0.045)
    log_p = ice.baseline("cu-post", link).log_posterior(f.y[:2], f.x[:2], "qpsk")
    assert log_p.argmax(-1)[:, 1:].equal(f.symbols[:2, 1:])


MATLAB = {
    "v5": lambda path, y: scipy.io.savemat(path, {"y": y}),
    "v7.3": lambda path, y: save_v73(path, y=y),
}
CUBE = np.arange(30.0).reshape(5, 3, 2) * (1 + 0.5j) + 1j


@pytest.mark.parametrize("version", MATLAB)
@pytest.mark.parametrize("y", [1j * CUBE.imag, CUBE], ids=["purely imaginary", "5x3x2"])
def test_matlab_arrays_keep_their_shape_and_imaginary_part(tmp_path, version, y):
    MATLAB[version](tmp_path / "y.mat", y)
    np.testing.assert_array_equal(ice.read_array(tmp_path / "y.mat"), y, strict=True)


@pytest.mark.parametrize("version", MATLAB)
def test_matlab_drops_the_axis_of_one_antenna(tmp_path, version):
    MATLAB[version](tmp_path / "y.mat", CUBE[..., 0])
    with pytest.raises(ValueError, match=r"\(5, 3\).*'frames,length' or axes='length,antennas'"):
        ice.read_array(tmp_path / "y.mat")
    np.testing.assert_array_equal(
        ice.read_array(tmp_path / "y.mat", axes="frames,length,antennas"), CUBE[..., :1]
    )


def spoiled(array, value):
    array = array.clone()
    array[3, 1] = value
    return array


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda y, p: (y.real, p), r"y must be complex.*real array of shape \(8, 15, 2\)"),
        (lambda y, p: (spoiled(y, math.nan), p), r"y must be finite.*\(3, 1, 0\)"),
        (lambda y, p: (y, spoiled(p, math.inf)), r"pilots must be finite.*\(3, 1\)"),
        (lambda y, p: (y, spoiled(p, 0)), r"pilots must not be zero.*\(3, 1\)"),
        (lambda y, p: (y[:, :0], p), r"y must not be empty.*\(8, 0, 2\)"),
        (lambda y, p: (y, p[:, :0]), r"pilots must not be empty"),
        (lambda y, p: (y.mT, p), r"axes \(\.\.\., length, antennas\)"),
        (lambda y, p: (y.transpose(0, 1), p), r"pilots must .*got \(8, 2\)"),
        (lambda y, p: (y, p.T), r"pilots must .*got \(2, 8\)"),
    ],
    ids=[
        "real",
        "NaN",
        "infinity",
        "zero pilot",
        "empty frame",
        "no pilots",
        "y.mT",
        "length first",
        "pilots.T",
    ],
)
def test_bad_arrays_are_named(receiver_for, burst, change, message):
    with pytest.raises(ValueError, match=message):
        receiver_for(ice.Link(ice.Rayleigh(2))).detect(*change(burst.y, burst.x[:, :2]), "16qam")


def test_real_pilots_have_a_plain_meaning(universal, burst):
    y = burst.h * torch.cat([torch.tensor([[1, -1]]).expand(8, 2), burst.x[:, 2:]], 1)[..., None]
    assert universal.detect(y, [1, -1], "16qam").llr.equal(
        universal.detect(y, [1 + 0j, -1 + 0j], "16qam").llr
    )


SEEDED = """
import tempfile, torch
import ice_nb as ice

def results():
    before, link = torch.get_rng_state(), ice.scenario("time-varying", length=5)
    with tempfile.TemporaryDirectory() as folder:
        ice.train(link, folder, steps=2, batch_size=4, width=16, device="cpu", progress=False)
        mine = ice.load(folder)
    f = link.sample(4, seed=0)
    mse = torch.tensor(ice.evaluate({"": mine}, link, 9).mse.values)
    found = [f.y, mine.detect(f.y, f.x[:, :1], "qpsk").llr, mse]
    assert torch.get_rng_state().equal(before)
    return found

first, seed = results(), torch.initial_seed()
import sionna.phy
sionna.phy.config.seed = 7
assert torch.initial_seed() != seed
torch.testing.assert_close(results(), first, atol=0, rtol=0, equal_nan=True)
"""


def test_importing_sionna_changes_no_seeded_result():
    if not importlib.util.find_spec("sionna"):
        pytest.skip("the extra sionna is not installed")
    subprocess.run([sys.executable, "-c", SEEDED], check=True)
