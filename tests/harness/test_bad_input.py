import re
from pathlib import Path

import pytest
import yaml

from ood.core import errors
from tests.gpus import NO_GPU, mock_gpu
from tests.samples import SMALL, USER


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=ngnm", r"Unknown model 'ngnm'\. Did you mean ngmm"),
        ("-m model=erm,nope", "Unknown model 'nope'"),
        ("experiment=fig", "Unknown experiment.*tradeoff_risk"),
        ("model.epoch=3", r"Unknown key model\.epoch\. Did you mean epochs"),
        ("+typo=1", "Unknown key typo"),
        ("sed=1", "Did you mean seed"),
        ("model.seed=1", "with seed=1"),
        ("model=xgboost model.penalty_weight=1", r"model=xgboost: Unknown key model\.penalty_weight"),
        ("model=xgboost +model.penalty_weight=1", r"Unknown key model\.penalty_weight"),
        ("model.epochs=0", r"model\.epochs=0 is not allowed.*1"),
        ("model.epochs=1.5", "integer"),
        ("model.epochs=true", r"model\.epochs=True is not allowed"),
        ("model.learning_rate=nan", "finite"),
        ("model.hidden=32", "list"),
        ("model._target_=nowhere.Net", "Cannot import nowhere.Net"),
        ("model._target_=os.system", "must be a subclass"),
        ("seed=-1", "seed=-1 is not allowed"),
        ("-m data.alpha=1,-1", r"data\.alpha=-1 is not allowed"),
        ("data.misspecified=true data.alpha=2", "alpha from 0 to 1"),
        ("data.alpha=${nope}", "nope"),
        ("device=tpu", "'auto', 'cpu' or 'cuda'"),
        ("device=cuda model=linear", "no CUDA GPU"),
        ("model=clove", "target is regression. Models that fit: arm, catboost, constant, coral, dann, eqrm, erm"),
        (
            "data=california model=ngmm",
            r"made from the target \(use data\.split=region\).*fit: catboost, constant, erm, linear, random_t",
        ),
        ("data.train_environments=1 model=irm", "two training environments"),
        ("data=california data.val_fraction=0 model.selection=best_val", "needs a val split"),
        ("model=ngmm model.nodes=9", "no effect: the Gaussian likelihood has a closed form"),
        ("data=california data.test_fraction=0.5", r"no effect: data\.split is not region"),
        ("model=xgboost model.search_trials=2 model.max_depth=2", "the search chooses it"),
        ("model=xgboost model.search_trials=2 model.search_space.max_depth=[0]", r"search_space\.max_depth=0"),
        ("seed=0,1", "Add -m"),
        ("-m data.alpha=interval(0,1)", "continuous"),
        ("ngmm", "key=value"),
        ("data.alpha=(é", "quote it twice"),
        ("~model", "model has no value"),
        ("hydra/launcher=joblib", "needs -m"),
        ("hydra/sweeper=optuna", "needs -m"),
        ("-m seed=range(10000000)", "the limit is 100,000"),
        ("-m hydra/launcher=lsf", "Unknown hydra/launcher"),
        ("hydra.job.chdr=true", "hydra.job.chdr"),
        ("store=a?b", "misread"),
        ("store=a%20b", "misread"),
        ("data_dir=nowhere", "not a folder"),
        ("data=california", r"not on this machine.*cal_housing\.tgz.*OOD_DATA_DIR"),
        ("experiment=california_error", "not on this machine"),
        ("experiment=tradeoff_risk model=erm", "chooses its own model"),
        ("report_only=true", "Add experiment=NAME"),
        ("--config-dir nowhere", "not a folder"),
    ],
)
def test_it_is_refused_before_any_work(ood, monkeypatch, arguments, message):
    mock_gpu(monkeypatch, NO_GPU)
    result = ood(*arguments.split(), status=1)
    assert re.match(f"error: .*{message}", result.err, re.DOTALL), result.err
    assert len(result.err) < (900 if arguments == "experiment=fig" else 700) and not ood.folders  # that lists them all
    assert [experiment.name for experiment in ood.client.search_experiments()] in ([], ["Default"])


def test_divergence_leaves_a_failed_run_and_no_result(ood):
    result = ood(*SMALL, "model.learning_rate=1e9", "out=o", status=1)
    assert "error: Training diverged" in result.err
    assert [run.info.status for run in ood.logged()] == ["FAILED"]
    assert not ood.folders and not Path("o").exists()


def test_out_cannot_be_a_file(ood):
    Path("taken").write_text("mine")
    assert "is a file" in ood("out=taken/results", status=1).err


def test_a_missing_extra_names_its_install_command(ood, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    assert "pip install '.[catboost]'" in ood("model=catboost", status=1).err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("erm", "{}", "would ignore it"), ("mine", "a: [", "not valid"), ("mine", "a: 1", "no _target_")],
)
def test_a_users_own_yaml(ood, name, content, message):
    Path("own/model").mkdir(parents=True)
    Path(f"own/model/{name}.yaml").write_text(content)
    assert message in ood("--config-dir", "own", f"model={name}", status=1).err


def test_help_and_cfg_run_nothing_and_flags_may_stand_anywhere(ood):
    assert re.search(r"model .*ngmm, ngmm_context, random_trees, scripted", ood(*USER, "--help").out)
    shown = ood("model=ngmm", "-m", "seed=1,2", "--cfg", "job", "data.alpha=2").out
    assert [(job["seed"], job["data"]["alpha"]) for job in yaml.safe_load_all(shown)] == [(1, 2), (2, 2)]
    assert not ood.folders
