import json

import onnxruntime
import pytest
import torch

import ice_nb as ice
from ice_nb.checks import generator
from ice_nb.interop.onnx_export import _Replay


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
