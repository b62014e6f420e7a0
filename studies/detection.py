"""Detection from pilots.

    python studies/detection.py links       # Nine links, beside the classical receivers
    python studies/detection.py faults      # Frames with faults, beside the textbook receivers
    python studies/detection.py random      # Random faults and mistakes, with one to four streams
    python studies/detection.py ablations   # Each mechanism switched off
    python studies/detection.py defined     # The benchmark of DEFINED

Each takes one to five minutes on one core.
"""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import typer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bit_cross_entropy

import ice_nb as ice
from ice_nb.checks import generator, pick_device
from ice_nb.detection.frames.contexts import CONTEXTS, Bank, BankContext
from ice_nb.detection.frames.detector import FrameDetector
from ice_nb.detection.frames.paths import Paths
from ice_nb.detection.frames.scores import Fit
from ice_nb.detection.frames.search import Course, Effort, Settings
from ice_nb.detection.result import Detection
from ice_nb.links.channels import normal
from ice_nb.links.link import Frames
from ice_nb.receivers.inputs import PilotsDoNotFit
from ice_nb.signals import as_constellation, bits_of
from ice_nb.studies.faults import MISTAKES, READABLE, Fault, Faulty, textbook
from ice_nb.training.results import Experiment

SMOKE = [
    "links --smoke",
    "faults --smoke",
    "random --smoke",
    "ablations --smoke",
    "defined --smoke",
]
app = typer.Typer()

DEFINED = ice.Link(ice.Rayleigh(1), "64qam", 25, length=32, name="defined")
SLOW = ice.Clarke(2, speeds=(5, 17, 30), carrier_hz=3.5e9, symbol_seconds=35.7e-6)
DRIFTING = ice.PhaseNoise(ice.FrequencyOffset(ice.Rayleigh(2), (-0.01, 0.01)), 2)
LINKS = {  # Each with its pilots' positions
    "Block Rayleigh, 1 antenna, QPSK, 10 dB, 1 pilot in 32": (
        ice.Link(ice.Rayleigh(1), "qpsk", 10, 32),
        [0],
    ),
    "Block Rayleigh, 1 antenna, 64-QAM, 25 dB, 1 pilot in 32": (DEFINED, [0]),
    "Rician, 4 antennas, 8-PSK, 3 dB, 2 pilots in 24": (
        ice.Link(ice.Rician(4), "8psk", 3, 24),
        [0, 1],
    ),
    "Time-varying scenario, QPSK, 10 dB, 3 pilots in 15": (
        ice.scenario("time-varying", snr_db=10),
        [0, 7, 14],
    ),
    "Gauss-Markov 0.99, 2 antennas, 16-QAM, 15 dB, 2 pilots in 32": (
        ice.Link(ice.GaussMarkov(2, 0.99), "16qam", 15, 32),
        [0, 16],
    ),
    "Slow Clarke, 2 antennas, 16-QAM, 6 dB, 4 pilots in 28": (
        ice.Link(SLOW, "16qam", 6, 28),
        [2, 11, 16, 25],
    ),
    "Slow Clarke, 2 antennas, 16-QAM, 10 dB, 1 pilot in 28": (ice.Link(SLOW, "16qam", 10, 28), [2]),
    "Offset and phase noise, 2 antennas, 16-QAM, 15 dB, 6 pilots in 96": (
        ice.Link(DRIFTING, "16qam", 15, 96),
        [0, 1, 2, 32, 64, 95],
    ),
    "Block Rayleigh, 2 streams, QPSK, 10 dB, 3 pilots in 20": (
        ice.Link(ice.Rayleigh(2, 2), "qpsk", 10, 20),
        [0, 1, 2],
    ),
}
SURE_LLR = 7
SEED = 100  # Of the frames with faults


def detect(
    receiver: ice.Receiver, link: ice.Link, frames: Frames, at: list[int], **options: Any
) -> Detection:
    with warnings.catch_warnings():  # Random pilots sometimes fail to tell two streams apart
        warnings.simplefilter("ignore", UserWarning)
        options["streams"] = link.channel.streams
        return receiver.detect(frames.y, frames.x[:, at], link.constellation, at, **options)


def wrong(found: Detection, frames: Frames) -> Tensor:
    return (found.symbols != frames.symbols[:, found.positions]).float()


def mean_and_ci(values: Tensor, name: str) -> dict[str, float]:
    half_width = 1.96 * values.std() / len(values) ** 0.5
    return {name: float(values.mean()), f"{name}_ci": float(half_width)}


def honesty(llr: Tensor, symbols: Tensor) -> dict[str, float]:
    "The bit cross-entropy, what rescaling would save, and the share of sure bits that are wrong."
    bits = bits_of(symbols, llr.shape[-1]).float()
    each = bit_cross_entropy(llr, bits, reduction="none").mean((1, 2))
    scales = torch.logspace(-2, 1, 151)
    best = torch.stack([bit_cross_entropy(llr * float(scale), bits) for scale in scales]).min(0)
    sure = llr.abs() > SURE_LLR
    return {
        **mean_and_ci(each, "bit_cross_entropy"),
        "best_scale": float(scales[int(best.indices)]),
        "rescaling_saves": max(0.0, float(1 - best.values / each.mean())),
        "sure_and_wrong": float((((llr > 0) != bits) & sure).sum() / sure.sum().clamp_min(1)),
    }


def kalman_bank(settings: Settings | None = None) -> ice.Receiver:
    "What `ice.detect` runs on frames."
    return ice.Receiver(FrameDetector(settings), "ice.detect")


def best_tracker(link: ice.Link, at: list[int], frames: int) -> ice.Receiver:
    "The tracker whose forgetting factor makes the fewest errors on separate frames."
    tuning = link.sample(frames, seed=generator(0, 4))
    factors = (0.1, 0.3, 0.5, 0.65, 0.8, 0.9, 0.95, 1)
    trackers = [ice.baseline("tracker", link, forgetting=factor) for factor in factors]
    return min(trackers, key=lambda one: wrong(detect(one, link, tuning, at), tuning).mean())


@app.command()
def links(frames: int = 800, smoke: bool = False) -> None:
    """Symbol error rate, bit cross-entropy and calibration."""
    run = Experiment(__file__, smoke, weights=[])
    frames = 3 if smoke else frames
    rows = []
    for name, (link, at) in list(LINKS.items())[-1 if smoke else 0 :]:
        test = link.sample(frames, seed=generator(0, 3))
        receivers = [best_tracker(link, at, min(frames, 500)), kalman_bank()]
        if link.channel.streams == 1:
            receivers.append(ice.baseline("least-squares", link))
        if link.channel is not DRIFTING:  # Which has no Gaussian prior
            receivers += [ice.baseline("cu-post", link), ice.baseline("lmmse", link)]
        for receiver in receivers:
            found = detect(receiver, link, test, at)
            errors = mean_and_ci(wrong(found, test).mean(1), "ser")
            doubt = honesty(found.llr, test.symbols[:, found.positions])
            flagged = {} if found.fits is None else {"flagged": int((~found.fits).sum())}
            rows.append({"link": name, "receiver": receiver.name, **errors, **doubt, **flagged})
    run.write("detection_links", pd.DataFrame(rows), frames=frames)


FAULTS = {
    "Two zero samples": Fault("zeros", 2),
    "Zero padding": Fault("zeros", 42, "64qam", 26),
    "A gap of 20": Fault("gap", 20, "16qam", 16),
    "A gap of 10": Fault("gap", 10, "qpsk", 8),
    "A gap in a weak signal": Fault("gap", 20, "bpsk", 5),
    "An impulse": Fault("impulse", 1),
    "A burst of 6": Fault("impulse", 6, "8psk", 14),
    "A burst of 20": Fault("impulse", 20, "64qam", 26, length=100),
    "Gain up 12 dB": Fault("step", 12, "qpsk", 10),
    "Gain up 6 dB": Fault("step", 6, "8psk", 15),
    "Gain down 10 dB": Fault("step", -10, "16qam", 20),
    "Repeated data": Fault("repeat", 0, "16qam"),
    "Repeated weak point": Fault("repeat", 3, "64qam", 24, length=100),
    "Long and weak": Fault("none", 0, "qpsk", 6, pilots=32, length=2000),
    "Weak on 8 antennas": Fault("none", 0, "qpsk", -8, pilots=32, length=200, antennas=8),
    "64 antennas": Fault("none", 0, "16qam", -3, pilots=4, antennas=64),
    "Equal neighbour": Fault("neighbour", 0, "16qam", pilots=16, antennas=4),
    "Neighbour 10 dB up": Fault("neighbour", 10, "qpsk", 15, antennas=2),
    "Neighbour, 4 pilots": Fault("neighbour", 3, "8psk", 25, pilots=4, length=40, antennas=2),
    "DC offset 10 dB down": Fault("offset", -10, "16qam", 25, pilots=16),
    "Equal DC offset": Fault("offset", 0, "64qam", 26, pilots=12, antennas=2),
    "DC offset, 4 pilots": Fault("offset", -5, "16qam", pilots=4, length=48),
    "Echo of 0.25": Fault("echo", 0.25, "16qam", 25, pilots=16),
    "Echo of 0.25, in noise": Fault("echo", 0.25, "16qam", 18, pilots=12),
    "Echo of 0.5": Fault("echo", 0.5, "qpsk", 15, pilots=32, length=200),
    "Offset of 0.1 cycles": Fault("turn", 0.1, "16qam"),
    "Pilots 3 dB up": Fault("boost", 3, "16qam", 18, length=96, spacing=12),
    "BPSK neighbour, 4 pilots": Fault("neighbour", 10, "bpsk", 15, pilots=4, antennas=2),
    "Two streams, an impulse": Fault("impulse", 1, "qpsk", 15, antennas=2, streams=2),
    "Two streams, a neighbour": Fault("neighbour", 0, "qpsk", 15, 12, antennas=4, streams=2),
    "Four streams, an echo": Fault("echo", 0.25, "qpsk", 15, 24, antennas=6, streams=4),
}


def detect_faulty(fault: Fault, frames: Faulty) -> Detection:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        arguments = (frames.y, frames.pilots, fault.constellation, fault.positions)
        return ice.detect(*arguments, streams=fault.streams)


@app.command()
def faults(symbols: int = 12_800, smoke: bool = False) -> None:
    """`ice.detect` beside the textbook receivers, on about this many symbols of each fault.

    Errors leave out the samples that a fault destroyed. Calibration counts them, since the
    receiver is not told which they are.
    """
    run = Experiment(__file__, smoke, weights=[])
    rows = []
    for name, fault in list(FAULTS.items())[: 1 if smoke else None]:
        count = max(symbols // (fault.length * fault.streams), 12)
        frames = fault.sample(2 if smoke else count, seed=SEED)
        found = detect_faulty(fault, frames)
        ours, refitted = map(frames.errors, (found.symbols, textbook(fault, frames, refit=True)))
        doubt = 1 - found.log_posterior.amax(-1).exp()
        rates = {
            "ser": float(ours.mean()),
            "plain_ser": float(frames.errors(textbook(fault, frames)).mean()),
            "refitted_ser": float(refitted.mean()),
            **mean_and_ci(ours - refitted, "excess"),
            "expected_ser": float(doubt[:, frames.scored].mean()),
        }
        scores = honesty(found.llr, frames.symbols)
        rows.append({"case": name, **asdict(fault), "frames": len(frames.y), **rates, **scores})
    run.write("detection_faults", pd.DataFrame(rows), seed=SEED)


# The SNR at which one antenna makes about one error in a hundred
NEEDED_DB = {"bpsk": 4, "qpsk": 8, "8psk": 13, "16qam": 16, "64qam": 22, "256qam": 28}
SIZES = {  # The range of each kind's size; whole numbers are drawn where the ends are
    "zeros": (1, 20),
    "gap": (1, 20),
    "impulse": (1, 10),
    "step": (-12.0, 12.0),
    "offset": (-20.0, 0.0),
    "neighbour": (-10.0, 10.0),
    "echo": (0.05, 0.4),
    "turn": (-0.05, 0.05),
    "boost": (-3.0, 6.0),
    "late": (1, 1),
}


def random_fault(kind: str, seed: int) -> Fault:
    "A link of one to four streams and up to 256 tuples, with this kind of fault."
    rng = np.random.default_rng([seed, (READABLE + MISTAKES).index(kind)])
    streams = 1 + seed % 4
    names = [name for name in NEEDED_DB if len(as_constellation(name)) ** streams <= 256]
    name, other = rng.choice(names, 2, replace=False).tolist()
    low, high = SIZES.get(kind, (0, 0))
    size = rng.uniform(low, high) if isinstance(low, float) else int(rng.integers(low, high + 1))
    snr_db = max(NEEDED_DB[name], NEEDED_DB[other] * (kind == "other")) + rng.uniform(3, 12)
    pilots = int(rng.choice([8, 12])) + 4 * (streams - 1)
    return Fault(
        kind,
        as_constellation(other).bits if kind == "other" else size,
        name,
        snr_db,
        pilots,
        length=128,
        antennas=streams + int(rng.integers(3)) + (kind == "neighbour"),
        streams=streams,
        spacing=int(rng.choice([1, 128 // pilots])),
    )


def outcomes(fault: Fault, count: int, seed: int) -> dict[str, float]:
    "Frames flagged, and sure and wrong; and error rates, in which a flagged frame is all wrong."
    frames = fault.sample(count, seed)
    plain = float(frames.errors(textbook(fault, frames)).mean())
    try:
        found = detect_faulty(fault, frames)
    except PilotsDoNotFit:
        return {"frames": count, "flagged": count, "sure_and_wrong": 0, "ser": 1, "plain": plain}
    assert found.fits is not None
    errors = (found.symbols != frames.symbols).float().mean(1)
    return {
        "frames": count,
        "flagged": int((~found.fits).sum()),
        "sure_and_wrong": int((found.fits & (errors > 2 * found.expected_errors + 0.05)).sum()),
        "ser": float(torch.where(found.fits, frames.errors(found.symbols), 1).mean()),
        "plain": plain,
    }


@app.command()
def random(links: int = 12, frames: int = 12, first: int = SEED, smoke: bool = False) -> None:
    """This many random links with each kind of fault, and 25 times the frames on clean ones."""
    run = Experiment(__file__, smoke, weights=[])
    rows = []
    for kind in ("none",) if smoke else READABLE + MISTAKES:
        for seed in range(first, first + (1 if smoke else links)):
            fault = random_fault(kind, seed)
            count = 2 if smoke else frames * (25 if kind == "none" else 1)
            rows.append({**asdict(fault), "seed": seed, **outcomes(fault, count, seed)})
    run.write("detection_random", pd.DataFrame(rows), seed=first)


@dataclass(frozen=True)
class Ablation:
    "How to do without a mechanism, and a case in which that matters."

    case: str
    settings: Settings = Settings()
    options: dict[str, Any] = field(default_factory=dict)  # Of `detect`
    patched: dict[str, Any] = field(default_factory=dict)  # Names in `ice_nb.detection`
    exact: bool = False  # Whether the receiver is CU-Post, with the general beam and smoother
    share: float = 0.3  # Of the case's frames that show the saving. A rare one needs more


def rules(**changes: Any) -> Settings:
    return Settings(rules=replace(Settings().rules, **changes))


def only(keep: Callable[[BankContext], bool]) -> Settings:
    return Settings(contexts=tuple(filter(keep, CONTEXTS)))


def no_impulse(fit: Fit, *_: Any) -> np.ndarray:
    return np.full_like(fit.d, -np.inf)


def all_contexts(course: Course, bank: Bank, effort: Effort) -> np.ndarray:
    chosen = np.zeros((len(course.frames.y), len(bank.q)), bool)
    chosen[:, effort.scouted] = True
    return chosen


ABLATIONS = {
    "Still contexts": Ablation("Rician", only(lambda c: c.kind != "still")),
    "Doppler contexts": Ablation("Fast fading", only(lambda c: c.kind != "doppler")),
    "Wandering contexts": Ablation("Gauss-Markov", only(lambda c: c.kind != "wander")),
    "Turning contexts": Ablation("Offset and phase noise", only(lambda c: not c.turn), share=1),
    "Splitting": Ablation("Fast fading", rules(groups=1)),
    "Averaging within groups": Ablation("Weak, with one pilot", rules(near=0), share=0.7),
    "Merging": Ablation("Phase noise, late pilots", rules(same=0), share=0.7),
    "Smoothing": Ablation("Gauss-Markov", options={"causal": True}),
    "Smoothing the noise": Ablation("Short frames", patched={"frames.paths.NOISE_LEAK": 1}),
    "Tempering": Ablation("Weak, with one pilot", Settings(temper=1), share=3),
    "The wide search": Ablation("Fast fading", Settings(sure=1)),
    "The first look": Ablation("Clean capture", Settings(first_look=False)),
    "Scouts": Ablation("Clean capture", patched={"frames.search.worth_searching": all_contexts}),
    "Pieces": Ablation("Long capture", Settings(pieces=False)),
    "Combining antennas": Ablation("Phase noise, 16 antennas", Settings(combine=False), share=2),
    "Outliers": Ablation("A gap of 20", rules(outlier=1e-12, stay=0, gap=0)),
    "The chance of a gap": Ablation("A gap in a weak signal", rules(gap=0)),
    "Symbols under an impulse": Ablation(
        "Small impulses", patched={"frames.search.log_impulse": no_impulse}
    ),
    "Restarts at pilots": Ablation("Bursts end to end", rules(restart=1e-30)),
    "Steps of the gain": Ablation("Gain down 10 dB", rules(rescale=0)),
    "The second opinion": Ablation("A burst of 20", Settings(second_opinion=False), share=0.7),
    "The adaptive symbol prior": Ablation("Repeated weak point", rules(repeat=0)),
    "Cleaning": Ablation("Echo of 0.25", Settings(cleanings=0)),
    "Whitening": Ablation("Equal neighbour", patched={"frames.cleaning.MOST_NEIGHBOURS": 0}),
    "Whitening alone": Ablation(
        "Neighbour, 4 pilots", patched={"frames.cleaning.FEW_PILOTS": ()}, share=2.5
    ),
    "Turning back": Ablation("Offset of 0.1 cycles", patched={"frames.cleaning.STEADY": 2}),
    "The pilots' veto of a filter": Ablation("Neighbour 10 dB up", Settings(pilot_veto=False)),
    "Reading the neighbour too": Ablation("BPSK neighbour, 4 pilots", Settings(cancel=False)),
    "The whole frame's offset": Ablation("Weak tone", Settings(steady_turn=False)),
    "Mending a boost": Ablation("Pilots 3 dB up", patched={"frames.mistakes.BOOST_PRICE": np.inf}),
    "CU-Post's beam": Ablation("One pilot, 64-QAM", options={"beam": 1}, exact=True, share=0.7),
    "CU-Post's smoother": Ablation("One pilot, 64-QAM", options={"causal": True}, exact=True),
    "CU-Post's hedge": Ablation(
        "Two streams", patched={"sequential.predictors.Predictor.hedge": 0.0}, exact=True, share=2
    ),
}


def ablation_links() -> dict[str, tuple[ice.Link, list[int], int]]:
    "Each case's link, pilot positions and number of frames."
    known = list(LINKS.values())
    capture = ice.FrequencyOffset(ice.Clarke(3, speeds=0.7))
    turning = ice.Link(ice.PhaseNoise(ice.Rayleigh(16), 3), "16qam", 5, 64)
    slipping = ice.Link(ice.PhaseNoise(ice.LineOfSight(1), 5), "8psk", 13, 48)
    tone = ice.Link(ice.FrequencyOffset(ice.LineOfSight(1), 0.002), "qpsk", -3, 672)
    still = ice.Link(ice.Rayleigh(2), "qpsk", 20, 40)
    return {
        "One pilot, 64-QAM": (*known[1], 400),
        "Rician": (*known[2], 400),
        "Fast fading": (*known[3], 800),
        "Gauss-Markov": (*known[4], 500),
        "Weak, with one pilot": (*known[6], 800),
        "Offset and phase noise": (*known[7], 200),
        "Two streams": (*known[8], 1500),
        "Phase noise, late pilots": (slipping, [0, 45, 46, 47], 1200),
        "Short frames": (ice.Link(ice.LineOfSight(1), "qpsk", 8, 12), [0, 11], 1000),
        "Phase noise, 16 antennas": (turning, [0, 1, 32], 100),
        "Clean capture": (ice.Link(capture, "16qam", 17, 40), [0, 1, 20], 300),
        "Long capture": (ice.Link(capture, "qpsk", 25, 2500), [0, 1, *range(20, 2500, 20)], 2),
        "Weak tone": (tone, list(range(3, 672, 7)), 16),
        "Small impulses": (still, [0, 1, 2, 3], 200),
        "Bursts end to end": (still, [0, 1, 20, 21], 200),
    }


class Case(NamedTuple):
    link: ice.Link | None
    y: Tensor
    pilots: Tensor
    constellation: Any
    at: list[int]
    sent: Tensor


def draw_case(name: str, share: float, seed: int) -> Case:
    "This `share` of the case's frames."
    if name in FAULTS:
        fault = FAULTS[name]
        some = fault.sample(max(2, int(share * 8000 / fault.length)), seed=seed)
        at = fault.positions.tolist()
        return Case(None, some.y, some.pilots, fault.constellation, at, some.symbols)
    link, at, count = ablation_links()[name]
    frames = link.sample(max(2, int(share * count)), seed=seed)
    y = frames.y.clone()
    if name == "Small impulses":  # As strong as the signal
        y[:, 10::10] += normal(generator(seed, 6), *y[:, 10::10].shape)
    if name == "Bursts end to end":  # The second half has a channel of its own
        y[:, 20:] = 1j * y[:, 20:].flip(-1)
    data = [n for n in range(link.length) if n not in at]
    return Case(link, y, frames.x[:, at], link.constellation, at, frames.symbols[:, data])


def draw_seeds(name: str, share: float, seeds: range) -> Case:
    "As one batch, with equal parts from each seed."
    cases = [draw_case(name, share / len(seeds), seed) for seed in seeds]
    joined = {f: torch.cat([getattr(case, f) for case in cases]) for f in ("y", "pilots", "sent")}
    return cases[0]._replace(**joined)


class Measured(NamedTuple):
    entropy: Tensor  # Of a bit, in each frame
    steps: int  # Taken in turn
    updates: int  # Of paths


def measured(case: Case, change: Ablation) -> Measured:
    "The bit cross-entropy, and the work that it took."
    receiver = kalman_bank(change.settings)
    if change.exact and case.link:
        receiver = ice.baseline("cu-post", case.link)
    sizes = []
    absorb = Paths.absorb

    def counted(paths: Paths, *arguments: Any) -> None:
        sizes.append(paths.state.numbers[0].size)
        absorb(paths, *arguments)

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
        stack.enter_context(patch("ice_nb.receivers.receiver.check_fit"))  # Score refusals too
        for name, value in (change.patched | {"frames.paths.Paths.absorb": counted}).items():
            stack.enter_context(patch(f"ice_nb.detection.{name}", value))
        options = {"streams": case.link.channel.streams if case.link else 1, **change.options}
        found = receiver.detect(case.y, case.pilots, case.constellation, case.at, **options)
    bits = bits_of(case.sent, found.llr.shape[-1]).float()
    entropy = bit_cross_entropy(found.llr, bits, reduction="none").mean((1, 2))
    return Measured(entropy, len(sizes), sum(sizes))


def compared(whole: Measured, without: Measured) -> dict[str, float]:
    "What a mechanism saves, from the paired differences on the same frames."
    return {
        "bit_cross_entropy": float(whole.entropy.mean()),
        **mean_and_ci(without.entropy - whole.entropy, "saves"),
        "steps_without": without.steps / max(whole.steps, 1),
        "updates_without": without.updates / max(whole.updates, 1),
    }


@app.command()
def ablations(smoke: bool = False) -> None:
    """Each mechanism of detection switched off, on a case in which it matters."""
    run = Experiment(__file__, smoke, weights=[])
    whole: dict[tuple[str, bool, int], Measured] = {}
    rows = []
    for mechanism, change in list(ABLATIONS.items())[-1 if smoke else 0 :]:
        case = draw_seeds(change.case, 0.01 if smoke else change.share, range(SEED, SEED + 3))
        key = (change.case, change.exact, len(case.y))
        if key not in whole:
            whole[key] = measured(case, Ablation(change.case, exact=change.exact))
        saving = compared(whole[key], measured(case, change))
        rows.append({"mechanism": mechanism, "case": change.case, "frames": len(case.y), **saving})
    run.write("detection_ablations", pd.DataFrame(rows), seed=SEED)


@app.command()
def defined(frames: int = 2000, device: str = "cpu", smoke: bool = False) -> None:
    """Symbol error rate by position, with causal decisions and with the whole frame."""
    where = pick_device(device)
    run = Experiment(__file__, smoke, device=where, weights=[])
    brief: dict[str, Any] = {"steps": 2, "batch_size": 4} if smoke else {}
    trained = ice.train(DEFINED, run.folder / "model", device=where, progress=False, **brief)
    test = DEFINED.sample(3 if smoke else frames, seed=generator(0, 3, device=where))
    exact = ice.baseline("cu-post", DEFINED)
    errors = {}
    receivers = {"Predictive transformer": trained, "ice.detect": kalman_bank(), "CU-Post": exact}
    for name, receiver in receivers.items():
        for mode in ("causal", "whole frame"):
            found = detect(receiver, DEFINED, test, [0], causal=mode == "causal")
            errors[name, mode] = wrong(found, test)
    greedy = detect(exact, DEFINED, test, [0], causal=True, beam=1)
    errors["CU-Post, greedy", "causal"] = wrong(greedy, test)
    told = ice.known_channel_log_posterior(test.y, test.h, "64qam", test.noise_var[:, None])
    for mode in ("causal", "whole frame"):
        errors["Known channel", mode] = (told.argmax(-1) != test.symbols)[:, 1:].float()

    spans = {str(n): slice(n - 1, n) for n in range(1, 32)}
    spans |= {"last five": slice(-5, None), "all": slice(None)}
    rows = []
    for (name, mode), each in errors.items():
        for label, span in spans.items():
            rate = mean_and_ci(each[:, span].mean(1), "ser")
            rows.append({"receiver": name, "mode": mode, "position": label, **rate})
    model = {key: trained.info[key] for key in ("parameters", "step", "seconds", "hardware")}
    run.write("defined", pd.DataFrame(rows), frames=len(test.y), model=model)


if __name__ == "__main__":
    app()
