"""What no model's prediction may depend on: origins, units, the weights' scale, order, names, and other rows."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import yaml

import ood
from ood.core import ConfigError, DataError, Model, Split, Task
from ood.core.component import locate
from ood.core.ordering import content_ranks
from ood.models import estimators
from ood.models.ensemble.model import SiteEnsemble
from ood.models.glmm import GLMM
from ood.models.references import Linear
from ood.models.trees.xgboost import XGBoost
from ood.models.tuned import Tuned
from tests.samples import ROOT

SMALL = {"epochs": 3, "learning_rate": 0.05, "hidden": (4,), "n_estimators": 20, "max_depth": 2, "folds": 2}
KINDS = {
    path.stem: locate(target, Model)
    for path in sorted((ROOT / "conf" / "model").glob("*.yaml"))
    if (target := yaml.safe_load(path.read_bytes()).get("_target_"))
}
MODELS = [pytest.param(kind, id=name) for name, kind in KINDS.items() if name != "gpboost" or find_spec("gpboost")]


def panel(kind="regression", seed=0, sites=12):
    """The first feature shows the site's effect and the second has a long tail. Sums with 1.7e9 stay exact."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(sites), 20)
    level = rng.normal(size=sites)[site]
    x = (np.column_stack([level + rng.normal(size=len(site)), rng.lognormal(size=len(site))]) * 256).round() / 256
    eta = 2 * level + np.log(x[:, 1] + 0.1) + rng.normal(0, 0.5, len(site))
    target = {"regression": eta, "binary": eta > 0, "count": rng.poisson(np.exp(eta / 3))}[kind]
    return Split(x, target, site + 100 * seed, Task(kind))


def small_model(kind):
    return kind(**{name: value for name, value in SMALL.items() if name in kind.model_fields}, device="cpu")


def small_estimator(name):
    kind = getattr(ood, name)
    settings = {key: value for key, value in SMALL.items() if key in kind().get_params()}
    return kind(**settings, random_state=0, device="cpu")


def scores(model, rows):
    return model.predict_split(rows).log_prob(rows.target)


def rescaled(rows):
    return replace(rows, inputs=(rows.inputs + np.array([1.7e9, -1.7e9])) * [2.0**-150, 2.0**70])


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_ignores_origins_and_units_and_predicts_each_row_alone(kind):
    train, test = (panel("regression" if "regression" in kind.tasks else "binary", seed) for seed in (0, 1))
    model = small_model(kind).fit(train)
    expected = scores(model, test)
    assert scores(small_model(kind).fit(rescaled(train)), rescaled(test)) == pytest.approx(expected, abs=2e-3)
    highest = test.inputs[:, 0] > 1
    alone = model.predict(test.inputs).log_prob(test.target)
    assert model.predict(test.inputs[highest]).log_prob(test.target[highest]) == pytest.approx(alone[highest], abs=1e-4)
    assert model.reads_context == (kind in (KINDS["arm"], KINDS["ngmm_context"]))  # naming these asks for a context
    if not model.reads_context:
        assert expected == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("name", estimators.__all__)
def test_an_estimator_ignores_origins_units_order_names_and_other_rows(name):
    train, test = (panel("binary" if "Classifier" in name else "regression", seed) for seed in (0, 1))
    groups = np.where(np.arange(len(test)) % 2, test.environment + 100, test.environment)  # new sites and known ones
    fit = small_estimator(name).fit(train.inputs, train.target, groups=train.environment)
    expected = fit.predict_distribution(test.inputs, groups).log_prob(test.target)
    highest = test.inputs[:, 0] > 1
    subset = fit.predict_distribution(test.inputs[highest], groups[highest])
    assert subset.log_prob(test.target[highest]) == pytest.approx(expected[highest], abs=1e-5)

    other = rescaled(train)[np.random.default_rng(0).permutation(len(train))]
    refit = small_estimator(name).fit(other.inputs, other.target, groups=500 - other.environment)
    changed = refit.predict_distribution(rescaled(test).inputs, 500 - groups)
    assert changed.log_prob(test.target) == pytest.approx(expected, abs=2e-3)
    if hasattr(fit, "group_intercepts_"):
        assert refit.group_intercepts_[::-1] == pytest.approx(fit.group_intercepts_, abs=2e-3)


@pytest.mark.parametrize("name", ["SiteEnsembleRegressor", "MixedXGBoostRegressor", "NGMMContextRegressor"])
def test_a_context_counts_only_when_it_is_handed_over(name):
    train, test = panel(sites=30), panel(seed=1, sites=30)
    X, sites = test.inputs, test.environment + 100
    fit = small_estimator(name).fit(train.inputs, train.target, groups=train.environment)
    alone, informed = fit.predict(X, sites), fit.predict(X, sites, context=(X, sites))
    assert np.mean((informed - test.target) ** 2) < 0.8 * np.mean((alone - test.target) ** 2)
    assert fit.predict(X[:3], context=X[:20]) == pytest.approx(informed[:3], abs=1e-5)
    assert fit.predict(X, sites, context=(X[:20], sites[:20]))[20:] == pytest.approx(alone[20:], abs=1e-5)
    assert fit.predict(X, sites) == pytest.approx(alone)
    together = small_estimator(name).set_params(context=True).fit(train.inputs, train.target, groups=train.environment)
    assert together.predict(X, sites) == pytest.approx(informed, abs=1e-5)
    with pytest.raises(DataError, match="pair"):
        fit.predict(X, sites, context=X)


@pytest.mark.parametrize("name", ["ERMRegressor", "NGMMRegressor"])
def test_an_estimator_without_a_use_for_context_refuses_one(name):
    rows = panel()
    with pytest.raises(ConfigError, match="reads no context"):
        small_estimator(name).fit(rows.inputs, rows.target, rows.environment).predict(rows.inputs, context=rows.inputs)


@pytest.mark.parametrize("task", ["regression", "binary", "count"])
@pytest.mark.parametrize("kind", [Linear, GLMM, XGBoost, SiteEnsemble])
def test_no_tuned_fit_depends_on_the_scale_of_the_weights(kind, task):
    rows, base = panel(task, sites=5), small_model(kind).settings()
    weights = np.random.default_rng(0).lognormal(size=len(rows))
    plain, small, large = (
        scores(Tuned(method=kind.target(), base=base).fit(replace(rows, weights=each)), rows)
        for each in (None, weights / 1000, weights * 1500)
    )
    assert small == pytest.approx(large, abs=1e-5) and np.abs(small - plain).max() > 0.01


@pytest.mark.parametrize("kind", [GLMM, SiteEnsemble])
def test_the_unit_of_an_exposure_does_not_matter(kind):
    years = replace(panel("count"), offset=np.log(np.random.default_rng(0).uniform(0.5, 2, 240)))
    seconds = replace(years, offset=years.offset + np.log(3e7))
    in_years, in_seconds = (scores(small_model(kind).fit(rows), rows) for rows in (years, seconds))
    assert in_years == pytest.approx(in_seconds, abs=2e-3)


def test_classes_take_no_offset():
    rows = replace(panel("binary"), offset=np.ones(240))
    for model in (GLMM(), SiteEnsemble(), Tuned(method=GLMM.target()), Tuned(method=Linear.target())):
        with pytest.raises(ConfigError, match="ignore the offset"):
            model.fit(rows)


def test_the_canonical_order_holds_with_ties_gaps_and_persons():
    rng = np.random.default_rng(0)
    x = rng.choice([0, 1, np.nan], size=(200, 2))
    keys = [tuple(row) for row in np.nan_to_num(x, nan=2)]
    assert content_ranks(x.T, 200).tolist() == [sum(other < key for other in keys) for key in keys]
    rows = Split(x, rng.integers(2, size=200), rng.integers(7, size=200), Task("binary"), person=np.arange(200) // 4)
    other = Split(x, rows.target, 9 - rows.environment, rows.task, person=99 - rows.person)[rng.permutation(200)]
    (first, order), (second, _) = rows.canonical(), other.canonical()
    for name in ("inputs", "target", "environment", "person"):
        assert np.array_equal(getattr(first, name), getattr(second, name), equal_nan=True)
    assert np.array_equal(np.array(first.environment_names)[first.environment], rows.environment[order].astype(str))
