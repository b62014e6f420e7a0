"""What the scripts in this folder share. It is not a script."""

import multiprocessing
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import ice_nb as ice
from ice_nb.experiment.evaluation import references, score
from ice_nb.storage import atomic

Measure = Callable[[str], pd.DataFrame]
TEST_FRAMES = 10_500  # Contexts are drawn at random, and this leaves each at least 10,000.


def trained(link: ice.Link, folder: Path, device: torch.device, **settings: Any) -> ice.Receiver:
    "Train or resume in `folder`."
    ice.train(link, folder, device=device, progress=sys.stderr.isatty(), **settings)
    # Loading afresh leaves behind the code that was compiled for the training batch.
    return ice.load(folder, device)


def provenance(receiver: ice.Receiver) -> dict[str, Any]:
    "The size of a trained model, and what its training took."
    info = receiver.info
    size = {name: info["arguments"][name] for name in ("width", "layers")}
    recipe = {name: info["recipe"][name] for name in ("steps", "batch_size", "learning_rate")}
    cost = {name: info[name] for name in ("parameters", "seconds", "hardware")}
    return size | recipe | cost


def compare(models: dict[str, ice.Receiver], link: ice.Link, frames: int) -> pd.DataFrame:
    """The references and `models` on shared frames, with each model's provenance.

    Rows with no `examples` are the means over all positions.
    """
    scores = score(references(link) | models, link, frames)
    table = pd.concat([scores.table(), scores.table(by_position=False)])
    table = table.drop(columns=["mse", "mse_ci"])
    origins = [{"receiver": name, **provenance(model)} for name, model in models.items()]
    return table.merge(pd.DataFrame(origins), how="left")


def _on_one_thread(measure: Measure, case: str) -> pd.DataFrame:
    torch.set_num_threads(1)
    table = measure(case).assign(case=case)
    print(f"{case} is done", flush=True)
    return table


def remembered(measure: Measure, folder: Path, case: str) -> pd.DataFrame:
    "`measure(case)`, kept in `folder`, so that a stopped run resumes after its last whole case."
    path = folder / f"{case}.csv"
    if not path.exists():
        table = measure(case)
        with atomic(path) as scratch:
            table.to_csv(scratch, index=False)
    return pd.read_csv(path)


def each_case(measure: Measure, cases: Sequence[str], jobs: int = 1) -> pd.DataFrame:
    "The tables `measure(case)`, joined. `jobs` cases run at a time, each on one thread."
    work = partial(_on_one_thread, measure)
    if jobs == 1:
        return pd.concat(map(work, cases))
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        return pd.concat(pool.map(work, cases, chunksize=1))


def cases_so_far(measure: Measure, cases: Sequence[str], jobs: int = 1) -> Iterator[pd.DataFrame]:
    "As `each_case`, again whenever a case ends. If one fails, the rest run before it is raised."
    work = partial(_on_one_thread, measure)
    tables = []
    failures = []
    with ExitStack() as stack:
        results = map(work, cases)
        if jobs > 1:
            pool = stack.enter_context(multiprocessing.get_context("spawn").Pool(jobs))
            results = pool.imap_unordered(work, cases)
        for _ in cases:
            try:
                table = next(results)
            except Exception as failure:
                traceback.print_exception(failure)
                failures.append(failure)
                continue
            if len(table):
                tables.append(table)
                tables.sort(key=lambda table: cases.index(table.case.iloc[0]))
                yield pd.concat(tables)
    if failures:
        raise failures[0]
