"""Both transformers and the exact baselines on links with several streams.

    python studies/mimo.py cpu      # 2x2 QPSK, in about two minutes of one core
    python studies/mimo.py sizes    # up to 4,096 joint symbols, and GPT-2; for a GPU

They write results/mimo_cpu.csv and mimo_sizes.csv. Rows with no `examples` are means over all
positions.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
import typer
from support import each_case, provenance, trained

import ice_nb as ice
from ice_nb.checks import choice, pick_device
from ice_nb.experiment.evaluation import references, score
from ice_nb.training.results import Experiment

SMOKE = ["sizes --smoke"]
SMALLEST = "2x2 QPSK, block, 10 dB"
LINKS = {
    SMALLEST: ice.Link(ice.Rayleigh(2, 2), "qpsk", 10),
    "2x2 QPSK, Clarke, 10 dB": ice.Link(ice.Clarke(2, speeds=(1, 3, 5), streams=2), "qpsk", 10),
    "2x2 64-QAM, block, 25 dB": ice.Link(ice.Rayleigh(2, 2), "64qam", 25),
    "4x4 QPSK, block, 10 dB": ice.Link(ice.Rayleigh(4, 4), "qpsk", 10),
}
MANY_SYMBOLS = 256  # A link with more joint symbols is slow to score, and gets fewer frames.


@dataclass(frozen=True)
class Plan:
    "How each link is trained and tested."

    steps: int
    batch_size: int
    gpt2_steps: int  # GPT-2 is trained on the smallest link only, and not at all if this is 0.
    frames: int
    device: torch.device
    folder: Path

    def measure(self, case: str) -> pd.DataFrame:
        "Train on one link, and score the models beside the references."
        link = LINKS[case]
        folder = self.folder / str(list(LINKS).index(case))
        ours = trained(link, folder, self.device, steps=self.steps, batch_size=self.batch_size)
        models = {"Predictive transformer": ours}
        if self.gpt2_steps and case == SMALLEST:
            folder = self.folder / "gpt2"
            models["GPT-2"] = trained(
                link, folder, self.device, model="gpt2", steps=self.gpt2_steps
            )

        each_context = self.frames // len(link.channel.contexts())
        if len(link.constellation) ** link.channel.streams > MANY_SYMBOLS:
            each_context //= 4
        scores = score(references(link) | models, link, each_context)
        table = pd.concat([scores.table(), scores.table(by_position=False)])
        table = table.query("context == 'all'").drop(columns="context")
        origins = [{"receiver": name, **provenance(model)} for name, model in models.items()]
        return table.merge(pd.DataFrame(origins), how="left")


def main(
    part: str,
    steps: int = 2000,
    gpt2_steps: int = 6000,
    frames: int = 6000,
    jobs: int = 1,
    device: str = "auto",
    smoke: bool = False,
) -> None:
    "`--gpt2-steps 0` leaves GPT-2 out."
    cases = list(LINKS)
    if choice("part", part, ["cpu", "sizes"]) == "cpu":
        cases = [SMALLEST]
        device = "cpu"
        gpt2_steps = 0
    where = pick_device(device)
    run = Experiment(__file__, smoke, where, weights=[])
    batch_size = 512 if where.type == "cuda" else 128
    plan = Plan(steps, batch_size, gpt2_steps, frames, where, run.folder)
    if smoke:
        plan = Plan(2, 8, 0, 12, where, run.folder)
    torch.set_num_threads(1)
    run.write(f"mimo_{part}", each_case(plan.measure, cases, jobs))


if __name__ == "__main__":
    typer.run(main)
