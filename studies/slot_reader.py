"""Does a transformer read a slot's delay profile better than maximising the evidence does?

    python studies/slot_reader.py    # results/slot_reader

It trains the slot reader through nbs/06_train.ipynb, and sets it beside the slot receiver: on the
channels that it trained on, and on 3GPP channels, sizes and constellations that it never saw.
"""

from pathlib import Path

import pandas as pd
import papermill
import typer

import ice_nb as ice
from ice_nb.experiment.named_links import mixed_multipath
from ice_nb.experiment.readers import READER, READER_RECIPE, compare_readers
from ice_nb.training.results import Experiment

NOTEBOOK = Path(__file__).resolve().parents[1] / "nbs" / "06_train.ipynb"
SEED = 16
ELEMENTS = 4 * 10**5  # Of the test slots in each case, times their antennas


def cases() -> dict[str, tuple[ice.Link, ice.Grid]]:
    trained_on = ice.Link(mixed_multipath(), "16qam", 8)
    return {
        "As in training, 4 blocks": (trained_on, ice.comb_grid(48)),
        "As in training, 24 blocks": (trained_on, ice.comb_grid(288)),
        "TDL-C, 4 blocks": (ice.Link(ice.TDL("C", antennas=2), "16qam", 8), ice.comb_grid(48)),
        "TDL-B, two streams, 24 blocks": (
            ice.Link(ice.TDL("B", antennas=4, streams=2), "16qam", 5),
            ice.comb_grid(288, streams=2),
        ),
        "CDL-D, 256-QAM, 12 blocks": (
            ice.Link(ice.CDL("D", antennas=1), "256qam", 24),
            ice.comb_grid(144),
        ),
        "A late echo, 8 blocks": (
            ice.Link(ice.TimingOffset(ice.Multipath(), 0.2), "16qam", 8),
            ice.comb_grid(96),
        ),
    }


def main(steps: int = int(READER_RECIPE["steps"]), smoke: bool = False) -> None:
    run = Experiment(__file__, smoke, weights=[])
    run.folder.mkdir(parents=True, exist_ok=True)
    parameters = {"model": READER, "channel": "mixed-multipath", "constellation": "16qam"}
    parameters |= {"snr_db": "0,25", "steps": 1 if smoke else steps, "test_frames": 2}
    parameters["run_dir"] = str(run.folder / "reader")
    papermill.execute_notebook(NOTEBOOK, run.folder / "out.ipynb", parameters, progress_bar=False)
    reader = ice.load(run.folder / "reader")

    tables = []
    for case, (link, grid) in list(cases().items())[: 1 if smoke else None]:
        count = 2 if smoke else ELEMENTS // (grid.data.numel() * link.channel.antennas)
        slots = link.sample_slots(count, grid, seed=SEED)
        tables.append(compare_readers(reader, slots).assign(case=case, slots=count))
    cost = {name: reader.info[name] for name in ("parameters", "step", "seconds")}
    run.write("slot_reader", pd.concat(tables), seed=SEED, **cost)


if __name__ == "__main__":
    typer.run(main)
