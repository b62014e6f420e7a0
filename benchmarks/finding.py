"""`Ofdm.find` beside one plain FFT correlation, on a recording and on one ten times as long.

    python benchmarks/finding.py

The correlation is SciPy's, with the waveform of the slot's pilots. It tries one frequency offset,
and decides nothing. `find` tries 65, and also aligns and transforms every slot.
"""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import torch
import typer
from scipy import signal
from timing import seconds

import ice_nb as ice
from ice_nb.training.results import Experiment

OFDM = ice.Ofdm(512, 36, 288, 15.36e6)
GRID = ice.comb_grid(288)
SLOTS = 130  # About a million samples


def find(samples: np.ndarray) -> None:
    with suppress(ice.NoSlotFound):
        OFDM.find(samples, GRID, progress=False)


def main(smoke: bool = False) -> None:
    torch.set_num_threads(1)
    run = Experiment(__file__, smoke)
    rng = np.random.default_rng(0)
    slot = OFDM.modulate(ice.Link(ice.Multipath(1), snr_db=20).sample_slots(1, GRID, seed=0).y)
    template = OFDM.modulate(GRID.pilots).numpy().ravel()[::-1].conj()
    rows = []
    for slots in (2,) if smoke else (SLOTS, 10 * SLOTS):
        busy = np.tile(slot.numpy().ravel(), slots)
        noise = rng.standard_normal(2 * len(busy), np.float32).view(np.complex64)
        works = {
            "One FFT correlation": partial(signal.oaconvolve, noise, template),
            "find, in noise": partial(find, noise),
            "find, slots end to end": partial(find, busy + 0.1 * noise),
        }
        for name, work in works.items():
            taken = seconds(work, budget=0.01 if smoke else 2)
            rows.append({"work": name, "samples": len(busy), "per_second": len(busy) / taken})
    table = pd.DataFrame(rows)
    print(table.to_string())
    run.write("speed_finding", table)


if __name__ == "__main__":
    typer.run(main)
