"""How receivers trained on time-varying QPSK fare at speeds and SNRs that they never saw.

    python studies/learned.py           # the shipped predictive transformer; half a minute
    python studies/learned.py --gpt2    # trains the paper's GPT-2; minutes on a large GPU

`gap` is measured from the Bayes receiver of each test link, which knows its speed or its SNR.
"""

import pandas as pd
import typer
from support import provenance, trained

import ice_nb as ice
from ice_nb.checks import pick_device
from ice_nb.training.results import Experiment

SMOKE = ["--smoke", "--smoke --gpt2"]
HOME = ice.scenario("time-varying")
SPEEDS = [0, 2.5, 5, 7.5, 10, 12.5, 15, 17.5, 20, 22.5, 25, 27.5, 30, 35, 40, 50]
SNRS_DB = [-6, -4, -2, 0, 2, 4, 7, 10, 15, 20]


def scores(models: dict[str, ice.Receiver], link: ice.Link, frames: int) -> pd.DataFrame:
    "The mean scores of `models` on `link`, beside the exact receivers of that link and of HOME."
    exact = {
        "Bayes on the test link": ice.baseline("cu-post", link),
        "CU-Post": ice.baseline("cu-post", HOME),
    }
    each_context = frames // len(link.channel.contexts())
    table = ice.evaluate(exact | models, link, each_context, by_position=False)
    return table.query("context == 'all'").drop(columns=["context", "mse", "mse_ci"])


def main(gpt2: bool = False, frames: int = 6000, device: str = "auto", smoke: bool = False) -> None:
    where = pick_device(device if gpt2 else "cpu")
    run = Experiment(__file__, smoke, where, weights=[] if gpt2 else ["time-varying"])
    if smoke:
        frames = 12
    if gpt2:
        brief = {"steps": 2, "batch_size": 8, "layers": 1, "compile": False} if smoke else {}
        models = {"GPT-2": trained(HOME, run.folder, where, model="gpt2-tuned", **brief)}
    else:
        models = {"Predictive transformer": ice.load("time-varying")}

    parts = []
    for speed in SPEEDS:
        link = ice.Link(ice.Clarke(4, speeds=[speed]), "qpsk", snr_db=0)
        parts.append(scores(models, link, frames).assign(changed="speed", value=speed))
    for snr_db in SNRS_DB:
        link = ice.scenario("time-varying", snr_db=snr_db)
        parts.append(scores(models, link, frames).assign(changed="snr_db", value=snr_db))
    run.write(
        "learned_unseen_gpt2" if gpt2 else "learned_unseen",
        pd.concat(parts),
        models={name: provenance(model) for name, model in models.items()},
    )


if __name__ == "__main__":
    typer.run(main)
