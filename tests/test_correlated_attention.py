import math

import pytest
import torch
from torch.nn import functional as F

from ice_nb.correlated import attention
from ice_nb.correlated.attention import (
    MODELS,
    TEST,
    VALIDATION,
    build,
    held_out,
    squared_errors,
    train_attention,
)
from ice_nb.correlated.prompts import Regression, exponential
from ice_nb.studies.mechanism import dissect

CPU = torch.device("cpu")
SMALL = [Regression(3, 8, exponential(2), "correlated"), Regression(3, 5)]


def scrambled(name, depth, lengths=(8, 5)):
    model = build(name, 3, lengths, range(len(lengths)), depth, width=8).double()
    rng = torch.Generator().manual_seed(0)
    for p in model.parameters():
        p.data += 0.5 * torch.randn(p.shape, generator=rng)
    return model


def linear_token(W, u, a, depth):
    pairs = u[:-1]
    Q = W.get("Q", torch.eye(u.shape[1]).double())
    K = W["QK"] if "QK" in W else W["K"]
    update = sum((Q @ u[a]) @ (K @ z) * (W["V"] @ z) for z in pairs)
    return u[a] + update / (len(pairs) * depth)


def softmax_token(name, W, u, a, depth):
    P = u.shape[1]
    keys = u[: a + 1]
    if name == "softmax-no-self" and a == len(u) - 1:
        keys = keys[:-1]
    logits = torch.stack([(W["Q"] @ u[a]) @ (W["K"] @ z) / P**1.5 for z in keys])
    v = u[a] + W["O"] @ W["V"] @ (logits.softmax(0) @ keys) / (depth * P**0.5)
    if name == "softmax-mlp":
        v = v + W["2"] @ F.gelu(W["1"] @ v, approximate="tanh") / (depth * P**0.5)
    return v


def by_the_book(name, model, i, pairs, query):
    "Member `i` on one prompt, token by token, with none of the library's shortcuts."
    depth = len(model.layers)
    layers = [{key: p[i] for key, p in layer.items()} for layer in model.layers]
    u = torch.cat([pairs, F.pad(query, (0, 1))[None]])
    if name.startswith("linear"):
        for W in layers:
            u = torch.stack([linear_token(W, u, a, depth) for a in range(len(u))])
        return u[-1, -1]
    u = u @ model.embed[i]
    for W in layers:
        u = torch.stack([softmax_token(name, W, u, a, depth) for a in range(len(u))])
    return u[-1] @ model.readout[i, 0] / u.shape[1] ** 0.5


@pytest.mark.parametrize("depth", [1, 2, 4])
@pytest.mark.parametrize("name", MODELS)
def test_ensembles_match_the_definition(name, depth):
    model = scrambled(name, depth)
    prompts = next(held_out([(r, 0) for r in SMALL], 2, TEST, CPU))
    pairs = prompts.context.double()
    query = prompts.query.double()
    found = model(pairs, query)
    for i, regression in enumerate(SMALL):
        for j in range(2):
            expected = by_the_book(name, model, i, pairs[i, j, : regression.length], query[i, j])
            torch.testing.assert_close(found[i, j], expected)


def train(folder, regressions=SMALL, **changes):
    settings = {
        "model": "softmax-mlp",
        "width": 8,
        "prompts": 96,
        "tasks": 4,
        "steps": 160,
        "validate_every": 32,
    }
    return train_attention(
        regressions, **settings | changes, device="cpu", run_dir=folder, progress=False
    )


def test_a_member_trains_as_it_would_alone(tmp_path):
    state = torch.get_rng_state()
    together = train(tmp_path / "a", seeds=[3, 1])
    alone = train(tmp_path / "b", SMALL[1], seeds=[1])
    assert together.curves[3].tolist() == pytest.approx(alone.curves[0].tolist(), rel=1e-4)
    assert together.scores.error[3] == pytest.approx(alone.scores.error[0], rel=1e-4)
    assert torch.get_rng_state().equal(state)


def test_each_member_ends_at_its_own_best_checkpoint(tmp_path):
    trained = train(tmp_path, model="linear", prompts=8, steps=640, seeds=range(4))
    assert trained.scores.best_step.nunique() > 1
    again = squared_errors(trained.model, held_out(trained.members, 16, VALIDATION, CPU)).mean(1)
    assert again.tolist() == pytest.approx(trained.curves.min().tolist())
    assert (trained.scores.error != trained.scores.lowest_validation).all()


def test_an_interrupted_run_resumes_exactly(tmp_path, monkeypatch):
    unbroken = train(tmp_path / "a", tasks=math.inf)
    fit = attention.fit

    def cut_short(model, source, *args, **options):
        def failing(steps, rng):
            if steps.start == 96:
                raise KeyboardInterrupt
            return source(steps, rng)

        return fit(model, failing, *args, **options | {"checkpoint_seconds": 0})

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(attention, "fit", cut_short)
        train(tmp_path / "b", tasks=math.inf)
    for _ in range(2):  # Resumed, then found finished.
        assert train(tmp_path / "b", tasks=math.inf).scores.equals(unbroken.scores)
    with pytest.raises(FileExistsError, match="tasks"):
        train(tmp_path / "b")


def test_dissecting_a_layer_that_is_a_smoother():
    regression = Regression(16, 32, exponential(8), "correlated")
    # At the start, the layer is a smoother up to its noise.
    model = build("softmax", 16, [32], [0], width=32)
    with torch.no_grad():
        model.layers[0]["Q"] *= 20
        model.layers[0]["V"] *= 20
    batches = list(held_out([(regression, 0)], 1000, TEST, CPU))
    table, attention = dissect(model, batches, span=8)
    row = table.iloc[0]
    assert row.beta == pytest.approx(20 * 2 * 0.4**4 * 32**0.5, rel=0.01)
    assert row.theta == pytest.approx(20 * 0.4 / 32**0.5, rel=0.02)
    assert row.isotropy > 0.999 and row.agreement > 0.99
    assert row.intact == pytest.approx(squared_errors(model, batches).mean().item())
    assert row["similarity only"] == pytest.approx(row.intact, rel=0.01)
    assert row["similarity removed"] == pytest.approx(row.uniform, rel=0.01)
    assert row["newest hidden"] > 1.5 * row["oldest hidden"]
    assert attention.sum() == pytest.approx(1, rel=1e-5) and attention[0, 1] > 5 * attention[0, -1]


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"model": "softmax-mpl"}, "Did you mean 'softmax-mlp'"),
        ({"width": 3}, "width"),
        ({"depth": 0}, "depth"),
        ({"seeds": 3}, "seeds"),
        ({"seeds": [-1]}, "seed"),
        ({"tasks": 0}, "tasks"),
        ({"prompts": 0}, "prompts"),
        ({"steps": 0}, "steps"),
        ({"regressions": [Regression(3, 4), Regression(4, 4)]}, "same dim"),
    ],
)
def test_bad_settings_are_named(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        train(tmp_path, **changes)


def test_a_long_average_lags_behind_the_weights_and_leaves_training_alone(tmp_path):
    plain, averaged = (train(tmp_path / str(steps), average=steps) for steps in [1, 10**6])
    assert averaged.metrics.loss.equals(plain.metrics.loss)
    untrained = build("softmax-mlp", 3, [8, 5], [0, 0], width=8)
    start = squared_errors(untrained, held_out(plain.members, 192, VALIDATION, CPU)).mean(1)
    unmoved = pytest.approx(start.tolist(), rel=1e-3)
    assert averaged.curves.iloc[-1].tolist() == unmoved
    assert plain.curves.iloc[-1].tolist() != unmoved
