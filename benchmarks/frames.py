"""`universal` on frames, on one thread. It takes about ten seconds.

python benchmarks/frames.py
"""

from collections.abc import Callable

import pandas as pd
import torch
import typer
from timing import seconds

import ice_nb as ice
from ice_nb.training.results import Experiment

# The SNR, frames, length, and distance between pilots
CASES = {
    "1,000 frames of 40, 17 dB": (17, 1000, 40, 20),
    "One frame of 4,000, 17 dB": (17, 1, 4000, 20),
    "1,000 frames of 40, 7 dB": (7, 1000, 40, 20),
    "One frame of 4,000, 7 dB": (7, 1, 4000, 20),
    "One frame of 4,000, 17 dB, two pilots": (17, 1, 4000, 4000),
    "A stream, 17 dB": (17, 1, 400, 0),
}


def job(snr_db: int, count: int, length: int, spacing: int) -> Callable[[], object]:
    "Detection with two pilots and then one every `spacing`, or a stream if that is 0."
    channel = ice.Clarke(3, speeds=0.7)
    link = ice.Link(ice.FrequencyOffset(channel) if snr_db == 17 else channel, "16qam", snr_db)
    frames = link.sample(count, length, seed=0)
    receiver = ice.load("universal")

    def stream() -> None:
        running = receiver.stream("16qam")
        for n in range(length):
            running.step(frames.y[0, n], frames.x[0, n] if n % 10 < 2 else None)

    if not spacing:
        return stream
    at = [0, 1, *range(spacing, length, spacing)]
    return lambda: receiver.detect(frames.y, frames.x[:, at], "16qam", at)


def main(smoke: bool = False) -> None:
    torch.set_num_threads(1)
    run = Experiment(__file__, smoke, weights=["universal"])
    cases = {"A few": (17, 2, 10, 20)} if smoke else CASES
    rows = []
    for name, (snr_db, count, length, spacing) in cases.items():
        took = seconds(job(snr_db, count, length, spacing), 0.1 if smoke else 1.5)
        rows.append({"case": name, "rate": count * length / took})
    table = pd.DataFrame(rows)
    run.write("speed_frames", table)
    print(table.round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
