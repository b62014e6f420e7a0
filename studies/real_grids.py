"""Segments, mixed constellations and "auto" on simulated slots, and the map of a live LTE cell.

    python studies/real_grids.py
    python studies/real_grids.py --folder FOLDER

FOLDER holds, in it or below it, the LTE recording that recordings.py describes.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
from recordings import lte_grid
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.detection.allocations import scored, widened
from ice_nb.detection.blocks import BLOCK, block_numbers
from ice_nb.detection.detector import Task
from ice_nb.detection.result import Allocation
from ice_nb.detection.segments import Segmented
from ice_nb.front_door import default_receiver
from ice_nb.links.channels import normal
from ice_nb.receivers.inputs import CANDIDATES
from ice_nb.signals import as_constellation, bits_of
from ice_nb.training.results import Experiment

BLOCKS = 16
MEMBERS = tuple(map(as_constellation, CANDIDATES))
WORSE_DB = (0, 0.5, 3, 9)  # At which the known channel's loss is measured, to convert a loss to dB
SCALES = (1, 0.7, 0.5, 0.35)  # Least squares gets the factor on its scores that suits it best
RATES = (0.5, 0.75)  # Of the codes that a block might carry
# Blocks in a bundle (0 for a hop), streams, antennas, constellation and SNR
SEGMENTS = {
    "A hop, QPSK": (0, 1, 2, 0, 4),
    "A hop, 64-QAM": (0, 1, 2, 2, 16),
    "Bundles of 4 blocks, 16-QAM": (4, 1, 2, 1, 10),
    "Bundles of 4 blocks, 256-QAM": (4, 1, 2, 3, 24),
    "Bundles of 4 blocks, two streams of 16-QAM": (4, 2, 4, 1, 9),
    "Bundles of 2 blocks, 16-QAM": (2, 1, 2, 1, 10),
    "Bundles of 2 blocks, 256-QAM": (2, 1, 2, 3, 24),
}
# Each stream's constellation, its first and last block, and the SNR
MIXED = {
    "QPSK and 64-QAM, on separate halves": ((0, 0, 7), (2, 8, 15), 12),
    "QPSK and 64-QAM, on the same blocks": ((0, 0, 15), (2, 0, 15), 12),
    "16-QAM on all blocks, and on half of them": ((1, 0, 15), (1, 0, 7), 8),
}
# The longest run of blocks (0 for one allocation), streams, antennas, widest constellation and SNR
AUTO = {
    "One allocation of 16-QAM": (0, 1, 2, 1, 10),
    "One allocation of 256-QAM": (0, 1, 2, 3, 23),
    "Runs of 1 to 8 blocks, up to 16-QAM": (8, 1, 2, 1, 10),
    "Runs of 1 to 8 blocks, up to 256-QAM": (8, 1, 2, 3, 23),
    "The same at a low SNR": (8, 1, 2, 3, 15),
    "Each block its own, up to 256-QAM": (1, 1, 2, 3, 23),
    "Two streams, runs of 1 to 8 blocks, up to 64-QAM": (8, 2, 4, 2, 15),
}


@dataclass
class Trial:
    "Slots of a known allocation. Tensors of the data are `(slots, data, streams)`."

    grid: ice.Grid
    allocation: Allocation
    h: Tensor  # `(slots, symbols, subcarriers, antennas, streams)`
    snr_db: float

    def __post_init__(self) -> None:
        rng = generator(1)
        choice = self.allocation.choice
        labels = torch.randint(256, choice.shape, generator=rng)
        points = torch.stack([m.points.repeat_interleave(256 // len(m)) for m in MEMBERS]).cfloat()
        x = self.grid.pilots.repeat(len(self.h), 1, 1, 1)
        x[:, self.grid.data] = points[choice, labels] * self.allocation.amplitude
        self.bits = bits_of(labels, 8).float()
        self.carried = torch.arange(8) < self.allocation.bits[..., None]
        self.signal = (self.h * x[..., None, :]).sum(-1)
        self.noise = normal(rng, *self.signal.shape)
        self.y = self.signal + 10 ** (-self.snr_db / 20) * self.noise
        self.task = Task(self.y, self.grid.pilots[None], self.grid.data, MEMBERS[-1])
        self.curve = [self.losses(self.given(self.h, db)).sum().log() for db in WORSE_DB]

    def given(self, h: Tensor, worse_db: float = 0) -> Tensor:
        "The marginals of a receiver that is told the noise and the allocation, and believes `h`."
        gain = 10 ** ((self.snr_db - worse_db) / 20)
        y, h = (gain * self.signal + self.noise)[:, self.grid.data], gain * h[:, self.grid.data]
        return scored(self.task, self.allocation, (h.mH @ y[..., None])[..., 0], h.mH @ h)[0]

    def losses(self, marginals: Tensor) -> Tensor:
        "The cross-entropy of the bits of each symbol."
        llr = ice.llr(widened(marginals, 256))
        each = binary_cross_entropy_with_logits(llr, self.bits, reduction="none")
        return (each * self.carried).sum(-1)

    def behind_db(self, marginals: Tensor) -> float:
        return float(np.interp(self.losses(marginals).sum().log(), self.curve, WORSE_DB))

    def least_squares_db(self) -> float:
        "With straight lines within each segment, and told the noise and the allocation."
        link = ice.Link(ice.Multipath(self.h.shape[-2], streams=self.grid.streams))
        plain = ice.Receiver(Segmented(ice.baseline("least-squares", link).model), "Plain")
        channel = plain.detect(self.y, self.grid, "qpsk").channel
        scores = self.given(channel.reshape(self.h.shape))
        return min(self.behind_db(scale * scores) for scale in SCALES)


def gains(slots: int, antennas: int, streams: int, seed: int = 0) -> Tensor:
    grid = ice.comb_grid(BLOCK * BLOCKS, streams=streams)
    h = ice.Link(ice.Multipath(antennas, streams=streams)).sample_slots(slots, grid, seed=seed).h
    return h.reshape(slots, *grid.shape, antennas, streams)


def on_elements(grid: ice.Grid, choice: Tensor, power_db: Tensor | float = 0) -> Allocation:
    "From each block's constellation and power, `(slots, blocks, streams)`."
    block = grid.data.nonzero()[:, 1] // BLOCK
    amplitude = ((choice >= 0) * 10 ** (power_db / 20)).float()[:, block]
    return Allocation(MEMBERS, choice[:, block], amplitude, torch.ones_like(amplitude))


def segment_row(slots: int, bundle: int, streams: int, antennas: int, k: int, snr: float) -> dict:
    plain = ice.comb_grid(BLOCK * BLOCKS, pilot_symbols=(2, 11 if bundle else 9), streams=streams)
    if bundle:  # Each takes random orthogonal beams of four transmit antennas
        labels = (torch.arange(BLOCK * BLOCKS) // (BLOCK * bundle)).expand(14, -1)
        beams = torch.linalg.qr(normal(generator(2), slots, BLOCKS, 4, streams)).Q
        h = gains(slots, antennas, 4) @ beams[:, labels]
    else:
        labels = (torch.arange(14) // 7)[:, None].expand(plain.shape)
        h = torch.cat([gains(slots, antennas, streams, seed)[:, :7] for seed in (0, 1)], 1)
    grid = ice.Grid(plain.pilots, plain.data, segments=labels)
    trial = Trial(grid, on_elements(grid, torch.full((slots, BLOCKS, streams), k)), h, snr)
    found = ice.detect(trial.y, grid, MEMBERS[k])
    return {"ours_db": trial.behind_db(found.marginals), "plain_db": trial.least_squares_db()}


def mixed_row(slots: int, first: tuple, second: tuple, snr: float) -> dict:
    plain = ice.comb_grid(BLOCK * BLOCKS, streams=2)
    choice = torch.full((slots, BLOCKS, 2), -1)
    for stream, (k, low, high) in enumerate((first, second)):
        choice[:, low : high + 1, stream] = k
    own = (choice[0] >= 0).repeat_interleave(BLOCK, 0)
    grid = ice.Grid(plain.pilots * own, plain.data[..., None] & own)
    trial = Trial(
        ice.Grid(grid.pilots, grid.data), on_elements(grid, choice), gains(slots, 4, 2), snr
    )
    found = ice.detect(trial.y, grid, [MEMBERS[first[0]], MEMBERS[second[0]]])
    return {"ours_db": trial.behind_db(found.marginals), "plain_db": trial.least_squares_db()}


def scheduled(slots: int, longest: int, streams: int, widest: int) -> tuple[Tensor, Tensor]:
    "Runs that are empty or of any constellation alike. Half have a power within 3 dB, not 0."
    shape = (slots, BLOCKS, streams)
    if not longest:
        return torch.full(shape, widest), torch.zeros(shape)
    rng = generator(3)
    ends = torch.randint(1, longest + 1, shape, generator=rng).cumsum(1)
    run = (ends[:, None] <= torch.arange(BLOCKS)[:, None, None]).sum(2)
    choice = torch.randint(-1, widest + 1, shape, generator=rng)
    power_db = (6 * torch.rand(shape, generator=rng) - 3) * torch.randint(2, shape, generator=rng)
    return choice.gather(1, run), power_db.gather(1, run)


def auto_row(slots: int, longest: int, streams: int, antennas: int, k: int, snr: float) -> dict:
    grid = ice.comb_grid(BLOCK * BLOCKS, streams=streams)
    choice, power_db = scheduled(slots, longest, streams, k)
    trial = Trial(grid, on_elements(grid, choice, power_db), gains(slots, antennas, streams), snr)
    found = ice.detect(trial.y, grid, "auto")
    told = default_receiver(True).detector.detect(replace(trial.task, allocation=trial.allocation))
    row = {"ours_db": trial.behind_db(found.marginals), "told_db": trial.behind_db(told.marginals)}

    def of_blocks(values: Tensor) -> Tensor:
        sums = torch.zeros(choice.shape).index_add(1, block_numbers(trial.task), values.float())
        return sums / (values.shape[1] / BLOCKS)

    right = of_blocks(found.allocation.choice == trial.allocation.choice) > 0.5
    lost = of_blocks(trial.losses(trial.given(trial.h))) / np.log(2)
    information = 1 - lost / of_blocks(trial.allocation.bits).clamp_min(1)  # 1 in an empty block
    for rate in RATES:
        row[f"blocks_{rate}"] = int((information >= rate).sum())
        row[f"right_{rate}"] = int((right & (information >= rate)).sum())
    return row | {"plain_db": trial.least_squares_db()}


def lte_map(path: Path) -> pd.DataFrame:
    "One radio frame, without the first three symbols of each subframe, which may be control."
    ofdm = ice.Ofdm(2048, [160] + [144] * 6, np.r_[-600:0, 1:601], 30.72e6)
    cell = lte_grid(301)
    slots = ofdm.find(ice.open_recording(path), cell, 19.2e6, progress=False)
    first = int((slots.number % 10 == 0).nonzero()[0])
    data = cell.data & (torch.arange(14) >= 3)[:, None]
    found = ice.detect(slots.y[first : first + 10], ice.Grid(cell.pilots, data, 2), "auto")
    one_each = (found.positions[:, 0] == 3) & (found.positions[:, 1] % BLOCK == 0)
    index = pd.MultiIndex.from_product(
        map(range, (10, 100, 2)), names=["subframe", "block", "port"]
    )
    fields = {name: getattr(found.allocation, name) for name in ("bits", "amplitude", "confidence")}
    columns = {name: values[:, one_each].flatten().numpy() for name, values in fields.items()}
    return pd.DataFrame(columns, index).round(2).reset_index()


def main(folder: Path | None = None, slots: int = 12, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, data=folder)
    if folder is not None:
        run.write("real_grids_lte", lte_map(next(folder.rglob("lte_1815.3MHz_19.2MSps.ci8"))))
        return
    tables = {"segments": (segment_row, SEGMENTS), "mixed": (mixed_row, MIXED)}
    for name, (measure, cases) in (tables | {"auto": (auto_row, AUTO)}).items():
        chosen = list(cases.items())[: 1 if smoke else None]
        rows = [
            {"case": case, "snr_db": settings[-1]} | measure(1 if smoke else slots, *settings)
            for case, settings in chosen
        ]
        run.write(f"real_grids_{name}", pd.DataFrame(rows), slots=slots, blocks=BLOCKS)


if __name__ == "__main__":
    typer.run(main)
