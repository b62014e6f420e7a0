"""The coded benchmark: 5G transport blocks, and the Eb/N0 at which each receiver loses one in ten.

    python studies/coded.py             # Several streams: results/coded_*
    python studies/coded.py --single    # One stream: results/coded_single_*
    python studies/coded.py --wide      # Two users on 132 blocks: results/coded_wide_*

Each receiver climbs a ladder of Eb/N0 until two rungs enclose 10%, and then stays on those two.
The tables hold the rates, the crossings, and a comparison of Sionna's detectors. A CPU runs
fewer receivers than a GPU does, and takes 10 to 30 minutes of one core for each command.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import pandas as pd
import torch
import typer
from support import cases_so_far

import ice_nb as ice
from ice_nb.checks import generator, pick_device
from ice_nb.experiment.coded import Tally, binomial_interval
from ice_nb.studies.ldpc import quick_decoding
from ice_nb.studies.rivals import (
    DETECTORS,
    EP_ITERATIONS,
    OUR_EP,
    PilotReceiver,
    SlotRival,
    best_scale,
    known,
)
from ice_nb.studies.uplink import UPLINKS, Simulator, Transmission
from ice_nb.training.results import Experiment

TARGET = 0.1  # The block error rate at which receivers are compared
SEED = 16  # Of the reported run. Try changes to the receiver on other seeds
PASSES = 3
KNOWN = "Known channel"
OURS = "Slot receiver"
LOOP = "Slot receiver, decoder in the loop"
KNOWN_LOOP = "Known channel, decoder in the loop"
LMMSE = "Sionna LMMSE"
LS = "Sionna LS, linear"
LINEAR, K_BEST, EP = (f"{LMMSE}, {detector}" for detector in ("linear", "K-best", "EP"))
FINE_DB = 4  # The ladder's steps are small for this far above its start
HIGHEST_DB = 40


@dataclass(frozen=True)
class Plan:
    start_db: float  # The first rung, near the known channel's crossing
    step_db: float  # Small enough that the rung above the crossing still loses blocks often
    batch: int  # Slots at a time on a CPU
    receivers: tuple[str, ...]  # Besides the slot receiver
    on_gpu: tuple[str, ...] = ()  # Those that are too slow for a CPU
    far_step_db: int = 1
    lmmse_start_db: int | None = None  # A later first rung, since each needs its own tuning

    def ladder(self) -> list[float]:
        reach = round(FINE_DB / self.step_db)
        fine = [self.start_db + self.step_db * rung for rung in range(-reach, reach + 1)]
        far = range(HIGHEST_DB, int(fine[-1]), -self.far_step_db)
        return fine + sorted(far)


GPU_BATCHES = 8  # A GPU takes this many batches at once
PLANS = {
    "Two users, 24 blocks": Plan(2, 0.25, 32, (KNOWN, LOOP, KNOWN_LOOP, K_BEST, EP, LS), (LINEAR,)),
    # There are too many tuples to list, so the reference is whichever detector does best.
    "Four streams": Plan(
        3,
        0.5,
        16,
        (f"{KNOWN}, {OUR_EP}", f"{KNOWN}, EP", EP),
        (f"{KNOWN}, K-best", LOOP, KNOWN_LOOP, LINEAR, K_BEST, LS),
    ),
    "Neighbour": Plan(3, 1, 64, (KNOWN, LINEAR), (LOOP, LS), lmmse_start_db=13),
    "One pilot symbol": Plan(
        8, 1, 64, (KNOWN, LINEAR), (LOOP, LS), far_step_db=5, lmmse_start_db=15
    ),
    "Narrow": Plan(7, 1, 128, (KNOWN, LINEAR, LS), (LOOP,)),
    # At 132 blocks, the filters of LMMSE take gigabytes.
    "Two users": Plan(1.5, 0.25, 16, (KNOWN, LOOP, LS), (KNOWN_LOOP,)),
}
TABLES = {
    "coded": ["Two users, 24 blocks", "Four streams"],
    "coded_single": ["Neighbour", "One pilot symbol", "Narrow"],
    "coded_wide": ["Two users"],
}


def ours(simulator: Simulator, passes: int) -> SlotRival:
    detector = ice.SionnaDetector(simulator.transmitter, passes=passes)
    return lambda sent, snr_db: detector(sent.y(snr_db))


def tuned(receive: Callable[[str], SlotRival], detector: str, sent: Transmission) -> SlotRival:
    "At each SNR, with the factor on its LLRs, and EP's iterations, that do best on `sent`."
    options = [receive(name) for name in (EP_ITERATIONS if detector == "EP" else [detector])]

    @cache
    def best(snr_db: float) -> tuple[SlotRival, float]:
        found = {run: best_scale(run(sent, snr_db), sent.coded_bits) for run in options}
        run = min(found, key=lambda run: found[run][1])
        return run, found[run][0]

    def scaled(slots: Transmission, snr_db: float) -> torch.Tensor:
        run, scale = best(snr_db)
        return scale * run(slots, snr_db)

    return scaled


def contestants(simulator: Simulator, plan: Plan) -> dict[str, SlotRival]:
    "The receivers of this plan."
    slots = min(plan.batch, 32)
    validation = simulator.sample(slots, seed=generator(0, 3, device=simulator.device))

    @cache
    def estimator(family: str) -> Callable[[str], SlotRival]:
        if family == KNOWN:
            return partial(known, simulator)
        return PilotReceiver(simulator, family == LMMSE, slots).unscaled

    def receiver(name: str) -> SlotRival:
        if name in (OURS, LOOP):
            return ours(simulator, PASSES if name == LOOP else 1)
        if name == KNOWN:
            return known(simulator)
        if name == KNOWN_LOOP:
            return known(simulator, OUR_EP, PASSES)
        family, detector = name.split(", ")
        return tuned(estimator(family), detector, validation)

    return {name: receiver(name) for name in (OURS, *plan.receivers)}


def detector_scores(simulator: Simulator, ebno_db: float, seed: int) -> pd.DataFrame:
    "Each detector's cross-entropy behind LMMSE. It needs far fewer slots than block errors do."
    sent = simulator.sample(12, seed=generator(seed, 0, 1, device=simulator.device))
    rival = PilotReceiver(simulator, True, 16)
    rows = []
    for detector in DETECTORS:
        llr = rival.unscaled(detector)(sent, simulator.snr_db(ebno_db))
        _, entropy = best_scale(llr, sent.coded_bits)
        rows.append({"detector": detector, "cross_entropy": entropy})
    return pd.DataFrame(rows).assign(ebno_db=ebno_db, slots=len(sent.bits))


def is_reference(name: str) -> bool:
    "Whether this is the known channel in one pass, with any detector."
    return name.startswith(KNOWN) and name != KNOWN_LOOP


def rungs(name: str, counts: dict[float, torch.Tensor], plan: Plan) -> list[float]:
    "Where to send a receiver next: one new rung, or the two that enclose the target, or none."
    ladder = plan.ladder()
    if not counts:
        return [plan.lmmse_start_db if name == LINEAR and plan.lmmse_start_db else plan.start_db]
    good = [point for point, wrong in counts.items() if (wrong > 0).float().mean() <= TARGET]
    if not good:
        # A receiver that never gets there counts its errors on the top rung.
        return [min((point for point in ladder if point > max(counts)), default=HIGHEST_DB)]
    upper = min(good)
    below = [point for point in ladder if point < upper]
    if not below:
        return []
    return [below[-1], upper] if below[-1] in counts else [below[-1]]


def flanks(counts: dict[float, torch.Tensor], pair: list[float], plan: Plan) -> list[float]:
    "The next rung beyond one whose interval holds the target: the crossing may lie out there."
    if len(pair) < 2:
        return []
    ladder = plan.ladder()
    found = []
    for point, outwards in zip(pair, (-1, 1), strict=True):
        low, high = binomial_interval(int(counts[point].count_nonzero()), len(counts[point]))
        beyond = ladder.index(point) + outwards
        if not (low < TARGET < high and 0 <= beyond < len(ladder)):
            continue
        # It matters only to the ends of the interval, so a third of the blocks will do.
        if 3 * len(counts.get(ladder[beyond], ())) < len(counts[point]):
            found.append(ladder[beyond])
    return found


def unfinished(tally: Tally, plan: Plan, errors: int, close_errors: int) -> list[tuple[float, str]]:
    "The points, and the receivers, that need another batch."
    wanted = {name: rungs(name, counts, plan) for name, counts in tally.wrong.items()}

    def short(name: str, point: float, enough: int) -> bool:
        counts = tally.wrong[name]
        return point in wanted[name] and (
            point not in counts or counts[point].count_nonzero() < enough
        )

    # The closest receivers stop together, so that their margins come from the same blocks.
    close = [name for name in wanted if name == OURS or is_reference(name)]
    jobs = []
    for name, points in wanted.items():
        group, enough = (close, close_errors) if name in close else ([name], errors)
        for point in points:
            if any(short(member, point, enough) for member in group):
                jobs.append((point, name))
        jobs += [(point, name) for point in flanks(tally.wrong[name], points, plan)]
    return jobs


def count(
    simulator: Simulator, plan: Plan, errors: int, close_errors: int, deadline: float, seed: int
) -> Tally:
    "Send batches, always to the point that has had fewest, until all are finished or time is up."
    receivers = contestants(simulator, plan)
    tally = Tally(simulator.decoder.tb_size, {name: {} for name in receivers}, simulator.users)

    @lru_cache(2)
    def batch(number: int) -> Transmission:
        return simulator.sample(plan.batch, seed=generator(seed, number, device=simulator.device))

    def batches_sent(point: float, name: str) -> int:
        return len(tally.wrong[name].get(point, ())) // (plan.batch * simulator.users)

    while True:
        jobs = unfinished(tally, plan, errors, close_errors)
        if not jobs or time.time() > deadline:
            return tally
        number, point, name = min((batches_sent(*job), *job) for job in jobs)
        sent = batch(number)
        llr = receivers[name](sent, simulator.snr_db(point))
        wrong = simulator.wrong_bits(llr, sent).flatten().cpu()
        earlier = tally.wrong[name].get(point, wrong[:0])
        wrong = tally.wrong[name][point] = torch.cat([earlier, wrong])
        if number % 8 == 0:
            print(f"{name} at {point} dB: {wrong.count_nonzero()} of {len(wrong)}", flush=True)


def measure(
    case: str,
    errors: int,
    close_errors: int,
    deadline: float,
    seed: int,
    device: torch.device,
    smoke: bool,
) -> pd.DataFrame:
    "One uplink's rates and crossings, told apart by the column `table`."
    uplink = UPLINKS[case]
    plan = PLANS[case]
    if device.type == "cuda":
        plan = replace(plan, batch=GPU_BATCHES * plan.batch, receivers=plan.receivers + plan.on_gpu)
    if smoke:
        uplink = replace(uplink, blocks=1)
        plan = Plan(0, 4, 4, (KNOWN, LOOP, LS))
    simulator = Simulator(uplink, device)
    with quick_decoding():
        tally = count(simulator, plan, errors, close_errors, deadline, seed)
    tally.wrong = {name: counts for name, counts in tally.wrong.items() if counts}
    told = [name for name in tally.wrong if is_reference(name)]
    if not told:
        return pd.DataFrame()
    needs = tally.required(told[0]).set_index("receiver").ebno_db
    reference = needs[told].fillna(HIGHEST_DB).idxmin()
    required = tally.required(reference).assign(reference=reference, table="required")
    # Margins over our receiver get their own paired intervals.
    if OURS in tally.wrong:
        over_ours = tally.required(OURS).filter(like="margin")
        required = required.join(
            over_ours.rename(columns=lambda c: c.replace("margin", "over_ours"))
        )
    tables = [tally.table().assign(table="rates"), required]
    if EP in tally.wrong and time.time() < deadline:
        point = rungs(EP, tally.wrong[EP], plan) or [plan.start_db]
        tables.append(detector_scores(simulator, point[0], seed).assign(table="detectors"))
    return pd.concat(tables)


def main(
    single: bool = False,
    wide: bool = False,
    errors: int = 100,
    close_errors: int = 100,
    seconds: float = math.inf,
    jobs: int = 1,
    seed: int = SEED,
    device: str = "auto",
    smoke: bool = False,
) -> None:
    """Count `--errors` lost blocks on either side of 10%, or stop after `--seconds` in all.

    The known channel and the slot receiver, whose margin is smallest, count `--close-errors`.
    """
    where = pick_device(device)
    run = Experiment(__file__, smoke, device=where, weights=[])
    prefix = "coded_wide" if wide else "coded_single" if single else "coded"
    cases = TABLES[prefix]
    if smoke:
        cases = ["Narrow"]
        errors = close_errors = 0
    work = partial(
        measure,
        errors=errors,
        close_errors=close_errors,
        deadline=time.time() + seconds,
        seed=seed,
        device=where,
        smoke=smoke,
    )
    for both in cases_so_far(work, cases, jobs):
        for name, table in both.groupby("table"):
            table = table.drop(columns="table").dropna(axis=1, how="all")
            run.write(f"{prefix}_{name}", table, seed=seed, passes=PASSES)


if __name__ == "__main__":
    typer.run(main)
