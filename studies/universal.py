"""Train the network of `universal`, in about 90 minutes of one core. It resumes if stopped.

    python studies/universal.py

To ship the result, copy config.json and weights.safetensors from the folder that it prints to
ice_nb/weights/universal.
"""

from functools import partial
from pathlib import Path

import typer

from ice_nb.detection.frames.detector import ENERGIES, FrameDetector
from ice_nb.experiment.training import run
from ice_nb.receivers.receiver import Receiver
from ice_nb.studies.broad import broad_batches
from ice_nb.training.optimizers import Recipe
from ice_nb.training.results import Experiment

ARGUMENTS = {"window": 31, "width": 80, "layers": 3, "heads": 2, "components": 12, "taps": 16}
CONFIG = {
    "name": "Universal",
    "architecture": "scale-free",
    "frame_detector": True,  # `detect` and `stream` do not use the network
    "arguments": ARGUMENTS,
    "link": {"name": "broad prior"},
}


def stage(recipe: Recipe, folder: Path, device: str, start: Receiver | None = None) -> Receiver:
    "Train from nothing on the broad prior, or from `start` on the focused one."
    notes: dict = {"limits": {"energy": ENERGIES, "antennas": FrameDetector.most_antennas}}
    if start:
        notes["first_stage"] = {name: start.info[name] for name in ("step", "seconds", "hardware")}
    length = ARGUMENTS["window"] + 1
    source = partial(broad_batches, recipe.batch_size, length, focused=start is not None)
    return run(
        CONFIG, recipe, source, "universal", folder, start, device=device, summarize=lambda _: notes
    )


def train(
    steps: int = 64_000, batch_size: int = 96, device: str = "auto", smoke: bool = False
) -> None:
    experiment = Experiment(__file__, smoke, weights=[])
    if smoke:
        steps, batch_size = 2, 2
    broad = Recipe(steps, batch_size, learning_rate=4e-3, weight_decay=0.02, bfloat16=True)
    short = max(steps // 25, 1)
    focused = Recipe(short, batch_size, learning_rate=5e-4, decay=0.9, bfloat16=True, seed=1)
    first = stage(broad, experiment.folder / "broad", device)
    print(stage(focused, experiment.folder / "universal", device, first).info["folder"])


if __name__ == "__main__":
    typer.run(train)
