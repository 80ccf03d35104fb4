import numpy as np
import pytest
import torch

from ood.core import ConfigError, DivergenceError, Split, Task
from ood.mixed import marginal_log_likelihood
from ood.models.neural import samplers
from ood.models.neural.backbones import MLP
from ood.models.neural.baselines import ERM, IRM, CLoVE, Penalized, VaREx
from ood.models.neural.ngmm import NGMM
from tests.samples import TASKS, sites

REGRESSION, BINARY, _, COUNT = TASKS


@pytest.mark.parametrize("method", [VaREx, IRM, CLoVE])
@pytest.mark.parametrize("shared", [{}, {"environments_per_batch": 2, "weighting": "environments"}])
def test_a_penalty_of_zero_is_erm_and_a_real_one_is_not(method, shared):
    train = sites(BINARY, sizes=(50, 5000))
    erm = ERM(epochs=1, **shared).fit(train).outputs(train.inputs)
    assert np.array_equal(method(epochs=1, penalty_weight=0, **shared).fit(train).outputs(train.inputs), erm)
    assert not np.allclose(method(epochs=1, penalty_weight=5, **shared).fit(train).outputs(train.inputs), erm)


def test_two_environments_per_batch_means_two():
    environment = np.repeat(np.arange(5), [1, 3, 50, 200, 7])
    batches = ERM(environments_per_batch=2, batch_size=10).batches(environment, np.random.default_rng(0))
    assert len(batches) == 27
    assert all(np.unique(environment[rows], return_counts=True)[1].tolist() == [5, 5] for rows in batches)
    with pytest.raises(ConfigError, match="training has 2 environments"):
        ERM(environments_per_batch=3).fit(sites(BINARY, sizes=(20, 20)))


@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_covers_each_row_once_and_keeps_environments_whole(seed):
    rng = np.random.default_rng(seed)
    environment = rng.permutation(np.repeat(np.arange(12), rng.integers(1, 40, 12)))
    whole = samplers.whole_environments(environment, 50, rng)
    for steps in (whole, samplers.shuffled(len(environment), 50, rng)):
        assert sorted(np.concatenate(steps)) == list(range(len(environment)))
    assert sum(len(set(environment[rows])) for rows in whole) == 12


@pytest.mark.parametrize("task", [REGRESSION, BINARY, COUNT])
def test_whole_environments_are_exact_beyond_a_batch(task):
    train = sites(task, sizes=(300, 1, 45))
    settings = {"likelihood": "environment", "batch_size": 16, "precision": "float64", "standardize_target": False}
    still = NGMM(epochs=1, learning_rate=1e-12, chunk_size=16, **settings).fit(train)
    eq_17 = marginal_log_likelihood(
        still.outputs(train.inputs)[:, 0],
        train.target,
        train.environment,
        1.0,
        task.family.name,
        noise=1.0 if task == REGRESSION else None,
    )
    assert still.curves["train_objective"] == pytest.approx([-eq_17.sum().item() / len(train)])
    chunked, unchunked = (NGMM(epochs=3, chunk_size=size, **settings).fit(train) for size in (16, 1000))
    assert chunked.outputs(train.inputs) == pytest.approx(unchunked.outputs(train.inputs), abs=1e-9)
    assert chunked.sigma == pytest.approx(unchunked.sigma) != 1.0


def test_the_ode_setting_reaches_training():
    train = sites(BINARY)
    exact, fine, coarse = (
        NGMM(epochs=2, precision="float64", **settings).fit(train).curves["train_objective"]
        for settings in ({}, {"integration": "ode", "ode_steps": 64}, {"integration": "ode", "ode_steps": 3})
    )
    assert fine == pytest.approx(exact, abs=1e-6)
    assert coarse != pytest.approx(exact, abs=1e-3)


def test_a_stacked_replica_equals_the_network_alone():
    def network(*seeds):
        return MLP((3,), (8, 8), 2, [np.random.default_rng(seed) for seed in seeds])

    inputs = torch.randn(2, 5, 3, dtype=torch.float64)
    torch.testing.assert_close(network(4, 9)(inputs)[1:], network(9)(inputs[1:]))


def test_best_val_returns_the_weights_of_the_best_epoch():
    train, val = sites(REGRESSION, sizes=(10, 10)), sites(REGRESSION, seed=1)
    best = ERM(epochs=60, learning_rate=0.05, selection="best_val").fit(train, val)
    epoch = int(np.argmin(best.curves["val_loss"])) + 1
    assert best.summary["selected_epoch"] == epoch < 60
    stopped = ERM(epochs=epoch, learning_rate=0.05).fit(train)
    assert np.array_equal(best.outputs(val.inputs), stopped.outputs(val.inputs))


@pytest.mark.parametrize("method", [ERM, NGMM])
@pytest.mark.parametrize("task", [REGRESSION, BINARY])
@pytest.mark.parametrize("rate", [1e3, 1e20])
def test_divergence_is_an_error(method, task, rate):
    with pytest.raises(DivergenceError, match=r"Lower model\.learning_rate"):
        method(epochs=2, learning_rate=rate).fit(sites(task))


def test_erm_predicts_with_its_residual_variance_or_a_fixed_one():
    train = sites(REGRESSION)
    fitted = ERM(epochs=2).fit(train).predict(train.inputs)
    assert fitted.variance == pytest.approx(np.mean((train.target - fitted.mean) ** 2))
    assert ERM(epochs=2, variance=3).fit(train).predict(train.inputs).variance == pytest.approx(3)


def test_the_share_of_one_row_environments_is_logged():
    model = VaREx(epochs=1).fit(sites(Task("regression"), sizes=(1, 1, 1, 20)))
    assert model.summary["single_row_share"] == 0.75


@pytest.mark.parametrize("sizes", [(4,) * 80, (200,) * 6, (10, 20, 50, 300, 30, 40)])
@pytest.mark.parametrize(("task", "sigma"), [(Task("binary"), 0.8), (Task("binary"), 0.5), (Task("count"), 1.5)])
def test_newton_finds_the_maximum_that_lbfgs_finds(task, sigma, sizes, monkeypatch):
    rows = sites(task, sizes, sigma=sigma)
    rows.inputs[:, 2] = 7  # a constant feature has no slope
    fast = NGMM(hidden=(), likelihood="environment").fit(rows)
    monkeypatch.setattr("ood.mixed.newton.maximize", lambda *arguments: None)
    slow = NGMM(hidden=(), likelihood="environment").fit(rows)
    assert "nodes" not in slow.summary and "nodes" in fast.summary  # only Newton's method reports them
    assert fast.outputs(rows.inputs) == pytest.approx(slow.outputs(rows.inputs), abs=1e-3)
    assert fast.sigma == pytest.approx(slow.sigma, abs=2e-3)


def test_without_site_effects_the_classical_fit_is_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    one = sites(BINARY, sizes=(80,))
    rows = Split(np.tile(one.inputs, (4, 1)), np.tile(one.target, 4), np.repeat(np.arange(4), 80), BINARY)
    fit, peer = NGMM(hidden=(), likelihood="environment").fit(rows), LogisticRegression(C=1e12, tol=1e-10)
    assert fit.coefficients()[0] == pytest.approx(peer.fit(one.inputs, one.target).coef_[0], abs=2e-3)
    assert fit.sigma < 0.01


class Aligned(Penalized):
    def penalty(self, batch):
        means = batch.groups.sum(batch.features) / batch.groups.counts.clamp(min=1)[..., None]
        return means.var(dim=1).sum(dim=1)


def test_an_objective_trains_on_the_features_whole_or_in_chunks():
    rows = sites(REGRESSION, sizes=(40,) * 4)
    rows.inputs[:, 1] += rows.environment

    def spread_of_features(model):
        features = model.fit(rows).embed(rows.inputs)
        return np.var([features[rows.environment == site].mean(axis=0) for site in range(4)], axis=0).sum()

    settings = {"epochs": 15, "batch_size": 160, "learning_rate": 0.02, "precision": "float64"}
    whole = spread_of_features(Aligned(**settings, penalty_weight=10))
    assert whole < 0.1 * spread_of_features(Aligned(**settings, penalty_weight=0))
    assert spread_of_features(Aligned(**settings, penalty_weight=10, chunk_size=50)) == pytest.approx(whole, rel=1e-6)
