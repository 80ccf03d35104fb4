"""Stopping, tuning and the penalty: what is chosen on held-out training environments."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ood.core import ConfigError, Gaussian, Model, Split, Task
from ood.models.neural.baselines import ERM, Sufficient
from ood.models.neural.objectives import Batch, sufficiency_penalty
from ood.models.references import Linear
from ood.models.selection import held_out_sufficiency, hold_out, judge
from ood.models.trees.catboost import CatBoost
from ood.models.trees.mixed_xgboost import MixedXGBoost
from ood.models.trees.xgboost import XGBoost
from ood.models.tuned import Tuned
from tests.samples import TASKS, sites

REGRESSION, BINARY, MULTICLASS, _ = TASKS


@pytest.mark.parametrize("sizes", [(40,), (40, 40), (40, 5, 90), (9,) * 20], ids=len)
def test_holding_out_takes_whole_sites_where_it_can_and_keeps_every_class(sizes):
    rows = sites(MULTICLASS, sizes=sizes)
    fit, held = hold_out(rows, seed=0, keep=2)
    assert len(fit) + len(held) == len(rows) and set(fit.target) == set(rows.target)
    assert set(fit.environment).isdisjoint(held.environment) == (len(sizes) > 2)


@pytest.mark.parametrize("kind", [XGBoost, CatBoost, MixedXGBoost])
def test_stopping_takes_the_round_with_the_least_loss_on_unseen_sites(kind, tmp_path):
    train, val = sites(REGRESSION), replace(sites(REGRESSION, seed=1), environment_names=tuple("abcdefgh"))
    settings = {"n_estimators": 150, "learning_rate": 0.15, "max_depth": 4}
    stopped = kind(stopping="loss", **settings).fit(train, val)

    def error(model):
        return np.mean((model.predict(val.inputs).mean - val.target) ** 2)

    fixed = [error(kind(**settings | {"n_estimators": count}).fit(train)) for count in (stopped.rounds, 10, 50, 150)]
    assert stopped.rounds < 150 and error(stopped) == pytest.approx(fixed[0], rel=1e-5) == min(fixed)
    stopped.save(tmp_path / "model")
    assert Model.load(tmp_path / "model").embed(val.inputs).shape == (len(val), stopped.rounds)


def test_stopping_by_sufficiency_takes_the_most_sufficient_round_of_held_out_training_sites():
    rows = sites(REGRESSION, sizes=(60,) * 12)
    fit, held = hold_out(rows, seed=0, least=2)
    stages = XGBoost(n_estimators=20).fit(fit).predict_staged(held.inputs, range(1, 21))
    model = XGBoost(n_estimators=20, stopping="sufficiency").fit(rows, rows[::3])
    assert model.rounds == 1 + np.argmin([held_out_sufficiency(stage, held) for stage in stages])
    with pytest.raises(ConfigError, match="2 or more held-out"):
        XGBoost(stopping="sufficiency").fit(sites(REGRESSION, sizes=(50, 50)))


def test_the_criteria_tell_a_sufficient_prediction_from_an_accurate_one():
    rng, site = np.random.default_rng(0), np.arange(4000) % 2
    x, offset = rng.normal(size=4000), 2.0 * site - 1
    rows = Split(x[:, None], x + offset + rng.normal(size=4000), site, REGRESSION)
    blind, aware = Gaussian(x, 2.0), Gaussian(x + offset, 1.0)
    assert judge("sufficiency", blind, rows) == pytest.approx(0.337, abs=0.03)  # I(y; e) of two normals 2 apart
    assert judge("sufficiency", aware, rows) == pytest.approx(0, abs=0.02)
    assert judge("both", blind, rows) == pytest.approx(judge("loss", blind, rows) + judge("sufficiency", blind, rows))


@pytest.mark.parametrize("spread", [0.0, 0.4])
def test_the_penalty_is_the_gaussian_information_to_second_order(spread):
    rng, site = np.random.default_rng(0), np.arange(1500) % 50
    levels = rng.normal(size=50)
    mean = rng.normal(size=1500)
    y = mean + (spread * (levels - levels.mean()) / levels.std())[site] + rng.normal(size=1500)
    outputs, target, environment = (torch.tensor(each)[None] for each in (mean[:, None], y, site))
    found = sufficiency_penalty(Batch(REGRESSION, outputs, target, environment, 50, {}, {})).item()
    assert found == pytest.approx(np.log1p(spread**2) / 2, abs=0.02)


def test_the_penalty_makes_a_network_drop_a_feature_whose_meaning_varies_by_site():
    rng, site = np.random.default_rng(0), np.arange(4000) % 4
    stable, level = rng.normal(size=4000), np.array([-1.5, -0.5, 0.5, 1.5])[site]
    rows = Split(np.c_[stable, level + rng.normal(size=4000)], stable + rng.normal(size=4000) + level, site, REGRESSION)
    settings = {"hidden": (), "epochs": 10, "learning_rate": 0.02}
    plain, penalised = (m.fit(rows) for m in (ERM(**settings), Sufficient(penalty_weight=20, **settings)))
    before, after = (held_out_sufficiency(model.predict(rows.inputs), rows) for model in (plain, penalised))
    assert after < before - 0.02


def test_tuning_takes_the_best_candidate_and_widens_the_variance_to_held_out_errors():
    rows = sites(REGRESSION, sizes=(9,) * 40)  # with fewer sites, test_few_sites.py has the intervals
    model = Tuned(method=Linear.target(), candidates=[{"l2": 1e5}, {"l2": 2}, {"l2": 1e3}], loss="mse").fit(rows)
    assert model.predict(rows.inputs).mean == pytest.approx(Linear(l2=2).fit(rows).predict(rows.inputs).mean)
    deep = Tuned(method=XGBoost.target(), base={"learning_rate": 0.5}, loss="mse").fit(rows)
    (trial,) = deep.trials
    assert deep.inner.rounds == trial.model.rounds
    assert deep.predict(rows.inputs).variance == pytest.approx(
        np.mean((trial.prediction.mean - trial.held.target) ** 2)
    )


@pytest.mark.parametrize("present", [[0, 2], [1]])
def test_a_class_that_training_lacks_gets_a_small_probability(present):
    rows = sites(MULTICLASS)
    train = rows[np.isin(rows.target, present)]
    found = Tuned(method=Linear.target()).fit(train).predict(rows.inputs).probabilities
    assert found.sum(axis=1) == pytest.approx(1)
    assert np.delete(found, present, axis=1) == pytest.approx(0.5 / len(train), rel=0.02)


def test_tuning_keeps_a_candidates_own_epochs_and_batch_size():
    candidates = [{"epochs": 2, "batch_size": 7}, {"batch_size": 500}, {"epochs": 3}]
    trials = Tuned(method=ERM.target(), candidates=candidates).fit(sites(REGRESSION)).trials
    assert [(trial.model.epochs, trial.model.batch_size) for trial in trials] == [(2, 7), (60, 500), (3, 64)]
    fixed = Tuned(method=ERM.target(), candidates=candidates[:1]).fit(sites(REGRESSION)).inner
    assert (len(fixed.curves["train_objective"]), fixed.batch_size) == (2, 7)


@pytest.mark.parametrize("environments", [1, 8])
@pytest.mark.parametrize("seed", range(5))
def test_no_person_is_both_fitted_and_held_out(environments, seed):
    """With several environments, most persons have rows in several of them."""
    rows = sites(Task("binary"), sizes=(240 // environments,) * environments)
    rows = replace(rows, person=np.random.default_rng(seed).permutation(240) // 3)
    fit, held = hold_out(rows, seed)
    assert len(held) >= 30 and len(fit) >= 60 and not set(fit.person) & set(held.person)
    for fit, held in XGBoost()._folds(rows, seed):
        assert not set(rows.person[fit]) & set(rows.person[held])
