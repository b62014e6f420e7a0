"""Detection from pilots.

    python studies/detection.py links       # Nine links, beside the classical receivers
    python studies/detection.py troubles    # Frames with faults, beside the plain methods
    python studies/detection.py ablations   # Each mechanism switched off
    python studies/detection.py defined     # The benchmark of DEFINED

Each takes one to four minutes on one core.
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
from ice_nb.signals import bits_of
from ice_nb.studies.faults import Trouble, plain_method
from ice_nb.training.results import Experiment

SMOKE = ["links --smoke", "troubles --smoke", "ablations --smoke", "defined --smoke"]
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


def universal(settings: Settings | None = None) -> ice.Receiver:
    "What `ice.detect` runs on frames."
    return ice.Receiver(FrameDetector(settings), "Universal")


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
        receivers = [best_tracker(link, at, min(frames, 500)), universal()]
        if link.channel.streams == 1:
            receivers.append(ice.baseline("least-squares", link))
        if link.channel is not DRIFTING:  # Which has no Gaussian prior
            receivers += [ice.baseline("cu-post", link), ice.baseline("lmmse", link)]
        for receiver in receivers:
            found = detect(receiver, link, test, at)
            errors = mean_and_ci(wrong(found, test).mean(1), "ser")
            doubt = honesty(found.llr, test.symbols[:, found.positions])
            rows.append({"link": name, "receiver": receiver.name, **errors, **doubt})
    run.write("detection_links", pd.DataFrame(rows), frames=frames)


TROUBLES = {
    "Two zero samples": Trouble("zeros", 2),
    "Zero padding": Trouble("zeros", 42, "64qam", 26),
    "A gap of 20": Trouble("gap", 20, "16qam", 16),
    "A gap of 10": Trouble("gap", 10, "qpsk", 8),
    "A gap in a weak signal": Trouble("gap", 20, "bpsk", 5),
    "A click": Trouble("click", 1),
    "A burst of 6": Trouble("click", 6, "8psk", 14),
    "A burst of 20": Trouble("click", 20, "64qam", 26, length=100),
    "Gain up 12 dB": Trouble("step", 12, "qpsk", 10),
    "Gain up 6 dB": Trouble("step", 6, "8psk", 15),
    "Gain down 10 dB": Trouble("step", -10, "16qam", 20),
    "Repeated data": Trouble("repeat", 0, "16qam"),
    "Repeated weak point": Trouble("repeat", 3, "64qam", 24, length=100),
    "Long and weak": Trouble("none", 0, "qpsk", 6, pilots=32, length=2000),
    "Weak on 8 antennas": Trouble("none", 0, "qpsk", -8, pilots=32, length=200, antennas=8),
    "64 antennas": Trouble("none", 0, "16qam", -3, pilots=4, antennas=64),
    "Equal neighbour": Trouble("neighbour", 0, "16qam", pilots=16, antennas=4),
    "Neighbour 10 dB up": Trouble("neighbour", 10, "qpsk", 15, antennas=2),
    "Neighbour, 4 pilots": Trouble("neighbour", 3, "8psk", 25, pilots=4, length=40, antennas=2),
    "DC offset 10 dB down": Trouble("offset", -10, "16qam", 25, pilots=16),
    "Equal DC offset": Trouble("offset", 0, "64qam", 26, pilots=12, antennas=2),
    "DC offset, 4 pilots": Trouble("offset", -5, "16qam", pilots=4, length=48),
    "Echo of 0.25": Trouble("echo", 0.25, "16qam", 25, pilots=16),
    "Echo of 0.25, in noise": Trouble("echo", 0.25, "16qam", 18, pilots=12),
    "Echo of 0.5": Trouble("echo", 0.5, "qpsk", 15, pilots=32, length=200),
    "Offset of 0.1 cycles": Trouble("turn", 0.1, "16qam"),
}


@app.command()
def troubles(symbols: int = 19_200, smoke: bool = False) -> None:
    """`ice.detect` beside the plain method for each fault, on about this many symbols of each.

    Errors leave out the samples that a fault destroyed. Calibration counts them, since the
    receiver is not told which they are.
    """
    run = Experiment(__file__, smoke, weights=[])
    rows = []
    for name, trouble in list(TROUBLES.items())[: 1 if smoke else None]:
        frames = trouble.sample(2 if smoke else max(symbols // trouble.length, 12), seed=SEED)
        found = ice.detect(frames.y, frames.pilots, trouble.constellation)
        doubt = 1 - found.log_posterior.amax(-1).exp()
        rates = {
            "ser": frames.error_rate(found.symbols),
            "plain_ser": frames.error_rate(plain_method(trouble, frames)),
            "expected_ser": float(doubt[:, frames.scored].mean()),
        }
        scores = honesty(found.llr, frames.symbols)
        rows.append({"case": name, **asdict(trouble), "frames": len(frames.y), **rates, **scores})
    run.write("detection_troubles", pd.DataFrame(rows), seed=SEED)


@dataclass(frozen=True)
class Ablation:
    "How to do without a mechanism, and a case in which that matters."

    case: str
    settings: Settings = Settings()
    options: dict[str, Any] = field(default_factory=dict)  # Of `detect`
    patched: dict[str, Any] = field(default_factory=dict)  # Names in `ice_nb.detection.frames`
    exact: bool = False  # Whether the receiver is CU-Post, with the general beam and smoother


def rules(**changes: Any) -> Settings:
    return Settings(rules=replace(Settings().rules, **changes))


def only(keep: Callable[[BankContext], bool]) -> Settings:
    return Settings(contexts=tuple(filter(keep, CONTEXTS)))


def never_struck(fit: Fit, *_: Any) -> np.ndarray:
    return np.full_like(fit.d, -np.inf)


def all_contexts(course: Course, bank: Bank, effort: Effort) -> np.ndarray:
    chosen = np.zeros((len(course.frames.y), len(bank.q)), bool)
    chosen[:, effort.scouted] = True
    return chosen


ABLATIONS = {
    "Still contexts": Ablation("Rician", only(lambda c: c.kind != "still")),
    "Doppler contexts": Ablation("Fast fading", only(lambda c: c.kind != "doppler")),
    "Wandering contexts": Ablation("Gauss-Markov", only(lambda c: c.kind != "wander")),
    "Turning contexts": Ablation("Offset and phase noise", only(lambda c: not c.turn)),
    "Splitting": Ablation("Fast fading", rules(groups=1)),
    "Averaging within groups": Ablation("Weak, with one pilot", rules(near=0)),
    "Merging": Ablation("Phase noise, late pilots", rules(same=0)),
    "Hindsight": Ablation("Gauss-Markov", options={"causal": True}),
    "The noise in hindsight": Ablation("Short frames", patched={"hindsight.NOISE_LEAK": 1}),
    "Tempering": Ablation("Weak, with one pilot", Settings(temper=1)),
    "The wide search": Ablation("Fast fading", Settings(sure=1)),
    "The first look": Ablation("Clean capture", Settings(first_look=False)),
    "Scouts": Ablation("Clean capture", patched={"search.worth_searching": all_contexts}),
    "Pieces": Ablation("Long capture", Settings(pieces=False)),
    "Combining antennas": Ablation("Phase noise, 16 antennas", Settings(combine=False)),
    "Strays": Ablation("A gap of 20", rules(stray=1e-12, stay=0, gap=0)),
    "The chance of a gap": Ablation("A gap in a weak signal", rules(gap=0)),
    "Struck symbols": Ablation("Small clicks", patched={"search.log_struck": never_struck}),
    "Restarts at pilots": Ablation("Bursts end to end", rules(restart=1e-30)),
    "Steps of the gain": Ablation("Gain down 10 dB", rules(rescale=0)),
    "The second opinion": Ablation("A burst of 20", Settings(second_opinion=False)),
    "Habits": Ablation("Repeated weak point", rules(habit=0)),
    "Cleaning": Ablation("Echo of 0.25", Settings(cleanings=0)),
    "Whitening": Ablation("Equal neighbour", patched={"cleaning.MOST_NEIGHBOURS": 0}),
    "Whitening alone": Ablation("Neighbour, 4 pilots", patched={"cleaning.FEW_PILOTS": ()}),
    "Turning back": Ablation("Offset of 0.1 cycles", patched={"cleaning.STEADY": 2}),
    "The pilots' say": Ablation("Neighbour 10 dB up", Settings(pilots_decide=False)),
    "CU-Post's beam": Ablation("One pilot, 64-QAM", options={"beam": 1}, exact=True),
    "CU-Post's smoother": Ablation("One pilot, 64-QAM", options={"causal": True}, exact=True),
    "CU-Post's hedge": Ablation(
        "Two streams", patched={"predictors.Predictor.hedge": 0.0}, exact=True
    ),
}


def ablation_links() -> dict[str, tuple[ice.Link, list[int], int]]:
    "Each case's link, pilot positions and number of frames."
    known = list(LINKS.values())
    capture = ice.FrequencyOffset(ice.Clarke(3, speeds=0.7))
    turning = ice.Link(ice.PhaseNoise(ice.Rayleigh(16), 3), "16qam", 5, 64)
    slipping = ice.Link(ice.PhaseNoise(ice.LineOfSight(1), 5), "8psk", 13, 48)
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
        "Long capture": (ice.Link(capture, "16qam", 17, 4000), [0, 1, *range(20, 4000, 20)], 1),
        "Small clicks": (still, [0, 1, 2, 3], 200),
        "Bursts end to end": (still, [0, 1, 20, 21], 200),
    }


class Case(NamedTuple):
    link: ice.Link | None
    y: Tensor
    pilots: Tensor
    constellation: Any
    at: list[int] | None
    sent: Tensor


def draw_case(name: str, share: float) -> Case:
    "This `share` of the case's frames."
    if name in TROUBLES:
        trouble = TROUBLES[name]
        some = trouble.sample(max(1, int(share * 8000 / trouble.length)), seed=SEED + 1)
        return Case(None, some.y, some.pilots, trouble.constellation, None, some.symbols)
    link, at, count = ablation_links()[name]
    frames = link.sample(max(1, int(share * count)), seed=generator(0, 5))
    y = frames.y.clone()
    if name == "Small clicks":  # As strong as the signal
        y[:, 10::10] += normal(generator(0, 6), *y[:, 10::10].shape)
    if name == "Bursts end to end":  # The second half has a channel of its own
        y[:, 20:] = 1j * y[:, 20:].flip(-1)
    data = [n for n in range(link.length) if n not in at]
    return Case(link, y, frames.x[:, at], link.constellation, at, frames.symbols[:, data])


def measured(case: Case, change: Ablation) -> dict[str, float]:
    "Errors and bit cross-entropy, and the work: steps in turn, and the paths that they update."
    receiver = universal(change.settings)
    if change.exact and case.link:
        receiver = ice.baseline("cu-post", case.link)
    sizes = []
    absorb = Paths.absorb

    def counted(paths: Paths, *arguments: Any) -> None:
        sizes.append(paths.state.numbers[0].size)
        absorb(paths, *arguments)

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
        for name, value in (change.patched | {"paths.Paths.absorb": counted}).items():
            stack.enter_context(patch(f"ice_nb.detection.frames.{name}", value))
        found = receiver.detect(case.y, case.pilots, case.constellation, case.at, **change.options)
    bits = bits_of(case.sent, found.llr.shape[-1]).float()
    return {
        "ser": float((found.symbols != case.sent).float().mean()),
        "bit_cross_entropy": float(bit_cross_entropy(found.llr, bits)),
        "steps": len(sizes),
        "updates": sum(sizes),
    }


@app.command()
def ablations(smoke: bool = False) -> None:
    """Each mechanism of detection switched off, on a case in which it matters."""
    run = Experiment(__file__, smoke, weights=[])
    whole: dict[tuple[str, bool], dict[str, float]] = {}
    rows = []
    for mechanism, change in list(ABLATIONS.items())[-1 if smoke else 0 :]:
        case = draw_case(change.case, 0.01 if smoke else 1)
        key = (change.case, change.exact)
        if key not in whole:
            whole[key] = measured(case, Ablation(change.case, exact=change.exact))
        without = {f"{name}_without": value for name, value in measured(case, change).items()}
        rows.append({"mechanism": mechanism, "case": change.case, **whole[key], **without})
    run.write("detection_ablations", pd.DataFrame(rows))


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
    receivers = {"Predictive transformer": trained, "Universal": universal(), "CU-Post": exact}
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
