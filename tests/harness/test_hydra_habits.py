"""What a user of Hydra expects, and reading a store from Python."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml

import ood as package
from ood.core import OodError
from tests.samples import SMALL, USER, clinics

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


def write(files):
    for name, text in files.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text(text)
    return ["--config-dir", "mine"]


def settings(*keys):
    return sorted(package.runs()[list(keys)].drop_duplicates().itertuples(index=False, name=None))


def test_hydras_flags_show_its_own_config_and_help(ood):
    assert yaml.safe_load(ood("-c", "hydra", "hydra/launcher=joblib").out)["hydra"]["launcher"]["n_jobs"] == -1
    shown = ood("model=xgboost", "-c", "job", "-p", "model", "model.max_depth=2").out
    assert shown.startswith("# @package model") and yaml.safe_load(shown)["max_depth"] == 2 and "${" not in shown
    assert "hydra/launcher: " in ood("--hydra-help").out
    assert "_target_: ood.models.trees.xgboost.XGBoost" in ood("model=xgboost", "--cfg", "job").out
    assert not ood.folders


def test_a_primary_config_of_your_own_with_its_own_variables(ood):
    primary = "defaults: [config, override model: linear, _self_]\nstrength: 3\nmodel:\n  l2: ${strength}\n"
    mine = write({"study.yaml": primary})
    ood(*mine, "--config-name", "study", *SMALL)
    ood("-cn", "study", *mine, *SMALL, "-m", "strength=4,5")
    assert settings("model.l2") == [(3,), (4,), (5,)]


def test_a_nested_group_of_your_own(ood):
    files = {"model/sized.yaml": "defaults: [linear, _self_, size: small]"}
    files |= {f"model/size/{name}.yaml": f"# @package model\nl2: {l2}" for name, l2 in (("small", 2), ("big", 9))}
    ood(*write(files), *SMALL, "model=sized", "model/size=big")
    ood(*write(files), *SMALL, "model=sized", "-m", "model/size=glob(*)")
    assert settings("model.l2") == [(2,), (9,)]


def test_experiments_in_the_global_package(ood):
    preset = "# @package _global_\ndefaults: [override /model: linear, override /data: confounded]\nmodel: {l2: 7}\n"
    sweep = "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '1,2'}}}"
    report = "experiment: {title: T, methods: {A: [seed=3]}, report: {_target_: %s, metric: mse}}"
    target = yaml.safe_load(Path(USER[1], "experiment", "tiny.yaml").read_text())["report"]["_target_"]
    texts = {"one": preset, "two": preset + sweep, "three": preset + report % target}
    mine = [*write({f"experiment/{name}.yaml": text for name, text in texts.items()}), "data.rows_per_environment=10"]
    ood(*mine, "+experiment=one")
    ood(*mine, "experiment=two")
    ood(*mine, "experiment=three", "out=report")
    assert settings("model", "model.l2", "seed") == [("linear", 7, seed) for seed in range(4)]
    assert Path("report/table.md").exists()
    assert ood("status", *mine, "experiment=two").out.split()[-4] == "2"


def test_callbacks_hear_of_every_run(ood):
    listen = [*USER, *SMALL, "+hydra.callbacks.mine={_target_:user_code.Listening,path:heard.txt}"]
    ood(*listen, "model=scripted", "model.action=raise", status=1)
    assert "Not stacked: 2 runs of erm" in ood(*listen, "-m", "model=erm", "model.epochs=1", "seed=5,6").err
    heard = Path("heard.txt").read_text().splitlines()
    assert heard == ["run", "None 0 FAILED", "multirun", "0 5 COMPLETED", "1 6 COMPLETED"]


def test_interpolations_read_hydras_node(ood):
    words = ["seed=${hydra:job.num}", "out=${hydra:runtime.output_dir}", "hydra.sweep.dir=sweeps/${hydra.job.name}"]
    ood("-m", *SMALL, "model=linear", "model.l2=4,8", "hydra.job.name=mine", *words)
    assert settings("model.l2", "seed") == [(4, 0), (8, 1)]
    for number in (0, 1):
        folder = Path("sweeps", "mine", str(number))
        assert yaml.safe_load((folder / ".hydra" / "config.yaml").read_text())["seed"] == number
        assert json.loads((folder / "run.json").read_text())["config"]["seed"] == number


def test_hydras_folder_its_log_and_a_change_into_it(ood):
    words = ["hydra.run.dir=here", "hydra.job.chdir=true", "hydra.verbose=[user_code]", "store=my store"]
    ood(*USER, *SMALL, "model=scripted", *words)
    assert "fitting in detail" in Path("here/ood.log").read_text() and len(ood.folders) == 1
    assert {"fits.txt", "metrics.csv", ".hydra"} <= {path.name for path in Path("here").iterdir()}
    assert "Reusing 1" in ood(*USER, "--config-path", "here/.hydra", "out=again").err


@pytest.mark.parametrize(
    "words",
    [
        [*SMALL, "model=xgboost", "model.search_trials=1", "model.search_space={n_estimators:[2,3]}", "seed=3"],
        ["data=table", "data.path=t.csv", "data.target=cured", "data.environment=${site}", "model=linear"],
        [*SMALL, "model=linear", "tuning.method=linear", "model.l2=50"],
    ],
    ids=["a mapping", "a name", "tuning"],
)
def test_a_runs_config_repeats_it(ood, words):
    clinics().rename(columns={"clinic": "${site}"}).to_csv("t.csv", index=False)
    ood(*words)
    assert "Reusing 1" in ood("--config-path", *ood.folders).err
    assert "Reusing 1" in ood("-m", *words).err
