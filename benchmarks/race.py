"""Training time against the gap to Bayes.

    python benchmarks/race.py                  # short runs; half a minute on two cores
    python benchmarks/race.py --gpt2           # the best small GPT-2; six minutes
    python benchmarks/race.py --device cuda    # the default run, on a GPU

Seconds are those of a whole call to `train`, in a warm process.
"""

import tempfile
import time
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import typer

import ice_nb as ice
from ice_nb.checks import pick_device
from ice_nb.training.results import Experiment


@dataclass(frozen=True)
class Entry:
    "One training run."

    purpose: str
    scenario: str
    preset: str
    changes: dict[str, Any]


QUICK = {"batch_size": 64, "learning_rate": 0.03}
BRIEF = {"steps": 600, "batch_size": 128}
# The best GPT-2 among widths 64 to 128, depths 2 to 4 and rates 0.005 to 0.01, with and without
# frames that grow
GPT2 = {"steps": 10_000, "batch_size": 128, "width": 64, "layers": 4, "curriculum": 0.6}
ENTRIES = [
    Entry("gap of 0.05", "time-varying", "predictive", {"steps": 16, **QUICK}),
    Entry("gap of 0.05", "time-varying", "predictive", {"steps": 24, **QUICK}),
    Entry("gap of 0.05", "time-varying", "predictive", {"steps": 32, **QUICK}),
    Entry("gap of 0.05", "time-varying", "predictive", {"steps": 48, **QUICK}),
    Entry("a few seconds", "time-varying", "predictive", BRIEF),
    Entry("a few seconds", "time-invariant", "predictive", BRIEF),
]
RIVAL = Entry("gap of 0.05", "time-varying", "gpt2", GPT2)
DEFAULT = Entry("default", "time-varying", "predictive", {})


def measure(entry: Entry, frames: int, device: str) -> dict[str, Any]:
    link = ice.scenario(entry.scenario)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        model = ice.train(
            link, folder, entry.preset, device=device, progress=False, **entry.changes
        )
    seconds = time.perf_counter() - start
    scores = ice.evaluate({model.name: model}, link, frames, by_position=False).iloc[0]
    return {
        "purpose": entry.purpose,
        "scenario": entry.scenario,
        "model": model.name,
        "settings": ", ".join(f"{name}={value}" for name, value in entry.changes.items()),
        "seconds": seconds,
        "gap": scores.gap,
        "gap_ci": scores.gap_ci,
    }


def main(device: str = "cpu", gpt2: bool = False, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, pick_device(device), weights=[])
    name, entries = "speed_race", [*ENTRIES, DEFAULT]
    if gpt2:
        name, entries = "speed_race_gpt2", [RIVAL]
    elif run.device.type == "cuda":
        name, entries = "speed_race_cuda", [DEFAULT]
    if smoke:
        tiny = {"steps": 2, "batch_size": 8}
        entries = [replace(entry, changes=entry.changes | tiny) for entry in (ENTRIES[0], RIVAL)]
    measure(ENTRIES[0], 10, device)  # Warm up.
    table = pd.DataFrame(measure(entry, 10 if smoke else 4000, device) for entry in entries)
    run.write(name, table)
    print(table.to_string())


if __name__ == "__main__":
    typer.run(main)
