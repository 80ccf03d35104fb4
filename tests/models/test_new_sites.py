"""Context, adaptation, random slopes and trees under the marginal likelihood."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

from ood import MixedXGBoostClassifier, MixedXGBoostRegressor, NGMMClassifier, NGMMRegressor
from ood.core import Model
from ood.data import Source
from ood.data.simulated.tradeoff import Tradeoff
from ood.mixed import Prior, Response, Sites, Terms, marginal_log_likelihood
from ood.mixed.boosting import newton_terms
from ood.models.neural.context import NGMMContext
from ood.models.neural.ngmm import NGMM
from ood.models.references import Constant
from ood.models.trees.mixed_xgboost import MixedXGBoost
from ood.models.trees.xgboost import XGBoost
from scripts.bench import boosting
from tests.samples import DEVICES, TASKS, sites

REGRESSION, BINARY, MULTICLASS, COUNT = TASKS
GLMM = {"hidden": (), "likelihood": "environment"}
QUICK = {"epochs": 4, "learning_rate": 0.01, "standardize_target": False}


def tradeoff(**settings):
    data = Tradeoff(rows_per_environment=200, **settings)
    return data, data.build(Source(), seed=0)


def risk(model, rows):
    return rows.truth.conditional.kl(model.predict_split(rows)).mean()


def nll(prediction, rows):
    return -prediction.log_prob(rows.target).mean()


@pytest.mark.parametrize(
    ("alpha", "misspecified", "slopes", "share"), [(1, False, 0, 0.25), (2, False, 0, 0.25), (0, True, 1, 0.5)]
)
def test_the_context_goes_far_below_the_bayes_risk_of_single_rows(alpha, misspecified, slopes, share):
    data, benchmark = tradeoff(alpha=alpha, misspecified=misspecified)
    model, test = NGMMContext(slopes=slopes, **QUICK).fit(benchmark["train"]), benchmark["test_ood"]
    assert risk(model, test) < share * data.bayes_risk()
    alone, floor = (test.truth.conditional.kl(each).mean() for each in (model.predict(test.inputs), test.truth.bayes))
    assert alone == pytest.approx(floor, abs=0.03)


@pytest.mark.parametrize(
    "train",
    [
        sites(REGRESSION, sizes=(30,) * 30),
        tradeoff(alpha=0)[1]["train"][:4000],
        tradeoff(train_environments=4)[1]["train"],
    ],
    ids=["alike features", "features that say nothing", "four sites"],
)
def test_without_a_useful_context_it_is_plain_ngmm(train):
    plain, informed = (kind(**QUICK).fit(train).predict_split(train, new=True) for kind in (NGMM, NGMMContext))
    assert np.array_equal(plain.mean, informed.mean) and np.array_equal(plain.variance, informed.variance)


def proxied(task, count, rows, seed):
    """Sites whose first feature carries their intercept."""
    rng = np.random.default_rng(seed)
    drawn = boosting.draw(boosting.SETTINGS[2], REGRESSION, count, rows, rng, name=f"draw {seed}, ")
    y = drawn.target
    targets = {
        "regression": y,
        "binary": y > 0,
        "multiclass": np.digitize(y, [-1, 1]),
        "count": rng.poisson(np.exp(y / 3)),
    }
    return replace(drawn, target=targets[task.kind], task=task)


@cache
def fitted(kind, task):
    settings = {"n_estimators": 60, "max_depth": 2} if kind is MixedXGBoost else {"epochs": 6, "learning_rate": 0.02}
    return kind(**settings, context=True).fit(proxied(task, 40, 30, seed=0))


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
@pytest.mark.parametrize("kind", [NGMMContext, MixedXGBoost])
def test_each_response_gains_from_the_context_and_survives_saving(kind, task, tmp_path):
    model, test = fitted(kind, task).detached(), proxied(task, 600, 30, seed=1)
    together, alone = (-each.log_prob(test.target) for each in (model.predict_split(test), model.predict(test.inputs)))
    gains = (alone - together).reshape(600, 30).mean(axis=1)
    assert model.summary["context"] and gains.mean() > 2 * stats.sem(gains)
    assert alone.mean() < nll(Constant().fit(test).predict(test.inputs), test)
    model.adapt(test.inputs[:9], test.target[:9], ["draw 1, 0"] * 9).save(tmp_path / "model")
    assert (
        nll(Model.load(tmp_path / "model").predict_split(test), test)
        == nll(model.predict_split(test), test)
        != together.mean()
    )


@pytest.mark.parametrize("kind", [NGMMContext, MixedXGBoost])
def test_a_label_of_a_test_site_counts_only_through_adapt_and_only_there(kind):
    model, test = fitted(kind, REGRESSION).detached(), proxied(REGRESSION, 5, 20, seed=1)
    before, own = model.predict_split(test).mean, test.environment == 0
    assert np.array_equal(model.predict_split(replace(test, target=test.target + 50)).mean, before)
    assert model.predict_split(test[own]).mean == pytest.approx(before[own], abs=1e-5)
    after = model.adapt(test.inputs[:5], test.target[:5] + 50, ["draw 1, 0"] * 5).predict_split(test).mean
    assert (after[own] > before[own] + 1).all() and after[~own] == pytest.approx(before[~own])
    assert model.forget("draw 1, 0").predict_split(test).mean == pytest.approx(before)


@pytest.mark.parametrize("estimator", [NGMMRegressor(**GLMM), MixedXGBoostRegressor(n_estimators=30)], ids=repr)
def test_the_adapted_gaussian_posterior_has_the_closed_form(estimator):
    train, new = sites(REGRESSION, sigma=1.0), sites(REGRESSION, sizes=(12,), seed=3, sigma=3.0)
    fit = estimator.fit(train.inputs, train.target, train.environment)
    prior, noise = fit.predict_distribution(new.inputs), fit.noise_**2
    variance = 1 / (1 / (prior.variance[0] - noise) + 4 / noise)
    shift = variance * (new.target - prior.mean)[:4].sum() / noise
    fit.model_.adapt(new.inputs[4:], new.target[4:])  # replaced by the next
    fit.model_.adapt(new.inputs[:4], new.target[:4], trust_prior=True)
    adapted = fit.predict_distribution(new.inputs)
    assert adapted.mean == pytest.approx(prior.mean + shift) and adapted.variance == pytest.approx(variance + noise)
    assert fit.site_effects()[1] == pytest.approx(np.array([[variance]]))
    assert fit.forget().predict(new.inputs) == pytest.approx(prior.mean)


@pytest.mark.parametrize("labels", [1, 5, 60])
def test_adapted_and_known_probabilities_match_a_dense_grid(labels):
    train, grid = sites(BINARY, sizes=(labels, *[20] * 15), sigma=1.0), np.linspace(-20, 20, 20_001)
    X, y = train.inputs, np.array(["no", "yes"])[train.target]
    fit = NGMMClassifier(**GLMM).fit(X, y, train.environment)
    p = special.expit((X @ fit.coef_ + fit.intercept_)[:, None] + grid)
    likelihood = np.where(train.target[:labels, None], p[:labels], 1 - p[:labels]).prod(axis=0)
    known = stats.norm.pdf(grid, 0, fit.sigma_) * likelihood
    mixture = zip((0.8, 0.1, 0.07, 0.025, 0.005), (0, 0.3, 1, 3, 5), strict=True)
    adapted = sum(chance * stats.norm.pdf(grid, 0, np.hypot(fit.sigma_, more)) for chance, more in mixture) * likelihood
    assert fit.predict_proba(X, groups=np.zeros(len(X)))[:, 1] == pytest.approx(p @ known / known.sum(), abs=1e-6)
    fit.adapt(X[:labels], y[:labels])
    assert fit.predict_proba(X)[:, 1] == pytest.approx(p @ adapted / adapted.sum(), abs=1e-5)


def test_adapting_refuses_what_it_cannot_use():
    train = sites(BINARY)
    fit = MixedXGBoostClassifier(n_estimators=2).fit(train.inputs, train.target, train.environment)
    with pytest.raises(ValueError, match="new class 7"):
        fit.adapt(train.inputs[:1], [7])
    with pytest.raises(ValueError, match="one site per row"):
        fit.adapt(train.inputs[:3], train.target[:3], groups=["a"])
    with pytest.raises(ValueError, match="no labels of the site"):
        fit.site_effects("nowhere")


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_random_slopes_match_the_published_sleepstudy_fit(real_data):
    entries = json.loads((real_data / "mixed_models" / "published_estimates.json").read_text())["models"]
    published = next(entry for entry in entries if "Days | Subject" in entry["formula"])["published"]["ML"]
    table = pd.read_csv(real_data / "mixed_models" / "sleepstudy.csv")
    fit = NGMMRegressor(slopes=1, random_state=0, **GLMM).fit(table[["Days"]], table["Reaction"], table["Subject"])
    sds = np.sqrt(fit.covariance_.diagonal())
    expected = [*published["beta"], *(published[f"sd_{name}"] for name in ("intercept", "slope", "residual"))]
    assert [fit.intercept_, *fit.coef_, *sds, fit.noise_] == pytest.approx(expected, rel=1e-3)
    assert fit.covariance_[0, 1] / sds.prod() == pytest.approx(published["correlation"], abs=0.005)
    assert -2 * fit.log_likelihood_ == pytest.approx(published["deviance"], abs=1e-3)


def test_a_multiclass_glmm_recovers_its_slopes_and_spread():
    rng, site = np.random.default_rng(0), np.arange(1200) // 20
    x, slopes = rng.normal(size=(1200, 1)), np.array([-1.0, 0, 1])
    y = (x * slopes + rng.normal(0, 0.8, (60, 3))[site] + rng.gumbel(size=(1200, 3))).argmax(axis=1)
    fit = NGMMClassifier(random_state=0, **GLMM).fit(x, y, site)
    assert fit.coef_[:, 0] - fit.coef_.mean() == pytest.approx(slopes, abs=0.15)
    assert fit.sigma_ == pytest.approx(0.8, abs=0.2) and fit.group_intercepts_.shape == (60, 3)


@pytest.mark.parametrize("task", [REGRESSION, BINARY, COUNT], ids=lambda task: task.kind)
def test_the_trees_follow_the_gradient_of_the_marginal_likelihood(task):
    rows = sites(task, sizes=(1, 5, 30))
    fixed, noise = torch.tensor(rows.inputs[:, 0] / 2, requires_grad=True), 0.5 if task is REGRESSION else None
    terms = (torch.tensor(rows.target), torch.tensor(rows.environment), 0.6, task.family.name)
    marginal_log_likelihood(fixed, *terms, noise=noise).sum().backward()
    prior, response = Prior(np.zeros((3, 1)), np.full((3, 1), 0.36)), Response(task, noise or 1.0)
    gradient, _, _ = newton_terms(
        response, Terms(rows.inputs[:, :1] / 2), rows.target, Sites(rows.environment, 3), prior
    )
    assert gradient.ravel() == pytest.approx(-fixed.grad.numpy() * (noise or 1.0) ** 2, abs=1e-3)


@pytest.mark.parametrize(("setting", "share"), list(zip(boosting.SETTINGS, (1.01, 0.95, 0.8), strict=True)))
def test_mixed_trees_gain_on_plain_ones_at_new_sites(setting, share):
    rng, sizes = np.random.default_rng(0), {"a": (100, 50), "b": (200, 10), "c": (1000, 10)}
    train, val, test = (boosting.draw(setting, REGRESSION, *size, rng, name) for name, size in sizes.items())
    plain, mixed = (
        np.mean((boosting.ours(kind, train, val, **settings)(test) - test.target) ** 2)
        for kind, settings in ((XGBoost, {}), (MixedXGBoost, {"context": True}))
    )
    assert mixed < share * plain


@pytest.mark.parametrize("device", DEVICES)
def test_a_context_and_slopes_train_on_each_device(device):
    train = proxied(BINARY, 40, 30, seed=0)
    model = NGMMContext(epochs=3, learning_rate=0.02, slopes=1, selection="best_val", device=device).fit(train, train)
    assert model.summary["context"] and nll(model.predict_split(train), train) < 0.5


def test_a_multiclass_replica_that_diverges_leaves_its_stack_alone():
    rows = sites(MULTICLASS)
    splits = [(rows, None), (replace(rows), None)]
    models = [NGMM(epochs=1, seed=seed) for seed in range(2)]
    prepare = NGMM._prepare

    def spoil(model, *rows):
        prepare(model, *rows)
        model._network.offset.fill_(np.nan if model.seed else 0)

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(NGMM, "_prepare", spoil)
        healthy, spoiled = NGMM.fit_together(models, splits)
    assert "diverged" in str(spoiled)
    assert nll(healthy.predict(rows.inputs), rows) == pytest.approx(
        nll(NGMM(epochs=1).fit(rows).predict(rows.inputs), rows), abs=1e-5
    )
