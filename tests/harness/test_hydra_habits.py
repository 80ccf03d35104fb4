"""What a user of Hydra expects, and reading a store from Python."""

import re
import shlex

import numpy as np
import pytest

import ood as package
from ood.core import OodError
from ood.harness.tracking import sql
from tests.samples import SMALL

OPTUNA = ["-m", *SMALL, "hydra/sweeper=optuna"]


def test_a_glob_runs_the_models_that_suit_the_data(ood):
    said = ood("-m", *SMALL, "model=glob([c*,linear],exclude=[catboost,coral])")
    assert "Skipped: model=clove cannot run" in said.err
    assert set(package.runs()["model"]) == {"constant", "linear"}
    assert "matches nothing" in ood("-m", "model=glob(z*)", status=1).err


def test_info_and_completion(ood, monkeypatch):
    assert "model: coral" in ood("model=coral", "--info", "defaults-tree").out
    assert "Config search path" in ood("--info").out and "-sc query=bash" in ood("-sc", "install=bash").out
    for line, words in {
        "ood model=mi": "model=mixed_xgboost model=mixup",
        "ood protocol model=eqrm model.q": "model.quantile=",
    }.items():
        monkeypatch.setenv("COMP_LINE", line)
        assert ood("-sc", "query=bash").out.strip() == words


def test_optuna_takes_the_best_mean_on_val_and_resumes(ood):
    words = [*OPTUNA, "model=linear", "model.l2=tag(log,interval(0.01,1e4))", "seed=0,1", "hydra.sweeper.n_trials=6"]
    said = ood(*words, "hydra.sweeper.metric=val/mse").out
    scores = package.runs().query("split == 'val' and environment == 'all' and metric == 'mse'")
    means = scores.groupby("model.l2")["value"].mean()
    assert len(scores) == 12 and f"model.l2={means.idxmin()}" in re.search("Command: .*", said)[0]
    assert said.count("test_ood") == 2  # the best trial's seeds, and no other
    assert ood(*words, "hydra.sweeper.metric=val/mse").out == said and len(ood.folders) == 12


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("hydra.sweeper.metric=test_ood/mse model.epochs=1,2", "reads a test split"),
        ("hydra.sweeper.metric=val_ood/mse model.epochs=1,2", "reads a test split"),
        ("hydra.sweeper.direction=maximize model.epochs=1,2", "the worst nll"),
        ("seed=0,1", "nothing to search"),
        ("model.weight_decay=tag(log,interval(0,1))", "Cannot search"),
    ],
)
def test_optuna_refuses(ood, words, message):
    assert message in ood(*OPTUNA, *words.split(), status=1).err and not ood.folders


def test_a_model_loads_from_its_id(ood):
    ood("-m", *SMALL, "model=linear", "model.l2=1,50")
    row = package.runs(ood.store).query("`model.l2` == 50").iloc[0]
    model = package.load_model(row["run"][:8], ood.store)
    assert model.l2 == 50 and np.isfinite(model.predict(np.zeros((1, *model._row_shape))).point()).all()
    with pytest.raises(OodError, match="2 runs have an id"):
        package.load_model("")


def test_a_sweep_says_what_it_does_not_stack_and_why(ood):
    said = ood("-m", *SMALL, "model=ngmm", "model.slopes=1", "model.epochs=1", "seed=0,1").err
    assert "Not stacked: 2 runs of ngmm, since it has random slopes." in said
    said = ood(*shlex.split("-m data=tradeoff profile=quick model.epochs=1 data.rows_per_environment=5,6")).err
    assert "Not stacked: 2 runs of erm, since no other run has" in said


def test_a_run_that_is_inserted_equals_one_that_the_client_logs(ood, monkeypatch):
    def seen(experiment):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", experiment)
        ood(*SMALL, "model=xgboost", "model.n_estimators=3")
        (run,), client = ood.logged(experiment), ood.client
        files = [each.path for folder in (None, "model") for each in client.list_artifacts(run.info.run_id, folder)]
        curves = {
            key: [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, key)]
            for key in run.data.metrics
        }
        info = {
            key: value for key, value in run.info if key not in ("run_id", "run_uuid", "artifact_uri", "experiment_id")
        }
        return info, run.data.to_dictionary(), files, curves

    ood(*SMALL, "model=xgboost", "model.n_estimators=3")
    done, insert = [], sql.insert_run
    monkeypatch.setattr(sql, "insert_run", lambda *rest: done.append(insert(*rest)) or done[-1])
    inserted = seen("inserted")
    monkeypatch.setattr(sql, "insert_run", lambda *rest: False)
    assert inserted == seen("by client") and done == [True]
