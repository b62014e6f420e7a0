"""The slot model, fine-tuned on real 802.11 packets and tested on those of other recordings.

    python studies/fine_tuning.py FOLDER    # results/fine_tuning

FOLDER holds the recordings that studies/packets.py names. In the order of their names they go in
turn to training and to the test, so no recording is in both. A packet that passes its checksum
gives its own bits. Noise is added: for the test at the SNRs of that script, and for training
within 4 dB of them. No receiver is told the noise or the channel.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
from packets import ENTROPY_SNR_DB, RIVALS, Recorded, recorded, recordings

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.experiment.slot_scores import each_slot
from ice_nb.signals import bits_of
from ice_nb.training.results import Experiment

SPREAD_DB = 4
BATCH = 5000  # Gains: a few draws of one packet


def source(one: Recorded, spread_db: float) -> ice.RecordedSlots:
    "One packet, with the bits of its points."
    constellation = one.burst.constellation
    distance = abs(one.packet.points().reshape(-1, 1) - constellation.points.numpy())
    bits = bits_of(torch.from_numpy(distance.argmin(1)), constellation.bits)
    snr_db = ENTROPY_SNR_DB[constellation.bits]
    between = (snr_db - spread_db, snr_db + spread_db)
    return ice.RecordedSlots(one.burst.y[None], one.burst.grid, bits[None], constellation, between)


def main(
    folder: Path = typer.Argument(None),  # noqa: B008
    steps: int = 256,
    draws: int = 4,
    smoke: bool = False,
) -> None:
    run = Experiment(__file__, smoke, data=folder)
    found = [recorded(samples) for samples in recordings(folder, smoke, np.random.default_rng(0))]
    if smoke:
        found, steps, draws = 2 * found, 1, 1
    training = [source(one, SPREAD_DB) for packets in found[::2] for one in packets]
    options = {"steps": steps, "batch_size": BATCH, "device": "cpu", "progress": False}
    tuned = ice.train(training, run.folder, start_from="slots", **options)
    receivers = {"Fine-tuned": tuned, "Shipped": ice.load("slots"), **RIVALS}

    rows = []
    tests = [(number, one) for number, packets in enumerate(found[1::2]) for one in packets]
    for packet, (recording, one) in enumerate(tests):
        slots = source(one, 0).draw(draws, generator(0, 9, packet))
        grid = one.burst.grid
        known = {"recording": recording, "packet": packet, "bits": slots.bits[0].numel()}
        for name, scores in each_slot(receivers, replace(slots, grid=grid)).items():
            entropy = float(scores["cross_entropy"].mean())
            rows.append(known | {"receiver": name, "cross_entropy": entropy})
    sizes = {"training_packets": len(training), "training_recordings": len(found[::2])}
    run.write("fine_tuning", pd.DataFrame(rows), steps=steps, draws=draws, **sizes)


if __name__ == "__main__":
    typer.run(main)
