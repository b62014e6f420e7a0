"""Figures 8 to 10 of Kunde et al. (2025): GPT-2's width and depth, the RNN and the causal CNN.

    python studies/ablations.py --size full --threads 4    # about 12 minutes on an H100
    python studies/ablations.py --size small    # a quarter of each width, half of each depth

The link is time-varying QPSK. Every model sees the same frames for the same number of steps. A
model with several learning rates is trained at each, and validation frames choose among them.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import typer
from support import TEST_FRAMES, compare, provenance, trained

import ice_nb as ice
from ice_nb.checks import choice, pick_device
from ice_nb.training.results import Experiment

LINK = ice.scenario("time-varying")
BUDGETS = {
    "full": {"steps": 16_000, "batch_size": 256},
    "small": {"steps": 5000, "batch_size": 128},
}
VALIDATION_SEED = 1  # The test frames have seed 0.


@dataclass(frozen=True)
class Candidate:
    "One model at one learning rate."

    model: str
    width: int
    layers: int
    rate: float

    @property
    def name(self) -> str:
        return f"{self.model}-{self.width}x{self.layers}"

    @property
    def label(self) -> str:
        return f"{self.name} {self.rate:g}"


# The paper's sizes. Narrow models get higher rates. Large and small models take turns, so that
# several threads fill a GPU.
CANDIDATES = [
    Candidate("gpt2", 256, 12, 2e-3),
    Candidate("rnn", 512, 4, 5e-4),
    Candidate("rnn", 512, 4, 2e-3),
    Candidate("cnn", 256, 6, 2e-3),
    Candidate("cnn", 256, 6, 6e-3),
    Candidate("gpt2", 256, 10, 2e-3),
    Candidate("gpt2", 32, 12, 5e-3),
    Candidate("gpt2", 256, 8, 2e-3),
    Candidate("gpt2", 64, 12, 5e-3),
    Candidate("gpt2", 256, 6, 2e-3),
    Candidate("gpt2", 128, 12, 4e-3),
]


def validate(receivers: dict[Candidate, ice.Receiver], frames: int) -> pd.DataFrame:
    "A row for each candidate, with its gap on validation frames."
    labelled = {each.label: receiver for each, receiver in receivers.items()}
    scores = ice.evaluate(labelled, LINK, frames, seed=VALIDATION_SEED, by_position=False)
    gaps = scores.query("context == 'all'").set_index("receiver")[["gap", "gap_ci"]]
    rows = [{"model": each.name, **provenance(receiver)} for each, receiver in receivers.items()]
    return pd.DataFrame(rows, index=list(labelled)).join(gaps)


def losses(receivers: dict[Candidate, ice.Receiver]) -> pd.DataFrame:
    "The training loss by step, with a column for each candidate."
    columns = {}
    for each, receiver in receivers.items():
        metrics = pd.read_csv(Path(receiver.info["folder"], "metrics.csv"))
        columns[each.label] = metrics.set_index("step").loss
    return pd.concat(columns, axis=1).reset_index()


def main(
    size: str = "small", threads: int = 1, steps: int = 0, device: str = "auto", smoke: bool = False
) -> None:
    "`--threads` models train at a time. `--steps` overrides the budget."
    budget = dict(BUDGETS[choice("size", size, BUDGETS)])
    where = pick_device(device)
    run = Experiment(__file__, smoke, where, weights=[])
    candidates = CANDIDATES
    if size == "small":
        candidates = [Candidate(c.model, c.width // 4, c.layers // 2, c.rate) for c in candidates]
    if steps:
        budget["steps"] = steps
    if smoke:
        budget = {"steps": 2, "batch_size": 8}
        candidates = candidates[:4]  # Each architecture, and one of them at two rates

    def train(each: Candidate) -> ice.Receiver:
        shape = {"width": each.width, "layers": each.layers}
        if each.model == "gpt2":
            shape["heads"] = 8 if size == "full" else 2
        receiver = trained(
            LINK,
            run.folder / f"{each.name}-{each.rate:g}",
            where,
            model=each.model,
            learning_rate=each.rate,
            compile=False,
            bfloat16=where.type == "cuda",
            checkpoint_seconds=60,
            **shape,
            **budget,
        )
        print(f"{each.label}: {receiver.info['seconds']:.0f} s", flush=True)
        return receiver

    with ThreadPoolExecutor(threads) as pool:
        receivers = dict(zip(candidates, pool.map(train, candidates), strict=True))

    rates = validate(receivers, 20 if smoke else 1000)
    winners = set(rates.groupby("model").gap.idxmin())
    best = {each.name: receiver for each, receiver in receivers.items() if each.label in winners}
    table = compare(best, LINK, 20 if smoke else TEST_FRAMES)
    run.write(f"ablations_{size}", table, threads=threads)
    run.write(f"ablations_{size}_rates", rates, seed=VALIDATION_SEED, threads=threads)
    run.write(f"ablations_{size}_losses", losses(receivers))


if __name__ == "__main__":
    typer.run(main)
