"""How every benchmark takes a time. It is not a script.

Run the benchmarks on a machine that is doing nothing else. They need Linux or macOS.
"""

import statistics
import tempfile
import time
from collections.abc import Callable

import torch

import ice_nb as ice


def once(work: Callable[[], object]) -> float:
    "The seconds that one call of `work` takes, with anything that it left running on a GPU."
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def seconds(work: Callable[[], object], budget: float = 1.0) -> float:
    "The median time of `work` after one warm-up, over about `budget` seconds of repeats."
    first = once(work)
    if first > 3 * budget:  # Slow work is timed once, since warming up is a small part of it.
        return first
    times = [once(work)]
    while sum(times) < budget:
        times.append(once(work))
    return statistics.median(times)


def onnx_seconds(
    receiver: ice.Receiver, y: torch.Tensor, grid: ice.Grid, constellation: str
) -> float:
    "ONNX Runtime's time for one slot and the model's usual layers, on PyTorch's threads."
    import onnxruntime  # The other benchmarks run without it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/slots.onnx"
        sizes = {"antennas": y.shape[-1], "layers": receiver.model.config.layers}
        ice.export_onnx(receiver, path, constellation, grid=grid, **sizes)
        session = onnxruntime.InferenceSession(path, options)
    inputs = {"y": torch.view_as_real(y.to("cpu", torch.complex64)).contiguous().numpy()}
    return seconds(lambda: session.run(None, inputs))
