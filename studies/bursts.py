"""Wrong symbols in two over-the-air bursts, from their two pilots.

    python studies/bursts.py FOLDER

FOLDER holds burst_a.npz and burst_b.npz, which prepare_bursts.py makes. The tracker gets the
forgetting factor that suits each burst best, and `ice.detect` is told nothing.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

import ice_nb as ice
from ice_nb.training.results import Experiment

# The decisions of the classical receivers hardly depend on this SNR.
LINK = ice.Link(ice.Rayleigh(2), "16qam", 22)
FORGETTING = (0.5, 0.6, 0.7, 0.75, 0.8, 0.9)
# RENEW's script drew its data from MATLAB's default random stream. These are the places in it at
# which the bursts begin. A wrong place would show as 15 of every 16 symbols wrong.
MATLAB_SEED = 5489
FIRST_NUMBERS = {"burst_a": 0, "burst_b": 2_838_635}
LEVELS = np.array([-3, -1, 3, 1]) / np.sqrt(10)  # Of each part of a symbol, in that script


def sent(first: int, subcarriers: int, symbols: int) -> np.ndarray:
    "The points of a burst, `(subcarriers, symbols)`, from the lowest frequency up."
    numbers = np.random.RandomState(MATLAB_SEED).rand(first + subcarriers * symbols)[first:]
    labels = (16 * numbers).astype(int).reshape(symbols, subcarriers).T
    points = LEVELS[labels // 4] + 1j * LEVELS[labels % 4]
    return np.fft.fftshift(points, axes=0)  # The script fills its subcarriers in the FFT's order.


def made_up() -> dict[str, np.ndarray]:
    "A small burst for the smoke run."
    frames = LINK.sample(2, seed=0)
    x = frames.x.numpy()
    return {"y": frames.y.numpy(), "pilots": x[:, :2], "reference": x[:, 2:]}


def decisions(burst: Any) -> dict[str, list[np.ndarray]]:
    "Each receiver's points, at each of its settings."
    given = (burst["y"], burst["pilots"], "16qam")
    trackers = [ice.baseline("tracker", LINK, forgetting=factor) for factor in FORGETTING]
    return {
        "ice.detect": [ice.detect(*given).points.numpy()],
        "LMMSE, held from the pilots": [ice.baseline("lmmse", LINK).detect(*given).points.numpy()],
        "Tracker": [tracker.detect(*given).points.numpy() for tracker in trackers],
        "Whole-burst least squares": [burst["reference"]],
    }


def main(folder: Annotated[Path | None, typer.Argument()] = None, smoke: bool = False) -> None:
    if folder is None and not smoke:
        raise typer.BadParameter("give the folder that holds burst_a.npz and burst_b.npz")
    run = Experiment(__file__, smoke, data=folder)
    rows = []
    for name, first in FIRST_NUMBERS.items():
        burst = made_up() if folder is None else np.load(folder / f"{name}.npz")
        truth = sent(first, *burst["reference"].shape)
        for label, tries in decisions(burst).items():
            fewest = min(int((abs(points - truth) > 0.1).sum()) for points in tries)
            rows.append({"burst": name, "receiver": label, "symbols": truth.size, "wrong": fewest})
    run.write("bursts", pd.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
