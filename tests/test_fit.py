"""The test of fit, on explanations whose faults are known."""

import pytest
import torch

import ice_nb as ice
from ice_nb.detection.fit import USUAL, diagnose
from ice_nb.links.channels import normal
from ice_nb.signals import as_constellation

DATA = torch.arange(240) % 8 > 0


def draw(sent, snr_db, streams=1, count=8, antennas=4):
    "Frames, and a channel whose error is a tenth of the noise and is shared by a whole frame."
    frames = ice.Link(ice.Rayleigh(antennas, streams), sent, snr_db, len(DATA)).sample(
        count, seed=0
    )
    h = frames.h.reshape(count, len(DATA), antennas, streams)
    noise = frames.noise_var[:, None]
    error = normal(torch.Generator().manual_seed(1), count, 1, antennas, streams)
    return {
        "y": frames.y.clone(),
        "channel": h + error * (noise / 10).sqrt()[..., None, None],
        "variance": noise / 10,
        "noise": noise,
        "pilots": frames.x.reshape(count, len(DATA), streams) * ~DATA[:, None],
        "data": DATA,
        "constellation": as_constellation(sent),
    }


@pytest.mark.parametrize("streams, antennas", [(1, 1), (2, 2), (4, 4), (3, 2)])
@pytest.mark.parametrize("name", ["bpsk", "16qam", "256qam"])
def test_a_right_explanation_fits_at_any_snr(name, streams, antennas):
    streams = min(streams, 1 if name == "256qam" else 3 if name == "16qam" else 4)
    found = diagnose(**draw(name, (-10, 40), streams, 200, antennas))
    assert found.has("none").all()


@pytest.mark.parametrize("sent", USUAL)
@pytest.mark.parametrize("given", ["qpsk", "8psk", "64qam"])
def test_the_constellation_that_was_sent_is_named(sent, given):
    found = diagnose(**draw(sent, 32) | {"constellation": as_constellation(given)})
    if sent == given:
        assert found.has("none").all()
    elif (sent, given) != ("bpsk", "8psk"):  # Two of its points, which padding could be too
        assert found.has("constellation").all() and (found.looks_like == USUAL.index(sent)).all()


@pytest.mark.parametrize("follows", ["pilots", "data"])
@pytest.mark.parametrize(
    "name, snr_db, boost_db", [("qpsk", 15, 3), ("256qam", 34, 1), ("16qam", 20, -3)]
)
def test_a_boost_is_measured_whichever_the_channel_follows(name, snr_db, boost_db, follows):
    case, size = draw(name, snr_db), 10 ** (boost_db / 20)
    case["pilots"] /= size
    case["channel"] *= size if follows == "pilots" else 1
    found = diagnose(**case)
    assert found.has("boost").all() and (found.boost_db - boost_db).abs().max() < 0.5


@pytest.mark.parametrize("believed", [False, True])
def test_wrong_pilots_are_named_whether_or_not_the_detector_believed_them(believed):
    case = draw("16qam", 20, streams=2)
    case["pilots"] = case["pilots"].roll(8, 1)
    if believed:
        case |= {"channel": 0.1 * case["channel"], "noise": torch.tensor(2.0)}
    assert diagnose(**case).has("pilots").all()


def test_impulses_padding_and_blank_frames_are_not_blamed_on_the_explanation():
    case = draw("16qam", 25)
    case["y"][0, 5::50] += 30
    case["y"][1, DATA] = case["channel"][1, DATA, :, 0] * case["constellation"].points[3]
    for name in ("y", "channel", "variance", "noise"):
        case[name][2] = 0
    assert diagnose(**case).has("none").all()


def test_a_channel_that_turns_between_the_pilots_is_not_called_another_constellation():
    case = draw("qpsk", 20)
    case["y"] *= (1j * torch.arange(len(DATA)) ** 2 * DATA).exp()[:, None]
    assert diagnose(**case).has("noise").all()


def test_leading_axes_and_scale_change_nothing():
    case = draw("qpsk", 20) | {"constellation": as_constellation("16qam")}
    scales = {"y": 1e-6, "channel": 1e-6, "variance": 1e-12, "noise": 1e-12, "pilots": 1}
    other = case | {name: (case[name] * by).unflatten(0, (2, 4)) for name, by in scales.items()}
    torch.testing.assert_close(
        diagnose(**other).lead.flatten(), diagnose(**case).lead, rtol=1e-3, atol=0
    )
