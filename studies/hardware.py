"""What cancelling the hardware's distortion gains.

    python studies/hardware.py cases          # results/hardware_cases: the seven radios
    python studies/hardware.py others         # results/hardware_others: hardware not tuned on
    python studies/hardware.py coded          # results/hardware_coded: back-off, with the 5G code
    python studies/hardware.py real FOLDER    # results/hardware_real: packets and bursts

FOLDER or those below it hold the recordings of packets.py, and mimo_60_145_try_2.mat and
mimo_60_145_try_3.mat from https://github.com/renew-wireless/RENEWLab, at commit 84cb4d3.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
import typer
from bursts import sent as burst_points
from packets import recorded, recordings
from prepare_bursts import DATA, FFT_SIZE, PREFIX, TRAINING, training_start
from torch import Generator, Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

import ice_nb as ice
from ice_nb.detection import Detection
from ice_nb.detection.grids.detector import GridDetector
from ice_nb.files import read_array
from ice_nb.links.hardware import Hardware
from ice_nb.links.link import Slots
from ice_nb.links.standard import borrowed
from ice_nb.posterior import power
from ice_nb.studies.ldpc import quick
from ice_nb.studies.radios import SPEED_OF_A_SPACING, behind_db, radios
from ice_nb.training.results import Experiment

SMOKE = ["cases --smoke", "others --smoke", "coded --smoke", "real --smoke"]
PLAIN = "Without cancelling"
OURS = "Slot receiver"
SEED = 100  # The canceller's constants were chosen on other seeds
app = typer.Typer(add_completion=False)


def uncancelled(*given: Any) -> Detection:
    "`ice.detect`, with the canceller switched off."
    with patch("ice_nb.detection.canceller.ROUNDS", 0):
        return ice.detect(*given)


def plain(slots: Slots) -> Detection:
    return uncancelled(slots.y, slots.grid, slots.constellation)


def shares(found: Detection) -> dict[str, float]:
    "The mean share of the error of each cause, and the share of slots that were changed at all."
    assert found.distortion is not None
    each = asdict(found.distortion)
    changed = float((sum(each.values()) > 0).float().mean())
    return {name: float(share.mean()) for name, share in each.items()} | {"changed": changed}


def distances(links: dict, batches: int, count: int, reader: Callable) -> pd.DataFrame:
    "For each batch of each link: dB behind `reader` on perfect hardware, before and after."
    rows = []
    for name, (link, grid) in links.items():
        for batch in range(batches):
            slots = link.sample_slots(count, grid, seed=SEED + batch)
            found = ice.detect(slots.y, grid, link.constellation)
            before, after = behind_db(slots, plain(slots).llr, found.llr, reader=reader)
            rows.append({"case": name, "before_db": before, "after_db": after} | shares(found))
    return pd.DataFrame(rows)


@app.command()
def cases(batches: int = 5, slots: int = 8, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke)
    links = radios()
    if smoke:
        links, batches, slots = {"amplifier": links["amplifier"]}, 1, 1
    table = distances(links, batches, slots, ice.detect_known_channel)
    run.write("hardware_cases", table, SEED, slots=batches * slots)


class Curve(Hardware):
    "Any amplifier: a function of samples of unit power, which run along axis 2."

    def __init__(self, channel: ice.Channel, bend: Callable[[Tensor], Tensor]) -> None:
        super().__init__(channel)
        self.bend = bend

    def at_transmitter(self, samples: Tensor, ofdm: ice.Ofdm, rng: Generator) -> Tensor:
        bent = self.bend(samples)
        return bent * (power(samples).mean((1, 2), True) / power(bent).mean((1, 2), True)).sqrt()


def tube(s: Tensor) -> Tensor:
    "Saleh's form of a travelling-wave tube, 10 dB below its peak."
    u = power(s) / 10
    return s / (1 + u) * torch.exp(1j * math.pi / 3 * u / (1 + u))


def clipper(s: Tensor) -> Tensor:
    "A hard limit, 3.5 dB above the mean power."
    return s / (s.abs() / 1.5).clamp_min(1)


def crossover(s: Tensor) -> Tensor:
    "A push-pull stage that loses small signals, and compresses large ones."
    return s * torch.tanh(2.5 * s.abs()) / (1 + (s.abs() / 2.2) ** 4) ** 0.25


def sagging(s: Tensor) -> Tensor:
    "A supply that sags with the power of the last few samples."
    recent = sum(0.4 * 0.6**lag * power(s).roll(lag, 2) for lag in range(12))
    return s / (1 + (0.14 + 0.06j) * recent)


def other_radios() -> dict[str, tuple[ice.Link, ice.Grid]]:
    "Hardware, grids and numbers of streams on which no constant of the canceller was chosen."

    def air(antennas: int = 2, streams: int = 1, doppler: float = 0.003) -> ice.Channel:
        return ice.Multipath(antennas, 200, doppler * SPEED_OF_A_SPACING, streams)

    def case(channel: ice.Channel, constellation: str, snr_db: float, width: int = 144) -> tuple:
        grid = ice.comb_grid(width, pilot_symbols=(2, 7, 11), streams=channel.streams)
        return ice.Link(channel, constellation, snr_db), grid

    def on(subcarriers: np.ndarray, channel: ice.Channel) -> ice.Channel:
        return ice.Waveform(channel, ice.Ofdm(256, 18, subcarriers, 256 * 30e3))

    def unlike(channel: ice.Channel) -> ice.Channel:
        return ice.Amplifier(channel, (3, 7), (1, 4), (-20, 20), (0, 0.3))

    both_mixers = ice.IQImbalance(ice.IQImbalance(air(), -24, "transmitter"), -26)
    moving = ice.PhaseNoise(ice.IQImbalance(Curve(air(doppler=0.04), clipper), -28), 5)
    return {
        "travelling-wave tube": case(Curve(air(), tube), "64qam", 20),
        "hard clipping": case(Curve(air(), clipper), "64qam", 20),
        "crossover, one antenna": case(Curve(air(1), crossover), "64qam", 24),
        "sagging supply": case(Curve(air(), sagging), "64qam", 20),
        "both mixers, off centre": case(on(np.arange(-50, 94), both_mixers), "256qam", 24),
        "no column for DC": case(on(np.r_[-72:0, 1:73], unlike(air())), "64qam", 20),
        "clipping, Doppler, phase noise, mixer": case(moving, "64qam", 22),
        "two blocks, tube": case(Curve(air(), tube), "64qam", 20, 24),
        "two streams, unlike amplifiers": case(unlike(air(4, 2)), "64qam", 18, 72),
        "four streams, unlike amplifiers": case(unlike(air(8, 4)), "64qam", 16, 48),
    }


@app.command()
def others(batches: int = 4, slots: int = 5, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke)
    links = other_radios()
    if smoke:
        links, batches, slots = {"two blocks, tube": links["two blocks, tube"]}, 1, 1
    table = distances(links, batches, slots, plain)
    run.write("hardware_others", table, SEED, slots=batches * slots)


CODED = {"64qam": (0.75, 22, -3), "256qam": (0.8, 28, 1)}  # Rate, SNR and first back-off, in dB
MOST_BACKOFF_DB = 12
AIR = ice.Multipath(2, 300, 3)
FURTHER_NOISE_DB = (0, 2, 4, 6, 9, 12)  # What LMMSE may add to the noise that it assumes
TOLD_PASSES = 12


def told(slots: Slots, rows: Tensor, amplifier: ice.Amplifier, passes: int) -> Tensor:
    "LLRs from the true gains, curve and noise, and the true power of the distortion still left."
    data = slots.grid.data
    h, x = slots.h[rows], slots.x[rows]
    strength = power(h).sum(-1)
    equalized = (h.conj() * slots.y[rows]).sum(-1) / strength
    noise = slots.perfect().noise_var[rows, None, None] / strength
    count = data.shape[1]
    ofdm = ice.Ofdm(4 * count, 0, count, 1.0)
    cleaned = equalized
    for _ in range(passes + 1):
        weight = strength * data
        left = (weight * (power(cleaned - x) - noise)).sum((1, 2)) / weight.sum((1, 2))
        gain = (noise + left.relu()[:, None, None])[:, data, None].rsqrt().to(x)
        log_p = ice.known_channel_log_posterior(
            gain * cleaned[:, data, None], gain, slots.constellation, 1.0
        )
        soft = x.clone()  # Only its pilots stay
        soft[:, data] = log_p.exp().to(x) @ slots.constellation.points.to(x)
        samples = torch.fft.ifft(soft, ofdm.fft_size, norm="forward") / math.sqrt(count)
        bent = amplifier.at_transmitter(samples[..., None], ofdm, torch.Generator())[..., 0]
        tones = torch.fft.fft(bent)[..., :count]
        scale = power(soft).sum((1, 2), True) / (tones * soft.conj()).sum((1, 2), True)
        cleaned = equalized - (scale * tones - soft)
    return ice.llr(log_p)


def coded_receivers(constellation: str, snr_db: float) -> dict[str, Callable]:
    "Functions from slots, some of their numbers and their amplifier to LLRs."
    assumed = [ice.Link(AIR, constellation, snr_db - further) for further in FURTHER_NOISE_DB]
    linear = [ice.baseline("lmmse", link).detect for link in assumed]

    def read(detect: Callable, slots: Slots, rows: Tensor, _: object = None) -> Tensor:
        return detect(slots.y[rows], slots.grid, constellation).llr

    def best_linear(slots: Slots, rows: Tensor, _: object) -> Tensor:
        few = rows[:8]
        bits = slots.bits[few].float()
        best = min(linear, key=lambda detect: cross_entropy(read(detect, slots, few), bits))
        return read(best, slots, rows)

    return {
        "LMMSE, best noise level": best_linear,
        PLAIN: partial(read, uncancelled),
        "Known channel": partial(told, passes=0),
        OURS: partial(read, ice.detect),
        "Told the curve and the channel": partial(told, passes=TOLD_PASSES),
    }


def thresholds(constellation: str, blocks: int, subcarriers: int, most_db: int) -> Iterator[dict]:
    "The least whole back-off at which each receiver decodes each block. A slot is one block."
    rate, snr_db, first_db = CODED[constellation]
    grid = ice.comb_grid(subcarriers)
    bits = ice.Link(AIR, constellation).constellation.bits
    n = bits * int(grid.data.sum())
    with borrowed("cpu") as phy:
        encoder = phy.fec.ldpc.LDPC5GEncoder(round(rate * n), n, bits)
        decoder = quick(phy.fec.ldpc.LDPC5GDecoder(encoder, num_iter=20))
    rng = torch.Generator().manual_seed(SEED)
    messages = torch.randint(2, (blocks, encoder.k), generator=rng).float()
    words = encoder(messages).view(blocks, -1, bits)

    receivers = coded_receivers(constellation, snr_db)
    needed = {name: torch.full((blocks,), math.inf) for name in receivers}
    for backoff_db in range(first_db, most_db + 1):
        amplifier = ice.Amplifier(AIR, backoff_db)
        link = ice.Link(amplifier, constellation, snr_db)
        slots = link.sample_slots(blocks, grid, seed=SEED, bits=words)
        for name, receiver in receivers.items():
            lost = needed[name].isinf().nonzero()[:, 0]
            if len(lost):
                decoded = decoder(receiver(slots, lost, amplifier).flatten(1))
                needed[name][lost[(decoded == messages[lost]).all(1)]] = backoff_db
    for name, least in needed.items():
        for block, backoff_db in enumerate(least.tolist()):
            yield {"receiver": name, "block": block, "backoff_db": backoff_db}


@app.command()
def coded(blocks: int = 1000, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke)
    size = (1, 12, 0) if smoke else (blocks, 72, MOST_BACKOFF_DB)
    tables = [pd.DataFrame(thresholds(name, *size)).assign(constellation=name) for name in CODED]
    run.write("hardware_coded", pd.concat(tables), SEED, settings=CODED, subcarriers=size[1])


BURSTS = {"mimo_60_145_try_2.mat": 32_256, "mimo_60_145_try_3.mat": 40_320}  # As in bursts.py
BURST_SYMBOLS = 42
BURST_EARLY = 5  # Samples
PILOT_TONES = {-21: -1, -7: 1, 7: 1, 21: 1}
Real = tuple[np.ndarray, ice.Grid, ice.Constellation | str, np.ndarray]  # With the points sent


def two_streams(path: Path) -> Real:
    "Each stream has two training symbols alone, and then both send data and the pilot tones."
    samples = read_array(path, "rx_vec_iris", "antennas,length")[0]
    first = training_start(samples) + 2 * PREFIX - BURST_EARLY
    training = first + np.array([0, FFT_SIZE, 160, 160 + FFT_SIZE])
    payload = training[-1] + (PREFIX + FFT_SIZE) * np.arange(1, BURST_SYMBOLS + 1)
    windows = samples[np.r_[training, payload][:, None] + np.arange(FFT_SIZE)]
    y = np.fft.fft(windows, axis=1, norm="ortho").astype(np.complex64)

    pilots = np.zeros((*y.shape[:2], 2), np.complex64)
    pilots[:2, :, 0] = pilots[2:4, :, 1] = TRAINING
    pilots[4:, list(PILOT_TONES)] = np.array(list(PILOT_TONES.values()))[:, None]
    data = np.zeros(y.shape[:2], bool)
    data[4:, DATA] = True
    y, pilots, data = (np.fft.fftshift(each, 1) for each in (y, pilots, data))
    firsts = BURSTS[path.name] + len(DATA) * BURST_SYMBOLS * np.arange(2)
    points = [burst_points(number, len(DATA), BURST_SYMBOLS).T.ravel() for number in firsts]
    return y, ice.Grid(pilots, data), "16qam", np.stack(points, 1)


def real_rows(
    name: str, y: np.ndarray, grid: ice.Grid, constellation: str, points: np.ndarray
) -> Iterator[dict]:
    "Wrong symbols and the energy of the equaliser's error, without cancelling and with it."
    # The test of fit would erase the most distorted symbols, and an erasure would count as wrong.
    core = ice.Receiver(GridDetector(), PLAIN)
    for label, detect in [(PLAIN, core.detect), (OURS, ice.detect)]:
        found = detect(y, grid, constellation)
        row = {"recording": name, "receiver": label, "symbols": points.size}
        row["wrong"] = int((abs(found.points.numpy() - points) > 0.1).sum())
        row["error"] = float((abs(found.equalized.numpy() - points) ** 2).sum())
        yield row | (shares(found) if label == OURS else {})


@app.command()
def real(folder: Path = typer.Argument(None), smoke: bool = False) -> None:  # noqa: B008
    run = Experiment(__file__, smoke, data=folder)
    rows: list[dict] = []
    for samples in recordings(folder, smoke, np.random.default_rng(0)):
        for one in recorded(samples):
            burst, points = one.burst, one.packet.points().ravel()
            rows += real_rows("802.11 packets", burst.y, burst.grid, burst.constellation, points)
    for name in [] if smoke else BURSTS:
        path = min(folder.rglob(name), default=None)
        if path is None:
            raise typer.BadParameter(f"FOLDER must hold {name}; got {folder}")
        rows += real_rows(f"Two streams, burst {path.stem[-1]}", *two_streams(path))
    run.write("hardware_real", pd.DataFrame(rows))


if __name__ == "__main__":
    app()
