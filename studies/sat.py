"""Figure 3 of Kunde et al. (2025), and the exact finite-length loss of one attention layer.

    python studies/sat.py

It takes about a minute on one core. Training resumes from runs/.
"""

from collections import defaultdict

import pandas as pd
import torch
import typer
from torch import Tensor

from ice_nb.checks import generator
from ice_nb.links.channels import Rayleigh
from ice_nb.links.link import Link
from ice_nb.posterior import known_channel_log_posterior
from ice_nb.receivers.exact import Exact
from ice_nb.signals import noise_variance
from ice_nb.theory.sat import attend, landing_points, stacked, train_sat
from ice_nb.theory.sat_rate import expected_loss
from ice_nb.training.results import Experiment

SNR_DB = -8  # That of the paper's released configuration, in our convention
SIMULATED = [20, 25, 30, 40, 50, 70, 100, 140, 200, 250, 300, 400, 500, 600, 700]  # Examples
EXACT = [20, 50, 100, 300, 700, *(10**k for k in range(3, 10))]  # Examples
SCALES = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1]  # Of the inverse noise covariance
BATCH = 100  # Prompts at a time


def rayleigh(snr_db: float) -> Link:
    return Link(Rayleigh(antennas=4), "qpsk", snr_db)


def summary(losses: Tensor, log_p: Tensor) -> dict[str, float]:
    "Mean of `losses`, `(queries, symbols)`, under the true posterior in place of the symbol sent."
    excess = (log_p.exp() * (losses + log_p)).sum(-1)
    return {
        "cross_entropy": float((log_p.exp() * losses).sum(-1).mean()),
        "excess": float(excess.mean()),
        "excess_ci": float(1.96 * excess.std() / len(excess) ** 0.5),
    }


def figure_3(trained: Tensor, prompts: int) -> pd.DataFrame:
    "Every receiver on the same queries, each after the first N examples of its prompt."
    link = rayleigh(SNR_DB)
    noise_var = noise_variance(SNR_DB)
    weights = {"trained W": trained.double(), "W = Σ⁻¹": 2 / noise_var * torch.eye(8).double()}
    losses = defaultdict(list)
    for first in range(0, prompts, BATCH):
        frames = link.sample(BATCH, SIMULATED[-1] + 1, seed=generator(0, 3, first))
        y = frames.y.cdouble()
        query = y[:, -1]
        points, log_prior = link.constellation.joint(1, y)
        known = known_channel_log_posterior(query, frames.h[:, 0], "qpsk", noise_var)
        beliefs = Exact(link).beliefs(y, frames.x[..., None])
        for n in SIMULATED:
            belief = beliefs.map(lambda part, n=n: part[:, min(n, part.shape[1] - 1)])
            losses["Known channel", n].append(-known)
            losses["CU-Post", n].append(-belief.log_posterior(query, points, log_prior))
            appears = 1 - 0.75**n  # As in training, we condition on the symbol being there.
            for name, W in weights.items():
                q = attend(W, query[:, None], y[:, :n], frames.symbols[:, :n], 4)[:, 0]
                losses[f"Softmax attention, {name}", n].append(-q.log().where(q > 0, 0) / appears)
    log_p = -torch.cat(losses["Known channel", SIMULATED[0]])
    return pd.DataFrame(
        {"receiver": name, "examples": n, **summary(torch.cat(parts), log_p)}
        for (name, n), parts in losses.items()
    )


def exact(snr_db: float, queries: int) -> pd.DataFrame:
    "The loss of W = scale / Σ at each length, with no prompt drawn."
    link = rayleigh(snr_db)
    precision = 2 / noise_variance(snr_db)
    frames = link.sample(queries, 1, seed=generator(0, 4))
    y = stacked(frames.y[:, 0]).double()
    mu = landing_points(frames.h[:, 0], link.constellation).double()
    u = precision * (mu @ y[..., None])[..., 0]
    v = precision * y.square().sum(-1)
    rows = []
    for scale in SCALES:
        losses = expected_loss(scale * u, scale**2 * v, link.constellation.probabilities, EXACT)
        for n, loss in zip(EXACT, losses, strict=True):
            setting = {"snr_db": snr_db, "scale": scale, "examples": n}
            rows.append(setting | summary(loss, u.log_softmax(-1)))
    return pd.DataFrame(rows)


def main(prompts: int = 10_000, queries: int = 4000, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    sizes = {}
    if smoke:
        prompts = BATCH
        queries = 4
        sizes = {"examples": 20, "steps": 32}
    receiver = train_sat(rayleigh(SNR_DB), run.folder / "layer", device="cpu", **sizes)
    W = receiver.model.W
    notes = {name: receiver.info[name] for name in ("step", "seconds")}
    run.write("sat_weights", pd.DataFrame(W.numpy()), **notes)
    run.write("sat_figure3", figure_3(W, prompts), prompts=prompts)
    table = pd.concat(exact(snr_db, queries) for snr_db in (-16, SNR_DB, -4, 0))
    run.write("sat_rate", table, queries=queries)


if __name__ == "__main__":
    typer.run(main)
