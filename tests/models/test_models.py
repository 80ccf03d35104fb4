"""What every model promises, on every task that it accepts."""

import signal
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from ood.core import ConfigError, DataError, DataInfo, Model, OodError, Truth, device
from ood.models.neural.baselines import ERM, IRM, CLoVE, GroupDRO, VaREx
from ood.models.neural.ngmm import NGMM
from ood.models.references import Constant, Linear
from ood.models.trees.catboost import CatBoost
from ood.models.trees.xgboost import XGBoost
from tests.samples import TASKS, sites

REGRESSION, BINARY, MULTICLASS, _ = TASKS
TREES, NETWORK = {"n_estimators": 30, "max_depth": 2}, {"epochs": 8, "learning_rate": 0.01}
SETTINGS = {Linear: {}, XGBoost: TREES, CatBoost: TREES} | dict.fromkeys(
    [ERM, IRM, VaREx, CLoVE, GroupDRO, NGMM], NETWORK
)
CASES = [(kind, task) for kind in SETTINGS for task in TASKS if task.kind in kind.tasks]


@pytest.mark.parametrize(("kind", "task"), CASES)
def test_it_learns_despite_missing_values_and_survives_saving(kind, task, tmp_path):
    train, test = sites(task), sites(task, seed=1)
    train.inputs[::7, 1] = test.inputs[::5, 2] = np.nan
    model = kind(**SETTINGS[kind], device="cpu").fit(train)
    scores = model.predict(test.inputs).log_prob(test.target)
    assert scores.mean() > Constant().fit(train).predict(test.inputs).log_prob(test.target).mean() + 0.05
    model.save(tmp_path / "model")
    assert np.array_equal(Model.load(tmp_path / "model", "cpu").predict(test.inputs).log_prob(test.target), scores)
    # Preprocessing comes from training rows, so a row's prediction cannot depend on its company.
    assert model.predict(test.inputs[:1]).log_prob(test.target[:1]) == pytest.approx(scores[:1], abs=1e-4)


@pytest.mark.parametrize("kind", [XGBoost, CatBoost])
@pytest.mark.parametrize("task", TASKS)
def test_rows_in_the_same_leaves_have_the_same_prediction(kind, task):
    train = sites(task)
    model = kind(n_estimators=3, max_depth=2).fit(train)
    leaves, scores = model.embed(train.inputs), model.predict(train.inputs).log_prob(0 * train.target)
    assert leaves.dtype.kind == "i"
    assert leaves.shape == (len(train), 9 if (kind, task) == (XGBoost, MULTICLASS) else 3)
    _, first, pattern = np.unique(leaves, axis=0, return_index=True, return_inverse=True)
    assert len(first) > 2 and scores == pytest.approx(scores[first][pattern.ravel()])


@pytest.mark.parametrize("kind", [XGBoost, CatBoost])
def test_validation_rows_do_not_change_the_trees(kind):
    train, noise = sites(BINARY), sites(BINARY, seed=1)
    noise.target = 1 - noise.target
    alone, watched = (kind(**TREES, device="cpu").fit(train, val) for val in (None, noise))
    assert np.array_equal(alone.predict(train.inputs).probabilities, watched.predict(train.inputs).probabilities)
    assert len(watched.curves["val_logloss"]) == 30


@pytest.mark.parametrize("kind", [XGBoost, CatBoost])
def test_ctrl_c_never_leaves_a_shorter_model(kind, monkeypatch, capfd):
    monkeypatch.setattr("tqdm.tqdm.update", lambda *arguments: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        kind(**TREES, device="cpu").fit(sites(REGRESSION))
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("task", [REGRESSION, BINARY])
def test_the_search_finds_the_setting_that_can_learn(task):
    model = XGBoost(**TREES, search_trials=5, search_space={"learning_rate": [1e-4, 0.1, 1e-3]}).fit(sites(task))
    assert model.summary["chosen_learning_rate"] == 0.1


def test_consecutive_folds_must_extrapolate_on_sorted_rows():
    train = sites(REGRESSION)
    train = train[train.inputs[:, 0].argsort()]
    search = {"search_trials": 1, "search_space": {"max_depth": [2]}, "n_estimators": 30}
    shuffled, consecutive = (XGBoost(**search, search_shuffle=flag).fit(train) for flag in (True, False))
    assert consecutive.summary["search_loss"] > 2 * shuffled.summary["search_loss"]


def test_linear_is_least_squares_and_ignores_a_constant_feature():
    train = sites(REGRESSION)
    train.inputs[:, 2] = 0.1
    expected = LinearRegression().fit(train.inputs[:, :2], train.target).predict(train.inputs[:, :2])
    assert Linear(l2=1e-9).fit(train).predict(train.inputs + np.array([0, 0, 5])).mean == pytest.approx(expected)


def test_constant_predicts_the_training_frequencies():
    train = sites(MULTICLASS)
    assert Constant().fit(train).predict(train.inputs).probabilities[3] == pytest.approx(
        np.bincount(train.target) / 480
    )


def test_a_model_never_receives_the_truth():
    class Spy(Constant):
        def _fit(self, train, val):
            seen.extend([train.truth, val.truth])

    seen, split = [], replace(sites(REGRESSION), truth=Truth(confounder=np.zeros(480)))
    Spy().fit(split, split)
    assert seen == [Truth(), Truth()]


@pytest.mark.parametrize("kind", [IRM, VaREx, CLoVE, GroupDRO, NGMM])
def test_one_environment_is_refused_where_environments_are_needed(kind):
    with pytest.raises(ConfigError, match="at least two training environments"):
        kind().fit(sites(BINARY, sizes=(50,)))


def test_a_booster_refuses_graphs():
    assert "these are graphs" in XGBoost().why_unsupported(DataInfo(BINARY, "graphs"))


def test_misuse_has_a_message(tmp_path):
    with pytest.raises(OodError, match="not fitted"):
        Linear().predict(np.zeros((1, 3)))
    model = Linear().fit(sites(REGRESSION))
    with pytest.raises(DataError, match="same features"):
        model.predict(np.zeros((1, 2)))
    with pytest.raises(DataError, match="Feature 1 is infinite in row 0"):
        model.predict([[0, np.inf, 0]])
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(OodError, match="holds other files"):
        model.save(tmp_path)
    model.save(tmp_path / "model")
    (tmp_path / "model" / "arrays.npz").write_text("oops")
    with pytest.raises(OodError, match="damaged"):
        Model.load(tmp_path / "model")


@pytest.mark.skipif(not device.cuda_device_count(), reason="needs a GPU")
@pytest.mark.parametrize(("kind", "task"), [case for case in CASES if case[0] is not Linear])
def test_cuda_agrees_with_the_cpu(kind, task):
    train = sites(task)
    cpu, cuda = (kind(**SETTINGS[kind], device=where).fit(train).predict(train.inputs) for where in ("cpu", "cuda"))
    assert cuda.log_prob(train.target).mean() == pytest.approx(cpu.log_prob(train.target).mean(), abs=0.05)
