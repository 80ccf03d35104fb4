"""What a researcher reads after a command: its output, MLflow's runs and ``ood.runs``."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ood as package
from ood.cli.parser import main
from ood.core import Task
from ood.core.progress import progress
from ood.models.neural.baselines import ERM
from tests.samples import SMALL, USER, clinics, sites

TABLE = ["data=table", "data.path=t.csv", "data.target=cured", "data.environment=clinic", "model=linear"]


def test_a_sweep_prints_means_and_its_runs_can_be_told_apart(ood):
    said = ood("-m", *SMALL, "model=linear", "model.l2=3", "seed=0,1,2", "tags.idea=7").out
    runs = package.runs().query("split == 'test_ood' and environment == 'all' and metric == 'mse'")
    low, high = stats.ttest_1samp(runs["value"], 0).confidence_interval()
    assert f"{runs['value'].mean():.4f} ± {(high - low) / 2:.4f}" in said
    assert set(runs["sweep"]) == {"seed=0,1,2"} and (pd.Timestamp.now("UTC") - runs["started"].min()).seconds < 3600
    logged = sorted(ood.logged(), key=lambda run: run.info.run_name)
    assert logged[1].info.run_name == "linear seed=1 data.rows_per_environment=10 model.l2=3 on confounded"
    for run in logged:
        assert run.data.metrics["test_score"] == run.data.metrics[run.data.tags["test_score"]]
        assert (run.inputs.dataset_inputs[0].dataset.name, run.data.tags["idea"]) == ("confounded", "7")
    assert "Reusing" in ood(*SMALL, "model=linear", "model.l2=3", "name=best (so far)", "tags={keep:true}").err
    (named,) = (run for run in ood.logged() if run.info.run_name == "best (so far)")
    assert named.data.tags["keep"] == "True"


def test_an_edited_method_has_another_code_version_and_a_fault_names_its_line(ood):
    shutil.copytree(USER[1], "mine")
    command, source = ["--config-dir", "mine", *SMALL, "model=scripted"], Path("mine/user_code.py")
    sys.modules.pop("user_code", None)
    try:
        ood(*command)
        source.write_text(source.read_text() + "# changed\n")
        ood(*command)
        error = ood(*command, "model.action=raise", status=1).err
    finally:
        del sys.modules["user_code"]
    assert package.runs()["code"].nunique() == 2
    line = int(re.search(r"mine/user_code.py, line (\d+)", error)[1])
    assert "out of order" in source.read_text().splitlines()[line - 1]


def test_a_protocol_runs_command_prints_its_scores(ood):
    clinics().to_csv("t.csv", index=False)
    said = ood(*TABLE, "eval=held_out", "data.test_sites=[Oslo]").out
    assert re.search(r"test_ood +Oslo +0\.\d{4}", said) and "Empty" not in said


def test_debug_runs_a_few_batches_and_stores_nothing(ood, capsys):
    result = ood("data=confounded", "model=erm", "debug=true")
    assert "256 training rows, epochs=2" in result.err and "cumtime" in result.out and not ood.folders
    assert main([*map(str, USER), *SMALL, "model=scripted", "model.action=raise", "debug=true"]) == 1
    assert 'user_code.py", line' in capsys.readouterr().err


@pytest.mark.parametrize("task", [Task("binary"), Task("multiclass", 3)], ids=["binary", "multiclass"])
def test_the_curves_end_at_each_environments_accuracy_on_val(task):
    train, vals = sites(task), [sites(task, seed=1), sites(task, seed=2)]
    lone = ERM(epochs=2).fit(train, vals[0])
    stacked = ERM.fit_together([ERM(epochs=2, seed=seed) for seed in (0, 1)], [(train, val) for val in vals])
    for model, val in zip([lone, *stacked], [vals[0], *vals], strict=True):
        is_right = model.predict(val.inputs).point() == val.target
        assert model.curves["val_accuracy"][-1] == pytest.approx(is_right.mean())
        for code in np.unique(val.environment):
            curve = model.curves[f"val_accuracy/{val.environment_names[code]}"]
            assert len(curve) == 2 and curve[-1] == pytest.approx(is_right[val.environment == code].mean())


def test_a_redirected_bar_moves_no_cursor(capsys):
    bars = [progress(None, name, total=2) for name in ("epochs", "steps")]
    for bar in bars:
        bar.refresh()
        bar.close()
    log = capsys.readouterr().err
    assert [line.split(":")[0] for line in log.splitlines()] == ["epochs", "steps"] and not re.search("[\r\x1b]", log)
