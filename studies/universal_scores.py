"""The gap from the network of `universal` to the Bayes receiver of links that it was not told of.

python studies/universal_scores.py
"""

import pandas as pd
import typer

import ice_nb as ice
from ice_nb.experiment.evaluation import score
from ice_nb.training.results import Experiment

POSITIONS = 30_000  # For each context of each link
BY_POSITION = ("time-varying, 0 dB", "time-varying, 10 dB")
LINKS = {
    f"time-varying, {snr} dB": ice.scenario("time-varying", snr_db=snr) for snr in range(-5, 41, 5)
}
LINKS |= {
    f"block Rayleigh, 256-QAM, {snr} dB": ice.Link(ice.Rayleigh(1), "256qam", snr)
    for snr in (20, 30, 40)
}
LINKS |= {
    f"slow Clarke, 16-QAM, 10 dB, {count} antennas": ice.Link(
        ice.Clarke(count, speeds=2), "16qam", 10
    )
    for count in (1, 2, 4, 16)
}
LINKS |= {
    "time-invariant, -5 dB": ice.scenario("time-invariant"),
    "line of sight, QPSK, -5 dB": ice.scenario("time-invariant").given(0),
    "Clarke at 45 m/s, QPSK, 10 dB": ice.Link(ice.Clarke(speeds=45), "qpsk", 10),
    "block Rayleigh, QPSK, -15 dB, 16 antennas, 200 symbols": ice.Link(
        ice.Rayleigh(16), "qpsk", -15, 200
    ),
    "block Rayleigh, 16-QAM, 10 dB, 2 antennas, 200 symbols": ice.Link(
        ice.Rayleigh(2), "16qam", 10, 200
    ),
}


def main(device: str = "auto", smoke: bool = False) -> None:
    universal = ice.load("universal", device)
    run = Experiment(__file__, smoke, device=universal.model.position.device, weights=["universal"])
    summaries, curves = [], []
    for name in BY_POSITION[:1] if smoke else LINKS:
        link = LINKS[name]
        baselines = [ice.baseline(kind, link) for kind in ("cu-post", "cu-post-h-lmmse")]
        receivers = {receiver.name: receiver for receiver in [universal, *baselines]}
        scores = score(receivers, link, 4 if smoke else POSITIONS // link.length)
        summary = scores.table(by_position=False, first=1)
        summaries.append(summary.query("context == 'all'").assign(link=name))
        if name in BY_POSITION:
            curves.append(scores.table(first=1).query("context == 'all'").assign(link=name))
    run.write("universal_links", pd.concat(summaries))
    run.write("universal_positions", pd.concat(curves))


if __name__ == "__main__":
    typer.run(main)
