import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood.core import Gaussian, Model
from ood.harness.config.compose import Composer
from ood.harness.runs.jobs import plan
from ood.models.references import Linear
from tests.samples import SMALL, USER, california_text, write_california


def fits():
    return Path("fits.txt").read_text().split()


def pooled(path, metric, split="test_ood"):
    return pd.read_csv(path).set_index(["split", "environment", "metric"])["value"][split, "all", metric]


def test_a_run_prints_stores_and_writes_the_same_score(ood):
    result = ood(*SMALL, "model=linear", "out=x,é (1)=y")
    (folder,), written = ood.folders, Path("x,é (1)=y", "metrics.csv")
    assert written.read_text().startswith("split,environment,metric,value\n")
    with np.load(folder / "predictions" / "test_ood.npz", allow_pickle=False) as stored:
        prediction, target = Gaussian(stored["mean"], stored["variance"]), stored["target"]
    mse = np.mean((prediction.point() - target) ** 2)
    assert pooled(written, "mse") == pytest.approx(mse)
    assert f"{mse:.4f}" in result.out and str(folder) in result.out
    assert isinstance(Model.load(folder / "model"), Linear)
    assert sorted(path.name for path in Path().iterdir()) == ["my store", "x,é (1)=y"]


def test_a_finished_run_is_reused_and_force_repeats_it(ood):
    command = [*USER, *SMALL, "model=scripted"]
    ood(*command)
    assert "Reusing 1" in ood(*command, "data.shift=0.20", "device=cpu", "out=elsewhere").err
    first = ood.logged()[0].info.run_id
    assert len(fits()) == 1
    ood(*command, "force=true")
    (run,) = ood.logged()
    assert len(fits()) == 2 and len(ood.folders) == 1 and run.info.run_id != first


def test_a_failed_repeat_keeps_the_finished_run(ood):
    ood(*USER, *SMALL, "model=scripted")
    before = (ood.folders[0] / "run.json").read_text()
    Path("fail").touch()
    ood(*USER, *SMALL, "model=scripted", "force=true", status=1)
    assert (ood.folders[0] / "run.json").read_text() == before


def test_a_new_evaluator_reuses_the_fitted_model(ood):
    ood(*USER, *SMALL, "model=scripted", "out=first")
    ood(*USER, *SMALL, "model=scripted", "eval=counting", "out=second")
    assert len(fits()) == 1 and len(ood.logged()) == 2
    assert pooled("first/metrics.csv", "nll") == pooled("second/metrics.csv", "nll")
    assert "train,'=site [1],rows@train,100" in Path("second/metrics.csv").read_text()
    ood(*USER, *SMALL, "-m", "model=scripted", "eval=standard,counting", "force=true")
    assert len(fits()) == 2 and len(list(ood.folders[0].glob("scores/*"))) == 2


def test_the_identity_covers_what_decides_the_result(monkeypatch):
    with Composer.open() as composer:
        changes = [[], ["seed=1"], ["model.l2=2"], ["data.shift=1"], ["profile=quick"]]
        ids = [plan(composer, [*SMALL, "model=linear", *change]).setup_id for change in changes]
        monkeypatch.setattr(Linear, "results_version", Linear.results_version + 1)
        ids.append(plan(composer, [*SMALL, "model=linear"]).setup_id)
    assert len(set(ids)) == 6


def test_a_run_stored_under_another_default_is_not_reused(ood):
    ood(*SMALL, "model=linear")
    path = ood.folders[0] / "run.json"
    path.write_text(path.read_text().replace('"l2": 1.0', '"l2": 9.0'))
    assert "Reusing" not in ood(*SMALL, "model=linear").err


def test_editing_your_own_class_makes_a_new_run(ood, tmp_path):
    shutil.copytree(USER[1], "mine")
    sys.modules.pop("user_code", None)
    try:
        ood("--config-dir", "mine", *SMALL, "model=scripted")
        Path("mine/user_code.py").write_text(Path("mine/user_code.py").read_text() + "# changed\n")
        ood("--config-dir", "mine", *SMALL, "model=scripted")
    finally:
        del sys.modules["user_code"]
    assert len(ood.folders) == 2


def test_other_data_makes_another_run_and_a_subset_says_so(ood, tmp_path):
    for rows in (500, 400):
        write_california(tmp_path / "raw", california_text(rows))
        assert "Subset" in ood("data=california", "model=linear", "data_dir=raw").out
    assert [run.data.tags["provenance"] for run in ood.logged()] == ["subset", "subset"]


def test_failures_are_listed_and_do_not_stop_a_sweep(ood):
    command = [*USER, *SMALL, "model=scripted", "-m", "model.action=raise,exit,fit", "out=o"]
    result = ood(*command, status=1)
    assert "2 of 3 runs" in result.err and "model.action=raise: RuntimeError: out of order" in result.err
    assert sorted(run.info.status for run in ood.logged()) == ["FAILED", "FAILED", "FINISHED"]
    assert len(ood.folders) == 1 and set(pd.read_csv("o/runs.csv")["overrides"]) == {"model.action=fit"}
    ood(*command, status=1)
    assert fits() == ["raise", "exit", "fit", "raise", "exit"]


@pytest.mark.slow
def test_a_launcher_gives_the_same_results_once_each(ood):
    command = [*USER, "-m", *SMALL, "model=scripted,linear", "seed=0,1"]
    process = ood.start(*command, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "out=parallel")
    assert process.wait(120) == 0, process.stderr.read()
    assert len(ood.logged()) == 4 and not list(ood.store.glob("hydra/journal-*")) and not Path("multirun").exists()
    ood(*command, "force=true", "hydra.sweep.dir=serial")
    assert Path("parallel/runs.csv").read_text() == Path("serial/runs.csv").read_text()


def test_heavy_packages_load_only_where_they_are_used(ood):
    script = f"""
import sys, ood
assert not {{"numpy", "torch", "sklearn"}} & set(sys.modules)
from ood.cli.parser import main
assert main(["model=ngmm", "model.epochs=0"]) == 1
assert not {{"torch", "mlflow", "pandas"}} & set(sys.modules)
assert main({[*SMALL, "model=xgboost"]}) == 0
assert "torch" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    ("command", "metric", "sign"),
    [
        (["data=california", "model=xgboost"], "mse", -1),
        (["data=california", "data.split=region", "model=ngmm"], "mse", -1),
        (["data=colored_mnist", "model=ngmm"], "accuracy", 1),
    ],
)
@pytest.mark.slow
def test_real_data_runs_beat_the_constant(ood, real_data, command, metric, sign):
    ood(*command, f"data_dir={real_data}", "out=model")
    (run,) = ood.logged()
    ood(*command, f"data_dir={real_data}", "out=constant", "model=constant")
    score = pooled("model/metrics.csv", metric)
    assert sign * (score - pooled("constant/metrics.csv", metric)) > 0.05
    assert (run.data.tags["provenance"], run.data.metrics[f"test_ood/{metric}"]) == ("real", pytest.approx(score))


@pytest.mark.parametrize("stored_format", [1, 2])
def test_a_stored_file_that_is_cut_short_is_made_again(ood, stored_format):
    command = [*USER, *SMALL, "model=scripted"]
    ood(*command, "out=first")
    (folder,) = ood.folders
    fit_files = ["run.json", "curves.csv", "model/model.json", "model/arrays.npz", "predictions/val.npz"]
    for pattern in ["scores/*/metrics.csv", "scores/*/eval.json", *fit_files]:
        for record in (folder / "run.json", *folder.glob("scores/*/eval.json")):
            record.write_text(record.read_text().replace('"format": 2', f'"format": {stored_format}'))
        assert ood("status", *command).out.split()[-4] == "1"
        (path,), fit_count = folder.glob(pattern), len(fits())
        path.write_bytes(path.read_bytes()[:-5])
        assert "Reusing" not in ood(*command, "out=again").err
        assert Path("again/metrics.csv").read_text() == Path("first/metrics.csv").read_text()
        assert len(fits()) - fit_count == (pattern in fit_files)
