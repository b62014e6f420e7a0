"""The slot receiver beside Sionna's, by bit cross-entropy on 5G slots.

    python studies/slots.py cases --jobs 6    # results/slots_{cases,floor}
    python studies/slots.py sweep --jobs 12   # results/slots_sweep

`cases` gives each receiver's distance from the known channel: how much more noise that could
bear and still match the cross-entropy. `sweep` draws links at random, and compares on each.
"""

import math
import random
import time
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import torch
import typer
from support import cases_so_far

import ice_nb as ice
from ice_nb.checks import choice, generator, pick_device
from ice_nb.experiment.coded import crossing, resampling_weights, with_interval
from ice_nb.studies.rivals import PilotReceiver, SlotRival, best_scale, bit_cross_entropy, known
from ice_nb.studies.uplink import UPLINKS, Dmrs, Fading, Simulator, Uplink
from ice_nb.training.results import Experiment

SMOKE = ["cases --smoke", "sweep --smoke"]
SEED = 13  # Of the reported runs. Try changes to the receiver on other seeds
KNOWN = "Known channel"
OURS = "Slot receiver"
LMMSE = "Sionna LMMSE"
CASES = {  # The SNR in dB, and the slots in a batch
    "Two users": (5, 8),
    "Two users, 24 blocks": (5, 32),
    "Narrow": (8, 256),
    "One pilot symbol": (14, 32),
    "Neighbour": (4, 32),
}
GPU_BATCHES = 8  # A GPU takes this many batches at once
FLOOR = "Floor"  # The case of one pilot symbol again, at each of these SNRs
FLOOR_DB = [10, 15, 20, 25, 30, 35, 40]
WIDEST_LMMSE = 52  # Blocks. At 132, the filters of LMMSE take gigabytes
BEHIND_DB = [-0.5, 0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 11, 14, 18]  # Where to interpolate


def ours(simulator: Simulator) -> SlotRival:
    detector = ice.SionnaDetector(simulator.transmitter)
    return lambda sent, snr_db: detector(sent.y(snr_db))


def scores(
    simulator: Simulator, runs: dict, batch: int, batches: int, deadline: float, seed: int
) -> tuple[dict, dict]:
    "For each of `runs`, a receiver and an SNR: each slot's cross-entropy, and the wrong bits."
    entropy = {key: [] for key in runs}
    wrong = dict.fromkeys(runs, 0)
    for number in range(batches):
        sent = simulator.sample(batch, seed=generator(seed, number, device=simulator.device))
        for key, (receiver, snr_db) in runs.items():
            llr = receiver(sent, snr_db)
            entropy[key].append(bit_cross_entropy(llr, sent.coded_bits).cpu())
            wrong[key] += int(((llr > 0) != sent.coded_bits).sum())
        if time.time() > deadline:
            break
    return {key: torch.cat(parts) for key, parts in entropy.items()}, wrong


def distances(simulator: Simulator, receivers: dict, snr_db: float, **size: Any) -> pd.DataFrame:
    "How far each receiver is behind the known channel, with an interval from resampled slots."
    runs = {name: (receiver, snr_db) for name, receiver in receivers.items()}
    runs |= {behind: (receivers[KNOWN], snr_db - behind) for behind in BEHIND_DB}
    entropy, _ = scores(simulator, runs, **size)
    weights = resampling_weights(len(entropy[KNOWN]))
    falling = BEHIND_DB[::-1]
    curve = torch.stack([weights @ entropy[behind] for behind in falling], 1)
    rows = []
    for name in receivers:
        behind = crossing(torch.tensor(falling), curve, (weights @ entropy[name])[:, None])
        row = {"receiver": name, "snr_db": snr_db, "slots": len(entropy[name])}
        row["cross_entropy"] = float(entropy[name].mean())
        rows.append(row | with_interval("behind_db", behind))
    return pd.DataFrame(rows)


def floor(simulator: Simulator, receivers: dict, points: list[int], **size: Any) -> pd.DataFrame:
    "Cross-entropy and bit errors as the noise goes away."
    runs = {(name, point): (receivers[name], point) for name in receivers for point in points}
    entropy, wrong = scores(simulator, runs, **size)
    rows = []
    for (name, snr_db), by_slot in entropy.items():
        rows.append(
            {
                "receiver": name,
                "snr_db": snr_db,
                "slots": len(by_slot),
                "cross_entropy": float(by_slot.mean()),
                "worst_slot": float(by_slot.max()),
                "bits": len(by_slot) * simulator.decoder.n,
                "bit_errors": wrong[name, snr_db],
            }
        )
    return pd.DataFrame(rows)


def measure_case(
    case: str, batches: int, deadline: float, seed: int, device: torch.device, smoke: bool
) -> pd.DataFrame:
    name = "One pilot symbol" if case == FLOOR else case
    snr_db, batch = CASES[name]
    uplink = replace(UPLINKS[name], blocks=1) if smoke else UPLINKS[name]
    if device.type == "cuda":
        batch *= GPU_BATCHES
        batches = math.ceil(batches / GPU_BATCHES)
    if smoke:
        batch = 2
        batches = 1
    size = {"batch": batch, "batches": batches, "deadline": deadline, "seed": seed}
    validation = min(batch, 64)
    simulator = Simulator(uplink, device)
    receivers = {KNOWN: known(simulator), OURS: ours(simulator)}
    receivers["Sionna LS"] = PilotReceiver(simulator, False, validation)
    if uplink.blocks <= WIDEST_LMMSE and not smoke:
        receivers[LMMSE] = PilotReceiver(simulator, True, validation)
    if case == FLOOR:
        points = FLOOR_DB[:1] if smoke else FLOOR_DB
        return floor(simulator, receivers, points, **size)
    return distances(simulator, receivers, snr_db, **size)


# The MCS and its table, and the SNRs on one antenna at which each constellation is of use
MODULATIONS = [(4, 1, -3, 12), (13, 1, 5, 22), (19, 1, 12, 32), (23, 2, 20, 44)]
SWEEP_WORK = 5000  # Antennas x users x blocks squared: the filters of LMMSE grow with this
SWEEP_SLOTS = 48  # At least. Narrow slots are cheap, and get more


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


def measure_link(
    case: str, deadline: float, seed: int, device: torch.device, smoke: bool
) -> pd.DataFrame:
    if time.time() > deadline:
        return pd.DataFrame()
    uplink, snr_db = random_link(int(case), seed)
    slots = max(SWEEP_SLOTS, 1000 // (uplink.blocks * uplink.antennas))
    if smoke:
        uplink = replace(uplink, blocks=1, antennas=len(uplink.users))
        slots = 3
    simulator = Simulator(uplink, device)
    sent = simulator.sample(slots, seed=generator(seed, int(case), device=device))
    exhaustive = simulator.users * simulator.bits_per_symbol <= 8
    bound = known(simulator, None if exhaustive else "linear")(sent, snr_db)
    rival = PilotReceiver(simulator, True, slots // 3)(sent, snr_db)
    llr = ours(simulator)(sent, snr_db)

    score = partial(bit_cross_entropy, bits=sent.coded_bits)
    difference = score(llr) - score(rival)
    entropy = float(score(llr).mean())
    scale, rescaled = best_scale(llr, sent.coded_bits)
    fading = uplink.users[0]
    dmrs = uplink.dmrs
    row = {
        "channel": fading.model,
        "delay_spread_ns": None if fading.model == "UMi" else fading.delay_spread_ns,
        "doppler_hz": fading.doppler_hz,
        "blocks": uplink.blocks,
        "antennas": uplink.antennas,
        "streams": simulator.users,
        "constellation": simulator.constellation,
        "dmrs": f"type {dmrs.kind}, {dmrs.additional + 1} x {dmrs.length}, "
        f"{dmrs.reserved} reserved, ports {' '.join(map(str, dmrs.ports))}",
        "snr_db": snr_db,
        "slots": slots,
        "bit_errors": int(((llr > 0) != sent.coded_bits).sum()),
        "known_detector": "exhaustive" if exhaustive else "linear",
        "known": float(score(bound).mean()),
        "lmmse": float(score(rival).mean()),
        "ours": entropy,
        "difference": float(difference.mean()),
        "difference_ci": 1.96 * float(difference.std()) / math.sqrt(slots),
        "best_scale": scale,
        "rescaling_gain": 1 - rescaled / entropy if entropy > 0 else 0.0,
    }
    return pd.DataFrame([row])


def main(
    part: str,
    batches: int = 16,
    links: int = 96,
    seconds: float = 3600,
    jobs: int = 1,
    seed: int = SEED,
    device: str = "auto",
    smoke: bool = False,
) -> None:
    "Run `--batches` of each of the `cases`, or a `sweep` of `--links`, for at most `--seconds`."
    where = pick_device(device)
    run = Experiment(__file__, smoke, device=where, weights=[])
    settings = {"deadline": time.time() + seconds, "seed": seed, "device": where, "smoke": smoke}
    if choice("part", part, ["cases", "sweep"]) == "sweep":
        numbers = [str(number) for number in range(1 if smoke else links)]
        for table in cases_so_far(partial(measure_link, **settings), numbers, jobs):
            run.write("slots_sweep", table, seed=seed)
        return
    cases = [FLOOR, "Narrow"] if smoke else [FLOOR, *CASES]
    for both in cases_so_far(partial(measure_case, batches=batches, **settings), cases, jobs):
        tables = {
            "slots_cases": both[both.case != FLOOR],
            "slots_floor": both[both.case == FLOOR].assign(case="One pilot symbol"),
        }
        for name, table in tables.items():
            if len(table):
                run.write(name, table.dropna(axis=1, how="all"), seed=seed)


if __name__ == "__main__":
    typer.run(main)
