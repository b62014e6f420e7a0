"""The slot receiver's speed: beside Sionna's receivers, and by size and interface.

    python benchmarks/slots.py                  # results/speed_slots{,_rivals,_hardware}.csv
    python benchmarks/slots.py --device cuda    # The same, named speed_slots_gpu

Every time runs from the received grid to LLRs, with the default settings and without decoding.
The command's time includes starting Python, and reading and writing the files.
"""

import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import typer
from timing import once, onnx_seconds, seconds

import ice_nb as ice
from ice_nb.checks import generator, pick_device
from ice_nb.links.standard import borrowed
from ice_nb.signals import noise_variance
from ice_nb.studies.radios import radios
from ice_nb.studies.rivals import covariances
from ice_nb.studies.uplink import UPLINKS, Simulator
from ice_nb.training.results import Experiment

SNR_DB = 5  # The number of rounds depends on the slot, so this is a link's working point.
TWO_USERS = UPLINKS["Two users, 24 blocks"]
EXPORTED = ("One slot", "1 block")
ONE_USER = replace(TWO_USERS, users=TWO_USERS.users[:1])


@dataclass(frozen=True)
class Work:
    name: str
    y: torch.Tensor  # In Sionna's layout
    resource_grid: Any


def pusch(name: str, slots: int, device: torch.device, **changes: Any) -> Work:
    simulator = Simulator(replace(ONE_USER, **changes), device)
    rng = generator(0, device=device)
    size = min(slots, 50)
    parts = [simulator.sample(size, seed=rng).y(SNR_DB) for _ in range(math.ceil(slots / size))]
    return Work(name, torch.cat(parts)[:slots], simulator.resource_grid)


def packet(symbols: int, device: torch.device) -> Work:
    "One packet as Wi-Fi lays it out: two symbols of preamble, then four pilot tones in 52."
    mask = torch.zeros(1, 1, symbols, 52)
    mask[:, :, :2] = 1
    mask[..., [5, 19, 32, 46]] = 1
    with borrowed(device) as phy:
        source = phy.mapping.QAMSource
        pattern = phy.ofdm.PilotPattern(mask, source(2)([1, 1, int(mask.sum())]))
        nulls = {"num_guard_carriers": (6, 5), "dc_null": True}
        grid = phy.ofdm.ResourceGrid(symbols, 64, 312.5e3, pilot_pattern=pattern, **nulls)
        x = phy.ofdm.ResourceGridMapper(grid)(source(4)([1, 1, 1, grid.num_data_symbols]))
        room = phy.channel.tr38901.TDL("A", 50e-9, 5e9, max_speed=1.0)
        y = phy.channel.OFDMChannel(room, grid)(x, noise_variance(20))
    return Work(f"A packet of {symbols:,} symbols", y, grid)


def workloads(device: torch.device) -> Iterator[Work]:
    yield pusch("One slot", 1, device)
    yield pusch("A thousand slots", 1000, device)
    yield pusch("1 block", 1, device, blocks=1)
    yield pusch("273 blocks", 1, device, blocks=273)
    yield pusch("64 antennas", 1, device, antennas=64)
    yield packet(1000, device)
    wide = {"users": TWO_USERS.users, "blocks": 132}
    yield pusch("Two users, 132 blocks", 1, device, **wide)
    if device.type == "cuda":
        yield pusch("Two users, 132 blocks, 200 slots", 200, device, **wide)


def through_the_command(samples: torch.Tensor, grid: ice.Grid) -> float:
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "slots.npz")
        np.savez(capture, y=samples.numpy(), pilots=grid.pilots.numpy(), data=grid.data.numpy())
        command = [Path(sys.executable).with_name("ice-nb"), "detect", capture]
        command += ["--constellation", "16qam", "--output", Path(folder, "found.npz")]
        return once(partial(subprocess.run, command, check=True, capture_output=True))


def by_size(work: Work) -> list[dict]:
    grid = ice.grid_from_sionna(work.resource_grid)
    samples = work.y[:, 0].permute(0, 2, 3, 1).contiguous()
    times = {
        "Python": seconds(partial(ice.detect, samples, grid, "16qam"), 0.5),
        "Sionna": seconds(partial(ice.SionnaDetector(work.resource_grid, "16qam"), work.y), 0.5),
    }
    model = ice.load("slots", samples.device)
    times["Slot model"] = seconds(partial(model.detect, samples, grid, "16qam"), 0.5)
    if not samples.is_cuda:
        times["Command"] = through_the_command(samples, grid)
    if work.name in EXPORTED and not samples.is_cuda:
        times["Slot model, ONNX"] = onnx_seconds(model, samples[0], grid, "16qam")
    size = dict(zip(["slots", "symbols", "subcarriers", "antennas"], samples.shape, strict=True))
    elements = samples[..., 0].numel()
    return [
        {"work": work.name, "interface": interface, **size, "streams": grid.streams}
        | {"seconds": time, "elements_per_second": elements / time}
        for interface, time in times.items()
    ]


def heaviest(device: torch.device) -> list[dict]:
    "Four streams of 256-QAM on 273 blocks and 8 antennas, at an SNR where they are of use."
    grid = ice.comb_grid(12 * 273, streams=4)
    link = ice.Link(ice.Multipath(8, streams=4), "256qam", 22)
    y = link.sample_slots(1, grid, seed=0).y.to(device)
    size = dict(zip(["slots", "symbols", "subcarriers", "antennas"], y.shape, strict=True))
    rows = []
    for interface, detect in {
        "Python": ice.detect,
        "Slot model": ice.load("slots", device).detect,
    }.items():
        time = seconds(partial(detect, y, grid, "256qam"), 0.5)
        row = {"work": "4 × 256-QAM, 273 blocks", "interface": interface, **size, "streams": 4}
        rows.append(row | {"seconds": time, "elements_per_second": y[..., 0].numel() / time})
    return rows


def beside_sionna(streams: int, device: torch.device) -> dict:
    "Seconds for a slot of 24 blocks on 4 antennas. Each receiver gets its best batch size."
    simulator = Simulator(replace(TWO_USERS, users=TWO_USERS.users[:streams]), device)
    transmitter = simulator.transmitter
    dmrs = simulator.uplink.dmrs
    detector = ice.SionnaDetector(transmitter)
    with borrowed(device) as phy:
        pattern = (dmrs.length, dmrs.additional, dmrs.reserved)
        lmmse = phy.nr.PUSCHLMMSEChannelEstimator(
            simulator.resource_grid, *pattern, *covariances(simulator), "s-f-t"
        )
        receiver = partial(phy.nr.PUSCHReceiver, transmitter, tb_decoder=lambda llr: (llr, None))
        batches = [512] if device.type == "cuda" else [4, 16, 64]
        receivers = {
            "ours": (receiver(detector.skip, detector), batches),
            "least_squares": (receiver(), batches),
            "lmmse": (receiver(lmmse), [16] if device.type == "cuda" else [1, 4]),
        }
    y = simulator.sample(max(batches), seed=0).y(SNR_DB)
    noise = noise_variance(SNR_DB)
    row: dict[str, float] = {"streams": streams}
    for name, (receive, sizes) in receivers.items():
        times = [seconds(partial(receive, y[:size], noise), 0.7) / size for size in sizes]
        row[f"{name}_seconds"] = min(times)
    grid = ice.grid_from_sionna(simulator.resource_grid)
    samples = y[:, 0].permute(0, 2, 3, 1)
    model = partial(ice.load("slots", device).detect, pilots=grid, constellation="16qam")
    times = [seconds(lambda size=size: model(samples[:size]).llr, 0.7) / size for size in batches]
    row["model_seconds"] = min(times)
    row["over_least_squares"] = row["ours_seconds"] / row["least_squares_seconds"]
    row["faster_than_lmmse"] = row["lmmse_seconds"] / row["ours_seconds"]
    return row


def with_hardware(device: torch.device) -> pd.DataFrame:
    "Seconds for a slot in a batch of 8, with the canceller and with it switched off."
    rows = []
    for name, (link, grid) in radios().items():
        slots = link.sample_slots(8, grid, seed=0)
        y, clean = slots.y.to(device), slots.perfect().y.to(device)
        work = partial(ice.detect, y, grid, link.constellation)
        row = {"radio": name, "seconds": seconds(work) / len(y)}
        with patch("ice_nb.detection.canceller.ROUNDS", 0):
            plain = partial(ice.detect, clean, grid, link.constellation)
            rows.append(row | {"clean_seconds": seconds(plain) / len(y)})
    return pd.DataFrame(rows)


def main(device: str = "cpu") -> None:
    where = pick_device(device)
    run = Experiment(__file__, device=where, weights=[])
    name = "speed_slots_gpu" if where.type == "cuda" else "speed_slots"
    rows = [row for work in workloads(where) for row in by_size(work)]
    sizes = pd.DataFrame(rows + heaviest(where))
    run.write(name, sizes, snr_db=SNR_DB)
    print(sizes.to_string())
    rivals = pd.DataFrame([beside_sionna(streams, where) for streams in (1, 2)])
    run.write(f"{name}_rivals", rivals, snr_db=SNR_DB)
    print(rivals.to_string())
    hardware = with_hardware(where)
    run.write(f"{name}_hardware", hardware)
    print(hardware.to_string())


if __name__ == "__main__":
    typer.run(main)
