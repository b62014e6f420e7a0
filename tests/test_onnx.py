import json
import math
from dataclasses import replace

import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.interop.onnx_algebra import STAND_INS, eigenvectors
from ice_nb.interop.onnx_export import _FixedSizes, _Replay
from ice_nb.interop.onnx_graph import real_graph
from ice_nb.signals import as_constellation


def briefly_trained(link, folder):
    return ice.train(link, folder / "run", steps=32, batch_size=16, device="cpu", progress=False)


CASES = {
    "shipped": (
        lambda *_: ice.load("time-invariant-16qam"),
        ice.scenario("time-invariant", "16qam", length=8),
    ),
    "universal, in windows": (
        lambda *_: ice.load("universal"),
        ice.Link(ice.Rayleigh(2), "16qam", 15, length=70),
    ),
    "measured, with its mixture": (
        briefly_trained,
        ice.Link(ice.Measured(ice.Clarke(2).sample(50, 3, generator(0))), "qpsk", 10),
    ),
    "two streams, quantized": (
        briefly_trained,
        ice.Link(ice.Quantized(ice.Rayleigh(3, streams=2)), "qpsk", 20, 6),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_onnx_runtime_agrees_with_pytorch(case, tmp_path):
    make, link = CASES[case]
    receiver, state = make(link, tmp_path), torch.get_rng_state()
    path = ice.export_onnx(
        receiver,
        tmp_path / "été 1" / "model.onnx",
        link.constellation,
        link.length,
        link.channel.antennas,
    )
    assert list(path.parent.iterdir()) == [path] and torch.equal(state, torch.get_rng_state())
    assert b"site-packages" not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    assert (
        json.loads(session.get_modelmeta().custom_metadata_map["limits"]) == receiver.info["limits"]
    )
    for batch in (1, 2, 3, 50):
        frames = link.sample(batch, seed=batch)
        for scale in (1, 1e-5j, 3e4) if receiver.model.scale_free else (1,):
            y = scale * frames.y
            [log_p] = session.run(
                None,
                {"y": torch.view_as_real(y).numpy(), "x": torch.view_as_real(frames.x).numpy()},
            )
            expected = receiver.log_posterior(y, frames.x, link.constellation)
            torch.testing.assert_close(torch.from_numpy(log_p), expected, atol=2e-3, rtol=1e-3)


class Complex(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, y, x):
        return torch.view_as_real(self.function(torch.view_as_complex(y), torch.view_as_complex(x)))


def test_pairs_follow_complex_arithmetic_and_refuse_what_has_no_rule():
    def mixed(a, b):
        parts = (
            (a / b - 2j * a.conj() + 3) * b.real,
            b.imag,
            torch.sub(a.real, b / 2, alpha=3),
            a.real / b,
        )
        return torch.cat(parts).mT

    inputs = tuple(torch.randn(3, 4, 2, generator=generator(seed)) for seed in (0, 1))
    torch.testing.assert_close(
        _Replay(Complex(mixed), inputs, None)(*inputs), Complex(mixed)(*inputs)
    )
    with pytest.raises(NotImplementedError, match="no rule for aten.exp"):
        _Replay(Complex(lambda a, b: a.exp()), inputs, None)(*inputs)


@pytest.mark.parametrize(
    "name, arguments, message",
    [
        ("gpt2-time-varying", ("qpsk", 15), "receiver must be a trained predictive"),
        ("time-varying", ("qpsk", 0), "length must be"),
        ("time-varying", ("qpsk", 15, 3), "antennas"),
        ("time-varying", ("64qam", 15), "constellation 64qam has energies"),
        ("universal", ("qpsk", 15), "antennas"),
    ],
)
def test_bad_arguments_leave_the_old_file(name, arguments, message, tmp_path):
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(ValueError, match=message):
        ice.export_onnx(ice.load(name), path, *arguments)
    assert path.read_text() == "old"


def noise(*shape, seed):
    return torch.randn(shape, dtype=torch.complex64, generator=generator(seed))


def slot(grid, antennas, seed):
    "16-QAM through a delay and a frequency offset, with less noise for a higher seed."
    symbols, width = grid.shape
    labels = torch.randint(16, grid.pilots.shape, generator=generator(seed))
    x = grid.pilots + as_constellation("16qam").points[labels].cfloat() * grid.data[..., None]
    angle = 0.1 * seed * torch.arange(symbols)[:, None] - 0.1 * torch.arange(width)
    y = x @ noise(grid.streams, antennas, seed=seed) * (1j * angle).exp()[..., None]
    return y + noise(*y.shape, seed=10 + seed) * 0.5 ** (1 + seed)


def test_a_slot_stops_at_the_same_layer_and_gets_the_same_llrs(tmp_path, monkeypatch):
    receiver = ice.load("slots").alone()
    model = receiver.model
    model.config = replace(model.config, pilot_layers=1, layers=1, most_layers=2)
    inner = ice.comb_grid(14, 6, (1, 4), streams=2)  # Not whole tiles, and between guard bands
    grid = ice.Grid(F.pad(inner.pilots, (0, 0, 2, 1)), F.pad(inner.data, (2, 1)))
    slots = [slot(grid, 3, seed) * scale for seed, scale in enumerate([1, 1e-9, 1e9, 1j])]

    moved = []  # By each slot's layer on the pilots, and by its two on the whole grid
    model.blocks.register_forward_hook(lambda _, __, out: moved.append(float(out[1].moved)))
    monkeypatch.setattr("ice_nb.models.slots.model.SETTLED", 0)
    for y in slots:
        receiver.detect(y, grid, "16qam")
    least = torch.tensor(moved).view(-1, 3)[:, 1:].amin(1)
    limit = 1.01 * min(moved[1::3])  # One slot stops after the first layer, and others go on
    for module in ("models.slots.model", "interop.onnx_export"):
        monkeypatch.setattr(f"ice_nb.{module}.SETTLED", limit)
    model.blocks._forward_hooks.clear()

    path = ice.export_onnx(receiver, tmp_path / "a.onnx", "16qam", grid=grid, antennas=3)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # Quicker
    session = onnxruntime.InferenceSession(path, options)
    for y, movement in zip(slots, least, strict=True):
        ratios, settled = session.run(None, {"y": torch.view_as_real(y).numpy()})
        expected = receiver.detect(y, grid, "16qam").llr
        torch.testing.assert_close(torch.from_numpy(ratios), expected, atol=5e-3, rtol=5e-3)
        assert settled == (movement <= limit)


def assigned(z):
    x = z.real.clone()
    x[1] = 0
    x[:, 2:4] = z.imag[:, :2]
    x.diagonal(0, 0, 1).add_(z.imag[:, 0])
    return x


OPERATIONS = {
    "fft": lambda z: torch.fft.fft(z, 12, norm="ortho").imag,
    "ifft of a prime length": lambda z: torch.fft.ifft(z, 7, dim=0).real,
    "rfft": lambda z: torch.fft.irfft(torch.fft.rfft(z.real) * z[:, :4], 6),
    "rfft of an odd length": lambda z: torch.fft.irfft(torch.fft.rfft(z.real, 7) * z[:, :4], 7),
    "inverse": lambda z: torch.linalg.inv_ex(z @ z.mH).inverse.imag,
    "cholesky": lambda z: torch.linalg.cholesky_ex((z @ z.mH).real).L,
    "angle": lambda z: torch.cat([z, 0 * z + 0, z * z.conj(), z - z.conj()]).angle(),
    "remainder": lambda z: (9 * z.real).floor().long() % 5 + z.imag % math.pi,
    "sort": lambda z: z.real.sort(1).values.flip(0).unfold(1, 3, 2),
    "assignment": assigned,
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_writer_agrees_with_pytorch_on_an_input_that_it_never_saw(name):
    def function(parts):
        return (OPERATIONS[name](torch.view_as_complex(parts)),)

    first, second = (torch.view_as_real(noise(3, 6, seed=seed)) for seed in (0, 1))
    graph = real_graph(_FixedSizes(make_fx(function, STAND_INS)(first)).run, first, ["z", "out"])
    [out] = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"z": second.numpy()})
    torch.testing.assert_close(torch.from_numpy(out), function(second)[0])


@pytest.mark.parametrize("function", [torch.tanh, lambda x: x * x.sum().item()])
def test_the_writer_refuses_what_it_cannot_write(function):
    with pytest.raises(NotImplementedError, match="no rule"):
        real_graph(lambda x: (function(x),), torch.ones(2), ["x", "y"])


@pytest.mark.parametrize("size", [1, 2, 3, 8, 64])
def test_jacobi_has_enough_sweeps(size):
    x = noise(3, size, 2 * size, seed=size)
    x[1] = x[1, :, :1] * x[1, :1] + 1e-2 * x[1]  # One stream, 40 dB above the noise
    matrix = torch.cat([x @ x.mH, torch.ones(1, size, size), torch.eye(size)[None]])
    matrix = matrix / matrix.abs().amax((1, 2), keepdim=True)
    values, vectors = eigenvectors(matrix)
    eye = torch.eye(size, dtype=x.dtype).expand_as(matrix)
    torch.testing.assert_close(vectors.mH @ vectors, eye, atol=1e-4, rtol=0)
    torch.testing.assert_close(vectors * values[:, None] @ vectors.mH, matrix, atol=1e-4, rtol=0)


GRID = ice.comb_grid(12)


@pytest.mark.parametrize(
    "name, changes, message",
    [
        ("slots", {"grid": None}, "grid must be the Grid"),
        ("slots", {"grid": ice.comb_grid(12, 41)}, "at most 40 symbols"),
        ("slots", {"grid": ice.Grid(GRID.pilots[None], GRID.data, 1)}, "one set of pilots"),
        ("slots", {"antennas": None}, "antennas"),
        ("slots", {"layers": 1}, "layers"),
        ("slots", {"length": 14}, "leave out length"),
        ("universal", {"length": 14}, "leave out grid"),
    ],
)
def test_bad_arguments_for_slots(name, changes, message, tmp_path):
    arguments = {"grid": GRID, "antennas": 2} | changes
    with pytest.raises(ValueError, match=message):
        ice.export_onnx(ice.load(name), tmp_path / "a.onnx", "qpsk", **arguments)
    assert not list(tmp_path.iterdir())
