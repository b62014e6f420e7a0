"""Real 802.11 packets: errors as recorded, and cross-entropy and packet loss with noise added.

    python studies/packets.py FOLDER             # results/packets_{entropy,loss}: ice.detect
    python studies/packets.py --rivals FOLDER    # results/packets_*_rivals: all the others
    python studies/packets.py --model FOLDER     # results/packets_entropy_model: the slot model

It reads every *dot11*.dat in FOLDER or below: 16-bit I and Q at 20 MS/s, from testing_inputs/ of
jhshi/openofdm ea638eb (Apache-2.0). The stored tables use seven of them: by cable, 802.11a at 12,
24 and 48 Mb/s and 802.11n at 26 and 52; over the air, 802.11n at 6.5 and 65.

A packet that the textbook receiver decodes with a valid checksum is encoded again, so the sent
symbols are ground truth. Only the known channel is told the noise or the channel. Both runs draw
the same noise, so a change to the slot receiver needs only the first again. A stopped run resumes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
from support import each_case, remembered

import ice_nb as ice
from ice_nb.experiment.wifi import SHORT_SAMPLES, TEXTBOOK, Burst, bursts, read_packets
from ice_nb.links.wifi import Mode, Packet, waveform, with_checksum
from ice_nb.studies.packet_rival import refitted
from ice_nb.training.results import Experiment

SMOKE = ["--smoke", "--rivals --smoke"]
KNOWN = "Known channel"
OURS = {"Slot receiver": ice.detect}
RIVALS = {"Smoothed and refitted": refitted, "Textbook": TEXTBOOK.detect}
ENTROPY_SNR_DB = {1: 2, 2: 7, 4: 14, 6: 20}  # By the bits in a symbol; on the used subcarriers
LOSS_SNR_DB = {6.5: range(-1, 7), 12: range(1, 9), 26: range(7, 15), 48: range(13, 21)}  # By Mb/s
LOSS_BYTES = 138  # The recordings have packets of this length at every rate
MARGIN = 100  # Samples kept on each side of a packet


@dataclass(frozen=True)
class Recorded:
    burst: Burst
    packet: Packet
    samples: np.ndarray  # With `MARGIN` on each side


def recorded(samples: np.ndarray) -> list[Recorded]:
    "The packets of one recording whose checksum holds."
    samples = np.pad(samples, MARGIN)
    found = []
    for burst in bursts(samples):
        packet = burst.decode(TEXTBOOK.detect(burst.y, burst.grid, burst.constellation))
        if packet.valid:
            first = burst.start - SHORT_SAMPLES - MARGIN
            last = first + len(waveform(packet)) + 2 * MARGIN
            found.append(Recorded(burst, packet, samples[first:last]))
    return found


def noise(rng: np.random.Generator, shape: tuple[int, ...], variance: float) -> np.ndarray:
    return (rng.normal(size=(*shape, 2)) @ [1, 1j] * math.sqrt(variance / 2)).astype(np.complex64)


def fitted_channel(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    "A gain for each subcarrier, times a phase and a slope for each symbol, with all of x known."
    k = np.arange(x.shape[1]) - x.shape[1] // 2
    basis = np.stack([np.ones(len(k)), k], 1)
    turn = np.ones(x.shape, dtype=complex)
    for _ in range(10):
        gain = (y * (turn * x).conj()).sum(0) / (abs(x) ** 2).sum(0).clip(1e-12)
        for n in range(len(y)):
            expected = gain * turn[n] * x[n]
            product = y[n] * expected.conj()
            common = np.angle(product.sum())
            weight = abs(expected)
            angle = np.angle(product * np.exp(-1j * common))
            line = np.linalg.lstsq(weight[:, None] * basis, weight * angle, rcond=None)[0]
            turn[n] *= np.exp(1j * (common + basis @ line))
    return gain * turn


def entropy_rows(
    one: Recorded, receivers: dict, draws: int, rng: np.random.Generator
) -> list[dict]:
    "For each receiver: one packet's wrong symbols as recorded, and its nats with noise added."
    y, grid, constellation = one.burst.y, one.burst.grid, one.burst.constellation
    points = one.packet.points().ravel()
    data = grid.data.numpy()
    x = grid.pilots[..., 0].numpy().copy()
    x[data] = points
    y = y / np.sqrt(np.mean(abs(y[x != 0]) ** 2))
    h = fitted_channel(y[..., 0], x)
    own_noise = np.mean(abs(y[..., 0] - h * x)[x != 0] ** 2)
    sent = torch.from_numpy(abs(points[:, None] - constellation.points.numpy()).argmin(1))
    signs = 1 - 2 * (sent[:, None] >> torch.arange(constellation.bits).flip(0) & 1)

    snr_db = ENTROPY_SNR_DB[constellation.bits]
    added = 10 ** (-snr_db / 10)
    noisy = y + noise(rng, (draws, *y.shape), added)

    def known(y: np.ndarray, noise_var: float) -> torch.Tensor:
        return ice.known_channel_log_posterior(
            y[..., data, :], h[data, None], constellation, noise_var
        )

    results = {}
    if receivers is RIVALS:
        results[KNOWN] = (known(y, own_noise).argmax(-1), ice.llr(known(noisy, own_noise + added)))
    for name, detect in receivers.items():
        results[name] = (
            detect(y, grid, constellation).symbols,
            detect(noisy, grid, constellation).llr,
        )
    return [
        {
            "bits": constellation.bits,
            "snr_db": snr_db,
            "receiver": name,
            "symbols": len(sent),
            "wrong": int((symbols != sent).sum()),
            "nats": float(torch.nn.functional.softplus(signs * llr).sum()) / draws,
        }
        for name, (symbols, llr) in results.items()
    ]


def entropy_table(packets: list[Recorded], receivers: dict, draws: int) -> pd.DataFrame:
    rows = []
    for number, one in enumerate(packets):
        rng = np.random.default_rng([0, number])
        rows += [{"packet": number} | row for row in entropy_rows(one, receivers, draws, rng)]
    return pd.DataFrame(rows)


def losses(chosen: list[Recorded], detect: Callable, snr_db: int, trials: int) -> int:
    "Packets lost by the whole chain, from finding them on. The SNR is over the 20 MHz."
    lost = 0
    for trial in range(trials):
        one = chosen[trial % len(chosen)]
        level = np.mean(abs(one.samples[MARGIN:-MARGIN]) ** 2)
        rng = np.random.default_rng([1, trial])
        samples = one.samples + noise(rng, one.samples.shape, level * 10 ** (-snr_db / 10))
        lost += one.packet.payload not in [found.payload for found in read_packets(samples, detect)]
    return lost


def loss_table(packets: list[Recorded], rivals: bool, trials: int, case: str) -> pd.DataFrame:
    "At the rate `case`. Each receiver climbs the SNRs until it loses nothing."
    mbps = float(case)
    chosen = [p for p in packets if (p.packet.mode.mbps, p.burst.length) == (mbps, LOSS_BYTES)]
    rows = []
    for name, detect in (RIVALS if rivals else OURS).items():
        for snr_db in LOSS_SNR_DB[mbps]:
            lost = losses(chosen, detect, snr_db, trials)
            rows.append({"receiver": name, "snr_db": snr_db, "packets": trials, "lost": lost})
            if not lost:
                break
    return pd.DataFrame(rows)


def recordings(folder: Path | None, smoke: bool, rng: np.random.Generator) -> list[np.ndarray]:
    if smoke:
        samples = waveform(Packet(Mode(6, "2/3"), with_checksum(rng.bytes(LOSS_BYTES - 4))))
        return [samples + noise(rng, samples.shape, 1e-3)]
    files = sorted(folder.rglob("*dot11*.dat")) if folder else []
    if not files:
        raise typer.BadParameter(f"FOLDER must hold recordings named *dot11*.dat; got {folder}")
    return [np.fromfile(file, "<i2").astype(np.float32).view(np.complex64) for file in files]


def main(
    folder: Path = typer.Argument(None),  # noqa: B008
    rivals: bool = False,
    model: bool = False,
    draws: int = 4,
    trials: int = 40,
    smoke: bool = False,
) -> None:
    run = Experiment(__file__, smoke, data=folder)
    rates = [str(mbps) for mbps in LOSS_SNR_DB]
    if smoke:
        draws = trials = 1
        rates = ["48"]
    rng = np.random.default_rng(0)
    packets = [one for samples in recordings(folder, smoke, rng) for one in recorded(samples)]
    if model:
        table = entropy_table(packets, {"Slot model": ice.load("slots").detect}, draws)
        run.write("packets_entropy_model", table, draws=draws)
        return
    suffix = "_rivals" if rivals else ""
    receivers = RIVALS if rivals else OURS

    entropy = remembered(lambda _: entropy_table(packets, receivers, draws), run.folder, "entropy")
    run.write(f"packets_entropy{suffix}", entropy, draws=draws)
    work = partial(remembered, partial(loss_table, packets, rivals, trials), run.folder)
    loss = each_case(work, rates).rename(columns={"case": "mbps"})
    run.write(f"packets_loss{suffix}", loss, payload_bytes=LOSS_BYTES)


if __name__ == "__main__":
    typer.run(main)
