"""Finding slots: in simulated recordings, in noise and other signals, and in real recordings.

    python studies/recordings.py found    The share of slots found, and false finds
    python studies/recordings.py loss     What detection loses to perfect timing
    python studies/recordings.py real FOLDER

FOLDER holds, in it or below it:

- lte_1815.3MHz_19.2MSps.ci8, from JiaoXianjun/LTE-Cell-Scanner 3152eb7 (AGPL-3.0): 80 ms of a live
  20 MHz downlink, from cell 301 with two ports;
- mimo_60_145_try_2.mat and _3.mat, from renew-wireless/RENEWLab 84cb4d3, whose licence requires
  publications to cite RENEW: two streams of 16-QAM, received on eight antennas;
- *dot11*.dat, as for packets.py.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
from scipy import signal

import ice_nb as ice
from ice_nb.experiment.wifi import TEXTBOOK, read_packets
from ice_nb.links.finding import FoundSlots
from ice_nb.links.link import Slots
from ice_nb.links.waveforms import numerology
from ice_nb.links.wifi import LONG, TONES
from ice_nb.studies.radios import behind_db, recorded
from ice_nb.training.results import Experiment

SMOKE = ["found --smoke", "loss --smoke"]
app = typer.Typer()

SIZES = {  # The channel, and the subcarriers
    "24 blocks, 2 antennas, fading": (ice.Multipath(2), 288),
    "6 blocks, 1 antenna, steady": (ice.LineOfSight(1), 72),
    "6 blocks, 1 antenna, fading": (ice.Multipath(1), 72),
}
FIND_SNR_DB = (-12, -9, -6, -3, 0, 6, 12)
LOSSES = [  # Constellation, SNR, antennas, streams, and the echoes' spread in ns
    ("qpsk", 0, 2, 1, 300),
    ("16qam", 10, 2, 1, 300),
    ("16qam", 14, 4, 2, 300),
    ("64qam", 18, 2, 1, 100),
    ("256qam", 27, 2, 1, 100),
]
AT_ONCE = 50  # Slots in a recording
NOISE_PIECE = 5_000_000  # Samples
EARLY = (3, 4, 5, 6)  # Samples. All are safely inside a burst's prefix.


def trial(
    link: ice.Link, grid: ice.Grid, count: int, rng: np.random.Generator
) -> tuple[Slots, FoundSlots | None, np.ndarray]:
    "Slots, what is found in a recording of them, and which slot each find is: -1 for none."
    ofdm = numerology(link.channel, *grid.shape)
    slots = link.sample_slots(count, grid, seed=int(rng.integers(2**31)))
    oversampling = rng.uniform(1, 1.7)
    samples, starts = recorded(
        slots,
        rng,
        longest_gap=rng.choice([0, ofdm.length(14)]),
        oversampling=oversampling,
        cycles=rng.uniform(-10, 10) / ofdm.fft_size / oversampling,
        ppm=rng.choice([-40, 40]),
        dc=3 * 10 ** (link.snr_db[1] / 20),
    )
    try:
        found = ofdm.find(samples, grid, oversampling * ofdm.sample_rate, progress=False)
    except ice.NoSlotFound:
        return slots, None, np.zeros(0, int)
    late = (found.start.numpy()[:, None] - starts) / oversampling / ofdm.prefix[0]
    return slots, found, np.where(abs(late).min(1) < 1, abs(late).argmin(1), -1)


def found_rows(recordings: int, count: int, rng: np.random.Generator) -> Iterator[dict]:
    "How many slots are found, to within a prefix."
    for name, (channel, subcarriers) in SIZES.items():
        grid = ice.comb_grid(subcarriers)
        for snr_db in FIND_SNR_DB:
            times = 10 * recordings if snr_db == 0 and count > 1 else recordings
            link = ice.Link(ice.Waveform(channel), "qpsk", snr_db)
            which = np.concatenate([trial(link, grid, count, rng)[2] for _ in range(times)])
            counts = {"slots": times * count, "found": sum(which >= 0), "misplaced": sum(which < 0)}
            yield {"case": name, "snr_db": snr_db, **counts}


def loss_rows(recordings: int, count: int, rng: np.random.Generator) -> Iterator[dict]:
    "What `ice.detect` loses on the slots that are found, against the slots as they were drawn."
    for constellation, snr_db, antennas, streams, spread_ns in LOSSES:
        channel = ice.Waveform(ice.Multipath(antennas, spread_ns, streams=streams))
        link = ice.Link(channel, constellation, snr_db)
        grid = ice.comb_grid(288, streams=streams)
        lost = []
        for _ in range(recordings):
            slots, found, which = trial(link, grid, count, rng)
            llr = ice.detect(slots.y, grid, constellation).llr
            ours = torch.zeros_like(llr)  # A slot that is missed is erased.
            if found is not None:
                ours[which[which >= 0]] = ice.detect(found.y, grid, constellation).llr[which >= 0]
            with_ours, with_perfect = behind_db(slots, ours, llr)
            lost.append(with_ours - with_perfect)
        yield {
            "constellation": constellation,
            "snr_db": snr_db,
            "antennas": antennas,
            "streams": streams,
            "slots": recordings * count,
            "lost_db": np.mean(lost),
            "error_db": np.std(lost) / np.sqrt(max(1, recordings - 1)),
        }


def noise(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.standard_normal(2 * count, np.float32).view(np.complex64)


def other_signals(rng: np.random.Generator, ofdm: ice.Ofdm, count: int) -> np.ndarray:
    "In turn: our numerology with other pilots, a narrow allocation, one carrier, a sweep, clicks."
    part = count // 5
    symbols = part // ofdm.length(14) * 14 + 14
    x = rng.choice(np.array([1, 1j, -1, -1j], np.complex64), (symbols, len(ofdm.subcarriers), 1))
    x[2::14] = x[11::14] = x[2]
    narrow = x * (abs(ofdm.subcarriers - rng.integers(-100, 100)) < 6).numpy()[:, None]
    carrier = signal.resample_poly(rng.choice(x[0, :, 0], part // 3 + 1), 3, 1)
    sweep = np.exp(1j * np.pi * 1e-4 * np.arange(part) ** 2) + np.exp(0.3j * np.arange(part))
    clicks = 100 * noise(rng, part) * (rng.random(part) < 1e-3)
    signals = [
        *(ofdm.modulate(each).numpy().ravel() for each in (x, narrow)),
        carrier,
        sweep,
        clicks,
    ]
    return np.concatenate([each[:part] for each in signals]) + 0.03 * noise(rng, 5 * part)


def false_rows(pieces: int, count: int, rng: np.random.Generator) -> Iterator[dict]:
    grid = ice.comb_grid(288)
    ofdm = numerology(ice.Multipath(), *grid.shape)
    for name in ("Noise", "Other signals"):
        finds = 0
        for _ in range(pieces):
            samples = noise(rng, count) if name == "Noise" else other_signals(rng, ofdm, count)
            with suppress(ice.NoSlotFound):
                finds += len(ofdm.find(samples, grid, progress=False))
        yield {"recording": name, "samples": pieces * count, "finds": finds}


def write(run: Experiment, name: str, rows: Iterable[dict]) -> None:
    table = pd.DataFrame(rows)
    print(table.to_string(), flush=True)
    run.write(f"recordings_{name}", table)


@app.command()
def found(smoke: bool = False) -> None:
    run = Experiment(__file__, smoke)
    rng = np.random.default_rng(0)
    write(run, "found", found_rows(1, 1, rng) if smoke else found_rows(2, AT_ONCE, rng))
    write(run, "false", false_rows(1, 50_000, rng) if smoke else false_rows(20, NOISE_PIECE, rng))


@app.command()
def loss(smoke: bool = False) -> None:
    rng = np.random.default_rng(0)
    rows = loss_rows(1, 1, rng) if smoke else loss_rows(6, 12, rng)
    write(Experiment(__file__, smoke), "loss", rows)


def gold(seed: int, count: int) -> np.ndarray:
    "The pseudo-random bits of TS 36.211, section 7.2."
    first = [1] + [0] * 30
    second = [seed >> place & 1 for place in range(31)]
    for n in range(1600 + count - 31):
        first.append(first[n + 3] ^ first[n])
        second.append(second[n + 3] ^ second[n + 2] ^ second[n + 1] ^ second[n])
    return np.bitwise_xor(first, second)[1600:]


def lte_grid(cell: int) -> ice.Grid:
    "The reference signals of two ports in the ten subframes of 20 MHz: TS 36.211, section 6.10.1."
    pilots = np.zeros((10, 14, 1200, 2), complex)
    for slot in range(20):
        for symbol in (0, 4):
            seed = 1024 * (7 * (slot + 1) + symbol + 1) * (2 * cell + 1) + 2 * cell + 1
            values = (1 - 2 * gold(seed, 440)).reshape(-1, 2) @ [1, 1j] / np.sqrt(2)
            for port in (0, 1):
                first = (3 * (port != (symbol > 0)) + cell) % 6
                pilots[slot // 2, slot % 2 * 7 + symbol, first::6, port] = values[10:210]
    return ice.Grid(pilots, ~pilots.any((0, 3)), streams=2)


def lte_row(path: Path) -> dict:
    ofdm = ice.Ofdm(2048, [160] + [144] * 6, np.r_[-600:0, 1:601], 30.72e6)
    samples = ice.open_recording(path)
    slots = ofdm.find(samples, lte_grid(301), 19.2e6, progress=False)
    in_step = (slots.number.diff() % 10 == 1) & ((slots.start.diff() - 19_200).abs() < 90)
    return {
        "recording": "LTE",
        "counted": "subframes found, each right after the last",
        "count": 1 + int(in_step.sum()),
        "of": (samples.shape[0] - int(slots.start[0]) % 19_200) // 19_200,
    }


def burst_grid() -> ice.Grid:
    "Each stream sends two long training symbols alone. Then both send data and the same tones."
    k = np.arange(-26, 27)
    pilots = np.zeros((46, 53, 2))
    pilots[:2, :, 0] = pilots[2:4, :, 1] = LONG
    pilots[4:, np.isin(k, TONES)] = np.array([-1, 1, 1, 1])[:, None]
    return ice.Grid(pilots, (np.arange(46) >= 4)[:, None] & ~np.isin(k, [0, *TONES]))


def burst_rows(path: Path, first_draw: int) -> Iterator[dict]:
    "The payload is MATLAB's default random stream, from `first_draw` on, in the order of the FFT."
    draws = np.random.RandomState(5489).rand(first_draw + 4032)[first_draw:]
    d = np.roll((16 * draws).astype(int).reshape(2, 42, 48), 24, 2).reshape(2, -1).T
    levels = np.array([-3, -1, 3, 1]) / np.sqrt(10)
    sent = levels[d // 4] + 1j * levels[d % 4]

    ofdm = ice.Ofdm(64, [32, 0, 32, 0] + [16] * 42, np.arange(-26, 27), 5e6)
    samples = ice.open_recording(path)
    grid = burst_grid()
    slots = ofdm.find(samples, grid)
    cuts = {"found": slots.y[0]}
    for early in EARLY:  # By hand, with nothing corrected
        cuts[f"cut {early} samples early"] = ofdm.demodulate(samples[slots.start[0] - early :])[:46]
    for name, y in cuts.items():
        wrong = abs(ice.detect(y, grid, "16qam").points.numpy() - sent) > 0.01
        yield {
            "recording": path.stem,
            "counted": f"wrong symbols, {name}",
            "count": wrong.sum(),
            "of": wrong.size,
        }


def packet_rows(files: list[Path]) -> Iterator[dict]:
    for name, detect in {
        "the textbook receiver": TEXTBOOK.detect,
        "ice.detect": ice.detect,
    }.items():
        read = [read_packets(ice.open_recording(file, iq="ci16"), detect) for file in files]
        reasons = [one.why for packets in read for one in packets.unread]
        valid = sum(map(len, read))
        row = {"recording": "802.11", "of": valid + len(reasons)}
        yield row | {"counted": f"valid packets, by {name}", "count": valid}
    unsupported = sum(why.startswith("unsupported") for why in reasons)
    yield row | {"counted": "packets reported as unsupported", "count": unsupported}


@app.command()
def real(folder: Path) -> None:
    run = Experiment(__file__, data=folder)
    rows = [lte_row(next(folder.rglob("lte_1815.3MHz_19.2MSps.ci8")))]
    for number, first_draw in ((2, 32_256), (3, 40_320)):
        rows += burst_rows(next(folder.rglob(f"mimo_60_145_try_{number}.mat")), first_draw)
    rows += packet_rows(sorted(folder.rglob("*dot11*.dat")))
    write(run, "real", rows)


if __name__ == "__main__":
    app()
