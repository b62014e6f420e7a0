"""Turn public Wi-Fi recordings into channel gains, `(frames, 14 subcarriers, 2 antennas)`.

    python studies/prepare_wifi.py RAW OUT

RAW is any folder with these two repositories (both MIT) somewhere below it. It needs csiread.

    https://github.com/citysu/csiread     at commit 943ec84
    https://github.com/Gi-z/CSIKit-Data   at commit c681aa2
"""

from pathlib import Path

import numpy as np
import typer

from ice_nb.storage import atomic

# Frames of one recording are near copies of each other, so a recording belongs to one split only.
RECORDINGS = {
    "train": [
        "sample_0x1_ap",
        "ath_csi_1",
        "sleeping_post_1597163585",
        "brushteeth_1597159877",
        "cook_1597161029",
        "washingdishes_1597160711",
    ],
    "validation": ["brushteeth_1590158472", "cook_1590161749"],
    "test": ["66bpm", "84bpm", "hometest1", "hometest7"],
}
FRAMES_EACH = {"train": 800, "validation": 400, "test": 400}  # Kept from each recording
SUBCARRIERS = 14  # In each run, 625 kHz apart
ANTENNAS = 2


def read(path: Path) -> np.ndarray:
    "Two runs of subcarriers: `(runs, packets, subcarriers, receive antennas, transmit antennas)`."
    import csiread

    if path.name.startswith("ath"):
        card = csiread.Atheros(str(path), nrxnum=3, ntxnum=2, if_report=False)
        card.read()
        return np.stack([card.csi[:, 0:28:2], card.csi[:, 28:56:2]])  # It reports all 56.
    card = csiread.Intel(str(path), nrxnum=3, ntxnum=3, if_report=False)
    card.read()
    gains = card.get_scaled_csi_sm()
    return np.stack([gains[:, 0:14], gains[:, 15:29]])


def frames(runs: np.ndarray, count: int) -> np.ndarray:
    "`count` evenly spaced frames of unit power, on the strongest receive antennas."
    antenna_power = np.mean(abs(runs) ** 2, (0, 1, 2, 4))
    strongest = np.sort(antenna_power.argsort()[-ANTENNAS:])
    runs = runs[:, :, :, strongest]
    h = np.moveaxis(runs, 4, 2).reshape(
        -1, SUBCARRIERS, ANTENNAS
    )  # Each transmitter gives a frame.
    h = h[h.any((1, 2))]  # A transmit antenna that was not in use leaves zeros.
    h = h / np.sqrt(np.mean(abs(h) ** 2, (1, 2), keepdims=True))
    kept = np.arange(count) * len(h) // count
    return h[kept].astype(np.complex64)


def find(raw: Path, name: str) -> Path:
    path = min(raw.rglob(f"{name}.dat"), default=None)
    if path is None:
        raise SystemExit(f"{name}.dat is not below {raw}.\n\n{__doc__}")
    return path


def main(raw: Path, out: Path) -> None:
    for split, names in RECORDINGS.items():
        paths = [find(raw, name) for name in names]
        gains = np.concatenate([frames(read(path), FRAMES_EACH[split]) for path in paths])
        with atomic(out / f"wifi_{split}.npy") as scratch:
            np.save(scratch, gains)


if __name__ == "__main__":
    typer.run(main)
