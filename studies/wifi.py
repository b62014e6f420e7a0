"""Receivers on measured Wi-Fi channels: 16-QAM at 15 dB, over 1 to 13 examples.

    python studies/wifi.py FOLDER

FOLDER holds wifi_train.npy, wifi_validation.npy and wifi_test.npy, which prepare_wifi.py makes.
One table has the receivers. The other has the Gaussian mixture at other settings, on the
validation file alone. It takes about five minutes on two cores.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
from torch import Tensor

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.detection.sequential.predictors import State
from ice_nb.experiment.evaluation import mean_and_interval, references, score
from ice_nb.experiment.report import make_link
from ice_nb.links.channels import phasor
from ice_nb.posterior import Belief
from ice_nb.receivers.mixture import (
    GaussianMixture,
    MixtureSizes,
    Tier,
    expectation_maximisation,
    fit_mixture,
    noise_levels,
)
from ice_nb.training.results import Experiment

SMOKE = [". --smoke"]
SPLITS = ("train", "validation", "test")
RECORDINGS = 6  # In the training file. The first is from another site and card than the rest.
OURS = "Predictive transformer, with mixture"
MIXTURES = {
    "As in every report": {},
    "Half the components": {"filters": 32},
    "Twice the components": {"filters": 128},
    "Recordings as they are": {"vary": False},
    "Varied frames alone": {"tiers": [Tier(0.5, 1, 1)]},
    "Varied less": {"tiers": [Tier(0, 0.25, 0.65), Tier(0.25, 0.75, 0.35)]},
    "Varied more": {"tiers": [Tier(0, 0.25, 0.65), Tier(1, 0.75, 0.35)]},
    "More weight on varied frames": {"tiers": [Tier(0, 0.25, 0.35), Tier(0.5, 0.75, 0.65)]},
}


def make_up(folder: Path) -> None:
    "Write simulated gains, in the shape of the measured ones."
    folder.mkdir(parents=True)
    link = ice.Link(ice.Clarke(2), "16qam", 15, length=14)
    for seed, split in enumerate(SPLITS):
        np.save(folder / f"wifi_{split}.npy", link.sample(60, seed=seed).h.numpy())


def with_slopes(link: ice.Link) -> GaussianMixture:
    """A mixture that varies no frame, and instead gives a few shapes every likely phase slope.

    Half of its prior is 32 covariances of the frames as they are. The other half is 4 of the
    frames with their slopes taken out, each at the 13 likeliest slopes of a grid of 48.
    """
    h = link.channel.gains[..., 0].to(torch.complex128)
    h = h[torch.randperm(len(h), generator=generator(0))]
    n = torch.arange(link.length).double()
    floor = 0.002
    slopes = (h[:, 1:] * h[:, :-1].conj()).sum((1, 2)).angle()
    plain, plain_shares = expectation_maximisation(h, 32, floor)
    level = h * phasor(-slopes[:, None] * n)[..., None]
    shapes, shape_shares = expectation_maximisation(level, 4, floor)

    grid = torch.arange(48) * math.tau / 48
    density = (((slopes[:, None] - grid).cos() - 1) / 0.1**2).exp().sum(0)  # 0.1 radians wide
    density, likeliest = density.topk(13)
    ramps = phasor(grid[likeliest, None] * n)[..., None]
    sloped = (ramps * torch.linalg.cholesky(shapes)[:, None]).flatten(0, 1)
    sloped_weight = (shape_shares.mean(0)[:, None] * density / density.sum()).flatten()

    basis = torch.cat([torch.linalg.cholesky(plain), sloped])
    mixture = GaussianMixture(MixtureSizes(len(basis), link.length, link.length, streams=1))
    mixture.basis.copy_(torch.view_as_real(basis.movedim(0, -1)))
    mixture.log_weight.copy_((torch.cat([plain_shares.mean(0), sloped_weight]) / 2).log())
    mixture.noise_var.copy_(noise_levels(link))
    return mixture


class ByLevel(GaussianMixture):
    "The trained model's own mixture, which weighs the first sample by its level, with no network."

    def __init__(self, trained: ice.Receiver) -> None:
        super().__init__(MixtureSizes(**trained.info["mixture"]))
        self.load_state_dict(trained.model.network.mixture.state_dict())

    def advance(self, state: State, y: Tensor, x: Tensor) -> tuple[State, Belief]:
        state, belief = self.weighed(state, y, x, self, by_level=True)
        return state, replace(belief, log_weight=belief.log_weight.log_softmax(-1))


def contenders(link: ice.Link, folder: Path, settings: dict) -> dict:
    "The default model for `link`, its two parts, and the rivals."
    trained = ice.train(link, folder, **settings)
    models = {
        "Gaussian mixture, with slopes": with_slopes(link),
        "The model's mixture alone": ByLevel(trained),
        "The model's network alone": trained.model.network,
    }
    others = {name: ice.Receiver(model, name) for name, model in models.items()}
    return references(link) | others | {"Universal": ice.load("universal"), OURS: trained}


def means(receivers: dict, link: ice.Link, frames: int, against: str) -> pd.DataFrame:
    "Scores from one example on, with the interval of each one's paired difference from `against`."
    scores = score(receivers, link, frames)
    entropy = {name: each["cross_entropy"][:, 1:].mean(1) for name, each in scores.values.items()}
    table = scores.table(by_position=False, first=1).drop(columns="context")
    paired = [mean_and_interval(entropy[name] - entropy[against])[1] for name in table.receiver]
    return table.assign(difference_ci=[float(each) for each in paired])


def main(folder: Path, smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=["universal"], data=folder)
    settings = {"device": "cpu"}
    frames = 10_000
    mixtures = MIXTURES
    if smoke:
        folder = run.folder / "gains"
        make_up(folder)
        settings |= {"steps": 2, "batch_size": 8}
        frames = 20
        mixtures = dict(list(MIXTURES.items())[:1])
    links = {split: make_link(folder / f"wifi_{split}.npy", "16qam", 15) for split in SPLITS}
    training = links["train"]

    tried = {
        name: ice.Receiver(fit_mixture(training, **options), name)
        for name, options in mixtures.items()
    }
    run.write("wifi_mixtures", means(tried, links["validation"], frames // 2, next(iter(tried))))

    receivers = contenders(training, run.folder / "fresh", settings)
    tuned = ice.train(training, run.folder / "tuned", start_from="universal", **settings)
    receivers["Universal, fine-tuned"] = tuned
    parts = {split: means(receivers, links[split], frames, OURS) for split in SPLITS[1:]}

    gains = training.channel.gains[..., 0]
    block = len(gains) // RECORDINGS
    first, rest = (ice.Link(ice.Measured(h), "16qam", 15) for h in (gains[:block], gains[block:]))
    receivers = contenders(rest, run.folder / "without-first", settings)
    parts["another site"] = means(receivers, first, frames // 2, OURS)

    table = pd.concat(part.assign(file=name) for name, part in parts.items())
    run.write("wifi", table)
    print(table.to_string())


if __name__ == "__main__":
    typer.run(main)
