"""The coded benchmark: the 5G transport blocks that each receiver loses, around one in ten.

    python studies/coded.py             # results/coded: the slot receiver alone
    python studies/coded.py --rivals    # results/coded_rivals: all the others

Both runs meet the same slots, so a change to the slot receiver needs only the first again. The
tables list the lost blocks by number, and the page pairs them. A stopped run resumes.

Each receiver climbs a ladder of Eb/N0 with the same draws of noise, scaled. A block that has been
decoded is taken to stay decoded as the noise falls, so only the slots with a loss go up a rung.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

import pandas as pd
import torch
import typer
from support import each_case, remembered

import ice_nb as ice
from ice_nb.checks import generator, pick_device
from ice_nb.experiment.coded import Count, Counts, Job, count_errors
from ice_nb.studies.data_aided import contestants
from ice_nb.studies.rivals import SlotRival, decoder_feedback, known
from ice_nb.studies.uplink import UPLINKS, Simulator, Transmission
from ice_nb.training.results import Experiment

SMOKE = ["--smoke", "--rivals --smoke"]
SEED = 16  # Of the reported runs. Try changes to the receiver on other seeds
PASSES = 3
RUNGS = 8
BATCH = 64  # Slots at a time
VALIDATION = 16  # Slots on which the rivals are tuned,
EVERY_DB = 3  # at SNRs this far apart
OURS = "Slot receiver"
LOOP = "Slot receiver, decoder in the loop"
KNOWN_LOOP = "Known channel, decoder in the loop"
LMMSE = "Sionna LMMSE"


@dataclass(frozen=True)
class Ladder:
    start_db: float  # Where about one block in five is lost
    step_db: float

    def points(self) -> list[float]:
        return [self.start_db + self.step_db * rung for rung in range(RUNGS)]


# The ladder of most receivers, and those of the receivers that are far from the rest
LADDERS = {
    "Two users, 24 blocks": (
        Ladder(1.25, 0.25),
        {LMMSE: Ladder(1.75, 0.25), LOOP: Ladder(0, 0.25), KNOWN_LOOP: Ladder(0, 0.25)},
    ),
    "Neighbour": (Ladder(1.5, 0.5), {LMMSE: Ladder(11.5, 0.5)}),
    "One pilot symbol": (Ladder(7.5, 0.5), {LMMSE: Ladder(12, 4)}),
    "Narrow": (Ladder(5.5, 0.5), {}),
}


def ours(simulator: Simulator, passes: int) -> SlotRival:
    detector = ice.SionnaDetector(simulator.transmitter, passes=passes)
    detector.feedback = decoder_feedback(simulator)
    return lambda sent, snr_db: detector(sent.y(snr_db))


def receivers_of(simulator: Simulator, rivals: bool) -> dict[str, SlotRival]:
    "The decoder joins the loop only where there are users for it to tell apart."
    if rivals:
        receivers = contestants(simulator, VALIDATION, EVERY_DB)
        del receivers["Sionna LS"]
        loop = {KNOWN_LOOP: known(simulator, PASSES)}
    else:
        receivers = {OURS: ours(simulator, 1)}
        loop = {LOOP: ours(simulator, PASSES)}
    return receivers | loop if simulator.users > 1 else receivers


def measure(rivals: bool, blocks: int, seed: int, device: torch.device, case: str) -> pd.DataFrame:
    simulator = Simulator(UPLINKS[case], device)
    usual, apart = LADDERS[case]
    receivers = receivers_of(simulator, rivals)
    size = min(BATCH, math.ceil(blocks / simulator.users))
    lost_so_far: dict[tuple[str, int], torch.Tensor] = {}  # A batch meets the rungs in rising order

    @lru_cache(1)
    def slots(number: int) -> Transmission:
        return simulator.sample(size, seed=generator(seed, number, device=device))

    def count(name: str, batch: tuple[float, int]) -> torch.Tensor:
        ebno_db, number = batch
        every = torch.ones(size, simulator.users, dtype=torch.bool, device=device)
        lost = lost_so_far.setdefault((name, number), every)
        waiting = lost.any(1)
        if waiting.any():
            sent = slots(number)[waiting]
            llr = receivers[name](sent, simulator.snr_db(ebno_db))
            lost[waiting] &= simulator.wrong_bits(llr, sent) > 0
        return lost.flatten().clone()

    def unfinished(counts: Counts) -> list[Job]:
        jobs = [(point, name) for name in receivers for point in apart.get(name, usual).points()]
        return [job for job in jobs if counts[job[1]].get(job[0], Count()).blocks < blocks]

    rows = []
    for name, points in count_errors(list(receivers), lambda *at: at, count, unfinished).items():
        for ebno_db, counted in points.items():
            row = {"receiver": name, "ebno_db": ebno_db, "blocks": counted.blocks}
            rows.append(row | {"lost": str(counted.wrong.nonzero().flatten().tolist())})
    energy = float(slots(0).y(0).abs().square().mean())  # Shows that two runs met the same slots
    return pd.DataFrame(rows).assign(users=simulator.users, energy=energy)


def main(
    rivals: bool = False,
    blocks: int = 1536,  # Over a hundred are lost at the rung below one in ten
    jobs: int = 1,
    seed: int = SEED,
    device: str = "auto",
    smoke: bool = False,
) -> None:
    "Send `--blocks` transport blocks on each link. The page needs both runs to have as many."
    where = pick_device(device)
    run = Experiment(__file__, smoke, device=where)
    cases = ["Narrow"] if smoke else list(LADDERS)
    work = partial(measure, rivals, 4 if smoke else blocks, seed, where)
    table = each_case(partial(remembered, work, run.folder), cases, jobs)
    run.write("coded_rivals" if rivals else "coded", table, seed=seed, passes=PASSES)


if __name__ == "__main__":
    typer.run(main)
