"""Staged predictions, the search that rests on them, and the controls."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomTreesEmbedding
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from xgboost import XGBClassifier

from ood.core import ConfigError, Model, Task
from ood.core.seeds import stream_seed
from ood.models.references import Linear
from ood.models.trees import boosting
from ood.models.trees.catboost import CatBoost
from ood.models.trees.random_trees import RandomTrees
from ood.models.trees.xgboost import XGBoost
from tests.samples import TASKS, sites

SPACE = {"n_estimators": [2, 8, 30], "max_depth": [1, 4]}


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
@pytest.mark.parametrize("kind", [XGBoost, CatBoost])
def test_a_stage_equals_a_shorter_fit(kind, task, monkeypatch):
    rows = sites(task)
    short = kind(n_estimators=4, max_depth=2).fit(rows).predict(rows.inputs)
    monkeypatch.setattr(boosting, "_CHUNK", 70)
    start, stage = kind(n_estimators=9, max_depth=2).fit(rows).predict_staged(rows.inputs, [0, 4])
    ours, expected, first = (next(iter(prediction.arrays().values())) for prediction in (stage, short, start))
    assert np.array_equal(ours, expected) and not np.ptp(first, axis=0).any()
    if task.kind == "regression":
        assert first[0] == pytest.approx(rows.target.mean(), abs=1e-5)


def test_a_round_that_does_not_exist_is_refused():
    rows = sites(Task("binary"))
    with pytest.raises(ConfigError, match="no round 4"):
        XGBoost(n_estimators=3).fit(rows).predict_staged(rows.inputs, [4])
    with pytest.raises(ConfigError, match="not built in rounds"):
        Linear().fit(rows).predict_staged(rows.inputs, [1])


@pytest.mark.parametrize(("metric", "scoring", "offset"), [("loss", "neg_log_loss", 0), ("error", "accuracy", 1)])
def test_the_search_finds_the_loss_of_one_fit_per_setting(metric, scoring, offset):
    rows = sites(Task("binary"))
    ours = XGBoost(search_trials=6, search_space=SPACE, search_shuffle=False, search_metric=metric).fit(rows)
    peer = GridSearchCV(XGBClassifier(learning_rate=0.1), SPACE, scoring=scoring, cv=StratifiedKFold(3))
    assert ours.summary["search_loss"] == pytest.approx(
        offset - peer.fit(rows.inputs, rows.target).best_score_, abs=1e-6
    )
    assert ours.rounds == peer.best_params_["n_estimators"]


def test_catboost_shares_no_trees_across_its_change_of_defaults():
    rows = sites(Task("binary"))

    def loss(*trees):
        model = CatBoost(max_depth=3, learning_rate=0.5, search_trials=2, search_space={"n_estimators": list(trees)})
        return model.fit(rows).summary["search_loss"]

    assert loss(5, 200) == loss(5)


def test_seeds_with_one_search_seed_search_once(monkeypatch):
    rows, fits, boost = sites(Task("binary")), [], XGBoost._boost
    monkeypatch.setattr(XGBoost, "_boost", lambda self, *arguments: fits.append(1) or boost(self, *arguments))

    def fit(seed, rows=rows):
        fits.clear()
        model = XGBoost(search_trials=6, search_space=SPACE, search_seed=0, subsample=0.7, seed=seed)
        return model.with_checkpoint("unused", Path("trials")).fit(rows), len(fits)

    (first, searched), (second, reused) = fit(0), fit(1)
    assert (searched, reused, fit(1, rows[np.arange(400)])[1]) == (7, 1, 7) and first.summary == second.summary
    assert not np.array_equal(*(model.predict(rows.inputs).probabilities for model in (first, second)))


@pytest.mark.parametrize("kind", [XGBoost, CatBoost])
def test_shuffled_labels_teach_nothing_and_bins_limit_the_cuts(kind):
    rows, test = sites(Task("regression")), sites(Task("regression"), seed=1)
    guess = kind(n_estimators=30, shuffle_labels=True).fit(rows).predict(test.inputs).point()
    assert np.mean((guess - test.target) ** 2) > 0.9 * test.target.var()
    assert len(np.unique(kind(n_estimators=30, max_bins=2).fit(rows).predict(test.inputs).point())) <= 2**3


def test_random_trees_have_scikit_learns_leaves_whatever_the_labels():
    rows, other = sites(Task("regression")), sites(Task("binary"))
    model, scaled = RandomTrees(n_estimators=7).fit(rows), (rows.inputs - rows.inputs.mean(0)) / rows.inputs.std(0)
    peer = RandomTreesEmbedding(7, max_depth=6, random_state=stream_seed(0, "weights")).fit(scaled)
    leaves = model.embed(rows.inputs)
    assert np.array_equal(leaves, peer.apply(scaled))
    assert np.array_equal(leaves, RandomTrees(n_estimators=7).fit(other).embed(rows.inputs))
    assert model.predict(rows.inputs).point()[0] == pytest.approx(
        np.mean([rows.target[t == t[0]].mean() for t in leaves.T])
    )


@pytest.mark.parametrize("kind", [XGBoost, CatBoost])
@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 1), (0, 1e-45)])
def test_single_precision_does_not_merge_a_features_values(kind, origin, unit):
    train = sites(Task("regression"))
    moved = replace(train, inputs=origin + unit * train.inputs)
    plain, fitted = (kind(n_estimators=20).fit(rows, rows) for rows in (train, moved))
    fitted.save("model")
    assert Model.load("model").predict(moved.inputs).point() == pytest.approx(
        plain.predict(train.inputs).point(), abs=0.01
    )
