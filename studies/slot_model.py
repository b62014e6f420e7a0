"""The slot model on links that it never trained on, on faults, and with parts taken out.

    python studies/slot_model.py cases      # results/slot_model_cases: the five 5G links
    python studies/slot_model.py sweep      # results/slot_model_sweep: 5G links drawn at random
    python studies/slot_model.py default    # results/slot_model_default: the default run, likewise
    python studies/slot_model.py faults     # results/slot_model_faults: beside ice.detect
    python studies/slot_model.py parts      # results/slot_model_parts: what the networks add

The 5G slots are those of studies/slots.py, so the page pairs these rows with that script's.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import typer
from slots import CASES, GROUPS, SEED, link_of, scores
from support import each_case, remembered

import ice_nb as ice
from ice_nb.checks import choice, generator
from ice_nb.experiment.store import build
from ice_nb.links.varied_slots import FAULTS, DrawnSlots, varied_slots
from ice_nb.receivers.inputs import PilotsDoNotFit
from ice_nb.signals import bits_of
from ice_nb.studies.uplink import Simulator, Transmission
from ice_nb.training.results import Experiment

SMOKE = ["sweep --smoke", "faults --smoke", "parts --smoke"]
MODEL = "Slot model"
GAINS = 20_000  # In a batch of varied slots


def train_slots(folder: Path, **settings: Any) -> ice.Receiver:
    "As the training notebook does with `-p model slots`. The link is only that of its report."
    link = ice.Link(ice.Multipath())
    return ice.train(link, folder, "slots", device="cpu", progress=False, **settings)


def untrained() -> ice.Receiver:
    return ice.Receiver(build({"architecture": "slots", "arguments": {}}, seed=0), "Untrained")


def on_uplink(part: str, receiver: ice.Receiver, case: str) -> pd.DataFrame:
    uplink, snr_db, group = link_of(part, case, SEED)
    simulator = Simulator(uplink)
    sent = simulator.sample(
        GROUPS * group, seed=generator(SEED, int(case) if part == "sweep" else 0)
    )
    grid = ice.grid_from_sionna(simulator.resource_grid)

    def receive(sent: Transmission, snr_db: float) -> torch.Tensor:
        y = sent.y(snr_db)[:, 0].permute(0, 2, 3, 1)
        llr = receiver.detect(y, grid, simulator.constellation).llr
        by_user = llr.unflatten(2, (simulator.users, -1)).transpose(1, 2)
        return by_user.reshape(sent.coded_bits.shape)

    return scores(MODEL, receive, sent, snr_db, rescale=True)


def slot_rows(detect: Callable[..., Any], slots: DrawnSlots) -> pd.DataFrame:
    "Each slot's bit cross-entropy, and whether it has far more errors than it expects."
    grid = ice.Grid(slots.pilots, slots.data)
    symbols = slots.symbols[:, slots.data]
    try:
        with warnings.catch_warnings(action="ignore"):
            found = detect(slots.y, grid, slots.constellation)
    except PilotsDoNotFit:  # A refusal is as good as guessing, and is not sure
        return pd.DataFrame({"cross_entropy": [math.log(2)] * len(symbols), "sure_and_wrong": 0})
    bits = bits_of(symbols, slots.constellation.bits).flatten(2)
    entropy = torch.nn.functional.softplus((1 - 2 * bits) * found.llr).mean((1, 2))
    errors = (found.bits != bits).any(2).float().mean(1)
    trusted = True if found.fits is None else found.fits
    sure_and_wrong = trusted & (errors > 2 * found.expected_errors + 0.05)
    return pd.DataFrame({"cross_entropy": entropy, "sure_and_wrong": sure_and_wrong.int()})


def on_varied(detectors: dict[str, Any], faults: dict, batches: int) -> pd.DataFrame:
    "One row for each receiver and batch. Training never used this seed."
    rows = []
    for batch in range(batches):
        slots = varied_slots(GAINS, generator(SEED, batch), faults)
        for name, detect in detectors.items():
            means = slot_rows(detect, slots).mean().to_dict()
            rows.append({"receiver": name, "batch": batch, "slots": len(slots.y), **means})
    return pd.DataFrame(rows)


def with_fault(batches: int, case: str) -> pd.DataFrame:
    detectors = {MODEL: ice.load("slots").alone().detect, "Slot receiver": ice.detect}
    return on_varied(detectors, {f: 1.0 for f in FAULTS if f.__name__ == case}, batches)


def with_parts(folder: Path, steps: int, batches: int, case: str) -> pd.DataFrame:
    variant, seed = case.split(", seed ")
    receiver = untrained()
    if variant != "Untrained":
        settings = {"steps": steps, "seed": int(seed), "attention": variant == "Whole"}
        receiver = train_slots(folder / case, **settings)
    faulty = {fault: 2 * chance for fault, chance in FAULTS.items()}
    tables = [
        on_varied({variant: receiver.alone().detect}, faults, batches).assign(
            links=links, seed=seed
        )
        for links, faults in {"Clean": {}, "Faulty": faulty}.items()
    ]
    return pd.concat(tables)


def main(part: str, steps: int = 400, jobs: int = 1, smoke: bool = False) -> None:
    "`--steps` are those of each training in `parts`."
    choice("part", part, ["cases", "sweep", "default", "faults", "parts"])
    run = Experiment(__file__, smoke)
    details: dict[str, Any] = {}
    if part == "faults":
        cases = ["none", *(fault.__name__ for fault in FAULTS)]
        measure = partial(with_fault, 1 if smoke else 10)
    elif part == "parts":
        variants = [f"{v}, seed {seed}" for v in ("No attention", "Whole") for seed in range(3)]
        cases = ["Untrained, seed 0", *variants]
        details["steps"] = steps
        measure = partial(with_parts, run.folder, *((1, 1) if smoke else (steps, 30)))
    else:
        receiver = ice.load("slots")
        if part == "default":
            receiver = train_slots(run.folder / "run")
            details = {"steps": receiver.info["step"], "seconds": receiver.info["seconds"]}
        cases = [str(number) for number in range(48)] if part == "sweep" else list(CASES)
        measure = partial(on_uplink, "sweep" if part == "sweep" else "cases", receiver.alone())
    table = each_case(
        partial(remembered, measure, run.folder), cases[-1:] if smoke else cases, jobs
    )
    run.write(f"slot_model_{part}", table, seed=SEED, **details)


if __name__ == "__main__":
    typer.run(main)
