"""The preparation scripts, against arrays prepared independently from the same recordings."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

from ice_nb.signals import as_constellation

MEASURED = Path(os.environ.get("ICE_NB_MEASURED", ""))
needs_data = pytest.mark.skipif(
    not os.environ.get("ICE_NB_MEASURED") or not (MEASURED / "raw").is_dir(),
    reason="ICE_NB_MEASURED must name a folder of prepared arrays and raw/ recordings",
)


def script(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "studies" / f"prepare_{name}.py"))


@needs_data
def test_wifi_recordings_give_the_prepared_arrays(tmp_path):
    pytest.importorskip("csiread")
    script("wifi")["main"](MEASURED / "raw", tmp_path)
    for name in ("wifi_train.npy", "wifi_validation.npy", "wifi_test.npy"):
        np.testing.assert_allclose(
            np.load(tmp_path / name), np.load(MEASURED / name), atol=1e-6, strict=True
        )


@needs_data
def test_burst_recordings_give_the_prepared_arrays_and_every_reference_decision(tmp_path):
    script("bursts")["main"](MEASURED / "raw", tmp_path)
    for name in ("burst_a.npz", "burst_b.npz"):
        ours, theirs = np.load(tmp_path / name), np.load(MEASURED / name)
        for key in ("y", "pilots", "reference"):
            np.testing.assert_allclose(ours[key], theirs[key], atol=1e-6, strict=True)


def test_a_made_up_burst_is_recovered_through_delay_echo_and_drift():
    bursts, rng = script("bursts"), np.random.default_rng(0)
    sent = rng.choice(as_constellation("16qam").points.numpy(), (48, 46))
    grid = np.zeros((46, 64), complex)
    grid[:, bursts["DATA"]] = sent.T
    data, symbol = np.fft.ifft(grid), np.fft.ifft(bursts["TRAINING"])
    air = np.concatenate(
        [np.zeros(91), symbol[32:], symbol, symbol, np.hstack([data[:, -16:], data]).ravel()]
    )
    samples = np.stack([np.convolve(air, taps) for taps in ([1, 0.3j, 0.1], [0.8j, -0.2, 0.2])], 1)
    samples *= np.exp(0.5j * np.linspace(0, 1, len(samples)))[:, None]
    samples += 1e-3 * (rng.normal(size=samples.shape) + 1j * rng.normal(size=samples.shape))
    np.testing.assert_allclose(bursts["reference"](*bursts["symbol_rate"](samples)), sent)


@pytest.mark.parametrize("name", ["wifi", "bursts"])
def test_a_missing_recording_names_its_source(name, tmp_path):
    with pytest.raises(SystemExit, match="github.com"):
        script(name)["main"](tmp_path, tmp_path)
