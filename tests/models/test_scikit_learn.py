import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ood
from ood.mixed import NGMMLoss
from ood.models.estimators.base import NoGroupsWarning
from ood.models.neural.baselines import IRM
from scripts.bench import boosting
from tests.samples import TASKS, sites

REGRESSION, BINARY, _, _ = TASKS


def short(name, **more):
    kind = getattr(ood, name)
    quick = {"n_estimators": 10} if "XGBoost" in name else {"epochs": 8, "learning_rate": 0.03, "hidden": (8,)}
    return kind(**({"folds": 2} if "Ensemble" in name else quick) | more)


def in_groups(kind):
    """scikit-learn's checks pass no groups, and without any each method is plain ERM or XGBoost."""

    def fit(self, X, y, groups=None):
        shape = np.shape(np.asarray(X)) if not hasattr(X, "shape") else X.shape
        can_be_grouped = len(shape) == 2 and shape[0] > 1 and shape[1] > 0
        kind.fit(self, X, y, np.arange(shape[0]) % 2 if can_be_grouped else None)
        FITTED.add(type(self.model_))
        return self

    return type(f"Grouped{kind.__name__}", (kind,), {"fit": fit, "__module__": __name__})


FITTED = set()
globals().update({f"Grouped{name}": in_groups(getattr(ood, name)) for name in ood.__all__})  # for pickle to find
EACH_PATH = ("IRMClassifier", "NGMMContextRegressor", "MixedXGBoostRegressor", "SiteEnsembleRegressor")
NAMES = [pytest.param(name, marks=() if name in EACH_PATH else pytest.mark.slow) for name in ood.__all__]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_check_estimator_with_groups(name):
    FITTED.clear()
    results = check_estimator(globals()[f"Grouped{name}"](**short(name).get_params()), on_fail=None)
    assert len(results) > 40 and [each["check_name"] for each in results if each["status"] == "failed"] == []
    assert any(kind.__name__ == name.removesuffix("Classifier").removesuffix("Regressor") for kind in FITTED)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ood.__all__)
def test_check_estimator_without_groups(name):
    assert [
        each["check_name"] for each in check_estimator(short(name), on_fail=None) if each["status"] == "failed"
    ] == []


@pytest.mark.filterwarnings("error::ood.models.estimators.base.NoGroupsWarning")
@pytest.mark.parametrize("name", [name for name in ood.__all__ if "Ensemble" not in name])
def test_groups_reach_the_fit_through_a_search_and_a_pipeline(name):
    rows = sites(BINARY if name.endswith("Classifier") else REGRESSION, sigma=0.2)
    X, groups = pd.DataFrame(rows.inputs, columns=list("abc")), [f"site {index}" for index in rows.environment]
    pipeline = make_pipeline(StandardScaler(), short(name, random_state=0))
    with sklearn.config_context(enable_metadata_routing=True):
        grid = {f"{name.lower()}__learning_rate": [1e-6, 0.2 if "XGBoost" in name else 0.02]}
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), error_score="raise").fit(X, rows.target, groups=groups)
        assert len(search.best_estimator_.predict(X, groups=groups)) == len(X)
    assert search.best_index_ == 1 and search.best_score_ > 0.5 and len(search.best_estimator_[-1].groups_) == 8


def test_an_estimator_is_its_model_and_without_groups_says_that_it_is_not():
    rows, settings = sites(REGRESSION), {"epochs": 2, "penalty_weight": 5.0, "learning_rate": 0.01}
    fit = ood.IRMRegressor(random_state=3, **settings).fit(rows.inputs, rows.target, rows.environment)
    expected = IRM(seed=3, precision="float64", **settings).fit(rows.canonical()[0]).predict(rows.inputs).mean
    assert np.array_equal(fit.predict(rows.inputs), expected)
    with pytest.warns(NoGroupsWarning, match="plain ERM.*groups=site"):
        pooled = ood.NGMMRegressor(epochs=1).fit(rows.inputs, rows.target)
    assert pooled.sigma_ == 0
    with pytest.raises(ValueError, match="groups=site"):
        pooled.adapt(rows.inputs, rows.target)


def test_the_context_needs_the_groups_of_the_rows_to_predict():
    rng = np.random.default_rng(0)
    train, test = (boosting.draw(boosting.SETTINGS[2], REGRESSION, 60, 20, rng) for _ in range(2))
    fit = ood.MixedXGBoostRegressor(n_estimators=60, context=True).fit(train.inputs, train.target, train.environment)
    assert (
        fit.score(test.inputs, test.target, groups=test.environment + 100) > fit.score(test.inputs, test.target) + 0.03
    )


def test_any_torch_module_goes_under_the_likelihood(tmp_path):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Dropout(0.1), torch.nn.Linear(8, 1)]
    module, rows = torch.nn.Sequential(*layers), sites(BINARY)
    before = module[0].weight.clone()
    one, other = (
        ood.NGMMClassifier(module=module, epochs=8, learning_rate=0.03, random_state=0).fit(
            rows.inputs, rows.target, rows.environment
        )
        for _ in range(2)
    )
    assert one.score(rows.inputs, rows.target) > 0.8 and torch.equal(module[0].weight, before)
    assert np.array_equal(one.predict_proba(rows.inputs), other.predict_proba(rows.inputs))
    with pytest.raises(ValueError, match="without its code"):
        one.model_.save(tmp_path / "model")
    with pytest.raises(ValueError, match="1 output"):
        ood.NGMMClassifier(module=torch.nn.Linear(3, 2)).fit(rows.inputs, rows.target, rows.environment)


@pytest.mark.parametrize("task", [REGRESSION, BINARY], ids=lambda task: task.kind)
def test_the_loss_module_reaches_the_classical_fit_in_a_loop_of_ones_own(task):
    rows, family = sites(task, sizes=(20,) * 15, sigma=1.0), "bernoulli" if task.classes else "gaussian"
    x, y, groups = map(torch.tensor, (rows.inputs, rows.target, rows.environment))
    network, loss = torch.nn.Linear(3, 1).double(), NGMMLoss(family).double()
    optimizer = torch.optim.LBFGS(
        [*network.parameters(), *loss.parameters()], max_iter=60, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        (value := loss(network(x), y, groups)).backward()
        return value

    optimizer.step(closure)
    kind = ood.NGMMClassifier if task.classes else ood.NGMMRegressor
    fit = kind(hidden=(), likelihood="environment").fit(rows.inputs, rows.target, rows.environment)
    expected = fit.predict_proba(rows.inputs)[:, 1] if task.classes else fit.predict(rows.inputs)
    assert loss.sigma == pytest.approx(fit.sigma_, rel=0.01)
    assert loss.mean(network(x)).detach().numpy() == pytest.approx(expected, abs=0.01)


def test_a_pickle_from_before_a_setting_existed_still_predicts():
    rows = sites(BINARY)
    fit = ood.NGMMClassifier(epochs=1).fit(rows.inputs, rows.target, rows.environment)
    expected = fit.predict_proba(rows.inputs)
    del fit.model_.__dict__["slopes"], fit.model_.__pydantic_private__["_module"], fit.__dict__["slopes"]
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).predict_proba(rows.inputs), expected)


def test_importing_the_package_loads_nothing_heavy():
    heavy = "numpy pandas sklearn scipy torch xgboost catboost mlflow hydra matplotlib pydantic".split()
    code = f"import sys, ood; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
