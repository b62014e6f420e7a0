"""`ice.detect` on slots of random links, with a random fault or a user's mistake.

python studies/doubt.py
"""

from dataclasses import asdict

import pandas as pd
import typer

from ice_nb.studies.slot_faults import SIZES, outcome, random_fault, sure_and_wrong
from ice_nb.training.results import Experiment

SEED = 3000  # The receiver was developed on lower seeds
CLEAN_LINKS, CLEAN_SLOTS = 8, 10  # Times as many as with a fault, since clean slots are quick


def row(kind: str, seed: int, slots: int) -> dict:
    "One link. In `ser`, a flagged slot counts as all wrong."
    fault = random_fault(kind, seed)
    found = outcome(fault, slots, seed)
    link = {name: value for name, value in asdict(fault).items() if name != "grid"}
    return link | {
        "seed": seed,
        "slots": slots,
        "flagged": int(found["flagged"].sum()),
        "sure_and_wrong": int(sure_and_wrong(found).sum()),
        "ser": float(found["errors"].mean()),
        "plain": float(found["plain"].mean()),
    }


def main(links: int = 16, slots: int = 2, first: int = SEED, smoke: bool = False) -> None:
    "This many random links with each kind of fault, and this many slots on each."
    run = Experiment(__file__, smoke)
    rows = []
    for kind in ["none"] if smoke else SIZES:
        clean = kind == "none" and not smoke
        count = 1 if smoke else links * (CLEAN_LINKS if clean else 1)
        each = slots * (CLEAN_SLOTS if clean else 1)
        rows += [row(kind, seed, each) for seed in range(first, first + count)]
        print(f"{kind} is done", flush=True)
    run.write("doubt_slots", pd.DataFrame(rows), seed=first)


if __name__ == "__main__":
    typer.run(main)
