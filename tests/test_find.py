"""Finding slots in raw recordings, for signals shaped like those of several systems."""

import json
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
from scipy import signal
from typer.testing import CliRunner

import ice_nb as ice
from ice_nb.cli import app
from ice_nb.links import search
from ice_nb.links.recording import dc_offset

OFDM = ice.Ofdm(128, 9, 96, 1.92e6)
GRID = ice.comb_grid(96)


def qpsk(*shape, seed=0):
    return np.random.default_rng(seed).choice([1, 1j, -1, -1j], shape)


def zadoff_chu(root, length):
    n = np.arange(length)
    return np.exp(-1j * np.pi * root * n * (n + 1) / length)


def with_rows(shape, rows, values, step=1):
    pilots = np.zeros(shape, complex)
    pilots[rows, ::step] = values
    data = np.ones(shape[:2], bool)
    data[rows] = False
    return ice.Grid(pilots, data)


def scattered():
    pilots = np.zeros((14, 72), complex)
    for n, first in {0: 0, 4: 3, 7: 0, 11: 3}.items():
        pilots[n, first::6] = qpsk(12, seed=n)
    return ice.Grid(pilots, pilots == 0)


COVER = np.stack([np.ones(48), (-1) ** np.arange(48)], -1)
TWO_ROOTS = np.delete([zadoff_chu(150, 151), zadoff_chu(37, 151)], 75, 1)
CYCLIC_SHIFTS = np.exp(2j * np.pi * np.outer([0, 5], np.arange(72)) / 12)
SYSTEMS = {
    "whole pilot symbols": (OFDM, GRID),
    "one comb symbol": (OFDM, with_rows((14, 96), [2], 2**0.5 * qpsk(48), 2)),
    "two streams under a cover code": (
        ice.Ofdm(128, [11] + [9] * 13, 96, 3.84e6),
        with_rows((14, 96, 2), [2, 11], qpsk(2, 48, 1) * COVER, 2),
    ),
    "scattered": (ice.Ofdm(128, [10] + [9] * 6, np.r_[-36:0, 1:37], 1.92e6), scattered()),
    "two Zadoff-Chu roots": (
        ice.Ofdm(256, [20] + [18] * 7 + [20], np.r_[-75:0, 1:76], 3.84e6),
        with_rows((9, 150), [3, 5], TWO_ROOTS),
    ),
    "one root twice, between bins": (
        ice.Ofdm(128, [10] + [9] * 6, np.arange(-36, 36) + 0.5, 1.92e6),
        with_rows((14, 72), [3, 10], np.resize(zadoff_chu(11, 71), 72) * CYCLIC_SHIFTS),
    ),
    "six tones": (
        ice.Ofdm(128, [10] + [9] * 6, np.arange(6) + 0.5, 1.92e6),
        with_rows((112, 6), slice(3, None, 7), qpsk(16, 6)),
    ),
    "one tone": (
        ice.Ofdm(128, [10] + [9] * 6, [-3.5], 1.92e6),
        with_rows((448, 1), slice(3, None, 7), qpsk(64, 1)),
    ),
    "pilots all alike": (OFDM, with_rows((14, 96), [2, 11], 1)),
    "no prefix": (ice.Ofdm(128, 0, 96, 1.92e6), GRID),
}


def elements(grid, count, antennas=2, seed=0):
    "Slots through flat channels of unit power."
    rng = np.random.default_rng(seed)
    x = qpsk(count, *grid.shape, grid.streams, seed=seed + 1) * grid.data.numpy()[..., None]
    gains = np.exp(2j * np.pi * rng.random((count, 1, grid.streams, antennas)))
    return (x + grid.pilots.numpy()) @ gains


def record(ofdm, y, snr_db=20, gap=400, up=1, down=1, offset_hz=0.0, echoes=(1,)):
    "The recording, its sample rate, and the slots' starts."
    samples = np.pad(ofdm.modulate(y).numpy(), [(0, 0), (gap, 0), (0, 0)])
    starts = 300 + gap + samples.shape[1] * np.arange(len(y))
    samples = np.pad(np.concatenate(samples), [(300, 300), (0, 0)])
    samples = signal.lfilter(echoes, 1, samples, axis=0)
    noise = np.random.default_rng(0).normal(size=(*samples.shape, 2)) @ [1, 1j] / 2**0.5
    samples = signal.resample_poly(samples + 10 ** (-snr_db / 20) * noise, up, down)
    rate = ofdm.sample_rate * up / down
    turning = np.exp(2j * np.pi * offset_hz / rate * np.arange(len(samples)))
    return samples * turning[:, None], rate, starts * up / down


def error_db(found, y):
    "What is left of the slots after a gain for each symbol, and a delay for each slot."
    got = found.y.numpy()
    along = (got * y.conj()).sum(2, keepdims=True) / (abs(y) ** 2).sum(2, keepdims=True)
    across = (got * (along * y).conj()).sum((1, 3), keepdims=True)
    slope = np.angle((across[:, :, 1:] * across[:, :, :-1].conj()).sum(2, keepdims=True))
    gain = along * np.exp(1j * slope * (np.arange(y.shape[2]) - (y.shape[2] - 1) / 2)[:, None])
    return 10 * np.log10(np.mean(abs(got - gain * y) ** 2) / np.mean(abs(gain * y) ** 2))


@pytest.mark.parametrize("gap", [0, 400])
@pytest.mark.parametrize("name", SYSTEMS)
def test_every_slot_is_found_at_another_rate_far_off_the_carrier(name, gap):
    ofdm, grid = SYSTEMS[name]
    y = elements(grid, 3)
    offset_hz = 7.3 * ofdm.spacing_hz
    samples, rate, starts = record(ofdm, y, 10, gap, 13, 8, offset_hz)
    found = ofdm.find(1e-9 * (samples + 3), grid, rate)
    np.testing.assert_allclose(found.start, starts, atol=5)
    np.testing.assert_allclose(found.offset_hz, offset_hz, atol=0.02 * ofdm.spacing_hz)
    assert error_db(found, y) < (-8.5 if name == "no prefix" else -9.7)


@pytest.mark.parametrize("name", ["one tone", "one root twice, between bins"])
def test_offsets_that_phases_cannot_tell_apart(name):
    ofdm, grid = SYSTEMS[name]
    snr_db = 60 if name == "one tone" else 3
    found = ofdm.find(record(ofdm, elements(grid, 6), snr_db, offset_hz=-50e3)[0], grid)
    np.testing.assert_allclose(found.offset_hz, [-50e3] * 6, atol=0.02 * ofdm.spacing_hz)


def test_pilots_that_are_one_click_in_time_give_the_right_offset():
    ofdm, grid = SYSTEMS["pilots all alike"]
    found = ofdm.find(record(ofdm, elements(grid, 4), 15, 300, offset_hz=40e3)[0], grid)
    np.testing.assert_allclose(found.offset_hz, [40e3] * 4, atol=100)


def test_a_few_pilots_are_enough_for_a_strong_signal():
    ofdm = SYSTEMS["one tone"][0]
    grid = with_rows((112, 1), slice(3, None, 7), qpsk(16, 1))
    assert len(ofdm.find(record(ofdm, elements(grid, 3, 1), 30)[0], grid, max_offset_hz=0)) == 3


def test_columns_may_be_in_any_order():
    order = np.fft.fftshift(np.arange(96))
    grid = ice.Grid(GRID.pilots[:, order], GRID.data[:, order])
    samples = record(OFDM, elements(GRID, 1))[0]
    found = ice.Ofdm(128, 9, order - 48, 1.92e6).find(samples, grid)
    torch.testing.assert_close(found.y, OFDM.find(samples, GRID).y[:, :, order])


def test_slots_at_zero_db_of_any_strength_keep_their_own_pilots():
    sets = qpsk(5, 14, 96) * ~GRID.data.numpy()
    order = [3, 0, 0, 4, 1, 2]
    y = elements(ice.Grid(sets[order], GRID.data, streams=1), 6)
    y *= np.array([1, 100, 1, 1, 30, 1])[:, None, None, None]
    samples, _, starts = record(OFDM, y, snr_db=0, gap=0)
    found = OFDM.find(torch.from_numpy(samples), ice.Grid(sets, GRID.data, streams=1))
    assert found.number.tolist() == order
    np.testing.assert_allclose(found.start, starts, atol=1)
    np.testing.assert_array_equal(found.grid.pilots[..., 0], sets[order])


@pytest.mark.parametrize("ppm", [-40, 40])
def test_a_clock_offset_is_measured_and_removed(ppm):
    grid = ice.comb_grid(96, 200, range(0, 200, 8))
    y = elements(grid, 1)
    samples, _, _ = record(OFDM, y, 30, up=2)
    found = OFDM.find(samples, grid, 2 * OFDM.sample_rate / (1 + 1e-6 * ppm))
    assert found.clock_ppm.item() == pytest.approx(ppm, abs=2)
    assert error_db(found, y) < -27


def test_the_windows_make_room_for_a_late_echo():
    ofdm = ice.Ofdm(128, 20, 96, 1.92e6)
    for echoes in ([1, *[0] * 15, 0.7], [0.7, *[0] * 15, 1]):
        y = elements(GRID, 1)
        found = ofdm.find(record(ofdm, y, 60, echoes=echoes)[0], GRID)
        gains = found.y.numpy() / y
        assert abs(gains / gains[:, :1] - 1).mean() < 0.02


def test_a_turn_for_each_symbol_is_not_taken_for_an_offset():
    "5G turns each symbol by a phase that depends on the carrier: TS 38.211, section 5.4."
    y = elements(GRID, 3) * np.exp(2j * np.pi * 0.37 * np.arange(14))[:, None, None]
    found = OFDM.find(record(OFDM, y, 30)[0], GRID)
    assert (
        len(found) == 3 and found.offset_hz.abs().max() < 0.01 * OFDM.spacing_hz
    )  # A leak of -35 dB


def test_a_tone_in_the_band_moves_nothing():
    samples, _, starts = record(OFDM, elements(GRID, 3))
    found = OFDM.find(samples + np.exp(0.503j * np.arange(len(samples)))[:, None], GRID)
    assert found.start.tolist() == starts.tolist()
    assert found.offset_hz.abs().max() < 0.01 * OFDM.spacing_hz


def test_a_narrow_signal_anywhere_in_a_wide_recording():
    y = elements(GRID, 2, antennas=1)
    samples, rate, starts = record(OFDM, y, up=8, offset_hz=-5.1e6)
    found = OFDM.find(samples[:, 0], GRID, rate, max_offset_hz=rate)
    np.testing.assert_allclose(found.start, starts, atol=4)
    assert error_db(found, y) < -19


def test_exactly_one_slot_comes_back_as_it_is():
    y = elements(GRID, 1)
    found = OFDM.find(OFDM.modulate(y)[0], GRID)
    assert found.start.tolist() == [0] and error_db(found, y) < -45


def test_the_pauses_show_the_dc_offset_and_a_signals_own_mean_is_left():
    y = elements(GRID, 2)
    assert not dc_offset(OFDM.modulate(y[0]).numpy(), 137).any()
    assert abs(dc_offset(record(OFDM, y, 80)[0] + 2j, 137) - 2j).max() < 1e-4


def test_pieces_do_not_matter_and_memory_does_not_grow(monkeypatch):
    samples, _, starts = record(OFDM, elements(GRID, 12, antennas=1), gap=1234)
    monkeypatch.setattr(search, "PIECE", 1)
    assert OFDM.find(samples, GRID).start.tolist() == starts.tolist()
    peaks = []
    for length in (100_000, 1_000_000):
        longer = np.pad(samples[:5000, 0], (0, length))
        tracemalloc.start()
        assert len(OFDM.find(longer, GRID, progress=False)) == 1
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def others():
    rng = np.random.default_rng(0)
    t = np.arange(60_000)
    x = qpsk(448, 96, 1, seed=5)
    yield rng.normal(size=(len(t), 2)) @ [1, 1j]
    yield OFDM.modulate(x * [1, 1j, -1, 2])  # Four antennas that hear the same
    yield OFDM.modulate(x * (abs(np.arange(96) - 30) < 4)[:, None])
    yield np.exp(0.2j * t) + np.exp(1e-4j * t**2)
    yield (rng.random(len(t)) < 0.002) * (1 + 1j)
    yield record(OFDM, elements(GRID, 8))[0].conj()


@pytest.mark.parametrize("samples", list(others()))
def test_other_signals_give_the_best_match_and_no_slot(samples):
    with pytest.raises(ValueError, match=r"found no slot. The best match is 0\.\d+, at sample"):
        OFDM.find(samples, GRID)


def test_false_alarms_stay_under_the_rate_that_is_asked_for(monkeypatch):
    monkeypatch.setattr(search, "IDLE_SLOTS", 0.01)
    monkeypatch.setattr(search, "IDLE_SAMPLES", 1)
    noise = np.random.default_rng(0).normal(size=(30_000, 2)) @ [1, 1j]
    with pytest.raises(ValueError, match="found no slot"):
        OFDM.find(noise, GRID, false_alarms=3e-6)


SLOT = OFDM.modulate(elements(GRID, 1))[0].numpy()
ONE_PILOT = np.arange(14 * 96).reshape(14, 96) == 0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"recording": SLOT[:-100]}, "only a part"),
        ({"recording": SLOT[:0]}, "empty"),
        ({"recording": 0 * SLOT}, "all alike"),
        ({"recording": SLOT.real}, "complex"),
        ({"recording": "capture.cf32"}, "open_recording"),
        ({"recording": SLOT.T}, r"\(samples, antennas\)"),
        ({"recording": np.where(np.arange(1918)[:, None] == 7, np.nan, SLOT)}, "sample 7"),
        ({"sample_rate": 1.92}, "in Hz"),
        ({"grid": ice.comb_grid(48)}, "96 subcarriers"),
        ({"grid": ice.Grid(1.0 * ONE_PILOT, ~ONE_PILOT)}, "two pilots"),
        ({"max_offset_hz": -1}, "max_offset_hz"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        OFDM.find(**{"recording": SLOT, "grid": GRID} | options)


def command(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    "Two slots at 3.12 MS/s on two antennas, as raw IQ, and their grid as MATLAB would save it."
    monkeypatch.chdir(tmp_path)
    slots = ice.Link(ice.Multipath(2), "qpsk", 25).sample_slots(2, GRID, seed=0)
    samples, _, starts = record(OFDM, slots.y, 60, up=13, down=8, offset_hz=40e3)
    (2000 * samples).view(float).astype("<i2").tofile("run.ci16")
    scipy.io.savemat("grid.mat", {"pilots": GRID.pilots[..., 0].T.numpy(), "data": GRID.data.T})
    return slots.bits.numpy(), starts


NUMEROLOGY = "-c qpsk -o out.npz -q --pilots grid.mat --fft-size 128 --prefix 9 --spacing-hz 15e3"


@pytest.mark.parametrize("kind", ["raw", "sigmf", "npy"])
def test_the_command_reads_raw_recordings(on_disk, kind):
    source = "run.ci16 --antennas 2 --sample-rate 3.12e6 --plot-slots slots.png"
    if kind == "sigmf":
        pytest.importorskip("sigmf")
        fields = {"core:datatype": "ci16_le", "core:num_channels": 2, "core:sample_rate": 3.12e6}
        Path("run.sigmf-meta").write_text(json.dumps({"global": fields, "captures": []}))
        source = Path("run.ci16").rename("run.sigmf-data")
    elif kind == "npy":
        np.save("run.npy", ice.open_recording("run.ci16", antennas=2)[:].T)
        source = "run.npy --sample-rate 3.12e6"
    assert "Found 2 slot(s)" in command(f"detect {source} {NUMEROLOGY} --subcarriers=-48:-1,0:47")
    out = np.load("out.npz")
    assert (out["bits"] != on_disk[0]).mean() < 0.002
    np.testing.assert_allclose(out["start"], on_disk[1], atol=5)
    assert Path("slots.png").exists() == (kind == "raw")


def test_the_command_says_what_a_recording_lacks(on_disk):
    line = f"detect run.ci16 --antennas 2 {NUMEROLOGY}"
    assert "give --subcarriers" in command(line, 1)
    assert "Check the sample rate" in command(f"{line} --subcarriers 96", 1)
    assert "needs --prefix" in command(line.replace("--prefix 9", ""), 1)


def test_a_file_larger_than_an_array_may_be_is_opened(tmp_path):
    with open(tmp_path / "long.cf32", "wb") as file:
        file.truncate(2**33)
    recording = ice.open_recording(tmp_path / "long.cf32")
    assert recording.shape == (2**30, 1) and recording[-3:].shape == (3, 1)


def test_simulated_hardware_is_named_and_its_recording_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    channel = "multipath+amplifier:backoff_db=6,8:memory=0.2+frequency-offset:cycles=0.3"
    command(f"simulate {channel} --slots 3 --raw --snr-db 25 -o raw.npz")
    command("detect raw.npz -c qpsk -o out.npz -q")
    assert (np.load("out.npz")["bits"] != np.load("raw.npz")["bits"]).mean() < 0.002
    np.testing.assert_allclose(np.load("out.npz")["offset_hz"], 0.3 * 28e3, atol=500)
    assert "Did you mean 'amplifier'" in command("simulate multipath+amplifer --raw -o a.npz", 1)
    assert "Did you mean 'bits'" in command("simulate rayleigh+quantized:bit=2 -o a.npz", 1)
    assert "acts on the samples" in command("simulate rayleigh+amplifier -o a.npz", 1)
