"""Disagreement with the reference decisions on two over-the-air bursts, from their two pilots.

    python studies/bursts.py FOLDER

FOLDER holds burst_a.npz and burst_b.npz, which prepare_bursts.py makes. The tracker gets the
forgetting factor that suits each burst best, and `universal` is told nothing.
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


def made_up() -> dict[str, np.ndarray]:
    "A small burst for the smoke run."
    frames = LINK.sample(2, seed=0)
    x = frames.x.numpy()
    return {"y": frames.y.numpy(), "pilots": x[:, :2], "reference": x[:, 2:]}


def disagreements(receiver: ice.Receiver, burst: Any) -> int:
    points = receiver.detect(burst["y"], burst["pilots"], "16qam").points.numpy()
    return int((abs(points - burst["reference"]) > 0.1).sum())


def main(folder: Annotated[Path | None, typer.Argument()] = None, smoke: bool = False) -> None:
    if folder is None and not smoke:
        raise typer.BadParameter("give the folder that holds burst_a.npz and burst_b.npz")
    run = Experiment(__file__, smoke, weights=["universal"], data=folder)
    choices = {
        "Universal": [ice.load("universal")],
        "LMMSE, held from the pilots": [ice.baseline("lmmse", LINK)],
        "Tracker": [ice.baseline("tracker", LINK, forgetting=factor) for factor in FORGETTING],
    }
    rows = []
    for name in ("burst_a", "burst_b"):
        burst = made_up() if folder is None else np.load(folder / f"{name}.npz")
        size = burst["reference"].size
        for label, receivers in choices.items():
            fewest = min(disagreements(receiver, burst) for receiver in receivers)
            counts = {"symbols": size, "disagreements": fewest, "share": fewest / size}
            rows.append({"burst": name, "receiver": label, **counts})
    run.write("bursts", pd.DataFrame(rows))


if __name__ == "__main__":
    typer.run(main)
