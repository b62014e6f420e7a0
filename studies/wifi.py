"""Receivers on measured Wi-Fi channels: 16-QAM at 15 dB, over 1 to 13 examples.

    python studies/wifi.py FOLDER

FOLDER holds wifi_train.npy, wifi_validation.npy and wifi_test.npy, which prepare_wifi.py makes.
It takes about five minutes on two cores.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import typer

import ice_nb as ice
from ice_nb.experiment.evaluation import references, score
from ice_nb.experiment.report import make_link
from ice_nb.training.results import Experiment

SMOKE = [". --smoke"]
SPLITS = ("train", "validation", "test")


def make_up(folder: Path) -> None:
    "Write simulated gains, in the shape of the measured ones."
    folder.mkdir(parents=True)
    link = ice.Link(ice.Clarke(2), "16qam", 15, length=14)
    for seed, split in enumerate(SPLITS):
        np.save(folder / f"wifi_{split}.npy", link.sample(50, seed=seed).h.numpy())


def main(folder: Path, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=["universal"], data=folder)
    settings = {"device": "cpu"}
    frames = 10_000
    if smoke:
        folder = run.folder / "gains"
        make_up(folder)
        settings |= {"steps": 2, "batch_size": 8}
        frames = 20
    links = {split: make_link(folder / f"wifi_{split}.npy", "16qam", 15) for split in SPLITS}

    fresh = ice.train(links["train"], run.folder / "fresh", **settings)
    tuned = ice.train(links["train"], run.folder / "tuned", start_from="universal", **settings)
    receivers = references(links["train"]) | {
        "Predictive transformer": fresh,
        "Universal": ice.load("universal"),
        "Universal, fine-tuned": tuned,
    }
    seconds = {
        "Predictive transformer": fresh.info["seconds"],
        "Universal, fine-tuned": tuned.info["seconds"],
    }

    parts = []
    for split in ("validation", "test"):
        means = score(receivers, links[split], frames).table(by_position=False, first=1)
        parts.append(means.drop(columns="context").assign(file=split))
    table = pd.concat(parts)
    table["training_seconds"] = table.receiver.map(seconds)
    run.write("wifi", table)
    print(table.to_string())


if __name__ == "__main__":
    typer.run(main)
