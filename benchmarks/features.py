"""Every feature through Python, the command and papermill, on a small and a large input.

    python benchmarks/features.py

Each case runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from timing import once, seconds

import ice_nb as ice
from ice_nb import correlated
from ice_nb.experiment.store import shipped
from ice_nb.files import read_array, write_arrays
from ice_nb.training.results import Experiment

Work = Callable[[], object]
NOTEBOOK = Path(__file__).resolve().parents[1] / "nbs" / "06_train.ipynb"
MOVING = ice.scenario("time-varying")
STILL = ice.scenario("time-invariant")
# No model was tuned to these two links.
CAPTURE = ice.Link(ice.FrequencyOffset(ice.Clarke(3, speeds=0.7)), "16qam", 17, 40)
FADED = ice.Link(ice.Clarke(3, speeds=0.7), "16qam", 7, 40)
TWO_STREAMS = ice.Link(ice.Clarke(4, speeds=0.7, streams=2), "qpsk", 17, 40)
WIDEBAND = ice.Link(ice.Multipath(antennas=2), "16qam", 17)
WIDEBAND_MIMO = ice.Link(ice.Multipath(antennas=4, streams=2), "16qam", 17)
GRID_SYMBOLS = 14  # Of `ice.comb_grid`
BUDGET = 0.3  # Seconds of repeats for each time


@dataclass(frozen=True)
class Case:
    "One row of the table."

    feature: str
    input: str
    prepare: Callable[[], Work]  # It makes the input, untimed, and returns the work to time.
    symbols: int = 0  # In the input, where that has a meaning
    interface: str = "Python"

    @property
    def is_subprocess(self) -> bool:
        return self.interface != "Python" or self.feature == "start-up"


def on_frames(
    feature: str,
    frames: int,
    length: int,
    prepare: Callable[[int, int], Work],
    interface: str = "Python",
) -> Case:
    "A case whose input is so many frames of this length."
    size = f"{frames:,} x {length:,}"
    return Case(feature, size, partial(prepare, frames, length), frames * length, interface)


def on_slots(
    feature: str,
    slots: int,
    subcarriers: int,
    prepare: Callable[[int, int], Work],
    interface: str = "Python",
) -> Case:
    "A case whose input is so many slots of this width."
    size = f"{slots:,} x {GRID_SYMBOLS} x {subcarriers:,}"
    elements = slots * GRID_SYMBOLS * subcarriers
    return Case(feature, size, partial(prepare, slots, subcarriers), elements, interface)


def receiver(name: str, link: ice.Link) -> ice.Receiver:
    return ice.load(name) if name in shipped() else ice.baseline(name, link)


def sample(link: ice.Link, count: int, length: int) -> Work:
    return partial(link.sample, count, length, seed=0)


def log_posterior(name: str, link: ice.Link, count: int, length: int) -> Work:
    frames = link.sample(count, length, seed=0)
    return partial(receiver(name, link).log_posterior, frames.y, frames.x, link.constellation)


def detect(name: str, link: ice.Link, count: int, length: int) -> Work:
    frames = link.sample(count, length, seed=0)
    at = [0, 1, *range(20, length, 20)]  # Two pilots at the start, then one in twenty
    return partial(receiver(name, link).detect, frames.y, frames.x[:, at], link.constellation, at)


def detect_two_streams(count: int, length: int) -> Work:
    frames = TWO_STREAMS.sample(count, length, seed=0)
    return partial(ice.detect, frames.y, frames.x[:, :8], "qpsk", streams=2)


def sample_slots(count: int, subcarriers: int) -> Work:
    return partial(WIDEBAND.sample_slots, count, ice.comb_grid(subcarriers), seed=0)


def detect_slots(name: str, link: ice.Link, count: int, subcarriers: int) -> Work:
    grid = ice.comb_grid(subcarriers, streams=link.channel.streams)
    slots = link.sample_slots(count, grid, seed=0)
    detector = ice.detect if name == "default" else ice.baseline(name, link).detect
    return partial(detector, slots.y, grid, link.constellation)


def detect_with_prior(count: int, subcarriers: int) -> Work:
    "As from a decoder that is fairly sure of every bit."
    grid = ice.comb_grid(subcarriers)
    slots = WIDEBAND.sample_slots(count, grid, seed=0)
    return partial(ice.detect, slots.y, grid, "16qam", prior_llr=4.0 * slots.bits - 2)


def plot(count: int, subcarriers: int) -> Work:
    grid = ice.comb_grid(subcarriers)
    found = ice.detect(WIDEBAND.sample_slots(count, grid, seed=0).y, grid, "16qam")
    return lambda: found.plot().savefig("found.png")


def error_curves(code_rate: float | None, count: int, subcarriers: int) -> Work:
    "One point, which no number of errors stops early."
    grid = ice.comb_grid(subcarriers)
    sizes = {"errors": count, "max_blocks": count}
    return partial(ice.error_curves, ["default"], WIDEBAND, [17], grid, code_rate, **sizes)


def stream(name: str, link: ice.Link, count: int, length: int) -> Work:
    frames = link.sample(count, length, seed=0)
    model = receiver(name, link)

    def work() -> None:
        running = model.stream(link.constellation)
        for n in range(length):
            is_pilot = n % 10 < 2
            running.step(frames.y[0, n], frames.x[0, n] if is_pilot else None)

    return work


def evaluate(count: int, length: int) -> Work:
    each_context = count // len(MOVING.channel.contexts())
    return partial(ice.evaluate, {"model": ice.load("time-varying")}, MOVING, each_context, length)


def read(suffix: str, count: int, length: int) -> Work:
    y = CAPTURE.sample(count, length, seed=0).y.numpy()
    if suffix == "npy":
        np.save("y.npy", y)
    else:
        write_arrays(f"y.{suffix}", {"y": y})
    return partial(read_array, f"y.{suffix}")


def read_text(values: int) -> Work:
    np.savetxt("pilots.txt", CAPTURE.sample(values, 1, seed=0).x.numpy())
    return partial(read_array, "pilots.txt")


def asymptotic_error(points: int) -> Work:
    def work() -> None:
        for i in range(points):
            correlated.asymptotic_error(4, 10, 0.5 + i, 0.01, 2, 10, 5, ridge=0.1)

    return work


def reduced(dim: int) -> Work:
    setting = correlated.Regression(dim, 4 * dim, correlated.exponential(3), "correlated")
    prompts = 4 * dim**2
    tasks = 10 * dim
    return lambda: correlated.risk(setting, correlated.train_reduced(setting, prompts, tasks))


def train(steps: int) -> Work:
    def work() -> None:
        ice.train(MOVING, tempfile.mkdtemp(dir="."), steps=steps, device="cpu", progress=False)

    return work


def shell(line: str) -> Work:
    "Run `line` with the programs that are installed beside this Python."
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    return partial(
        subprocess.run, shlex.split(line), env=environment, check=True, capture_output=True
    )


def detect_file(count: int, length: int) -> Work:
    frames = CAPTURE.sample(count, length, seed=0)
    write_arrays("capture.npz", {"y": frames.y.numpy(), "pilots": frames.x[:, :2].numpy()})
    return shell("ice-nb detect capture.npz -c 16qam -o out.npz")


def detect_slots_file(count: int, subcarriers: int) -> Work:
    grid = ice.comb_grid(subcarriers)
    y = WIDEBAND.sample_slots(count, grid, seed=0).y
    write_arrays("slots.npz", {"y": y, "pilots": grid.pilots[..., 0], "data": grid.data})
    return shell("ice-nb detect slots.npz -c 16qam -o out.npz --plot out.png")


def known_symbol_cases() -> Iterator[Case]:
    for count in (10, 20_000):
        for link in (MOVING, STILL):
            yield on_frames(f"sample, {link.name}", count, 15, partial(sample, link))
        for name in ("cu-post", "cu-post-h-mmse", "cu-post-h-lmmse", "time-varying"):
            prepare = partial(log_posterior, name, MOVING)
            yield on_frames(f"log_posterior, {name}", count, 15, prepare)
        prepare = partial(log_posterior, "cu-post", STILL)
        yield on_frames("log_posterior, cu-post, time-invariant", count, 15, prepare)
    for count in (10, 2000):
        prepare = partial(log_posterior, "gpt2-time-varying", MOVING)
        yield on_frames("log_posterior, gpt2-time-varying", count, 15, prepare)
    for count, length in [(20, 400), (200, 400), (20, 4000)]:
        prepare = partial(log_posterior, "universal", CAPTURE)
        yield on_frames("log_posterior, universal", count, length, prepare)
    for count in (300, 30_000):
        yield on_frames("evaluate", count, 15, evaluate)


def detection_cases() -> Iterator[Case]:
    sizes = [(1, 40), (100, 40), (1000, 40), (10, 100), (10, 1000), (1, 400), (1, 4000)]
    for count, length in sizes:
        prepare = partial(detect, "universal", CAPTURE)
        yield on_frames("detect, universal, 17 dB", count, length, prepare)
    for count in (1, 1000):
        yield on_frames("detect, universal, 17 dB", count, 40, detect_file, "command")
    many = {"universal": 100, "cu-post": 100, "tracker": 5000, "lmmse": 5000, "least-squares": 5000}
    for name, most in many.items():
        for count in (1, most):
            yield on_frames(f"detect, {name}, 7 dB", count, 40, partial(detect, name, FADED))
    for count in (1, 100):
        yield on_frames("detect, universal, two streams", count, 40, detect_two_streams)
    for name, link in [("time-varying", MOVING), ("universal", CAPTURE)]:
        yield on_frames(f"stream, {name}", 1, 200, partial(stream, name, link))


def slot_cases() -> Iterator[Case]:
    for count, subcarriers in [(1, 48), (10, 48), (100, 48), (1, 324), (1, 3240)]:
        prepare = partial(detect_slots, "default", WIDEBAND)
        yield on_slots("detect, slots", count, subcarriers, prepare)
    features = {
        "sample_slots": sample_slots,
        "detect, slots, two streams": partial(detect_slots, "default", WIDEBAND_MIMO),
        "detect, slots, prior LLRs": detect_with_prior,
        "detect, slots, lmmse": partial(detect_slots, "lmmse", WIDEBAND),
        "detect, slots, least-squares": partial(detect_slots, "least-squares", WIDEBAND),
        "error_curves, slots": partial(error_curves, None),
        "error_curves, slots, coded": partial(error_curves, 0.5),
    }
    for feature, work in features.items():
        for count in (2, 100):
            yield on_slots(feature, count, 48, work)
    for count in (1, 100):
        yield on_slots("detect and plot, slots", count, 48, detect_slots_file, "command")
    yield on_slots("plot", 1, 48, plot)


def other_cases() -> Iterator[Case]:
    for values in (10, 100_000):
        yield Case("read_array, .txt", f"{values:,} values", partial(read_text, values), values)
    for suffix in ("npy", "npz", "mat"):
        for count in (10, 50_000):
            yield on_frames(f"read_array, .{suffix}", count, 40, partial(read, suffix))
    for points in (1, 1000):
        yield Case("asymptotic_error", f"{points:,} points", partial(asymptotic_error, points))
    for dim in (12, 80):
        yield Case("train_reduced and risk", f"d = {dim}", partial(reduced, dim))
    for steps in (8, 128):
        yield Case("train", f"{steps} steps", partial(train, steps))


def command_cases() -> Iterator[Case]:
    def command(feature: str, size: str, line: str, interface: str = "command") -> Case:
        return Case(feature, size, partial(shell, line), interface=interface)

    for steps in (8, 128):
        line = f"ice-nb train time-varying --steps {steps} --test-frames 300"
        yield command("train and report", f"{steps} steps", line)
        notebook = shlex.quote(str(NOTEBOOK))
        line = f"papermill {notebook} out.ipynb -p steps {steps} -p test_frames 300"
        yield command("train and report", f"{steps} steps", line, "papermill")
    yield command("evaluate, with all baselines", "30,000 x 15", "ice-nb evaluate time-varying")
    yield command("simulate", "20,000 x 15", "ice-nb simulate -o out.npz --frames 20000")
    line = "ice-nb error-rates default lmmse --subcarriers 48 --snr-db 0:10:20 --max-blocks 20"
    yield command("error-rates", "2 receivers x 3 SNRs x 20 slots", line)
    yield command("start-up", "--help", "ice-nb --help")
    programs = {
        "import ice_nb": "import ice_nb",
        "import and load": "import ice_nb; ice_nb.load('universal')",
        "import torch alone": "import torch",
    }
    for name, program in programs.items():
        yield command("start-up", name, f"python -c {shlex.quote(program)}", "Python")


def measure(case: Case, budget: float = BUDGET) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        work = case.prepare()
        taken = once(work) if case.is_subprocess else seconds(work, budget)
    whose = resource.RUSAGE_CHILDREN if case.is_subprocess else resource.RUSAGE_SELF
    units_per_mb = 2**20 if sys.platform == "darwin" else 2**10
    peak_mb = resource.getrusage(whose).ru_maxrss / units_per_mb
    return {
        "feature": case.feature,
        "interface": case.interface,
        "input": case.input,
        "seconds": taken,
        "symbols_per_second": case.symbols / taken if case.symbols else None,
        # A child starts with its parent's peak, which hides that of a small program.
        "peak_mb": None if case.feature == "start-up" else peak_mb,
    }


def cases() -> list[Case]:
    groups = [known_symbol_cases, detection_cases, slot_cases, other_cases, command_cases]
    return [case for group in groups for case in group()]


def measure_number(number: int) -> dict[str, Any]:
    return measure(cases()[number])


def main(smoke: bool = False) -> None:
    run = Experiment(__file__, smoke)
    if smoke:  # The first case of each feature that runs in this process
        first = {case.feature: case for case in reversed(cases()) if not case.is_subprocess}
        rows = [measure(case, budget=0) for case in first.values()]
    else:
        context = multiprocessing.get_context("forkserver")
        slow_imports = [
            "torch._dynamo",
            "ice_nb.experiment.training",
            "ice_nb.experiment.evaluation",
        ]
        context.set_forkserver_preload(slow_imports)
        with context.Pool(1, maxtasksperchild=1) as pool:
            rows = pool.map(measure_number, range(len(cases())), chunksize=1)
    table = pd.DataFrame(rows)
    run.write("speed_features", table)
    print(table.to_string())


if __name__ == "__main__":
    typer.run(main)
