import math
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ks_2samp

from ice_nb.correlated import (
    Regression,
    asymptotic_error,
    bayes_floor,
    best_weights,
    effective_length,
    exponential,
    last_label_risk,
    power_law,
    prompt_worth,
    risk,
    theory,
    train_reduced,
)
from ice_nb.correlated.probes import positional_linear, smoother
from ice_nb.correlated.reduced import direct_solution, features, iterative_solution, sample_features

REFERENCE = pd.read_csv(Path(__file__).parent / "reference" / "correlated.csv")


def random_kernel(length, seed, rank=None):
    rows = np.random.default_rng(seed).standard_normal((length + 1, rank or length + 1))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows @ rows.T


SMALL = {
    "independent inputs": Regression(3, 4, noise_var=0.5),
    "one example": Regression(3, 1, exponential(2), "correlated", 0.1),
    "one dimension": Regression(1, 3, exponential(2), "correlated", 0.1),
    "power law": Regression(5, 7, power_law(0.4), "correlated", 0),
    "independent query": Regression(3, 6, exponential(5), "independent", 1),
    "identical inputs": Regression(4, 4, np.ones(5), "correlated", 0.2),
    "singular, with signs": Regression(3, 5, random_kernel(5, 0, rank=3), "correlated", 0.3),
}


def assert_mean(values, expected):
    values = torch.as_tensor(values).double()
    assert abs(values.mean() - expected) < 4 * values.std() / len(values) ** 0.5


@pytest.mark.parametrize("row", list(REFERENCE.itertuples()), ids=lambda row: str(row.Index))
def test_the_authors_values(row):
    kernel = (power_law if row.kernel == "power_law" else exponential)(row.kernel_param)
    k0, k1, k2 = Regression(8, row.ell, kernel, row.query).summaries
    assert (k0, k1, k2) == pytest.approx((row.k0, row.k1, row.k2), rel=1e-9)
    sizes = row.alpha, row.kappa, row.tau, row.rho
    assert asymptotic_error(*sizes, k0, k1, k2) == pytest.approx(row.error, rel=1e-9)
    assert asymptotic_error(*sizes, k2=k2) == pytest.approx(row.error_independent, rel=1e-9)
    assert asymptotic_error(*sizes, k0, k1, k2, ridge=1e-12) == pytest.approx(row.error, rel=1e-7)


@pytest.mark.parametrize("kernel", [exponential(3), power_law(0.8), random_kernel(48, 0, rank=9)])
def test_a_trained_model_does_as_well_on_independent_inputs_at_the_effective_length(kernel):
    def trained_error(regression):
        models = [train_reduced(regression, 1024, 160, seed=seed) for seed in range(20)]
        return np.mean([risk(regression, weights) for weights in models])

    correlated = Regression(16, 48, kernel, noise_var=0.3)
    length = round(effective_length(48, correlated.summaries[2], 0.3))
    error = trained_error(correlated)
    assert trained_error(Regression(16, length, noise_var=0.3)) == pytest.approx(error, rel=0.05)
    assert trained_error(Regression(16, 48, noise_var=0.3)) < 0.85 * error


def test_limits_of_the_asymptotic_error():
    assert asymptotic_error(4, 10, 1, 0.01) == math.inf
    assert asymptotic_error(4, 10, 1, 0.01, ridge=1e-6) < math.inf
    assert asymptotic_error(4, 10, 4, 0.1, ridge=1e5) == pytest.approx(1.1, rel=1e-4)
    large = Regression(1000, 1000, exponential(2), "correlated")
    assert theory(large, math.inf, math.inf).error == pytest.approx(
        risk(large, best_weights(large)), rel=0.003
    )


@pytest.mark.parametrize("tau, ridge", [(0.25, 0), (4, 0), (0.5, 0.3), (1, 0.3), (3, 0.3)])
def test_simulations_extrapolate_to_the_asymptotic_error(tau, ridge):
    ratios = []
    for d, runs in [(10, 200), (20, 40)]:
        regression = Regression(d, 4 * d, exponential(1.5), "correlated", 0.1)
        errors = [
            risk(regression, train_reduced(regression, tau * d**2, 4 * d, ridge, seed))
            for seed in range(runs)
        ]
        ratios.append(np.mean(errors) / theory(regression, tau * d**2, 4 * d, ridge).error)
    assert 2 * ratios[1] - ratios[0] == pytest.approx(1, abs=0.035)


def test_theory_says_when_correlations_are_strong():
    with warnings.catch_warnings(action="error"):
        assert theory(Regression(kernel=exponential(10), query="correlated")).weak
    for kernel in [exponential(128), power_law(0.3)]:
        with pytest.warns(UserWarning, match="outside the weak-correlation regime"):
            assert not theory(Regression(kernel=kernel)).weak
    assert Regression().concentration == pytest.approx(1 / 128)
    assert Regression(kernel=np.ones(129)).concentration == pytest.approx(1)


@pytest.mark.parametrize("name", SMALL)
def test_the_exact_risk_and_both_samplers(name):
    regression = SMALL[name]
    d = regression.dim
    prompts = regression.sample(200_000, seed=0)
    whole = features(prompts)
    fast = sample_features(regression, 200_000, seed=2)
    general = 0.2 * torch.randn(d, d + 1, generator=torch.Generator().manual_seed(1))
    for weights in [general, general * (torch.arange(d + 1) == d), best_weights(regression)]:
        residuals = [data.predict(weights) - data.label for data in (whole, fast)]
        for residual in residuals:
            assert_mean(residual.square(), risk(regression, weights))
        assert ks_2samp(*(r[:30_000] for r in residuals)).pvalue > 1e-4
    best = best_weights(regression)
    for step in (1e-3, -1e-3):
        assert risk(regression, best + step * general) > risk(regression, best)
    rule = regression.covariance[-1, -2] / (1 + regression.noise_var) * prompts.context[:, -1, -1]
    assert_mean((rule - prompts.label).square(), last_label_risk(regression))


def test_a_pool_of_one_task():
    regression = Regression(4, 6, exponential(2), "correlated", 0)
    pool = regression.pool(1, seed=3)
    prompts = regression.sample(50, 0, pool)
    fast = sample_features(regression, 50, 0, pool)
    torch.testing.assert_close(prompts.context[..., -1], prompts.context[..., :-1] @ pool[0])
    torch.testing.assert_close(fast.label, fast.query @ pool[0])


@pytest.mark.parametrize("form, xi, other", [("weak", 2, "strong"), ("strong", 5000, "weak")])
def test_each_lemma_is_the_limit_on_its_own_side(form, xi, other):
    regression = Regression(400, 400, exponential(xi), "correlated")
    weights = 0.7 * best_weights(regression)
    noise = torch.randn(400, 400, generator=torch.Generator().manual_seed(0))
    weights[:, :-1] += 1e-3 * (noise - noise.T)
    exact = risk(regression, weights)
    assert abs(risk(regression, weights, form) - exact) < 0.01
    assert abs(risk(regression, weights, other) - exact) > 0.1


@pytest.mark.parametrize("count, ridge", list(product([9, 20, 80], [0, 0.3])))
def test_the_ridge_solution_against_numpy(count, ridge):
    regression = Regression(4, 6, exponential(3), "correlated")
    data = sample_features(regression, count)
    design = np.einsum("ni,nj->nij", data.query.double(), data.summary.double()).reshape(count, 20)
    stacked = np.vstack([design, (count * ridge / 4) ** 0.5 * np.eye(20)])
    targets = np.r_[data.label, np.zeros(20)]
    expected = np.linalg.lstsq(stacked, targets, rcond=None)[0].reshape(4, 5)
    np.testing.assert_allclose(
        direct_solution(data, ridge), expected, atol=1e-6 * abs(expected).max()
    )
    if count == 80:
        np.testing.assert_allclose(iterative_solution(regression, data, ridge), expected, atol=2e-3)


def test_identical_tokens_can_be_trained_on():
    regression = Regression(6, 6, np.ones(7), "correlated", 0)
    lowest = risk(regression, best_weights(regression))
    assert lowest < risk(regression, train_reduced(regression, 20_000, math.inf)) < 1.15 * lowest


@pytest.mark.parametrize(
    "xi, query, published",
    [
        (0, "independent", 0.309),
        (3, "correlated", 0.540),
        (10, "independent", 1.043),
        (10, "correlated", 0.703),
    ],
)
def test_figure_1(xi, query, published):
    regression = Regression(kernel=exponential(xi), query=query)
    errors = [risk(regression, train_reduced(regression, seed=seed)) for seed in range(20)]
    assert np.mean(errors) == pytest.approx(published, abs=0.015)


@pytest.mark.parametrize("query", ["independent", "correlated"])
def test_the_bayes_floor_against_ridge_regression(query):
    regression = Regression(32, 24, exponential(3), query, 0.2)
    pairs, x, label = regression.sample(20_000)
    X = pairs[..., :-1]
    Y = pairs[..., -1:]
    estimate = X.mT @ torch.linalg.solve(X @ X.mT + 0.2 * torch.eye(24), Y)
    predicted = (x[:, None] @ estimate).flatten()
    assert_mean((predicted - label).square(), bayes_floor(regression))


def test_the_probes_recover_a_rule_of_their_own_form():
    def relabelled(seed, rule):
        prompts = Regression(4, 6, exponential(3), "correlated").sample(500, seed)
        dots = torch.einsum("nad,nd->na", prompts.context[..., :-1], prompts.query)
        return prompts._replace(label=(rule(dots) * prompts.context[..., -1]).sum(1))

    for probe, rule in [
        (lambda a, b: smoother(a, b, False), lambda dots: 1.5 * (4 * dots).softmax(1)),
        (positional_linear, lambda dots: torch.arange(6) * dots),
    ]:
        test = relabelled(1, rule)
        torch.testing.assert_close(
            probe(relabelled(0, rule), test), test.label, atol=1e-3, rtol=1e-4
        )


@pytest.mark.parametrize(
    "kernel, stationary",
    [
        (exponential(3), True),
        (power_law(0.6), True),
        (exponential(3), False),
        (random_kernel(40, 1, rank=8), False),
    ],
)
def test_k2_is_estimated_without_bias_from_heavy_tails_and_uneven_features(kernel, stationary):
    regression = Regression(12, 40, kernel)
    rng = np.random.default_rng(0)
    values, vectors = np.linalg.eigh(regression.covariance[:-1, :-1].numpy())
    inputs = (
        vectors * values.clip(0) ** 0.5 @ rng.laplace(size=(1500, 40, 12)) * np.linspace(1, 2, 12)
    )
    found = pd.DataFrame(prompt_worth(x, stationary=stationary) for x in inputs)
    assert_mean(found.k2.tolist(), regression.summaries[2])
    assert 0.7 < found.standard_error.pow(2).mean() ** 0.5 / found.k2.std() < 1.5


def test_worth_at_the_extremes():
    inputs = np.random.default_rng(0).standard_normal((300, 50))
    worth = prompt_worth(inputs)
    assert worth.weak and 290 < worth.examples <= 300
    for same in [
        1e-200 * inputs,
        1e200 * inputs,
        np.c_[inputs, np.zeros(300)],
        torch.tensor(inputs).requires_grad_(),
    ]:
        assert prompt_worth(same) == pytest.approx(worth)
    repeated = prompt_worth(np.tile(inputs[0], (300, 1)))
    assert repeated.examples == pytest.approx(1) and not repeated.weak
    assert prompt_worth(np.tile(inputs[0], (300, 1)), noise_var=1).examples == pytest.approx(
        600 / 301
    )
    assert prompt_worth(inputs[:1]).examples == 1


def test_seeds_repeat_and_the_global_generator_is_untouched():
    state = torch.get_rng_state()
    regression = SMALL["power law"]
    first, again, other = (train_reduced(regression, 100, 5, seed=seed) for seed in [0, 0, 1])
    assert first.equal(again)
    assert not first.equal(other)
    assert torch.get_rng_state().equal(state)


def test_a_kernel_matrix_is_not_modified():
    matrix = random_kernel(4, 0)
    Regression(3, 4, matrix, "independent")
    assert (matrix == random_kernel(4, 0)).all()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Regression(kernel=lambda lag: lag <= 1), "positive semidefinite"),
        (lambda: Regression(2, 2, [1, 0, 1.5], "correlated"), "positive semidefinite"),
        (lambda: Regression(2, 1, [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: Regression(kernel=lambda lag: 2 * 0.5**lag), "1 at lag 0"),
        (lambda: Regression(kernel=lambda lag: 1 / lag), "kernel must be finite"),
        (lambda: Regression(length=4, kernel=np.eye(4)), "5 x 5 matrix"),
        (lambda: Regression(kernel="exponential"), "kernel must be an array"),
        (lambda: Regression(query="corelated"), "Did you mean 'correlated'"),
        (lambda: Regression(length=10**6), "length"),
        (lambda: Regression().sample(10**9), "count"),
        (lambda: Regression().sample(5, pool=np.ones((3, 4))), "pool must have shape"),
        (lambda: exponential(-1), "xi"),
        (lambda: power_law(0), "gamma"),
        (lambda: risk(Regression(), np.eye(32)), r"shape \(32, 33\)"),
        (lambda: train_reduced(Regression(), tasks=0), "tasks"),
        (lambda: train_reduced(Regression(), prompts=10**12), "prompts"),
        (lambda: train_reduced(Regression(), ridge=-1), "ridge"),
        (lambda: train_reduced(Regression(100, 4), 10_000), "prompts must be at most"),
        (lambda: asymptotic_error(4, 10, -math.inf, 0.01), "tau"),
        (lambda: asymptotic_error(4, 10, 4, 0.01, k2=0.5), "k2"),
        (lambda: asymptotic_error(4, 10, 4, 0.01, k0=2), "k1 must be at least"),
        (lambda: bayes_floor(Regression(noise_var=0)), "noise_var"),
        (lambda: prompt_worth(np.ones(10)), "tokens must have shape"),
        (lambda: prompt_worth(np.zeros((10, 5))), "not all zero"),
        (lambda: prompt_worth(np.ones((10, 5)) * 1j), "real numbers"),
        (lambda: prompt_worth(np.full((10, 5), np.nan)), "finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("extra, fails", [({}, False), ({"x1": 3}, True)])
def test_papermill_runs_the_training_notebook(tmp_path, extra, fails):
    papermill = pytest.importorskip("papermill")
    notebook = Path(__file__).parents[1] / "nbs" / "correlated" / "train.ipynb"
    parameters = {
        "model": "softmax-mlp",
        "depth": 2,
        "width": 8,
        "dim": 3,
        "length": 6,
        "kernel": "power-law",
        "prompts": 64,
        "tasks": math.inf,
        "steps": 40,
        "device": "cpu",
        **extra,
    }

    def run():
        papermill.execute_notebook(
            notebook, tmp_path / "out.ipynb", parameters, cwd=tmp_path, progress_bar=False
        )

    if fails:
        with pytest.raises(papermill.PapermillExecutionError, match="'x1'"):
            run()
    else:
        run()
    assert len(list(tmp_path.glob("runs/*/weights.safetensors"))) == (not fails)
