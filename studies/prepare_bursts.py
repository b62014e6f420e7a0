"""Turn two over-the-air OFDM bursts into captures, with one frame for each data subcarrier.

    python studies/prepare_bursts.py RAW OUT

RAW is any folder with https://github.com/renew-wireless/RENEWLab, at commit 84cb4d3, somewhere
below it. Its licence requires publications that use the recordings to cite RENEW.
"""

from pathlib import Path

import numpy as np
import typer

from ice_nb.files import read_array, write_arrays
from ice_nb.signals import as_constellation

BURSTS = {"burst_a": "simo_103_180_145.mat", "burst_b": "simo_24_32_145.mat"}
FFT_SIZE = 64
PREFIX = 16  # Samples in the cyclic prefix of a data symbol. The training field has twice as many.
DATA_SYMBOLS = 46
SEARCH = 700  # The training field lies within this many samples of the start of a recording.
EARLY = 6  # Starting a few samples early is safe, inside the cyclic prefix. Starting late is not.

# The 802.11 long training symbol, on subcarriers -26 to 26
SIGNS = "++--++-+-++++++--++-+-++++0+--++-+-+-----++--+-+-++++"
TRAINING = np.zeros(FFT_SIZE)
TRAINING[np.arange(-26, 27)] = [{"-": -1, "0": 0, "+": 1}[sign] for sign in SIGNS]
DATA = [k for k in range(-26, 27) if abs(k) not in (0, 7, 21)]  # Neither DC nor a pilot tone


def training_start(samples: np.ndarray) -> int:
    "Where the training field best matches `samples`, `(time, antennas)`, on any antenna."
    symbol = np.fft.ifft(TRAINING)
    field = np.concatenate([symbol[-2 * PREFIX :], symbol, symbol])
    windows = np.lib.stride_tricks.sliding_window_view(samples[:SEARCH], len(field), axis=0)
    match = abs(windows @ field.conj()) / np.linalg.norm(windows, axis=-1)
    return int(match.max(1).argmax())


def symbol_rate(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    "`y`, `(subcarriers, symbols, antennas)`, and `pilots`, `(subcarriers, 2)`."
    first_pilot = training_start(samples) - EARLY + 2 * PREFIX
    first_data = first_pilot + 2 * FFT_SIZE + PREFIX
    data_starts = first_data + (PREFIX + FFT_SIZE) * np.arange(DATA_SYMBOLS)
    starts = np.array([first_pilot, first_pilot + FFT_SIZE, *data_starts])
    symbols = samples[starts + np.arange(FFT_SIZE)[:, None]]  # (samples, symbols, antennas)
    spectra = np.fft.fft(symbols, axis=0, norm="ortho")
    return spectra[DATA], TRAINING[DATA, None].repeat(2, 1)


def reference(y: np.ndarray, pilots: np.ndarray) -> np.ndarray:
    """The decisions of a receiver that knows how the burst is built.

    It fits one gain for each subcarrier and antenna, and one phase for each OFDM symbol, by least
    squares. The first pass goes forward from the pilots, and later passes use the whole burst.
    """
    points = as_constellation("16qam").points.numpy()
    known = pilots.shape[1]
    x = np.zeros(y.shape[:2], complex)
    x[:, :known] = pilots
    phase = np.ones(y.shape[1], complex)
    for sweep in range(3):
        for n in range(known, y.shape[1]):
            energy = np.sum(abs(x) ** 2, 1, keepdims=True)
            h = np.einsum("fna,fn->fa", y, (x * phase).conj()) / energy
            equalised = np.sum(h.conj() * y[:, n], 1) / np.sum(abs(h) ** 2, 1)
            if sweep == 0:
                phase[n] = phase[n - 1]
            for _ in range(3):  # The decisions and the phase refine each other.
                distances = abs(equalised[:, None] / phase[n] - points)
                x[:, n] = points[distances.argmin(1)]
                correlation = np.vdot(h * x[:, n, None], y[:, n])
                phase[n] = np.exp(1j * np.angle(correlation))
    return x[:, known:]


def main(raw: Path, out: Path) -> None:
    for name, recording in BURSTS.items():
        path = min(raw.rglob(recording), default=None)
        if path is None:
            raise SystemExit(f"{recording} is not below {raw}.\n\n{__doc__}")
        samples = read_array(path, "rx_vec_iris", "length,antennas")[0]
        y, pilots = symbol_rate(samples)
        arrays = {"y": y, "pilots": pilots, "reference": reference(y, pilots)}
        single = {key: array.astype(np.complex64) for key, array in arrays.items()}
        write_arrays(out / f"{name}.npz", single)


if __name__ == "__main__":
    typer.run(main)
