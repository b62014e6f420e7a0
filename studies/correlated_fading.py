"""One attention layer as a QPSK receiver on Clarke fading, with and without positions.

    python studies/correlated_fading.py        # about a minute on one core

The layers are defined in nbs/correlated/fading.ipynb. Each speed has its own parameters. Runs
resume from runs/.
"""

from itertools import product
from pathlib import Path

import pandas as pd
import torch
import typer
from torch import Tensor, nn

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.links.link import Frames
from ice_nb.training.loop import Batch, fit
from ice_nb.training.optimizers import Recipe
from ice_nb.training.results import Experiment

# In m/s. The last is the wireless paper's mixture.
SPEEDS = [0, 1, 2, 3, 5, 7.5, 10, 15, 20, 25, 30, (5, 15, 30)]
# Each layer, and whether it has positions
NAMES = list(product(["linear", "softmax", "voting"], [False, True]))
EXAMPLES = 14
BATCH = 256
GAIN = 4  # On the parameters that must grow large, so that one learning rate suits all
LOG_FLOOR = -6  # Of the votes, when its parameter is zero


def features(batches: list[Frames], points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    "Similarities and one-hot labels, `(speeds, examples, symbols, frames)`, and the answers."
    y = torch.stack([frames.y for frames in batches])
    x = torch.stack([frames.x for frames in batches])
    symbols = torch.stack([frames.symbols for frames in batches])
    with_query = (y[..., :-1, :].conj() * y[..., -1:, :]).sum(-1)
    products = with_query * x[..., :-1] / y.shape[-1] ** 0.5
    r = (products[..., None] * points.conj().to(y)).real
    labels = nn.functional.one_hot(symbols[..., :-1]).float()
    return r.movedim(1, -1).contiguous(), labels.movedim(1, -1).contiguous(), symbols[..., -1]


class Layers(nn.Module):
    "All of `NAMES` at all of `SPEEDS`. They share no parameter, so they train as if apart."

    def __init__(self) -> None:
        super().__init__()
        self.scalars = nn.Parameter(torch.full((len(NAMES), 3, len(SPEEDS), 1, 1, 1), 0.5))
        self.by_position = nn.Parameter(torch.zeros(len(NAMES), len(SPEEDS), EXAMPLES, 1, 1))

    def forward(self, r: Tensor, labels: Tensor) -> Tensor:
        "Logits, `(layers, speeds, symbols, frames)`."
        logits = []
        for number, (layer, positions) in enumerate(NAMES):
            theta, beta, floor = self.scalars[number]
            bias = self.by_position[number] * positions
            if layer == "linear":
                logits.append(((theta / EXAMPLES + bias) * r).sum(1))
            elif layer == "softmax":
                weights = (beta * r + GAIN * bias).softmax(1)
                logits.append(GAIN * theta[:, 0] * (weights * r).sum(1))
            else:
                similarity = (r * labels).sum(2, keepdim=True)  # Of the raw samples
                votes = ((beta * similarity + GAIN * bias).softmax(1) * labels).sum(1)
                epsilon = (GAIN * floor[:, 0] + LOG_FLOOR).exp()
                logits.append(theta[:, 0] * (votes + epsilon).log())
        return torch.stack(logits)


def cross_entropy(logits: Tensor, symbol: Tensor) -> Tensor:
    "The mean over frames, `(layers, speeds)`."
    return -logits.log_softmax(2).take_along_dim(symbol[None, :, None], 2)[:, :, 0].mean(-1)


def train(links: list[ice.Link], frames: int, steps: int, seed: int, folder: Path) -> Layers:
    batches = [link.sample(frames, seed=generator(seed, 1)) for link in links]
    training = features(batches, links[0].constellation.points)

    def source(block: range, rng: torch.Generator) -> list[Batch]:
        starts = torch.randint(frames - BATCH + 1, (len(block),), generator=rng).tolist()
        return [[part[..., start : start + BATCH] for part in training] for start in starts]

    def loss(model: Layers, r: Tensor, labels: Tensor, symbol: Tensor) -> Tensor:
        return cross_entropy(model(r, labels), symbol).sum()

    model = Layers()
    recipe = Recipe(steps, BATCH, optimizer="adamw", learning_rate=0.04, clip=0, seed=seed)
    config = {"speeds": SPEEDS, "frames": frames}
    fit(model, source, loss, recipe, folder, config, "cpu", progress=False)
    return model.requires_grad_(False)


def score(model: Layers, links: list[ice.Link], frames: int, seed: int) -> list[dict]:
    "A row for each layer and speed, and for the Bayes receiver at each speed."
    batches = [link.sample(frames, seed=generator(seed, 2)) for link in links]
    r, labels, symbol = features(batches, links[0].constellation.points)
    bayes = []
    for link, batch in zip(links, batches, strict=True):
        bayes.append(ice.baseline("cu-post", link).log_posterior(batch.y, batch.x, "qpsk")[:, -1].T)
    logits = torch.cat([model(r, labels), torch.stack(bayes)[None]])
    loss = cross_entropy(logits, symbol)
    wrong = (logits.argmax(2) != symbol).float().mean(-1)

    plain_softmax = NAMES.index(("softmax", False))
    _, beta, _ = model.scalars[plain_softmax]
    weights = (beta * r.take_along_dim(symbol[:, None, None], 2)).softmax(1)
    newest = weights[:, -1].mean((1, 2))

    rows = []
    for i, (layer, positions) in enumerate([*NAMES, ("bayes", True)]):
        for j, speed in enumerate(SPEEDS):
            rows.append(
                {
                    "antennas": links[j].channel.antennas,
                    "speed": "mixed" if isinstance(speed, tuple) else speed,
                    "layer": layer,
                    "positions": positions,
                    "seed": seed,
                    "cross_entropy": loss[i, j].item(),
                    "error_rate": wrong[i, j].item(),
                    "attention_on_newest": newest[j].item() if i == plain_softmax else None,
                }
            )
    return rows


def main(smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    frames = BATCH if smoke else 20_000
    steps = 4 if smoke else 1024
    rows = []
    for antennas, seed in product([4, 16], range(1 if smoke else 3)):
        channels = [ice.Clarke(antennas, speeds) for speeds in SPEEDS]
        links = [ice.Link(channel, "qpsk", snr_db=0, length=EXAMPLES + 1) for channel in channels]
        model = train(links, frames, steps, seed, run.folder / f"{antennas}-{seed}")
        rows += score(model, links, frames, seed)
    run.write("correlated_fading", pd.DataFrame(rows), frames=frames)


if __name__ == "__main__":
    typer.run(main)
