"""The slot receiver and its rivals, by bit cross-entropy on 5G slots.

    python studies/slots.py cases             # results/slots_cases: the slot receiver alone
    python studies/slots.py --rivals cases    # results/slots_cases_rivals: all the others

`cases` runs five links at their working points, `floor` one of them as the noise goes away, and
`sweep` links drawn at random. Both runs of a part meet the same slots, so a change to the slot
receiver needs only the first again. A stopped run resumes.

A row is the mean over a group of slots. The page pairs the groups of the two tables, and
`energy` shows it that they hold the same samples.
"""

import math
import random
from dataclasses import replace
from functools import partial

import pandas as pd
import torch
import typer
from support import each_case, remembered

import ice_nb as ice
from ice_nb.checks import choice, generator, pick_device
from ice_nb.studies.data_aided import contestants
from ice_nb.studies.rivals import SlotRival, best_scale, bit_cross_entropy
from ice_nb.studies.uplink import UPLINKS, Dmrs, Fading, Simulator, Transmission, Uplink
from ice_nb.training.results import Experiment

SMOKE = ["cases --smoke", "--rivals cases --smoke", "sweep --smoke"]
SEED = 13  # Of the reported runs. Try changes to the receiver on other seeds
KNOWN = "Known channel"
OURS = "Slot receiver"
GROUPS = 16
CASES = {  # The SNR in dB, and the slots in a group
    "Two users": (5, 1),
    "Two users, 24 blocks": (5, 4),
    "Narrow": (8, 48),
    "One pilot symbol": (14, 8),
    "Neighbour": (4, 8),
}
FLOOR_DB = [10, 20, 30, 40]
FLOOR_GROUP = 4
BEHIND_DB = [-0.25, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 11, 14, 18]  # The known channel's curve


# The MCS and its table, and the SNRs on one antenna at which each constellation is of use
MODULATIONS = [(4, 1, -3, 12), (13, 1, 5, 22), (19, 1, 12, 32), (23, 2, 20, 44)]
SWEEP_WORK = 5000  # Antennas x users x blocks squared: the filters of LMMSE grow with this


def random_dmrs(rng: random.Random, users: int) -> Dmrs:
    kind = rng.choice([1, 2])
    length = rng.choice([1, 1, 1, 2])
    additional = rng.choice([0, 1, 1, 2, 3] if length == 1 else [0, 1])
    reserved = rng.randint(1 if users <= 2 else 2, kind + 1)
    ports = rng.sample(range(2 * reserved), users)  # Each group has two cover codes.
    return Dmrs(kind, length, additional, reserved, tuple(ports))


def random_link(number: int, seed: int) -> tuple[Uplink, float]:
    "Link `number` of the sweep, and its SNR."
    rng = random.Random(1000 * seed + number)
    family = ["TDL", "CDL", "UMi"][number % 3]
    users = rng.choice([1, 1, 1, 2, 2, 3, 4])
    fewest = max(users, 2) if family == "UMi" else users
    antennas = rng.choice([count for count in (1, 2, 4, 8, 16) if count >= fewest])
    widths = [1, 2, 3, 5, 8, 11, 18, 25, 32, 48]
    blocks = rng.choice([b for b in widths if antennas * users * b**2 <= SWEEP_WORK][-6:])
    model = family if family == "UMi" else f"{family}-{rng.choice('ABCDE')}"
    fading = Fading(model, rng.choice([20, 60, 150, 400, 800]), rng.choice([5, 70, 250, 600, 1000]))
    mcs, table, low, high = rng.choice(MODULATIONS)
    array_gain_db = 10 * math.log10(antennas - users + 1)
    snr_db = min(max(round(rng.uniform(low, high) - array_gain_db), -5), 40)
    return Uplink((fading,) * users, blocks, antennas, mcs, table, random_dmrs(rng, users)), snr_db


def link_of(part: str, case: str, seed: int) -> tuple[Uplink, float, int]:
    "The uplink of one case, its SNR, and the slots in a group."
    if part == "cases":
        return UPLINKS[case], *CASES[case]
    if part == "floor":
        return UPLINKS["One pilot symbol"], float(case), FLOOR_GROUP
    uplink, snr_db = random_link(int(case), seed)
    return (
        uplink,
        snr_db,
        max(2, 48 // (uplink.blocks * uplink.antennas)),
    )  # Narrow slots are cheap.


def described(simulator: Simulator) -> str:
    uplink = simulator.uplink
    fading = uplink.users[0]
    spread = "" if fading.model == "UMi" else f" of {fading.delay_spread_ns} ns"
    return (
        f"{fading.model}{spread} at {fading.doppler_hz} Hz, {uplink.blocks} blocks, "
        f"{simulator.users} × {2**simulator.bits_per_symbol}-QAM on {uplink.antennas}, "
        f"pilots in {(uplink.dmrs.additional + 1) * uplink.dmrs.length} of 14"
    )


def scores(
    name: str, receive: SlotRival, sent: Transmission, snr_db: float, rescale: bool = False
) -> pd.DataFrame:
    "One receiver's rows."
    llr = receive(sent, snr_db)
    bits = sent.coded_bits
    columns = {
        "cross_entropy": bit_cross_entropy(llr, bits),
        "bit_error_rate": ((llr > 0) != bits).float(),
        "energy": sent.y(snr_db).abs().square(),
    }
    if rescale:  # The rivals have had their best factor, from validation slots.
        columns["rescaled"] = bit_cross_entropy(best_scale(llr, bits)[0] * llr, bits)
    means = {key: value.reshape(GROUPS, -1).mean(1).cpu() for key, value in columns.items()}
    return pd.DataFrame({"receiver": name, "snr_db": snr_db, "group": range(GROUPS), **means})


def measure(
    part: str, rivals: bool, seed: int, device: torch.device, smoke: bool, case: str
) -> pd.DataFrame:
    uplink, snr_db, group = link_of(part, case, seed)
    if smoke:
        uplink = replace(uplink, blocks=1)
        group = 1
    simulator = Simulator(uplink, device)
    number = int(case) if part == "sweep" else 0
    sent = simulator.sample(GROUPS * group, seed=generator(seed, number, device=device))
    if not rivals:
        detector = ice.SionnaDetector(simulator.transmitter)
        table = scores(
            OURS, lambda sent, snr_db: detector(sent.y(snr_db)), sent, snr_db, rescale=True
        )
        size = {"slots": len(sent.bits), "bits": sent.coded_bits.numel()}
        return table.assign(**size, link=described(simulator) if part == "sweep" else None)

    receivers = contestants(simulator, validation=min(6 * group, 96))
    if part == "sweep":
        del receivers["Sionna LS"]
    table = pd.concat(scores(name, receive, sent, snr_db) for name, receive in receivers.items())
    worst = table.groupby("receiver").cross_entropy.mean().max()
    for behind in BEHIND_DB if part == "cases" else []:
        noisier = scores(KNOWN, receivers[KNOWN], sent, snr_db - behind)
        table = pd.concat([table, noisier])
        if noisier.cross_entropy.mean() > 1.2 * worst:  # Enough to spare for the intervals
            break
    return table


def main(
    part: str,
    rivals: bool = False,
    links: int = 48,
    jobs: int = 1,
    seed: int = SEED,
    device: str = "auto",
    smoke: bool = False,
) -> None:
    "Run the `cases`, the `floor`, or a `sweep` of `--links`."
    parts = {"cases": list(CASES), "floor": FLOOR_DB, "sweep": range(links)}
    cases = [str(case) for case in parts[choice("part", part, list(parts))]]
    where = pick_device(device)
    run = Experiment(__file__, smoke, device=where)
    work = partial(remembered, partial(measure, part, rivals, seed, where, smoke), run.folder)
    table = each_case(work, cases[-1:] if smoke else cases, jobs).dropna(axis=1, how="all")
    run.write(f"slots_{part}_rivals" if rivals else f"slots_{part}", table, seed=seed)


if __name__ == "__main__":
    typer.run(main)
