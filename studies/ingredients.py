"""What each ingredient of the default model adds, at equal budgets.

    python studies/ingredients.py FOLDER                # about 15 minutes of one core
    python studies/ingredients.py FOLDER --size full    # eleven times the frames, for a GPU

FOLDER holds wifi_train.npy and wifi_validation.npy, which prepare_wifi.py makes. On each link, all
the models train on the same batches and are scored on the same fresh frames.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
import typer

import ice_nb as ice
from ice_nb.checks import choice, generator, pick_device
from ice_nb.experiment.evaluation import references, score
from ice_nb.experiment.training import PRESETS, SIMPLE, batches, configure, first_look, link_facts
from ice_nb.links.measured import Varied
from ice_nb.models.blocks import initialize
from ice_nb.models.gpt2 import GPT2, GPT2Config
from ice_nb.models.predictive import PredictiveConfig
from ice_nb.models.scale_free import ScaleFreeConfig, ScaleFreeTransformer
from ice_nb.studies.broad import broad_channel
from ice_nb.studies.ingredients import INGREDIENTS, GPT2OnMoments, blank_out, without
from ice_nb.training.loop import fit_together
from ice_nb.training.optimizers import Recipe
from ice_nb.training.results import Experiment

# The layers of the large transformers, the steps, the frames in a step, and the test frames
SIZES = {"small": (2, 480, 128, 3000), "full": (6, 2600, 256, 20_000)}
REPEATED = ("Default", "No attention")  # Trained from two more draws of the first weights


def variants(link: ice.Link, layers: int) -> dict[str, tuple[Any, Recipe]]:
    "Each untrained model, with the recipe of the preset that has its size."
    symbols = link_facts(link)["symbols"]
    gpt2, gpt2_recipe = configure(link, "gpt2", {"layers": layers})
    default, recipe = configure(link, "predictive", {})
    free, free_recipe = configure(link, "scale-free", {})
    paper = GPT2Config(**gpt2["arguments"])
    small = PredictiveConfig(**default["arguments"])
    large = replace(small, width=paper.width, layers=layers, heads=paper.heads)
    large_recipe = replace(gpt2_recipe, bfloat16=False)

    later = ["filters", "statistics", "noise variance", "record"]  # In the order of the ladder
    found = {
        "GPT-2": (GPT2(paper), gpt2_recipe),
        "+ moments": (GPT2OnMoments(paper), gpt2_recipe),
        "+ Bayes' rule": (without(large, symbols, later), large_recipe),
        "+ filters": (without(large, symbols, later[1:]), large_recipe),
        "Shrunk": (without(small, symbols, later[1:]), recipe),
        "+ statistics": (without(small, symbols, later[2:]), recipe),
        # The ladder's last rungs are "No record", "No landmarks" and "Default".
        "Default": (without(small, symbols, []), recipe),
    }
    for name in INGREDIENTS:
        if name != "landmarks" or small.landmarks:
            found[f"No {name}"] = (without(small, symbols, [name]), recipe)
    is_simple = small.width == SIMPLE["width"]
    other = PRESETS["predictive"] if is_simple else SIMPLE
    resized = replace(small, width=other["width"], components=other["components"])
    found["Other size"] = (without(resized, symbols, []), recipe)
    if not is_simple:
        for removed in ([], ["attention"]):
            model = ScaleFreeTransformer(ScaleFreeConfig(**free["arguments"]))
            label = ", no ".join(["Scale-free", *removed])
            found[label] = (blank_out(model, removed), free_recipe)
    return found


def train_all(
    link: ice.Link, layers: int, budget: dict[str, int], device: torch.device
) -> dict[tuple, Any]:
    "The trained models, by name and by the number of their draw of first weights."
    models = {}
    recipes = []
    for draw in range(3):
        for name, (model, recipe) in variants(link, layers).items():
            if draw == 0 or name in REPEATED:
                initialize(model, generator(draw, 0))
                if hasattr(model, "survey"):
                    model.survey(*first_look(link, link.length, draw))
                models[name, draw] = model
                bfloat16 = recipe.bfloat16 and device.type == "cuda"
                recipes.append(replace(recipe, bfloat16=bfloat16, **budget))
    source = partial(batches, link, link.length, recipes[0], 0)
    fit_together(list(models.values()), recipes, source, device)
    return models


def measure(models: dict[tuple, Any], test: ice.Link, frames: int) -> pd.DataFrame:
    "Each model's scores, and its paired excess of cross-entropy over the default."
    receivers = {
        f"{name}/{draw}": ice.Receiver(each, name) for (name, draw), each in models.items()
    }
    receivers["Known channel/0"] = references(test)["Known channel"]
    scores = score(receivers, test, frames)
    for measures in scores.values.values():
        measures["excess"] = measures["cross_entropy"] - scores.values["Default/0"]["cross_entropy"]
    # Where the phase is random and no limit is known, the first position tells nothing.
    first = 0 if "gap" in scores.values["Default/0"] else 1
    table = scores.table(by_position=False, first=first).query("context == 'all'")
    table[["receiver", "draw"]] = table.receiver.str.split("/", expand=True)
    sizes = [sum(p.numel() for p in model.parameters()) for model in models.values()]
    return table.drop(columns=["context", "mse", "mse_ci"]).assign(parameters=[*sizes, 0])


def links(data: Path | None) -> dict[str, tuple[ice.Link, ice.Link]]:
    "The link to train on and the link to score on. With no `data`, the recordings are made up."
    found = {name: (ice.scenario(name),) * 2 for name in ("time-invariant", "time-varying")}
    if data is None:
        made_up = ice.Link(ice.Clarke(2), length=4)
        gains = [made_up.sample(8, seed=seed).h for seed in (0, 1)]
    else:
        gains = [np.load(data / f"wifi_{split}.npy") for split in ("train", "validation")]
    training, validation = map(ice.Measured, gains)
    found["Wi-Fi"] = (
        ice.Link(Varied(training), "16qam", 15, training.length),
        ice.Link(validation, "16qam", 15),
    )
    found["broad prior"] = (ice.Link(broad_channel(2), "16qam", (0, 30), 15),) * 2
    return found


def main(
    data: Annotated[Path | None, typer.Argument()] = None,
    size: str = "small",
    device: str = "auto",
    smoke: bool = False,
) -> None:
    if data is None and not smoke:
        raise typer.BadParameter("give the folder of the Wi-Fi arrays")
    layers, steps, batch_size, frames = SIZES[choice("size", size, SIZES)]
    where = pick_device(device)
    run = Experiment(__file__, smoke, where, weights=[], data=data)
    cases = links(data)
    if smoke:
        steps, batch_size, frames = 1, 2, 4
        cases = {"Wi-Fi": cases["Wi-Fi"]}
    budget = {"steps": steps, "batch_size": batch_size}
    tables = []
    for name, (link, test) in cases.items():
        models = train_all(link, layers, budget, where)
        each_context = frames // len(test.channel.contexts())
        tables.append(measure(models, test, each_context).assign(link=name))
        run.write(f"ingredients_{size}", pd.concat(tables).assign(layers=layers, **budget))
        print(f"{name} is done", flush=True)


if __name__ == "__main__":
    typer.run(main)
