"""The predictive transformer against tuned classical receivers, behind imperfect hardware.

    python studies/impairments.py --jobs 10    # each case takes a minute or two of one core
    python studies/impairments.py --limit      # the Bayes limit of the first case, on its frames

`margin` is a receiver's cross-entropy less the transformer's, on the same frames.
"""

import copy
import math
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import typer
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import minimize
from support import each_case, provenance, trained

import ice_nb as ice
from ice_nb.experiment.evaluation import Genie, references, score
from ice_nb.links.link import Frames
from ice_nb.posterior import power
from ice_nb.signals import as_constellation
from ice_nb.studies.converter_limit import converter_limit
from ice_nb.training.results import Experiment

SMOKE = ["--smoke", "--limit --smoke"]
POINTS = "16qam"
SNR_DB = 15
LENGTH = 20
OURS = "Predictive transformer"
CLEAN = ice.Rayleigh(4)
OFFSET = ice.FrequencyOffset(CLEAN, (-0.03, 0.03))  # Cycles per symbol
# With the converter as a bare function, the frames are the same, but the model is not told the
# cells. So it learns a Gaussian density in place of their mass.
DENSITY = copy.copy(ice.Quantized(CLEAN, 2))
DENSITY.converter = DENSITY.converter.__call__
CHANNELS = {
    "2 bits": ice.Quantized(CLEAN, 2),
    "phase noise 5°": ice.PhaseNoise(CLEAN, 5),
    "2 bits, Gaussian likelihood": DENSITY,
    "1 bit": ice.Quantized(CLEAN, 1),
    "3 bits": ice.Quantized(CLEAN, 3),
    "6 bits": ice.Quantized(CLEAN, 6),
    "phase noise 2°": ice.PhaseNoise(CLEAN, 2),
    "phase noise 10°": ice.PhaseNoise(CLEAN, 10),
    "frequency offset": OFFSET,
    "all three": ice.Quantized(ice.PhaseNoise(OFFSET, 5), 2),
}
PHASE_NOISE = {f"phase noise {degrees}°": degrees for degrees in (2, 5, 10)}


def gaussian(assumed: ice.Channel, snr_db: float = SNR_DB, gain_db: float = 0) -> Genie:
    "The exact receiver for the channel `assumed` in Gaussian noise, after a gain."
    receiver = ice.baseline("cu-post", ice.Link(assumed, POINTS, float(snr_db), LENGTH))
    gain = 10 ** (gain_db / 20)
    return lambda frames: receiver.log_posterior(gain * frames.y, frames.x, POINTS)


def tuned(assumed: ice.Channel, validation: Frames) -> list[float]:
    "The effective SNR and the gain, in dB, with the least cross-entropy."

    def cross_entropy(setting: list[float]) -> float:
        log_p = gaussian(assumed, *setting)(validation)
        return -float(log_p.gather(-1, validation.symbols[..., None]).mean())

    simplex = [[10, 0], [14, 0], [10, 1]]  # The first three settings to try
    best = minimize(
        cross_entropy,
        simplex[0],
        method="Nelder-Mead",
        bounds=[(-20, 40), (-20, 20)],
        options={"initial_simplex": simplex, "xatol": 0.05, "fatol": 1e-4},
    )
    return best.x.tolist()


def phase_loop(degrees: float) -> Genie:
    "Least squares for the gains, and a Kalman filter for the phase step that they share."
    noise = 10 ** (-SNR_DB / 10)
    step = math.radians(degrees) ** 2
    nodes, weights = (torch.tensor(part).float() for part in hermegauss(21))
    points = as_constellation(POINTS).points.cfloat()

    def run(frames: Frames) -> torch.Tensor:
        h = torch.zeros_like(frames.y[:, 0])
        energy = torch.full((len(h), 1), noise)  # Of the symbols so far, and of the prior
        doubt = torch.zeros_like(energy)  # The variance of the phase
        scores = []
        for y, x in zip(frames.y.unbind(1), frames.x[..., None].unbind(1), strict=True):
            doubt = doubt + step
            matched = (h.conj() * y).sum(1, keepdim=True)
            strength = power(h).sum(1, keepdim=True)
            turned = (matched * (-1j * doubt.sqrt() * nodes).exp())[..., None] * points.conj()
            rest = power(y).sum(1, keepdim=True) + strength * power(points)
            v = noise * (1 + power(points) / energy)
            mixed = (weights.log()[:, None] + 2 * turned.real / v[:, None]).logsumexp(1)
            scores.append(mixed - rest / v - y.shape[1] * v.log())

            precision = 2 * strength * power(x) / (noise * (1 + power(x) / energy))
            doubt = doubt / (1 + doubt * precision)
            turn = doubt * precision * (matched * x.conj()).angle()
            h = (energy * h * (1j * turn).exp() + y * x.conj()) / (energy + power(x))
            energy = energy + power(x)
        return torch.stack(scores, 1).log_softmax(-1)

    return run


def measure(steps: int, frames: int, folder: Path, case: str) -> pd.DataFrame:
    "Train on one link and tune its rivals, then score them all on fresh frames."
    link = ice.Link(CHANNELS[case], POINTS, SNR_DB, LENGTH)
    folder = folder / str(list(CHANNELS).index(case))
    model = trained(link, folder, torch.device("cpu"), steps=steps, batch_size=128)

    validation = link.sample(frames // 10, seed=1)
    assumed: dict[str, ice.Channel] = {"Gaussian, best noise": CLEAN}
    gains_move = not validation.h[:, 0].equal(validation.h[:, 1])
    if gains_move:  # A stronger rival also knows how the oscillator decorrelates them.
        gains = link.sample(frames, seed=2).h
        assumed["Gaussian, best noise and correlation"] = ice.Measured(gains)

    receivers = {} if link.channel is DENSITY else references(link)
    receivers["Gaussian, thermal noise"] = gaussian(CLEAN)
    notes = []
    for name, channel in assumed.items():
        snr_db, gain_db = tuned(channel, validation)
        receivers[name] = gaussian(channel, snr_db, gain_db)
        notes.append({"receiver": name, "assumed_snr_db": snr_db, "gain_db": gain_db})
    if case in PHASE_NOISE:
        receivers["Phase loop"] = phase_loop(PHASE_NOISE[case])
    receivers[OURS] = model
    notes.append({"receiver": OURS, **provenance(model)})

    scores = score(receivers, link, frames)
    for measures in scores.values.values():
        measures["margin"] = measures["cross_entropy"] - scores.values[OURS]["cross_entropy"]
    table = pd.concat([scores.table(), scores.table(by_position=False)])
    table = table.drop(columns=["context", "mse", "mse_ci"])
    return table.merge(pd.DataFrame(notes), how="left")


def measure_limit(frames: int, case: str) -> pd.DataFrame:
    link = ice.Link(CHANNELS[case], POINTS, SNR_DB, LENGTH)
    receivers = references(link) | {"Bayes limit": partial(converter_limit, link)}
    scores = score(receivers, link, frames)
    table = pd.concat([scores.table(), scores.table(by_position=False)])
    return table.drop(columns=["context", "mse", "mse_ci"])


def main(
    steps: int = 2500,
    frames: int = 10_000,
    cases: int = len(CHANNELS),
    limit: bool = False,
    jobs: int = 1,
    smoke: bool = False,
) -> None:
    "`--cases 2` runs only the first two."
    run = Experiment(__file__, smoke, weights=[])
    if smoke:
        steps = 2
        frames = 50
        cases = 3
    torch.set_num_threads(1)
    if limit:
        run.write("impairments_limit", each_case(partial(measure_limit, frames), ["2 bits"]))
        return
    work = partial(measure, steps, frames, run.folder)
    run.write("impairments", each_case(work, list(CHANNELS)[:cases], jobs))


if __name__ == "__main__":
    typer.run(main)
