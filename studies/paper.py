"""Figures 1, 2 and 4 to 7 of Kunde et al. (2025): every receiver on both scenarios.

    python studies/paper.py --size shipped    # the models in the package; two minutes of a core
    python studies/paper.py --size full       # trains the paper's GPT-2; minutes on a large GPU
    python studies/paper.py --size small      # trains a GPT-2 of width 64, for CPUs
    python studies/paper.py --size full --links authors    # at the 2.6 GHz of the paper's plots

Each link has its own table, results/paper_SIZE_LINK.csv. All sizes are scored on the same frames.
"""

from typing import Any

import typer
from support import TEST_FRAMES, compare, trained

import ice_nb as ice
from ice_nb.checks import choice, pick_device
from ice_nb.training.results import Experiment

SMOKE = [
    "--smoke --size shipped --links time-invariant-qpsk,time-varying-16qam",
    "--smoke --size small --links authors",
]
LINKS = {
    "time-invariant-qpsk": ice.scenario("time-invariant"),
    "time-varying-qpsk": ice.scenario("time-varying"),
    "time-invariant-16qam": ice.scenario("time-invariant", "16qam"),
    "time-varying-16qam": ice.scenario("time-varying", "16qam"),
}
AUTHORS = ice.scenario("time-varying", carrier_hz=2.6e9)
PRESETS = {"full": "gpt2-tuned", "small": "gpt2"}
# The presets take 8,000 steps. A constant channel needs fewer, and a moving one with 16-QAM more.
FULL_STEPS = {"time-invariant-16qam": 4500, "time-varying-16qam": 12_000}
# The shipped models for each link. No GPT-2 is shipped for 16-QAM.
PREDICTIVE = {name: name.removesuffix("-qpsk") for name in LINKS}
SMALL_GPT2 = {
    "time-invariant-qpsk": "gpt2-time-invariant",
    "time-varying-qpsk": "gpt2-time-varying",
}


def main(
    size: str = "shipped",
    links: str = ",".join(LINKS),
    steps: int = 0,
    device: str = "auto",
    smoke: bool = False,
) -> None:
    "`--steps` sets the length of GPT-2's training."
    choice("size", size, ["shipped", *PRESETS])
    known = LINKS if size == "shipped" else LINKS | {"authors": AUTHORS}
    names = [choice("links", name, known) for name in links.split(",")]
    where = pick_device(device)
    weights = [*PREDICTIVE.values(), *SMALL_GPT2.values()] if size == "shipped" else []
    run = Experiment(__file__, smoke, where, weights)
    brief: dict[str, Any] = {"steps": 2, "batch_size": 8, "compile": False} if smoke else {}

    for name in names:
        link = known[name]
        models = {}
        if size in PRESETS:
            usual_steps = FULL_STEPS.get(name) if size == "full" else None
            settings = {"model": PRESETS[size], "steps": steps or usual_steps} | brief
            models["GPT-2"] = trained(link, run.folder / f"gpt2-{name}", where, **settings)
        else:
            if name in SMALL_GPT2:
                models["GPT-2"] = ice.load(SMALL_GPT2[name], where)
            models["Predictive transformer"] = ice.load(PREDICTIVE[name])

        table = compare(models, link, 20 if smoke else TEST_FRAMES)
        run.write(f"paper_{size}_{name}", table)
        means = table.query("context == 'all' and examples.isna()").set_index("receiver")
        print(name, means[["gap", "gap_ci"]], sep="\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
