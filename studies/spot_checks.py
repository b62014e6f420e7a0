"""Small seeded runs of what the stored tables rest on. They tell when a table is stale.

    python studies/spot_checks.py "python studies/sat.py" [MODEL...]

prints, as JSON, the checks of a command and of the shipped models that it loads.
nbs/training/results.ipynb says how they are used. To change a check is to make stale every table
that stores it, so add a new one instead.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache, partial
from typing import Any

import numpy as np
import torch

import ice_nb as ice
from ice_nb.checks import choice

Outputs = Iterator[Any]  # Arrays or numbers. The mean size of each is stored.


def surprise(log_posterior: torch.Tensor, symbols: torch.Tensor) -> torch.Tensor:
    "The log-probability of each symbol that was sent. Its mean size is the cross-entropy."
    return log_posterior.gather(-1, symbols[..., None])


def links() -> Outputs:
    "The channels of frames, and their faults."
    gains = ice.Link(ice.Clarke(2)).sample(8, seed=0).h
    channels = [ice.scenario(name).channel for name in ("time-invariant", "time-varying")]
    channels += [ice.GaussMarkov(2), ice.Rician(2), ice.Measured(gains)]
    channels += [ice.PhaseNoise(ice.FrequencyOffset(ice.Rayleigh(2)))]
    for channel in channels:
        frames = ice.Link(channel, "16qam", (0, 20)).sample(8, seed=0)
        yield frames.y
        yield frames.h[:, 1:] + frames.h[:, :-1]


def converters() -> Outputs:
    from ice_nb.experiment.evaluation import references

    link = ice.Link(ice.Quantized(ice.Rayleigh(2)), "qpsk", 10)
    yield link.sample(8, seed=0).y
    yield ice.evaluate(references(link), link, 8).cross_entropy.tolist()


def baselines() -> Outputs:
    "The paper's baselines, as `evaluate` scores them."
    for scenario in ("time-invariant", "time-varying"):
        link = ice.scenario(scenario)
        for name in ("cu-post", "cu-post-h-mmse", "cu-post-h-lmmse"):
            yield ice.evaluate({name: ice.baseline(name, link)}, link, 8).cross_entropy.tolist()


def mixture() -> Outputs:
    "The mixture fitted to measured gains, alone and with a network."
    from ice_nb.receivers.mixture import WithMixture, fit_mixture

    link = ice.Link(ice.Measured(ice.Link(ice.Clarke(2), length=4).sample(64, seed=0).h), "qpsk", 8)
    network = ice.load("universal").model
    network.mixture = fit_mixture(link, filters=8)
    for model in (network.mixture, WithMixture(network)):
        yield ice.evaluate(ice.Receiver(model, "Mixture"), link, 8).cross_entropy.tolist()


def detected(receiver: Any, link: ice.Link, impulse: float = 0) -> Outputs:
    "What `receiver.detect` makes of frames that start with eight pilots."
    frames = link.sample(8, seed=0)
    frames.y[:, -2] += impulse
    options = {"streams": link.channel.streams} if receiver is ice else {}
    found = receiver.detect(frames.y, frames.x[:, :8], link.constellation, **options)
    yield surprise(found.log_posterior, frames.symbols[:, 8:])
    yield found.llr


def classical() -> Outputs:
    link = ice.Link(ice.Clarke(2, speeds=2), "qpsk", 8, 24)
    for name in ("least-squares", "lmmse", "tracker"):
        yield from detected(ice.baseline(name, link), link)


def frames() -> Outputs:
    "`ice.detect` on frames."
    turning = ice.FrequencyOffset(ice.Clarke(2, speeds=1))
    yield from detected(ice, ice.Link(turning, "16qam", 12, 32))
    yield from detected(ice, ice.Link(ice.Rayleigh(1), "qpsk", 6, 32), impulse=10)


def frames_of_streams() -> Outputs:
    yield from detected(ice, ice.Link(ice.Clarke(2, speeds=1, streams=2), "qpsk", 8, 24))


def slots() -> Outputs:
    "`ice.detect` on slots: one stream, two, and one with a neighbour."
    for streams, neighbour in [(1, None), (2, None), (1, ice.Multipath(2))]:
        link = ice.Link(ice.Multipath(2, streams=streams), "16qam", 12)
        grid = ice.comb_grid(24, streams=streams)
        sent = link.sample_slots(2, grid, seed=0, neighbour=neighbour)
        found = ice.detect(sent.y, grid, "16qam")
        yield found.llr
        yield torch.nn.functional.softplus((1 - 2 * sent.bits) * found.llr)


def cancelling() -> Outputs:
    "`ice.detect` on slots that an amplifier, an oscillator and a mixer have distorted."
    radio = ice.IQImbalance(ice.PhaseNoise(ice.Amplifier(ice.Multipath(2), 4), 6))
    sent = ice.Link(radio, "16qam", 18).sample_slots(2, ice.comb_grid(72), seed=0)
    yield ice.detect(sent.y, sent.grid, "16qam").llr


def second_thoughts() -> Outputs:
    "`ice.detect` on slots that it must read again."
    from ice_nb.studies.slot_faults import SlotFault, random_fault

    for kind, size in [("turn", 0.3), ("hop", 7), ("silence", 3)]:
        sent, _ = SlotFault(kind, size, subcarriers=48).sample(1, seed=0)
        yield ice.detect(sent.y, sent.grid, "16qam").llr
    sent, _ = random_fault("timing", 62).sample(2, seed=62)  # The first cut is a symbol off
    yield ice.detect(sent.y, sent.grid, sent.constellation).llr


def slot_baselines() -> Outputs:
    link = ice.Link(ice.Multipath(2), "16qam", 12)
    sent = link.sample_slots(2, ice.comb_grid(24), seed=0)
    for name in ("least-squares", "lmmse"):
        yield ice.baseline(name, link).detect(sent.y, sent.grid, "16qam").llr


def shipped(name: str) -> Outputs:
    "A shipped model of frames, with the earlier symbols known."
    scenario = "time-invariant" if "time-invariant" in name else "time-varying"
    link = ice.scenario(scenario, "16qam" if "16qam" in name else "qpsk")
    receiver = ice.load(name, "cpu")
    sent = link.sample(8, seed=0)
    found = receiver.log_posterior(sent.y, sent.x, link.constellation)
    yield surprise(found, sent.symbols)
    yield found.diff(dim=-1)  # Models near Bayes differ too little in their cross-entropy.


def slot_model() -> Outputs:
    "The shipped slot model."
    link = ice.Link(ice.Multipath(2), "16qam", 12)
    sent = link.sample_slots(2, ice.comb_grid(24), seed=0)
    yield ice.load("slots", "cpu").alone().detect(sent.y, sent.grid, "16qam").llr


def slot_training() -> Outputs:
    "The slot model after one step on its own simulator."
    link = ice.Link(ice.Multipath(2), "16qam", 12)
    settings = {"steps": 1, "batch_size": 4000, "device": "cpu", "progress": False}
    with tempfile.TemporaryDirectory() as folder:
        receiver = ice.train(link, folder, "slots", **settings)
    sent = link.sample_slots(2, ice.comb_grid(24), seed=0)
    yield receiver.alone().detect(sent.y, sent.grid, "16qam").llr


def universal_detect() -> Outputs:
    "The shipped universal model, from pilots alone."
    yield from detected(ice.load("universal", "cpu"), ice.scenario("time-varying"))


def trained(model: str) -> Outputs:
    "A preset after a few steps, too few for rounding errors to grow."
    link = ice.scenario("time-varying")
    settings = {"steps": 3, "batch_size": 8, "device": "cpu", "progress": False}
    with tempfile.TemporaryDirectory() as folder:
        receiver = ice.train(link, folder, model, **settings)
    sent = link.sample(8, seed=0)
    yield surprise(receiver.log_posterior(sent.y, sent.x, "qpsk"), sent.symbols)


def uplink() -> Outputs:
    "The 5G simulator with its decoder, and the receivers that ours meets there."
    from ice_nb.studies.rivals import PilotReceiver, known
    from ice_nb.studies.uplink import UPLINKS, Simulator

    simulator = Simulator(UPLINKS["Narrow"])
    sent = simulator.sample(2, seed=0)
    yield sent.y(8)
    yield known(simulator)(sent, 8)
    yield PilotReceiver(simulator, True, 2)(sent, 8)


def packets() -> Outputs:
    "Finding an 802.11 packet in noise, and the textbook's reading of it."
    from ice_nb.experiment.wifi import TEXTBOOK, bursts
    from ice_nb.links.wifi import Mode, Packet, waveform, with_checksum

    rng = np.random.default_rng(0)
    samples = np.pad(waveform(Packet(Mode(4, "1/2"), with_checksum(rng.bytes(60)))), 200)
    noise = rng.normal(size=(len(samples), 2)) @ [1, 1j]
    for burst in bursts(samples + 0.1 * samples.std() * noise):
        yield TEXTBOOK.detect(burst.y, burst.grid, burst.constellation).llr


def finding() -> Outputs:
    "Slots that are sent sample by sample, and found again in noise."
    grid = ice.comb_grid(72)
    link = ice.Link(ice.Waveform(ice.Multipath(2)), "qpsk", 3)
    samples = link.sample_slots(4, grid, seed=0).samples
    assert samples is not None
    found = ice.Ofdm(128, 9, 72, 3.84e6).find(samples.flatten(0, 1), grid, progress=False)
    yield found.match


def single_layer() -> Outputs:
    from ice_nb.theory.sat import train_sat

    link = ice.Link(ice.Rayleigh(2), "qpsk", 0)
    with tempfile.TemporaryDirectory() as folder:
        receiver = train_sat(link, folder, 20, 3, 8, device="cpu", progress=False)
    sent = link.sample(8, seed=0)
    yield receiver.log_posterior(sent.y, sent.x, "qpsk").exp().square()


def regression() -> Outputs:
    "The correlated prompts, their theory and the reduced model."
    from ice_nb import correlated

    problem = correlated.Regression(8, 64, correlated.exponential(1), "correlated")
    yield correlated.theory(problem, 256, 32).error
    yield correlated.bayes_floor(problem)
    yield correlated.risk(problem, correlated.train_reduced(problem, 256, 32))


def attention() -> Outputs:
    "Attention on correlated prompts, after a few steps."
    from ice_nb import correlated

    problem = correlated.Regression(4, 16, correlated.exponential(3), "correlated")
    settings = {"width": 8, "prompts": 16, "steps": 3, "device": "cpu", "progress": False}
    for model in ("linear", "softmax-mlp"):
        with tempfile.TemporaryDirectory() as folder:
            found = correlated.train_attention(problem, model, run_dir=folder, **settings)
        yield found.scores.error.tolist()


SIMPLE = [links, converters, baselines, classical, frames, frames_of_streams, slots]
SIMPLE += [cancelling, second_thoughts, slot_baselines, slot_model, slot_training]
SIMPLE += [universal_detect, mixture]
SIMPLE += [uplink, packets, finding, single_layer, regression, attention]
MODELS = ["time-invariant", "time-varying", "time-invariant-16qam", "time-varying-16qam"]
MODELS += ["gpt2-time-invariant", "gpt2-time-varying", "universal"]
CHECKS: dict[str, Callable[[], Outputs]] = {
    **{check.__name__: check for check in SIMPLE},
    **{name: partial(shipped, name) for name in MODELS},
    **{f"training {name}": partial(trained, name) for name in ("predictive", "gpt2", "scale-free")},
}

FRAMES = ["links", "baselines"]
PAPER = [*FRAMES, "training gpt2"]
BOTH_MODELS = [*PAPER, "training predictive"]
# By how a command starts; the longest match counts. Any other command rests on every check.
RESTS_ON = {
    "studies/ablations.py": PAPER,
    "studies/bursts.py": ["baselines", "classical", "frames"],
    "studies/coded.py": ["slots", "uplink"],
    "studies/coded.py --rivals": ["uplink"],
    "studies/correlated_attention.py": ["regression", "attention"],
    "studies/correlated_depth.py": ["attention"],
    "studies/correlated_effective.py": ["regression"],
    "studies/correlated_fading.py": FRAMES,
    "studies/correlated_probes.py": ["regression"],
    "studies/correlated_reduced.py": ["regression"],
    "studies/detection.py": [
        *FRAMES,
        "classical",
        "frames",
        "frames_of_streams",
        "training predictive",
    ],
    "studies/doubt.py": ["slots", "second_thoughts", "slot_baselines"],
    "studies/hardware.py": ["slots", "cancelling"],
    "studies/hardware.py coded": ["slots", "cancelling", "slot_baselines"],
    "studies/hardware.py real": ["slots", "cancelling", "packets"],
    "studies/impairments.py": [*FRAMES, "converters", "training predictive"],
    "studies/impairments.py --limit": ["links", "converters"],
    "studies/ingredients.py": [*BOTH_MODELS, "training scale-free"],
    "studies/learned.py": FRAMES,
    "studies/learned.py --gpt2": PAPER,
    "studies/mimo.py": BOTH_MODELS,
    "studies/packets.py": ["slots", "packets"],
    "studies/packets.py --rivals": ["packets"],
    "studies/paper.py": PAPER,
    "studies/paper.py --size shipped": FRAMES,
    "studies/pilot_share.py": ["slots", "slot_model", "slot_baselines"],
    "studies/real_grids.py": ["slots", "slot_baselines"],
    "studies/recordings.py": ["finding", "packets", "slots"],
    "studies/recordings.py found": ["finding"],
    "studies/sat.py": ["single_layer"],
    "studies/ship.py": BOTH_MODELS,
    "studies/fine_tuning.py": ["packets", "slots", "slot_model"],
    "studies/slot_model.py": ["slot_model", "uplink"],
    "studies/slot_model.py default": ["slot_training", "uplink"],
    "studies/slot_model.py parts": ["slot_training"],
    "studies/slot_model.py faults": ["slot_model", "slots"],
    "studies/packets.py --model": ["slot_model", "packets"],
    "studies/slots.py": ["slots", "uplink"],
    "studies/slots.py --rivals": ["uplink"],
    "studies/universal_scores.py": FRAMES,
    "studies/wifi.py": [*FRAMES, "mixture", "training scale-free"],
    "benchmarks/correlated.py": ["regression"],
    "benchmarks/exact.py": ["baselines"],
    "benchmarks/finding.py": ["finding"],
    "benchmarks/frames.py": ["frames", "universal_detect"],
    "benchmarks/gpt2.py": ["training gpt2"],
    "benchmarks/race.py": [*FRAMES, "training predictive"],
    "benchmarks/race.py --gpt2": PAPER,
    "benchmarks/slots.py": ["slots", "slot_model", "uplink"],
    "benchmarks/stages.py": ["universal_detect"],
}


def rests_on(command: str) -> list[str]:
    "The names of the checks behind the tables that this command writes."
    matches = [start for start in RESTS_ON if command.startswith(f"python {start}")]
    return RESTS_ON[max(matches, key=len)] if matches else list(CHECKS)


@cache
def numbers(name: str) -> list[float]:
    "What the check of this name gives today."
    check = CHECKS[choice("a spot check", name, CHECKS)]
    with redirect_stdout(sys.stderr):
        sizes = [torch.as_tensor(output).abs().double().mean() for output in check()]
    return [float(f"{size:.6g}") for size in sizes]


if __name__ == "__main__":
    command, *models = sys.argv[1:]
    print(json.dumps({name: numbers(name) for name in [*rests_on(command), *models]}))
