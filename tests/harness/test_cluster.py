"""Sweeps through submitit's own Slurm code. ``make test-slurm`` adds a real cluster's real time limit."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hydra.core.plugins import Plugins

from ood.core import device
from ood.core.quoting import quoted
from ood.data import Source
from ood.harness.config.compose import CONF
from tests.cluster.mock_slurm import array_size
from tests.gpus import mock_gpu
from tests.samples import ROOT, SMALL, USER
from tests.servers import NEEDS_SLURM, slurm, wait_for

METHODS = {
    "network": ["model=ngmm", "model.epochs=3", "model.batch_size=16", "seed=0"],
    "stack": ["model=groupdro", "model.epochs=3", "model.batch_size=16"],
    "XGBoost": ["model=xgboost", "model.n_estimators=20", "seed=0"],
    "CatBoost": ["model=catboost", "model.n_estimators=20", "seed=0"],
}
SWEEP = [*USER, "experiment=tiny", "device=cpu"]
SWEEP += [
    "~experiment.methods",
    "+experiment.methods={" + ",".join(f"{k}:{json.dumps(v)}" for k, v in METHODS.items()) + "}",
]
EXPORT = f"export PYTHONPATH={shlex.quote(str(ROOT / 'tests' / 'cluster'))}:$PYTHONPATH"
LIMITED = ["hydra/launcher=slurm", f"hydra.launcher.setup=[{quoted(EXPORT)}]"]


def numbers(store):
    files = [*store.glob("runs/*/scores/*/metrics.csv"), *store.glob("runs/*/curves.csv")]
    return {path.relative_to(store): path.read_text() for path in files}


def assert_as_undisturbed(ood, empty_store, *arguments):
    ood(*SWEEP, f"store={shutil.copytree(empty_store, Path('undisturbed'))}")
    ood(*SWEEP, *LIMITED, *arguments)
    assert len(list(Path().glob("waiting-*"))) == 4
    assert numbers(ood.store) == numbers(Path("undisturbed")) and len(ood.folders) == 5
    assert [run.info.status for run in ood.logged("tiny")] == ["FINISHED"] * 6
    assert not [*ood.store.glob("hydra/journal-*"), *ood.store.glob("checkpoints/*"), *ood.store.glob("failures/*")]


@pytest.mark.slow
def test_tasks_that_all_meet_their_time_limit_resume_even_when_forced(ood, empty_store, mock_cluster):
    assert_as_undisturbed(ood, empty_store, "force=true")
    logs = [path.read_text() for path in sorted(Path().glob("task-*.log"))]
    expected = ["more steps", "more steps", "after tree 3", "CatBoost's snapshot"]
    assert [text in log for text, log in zip(expected, logs, strict=True)] == [True] * 4, logs


@NEEDS_SLURM
@pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="takes minutes: make test-slurm")
def test_the_time_limit_of_a_real_slurm(ood, empty_store, tmp_path, monkeypatch):
    limits = {"partition": "short", "cpus_per_task": 1, "mem_gb": 2, "timeout_min": 3, "signal_delay_s": 60}
    with slurm(tmp_path / "slurm", monkeypatch):  # its arrays take three tasks, and the sweep has four
        assert_as_undisturbed(ood, empty_store, *(f"hydra.launcher.{key}={value}" for key, value in limits.items()))


def test_a_task_that_may_not_be_queued_again_says_so(ood, mock_cluster):
    limits = ["hydra.launcher.timeout_min=5", "hydra.launcher.max_num_timeout=0"]
    error = ood("-m", *SMALL, "model=catboost", "model.n_estimators=20", *LIMITED, *limits, status=1).err
    assert "Raise hydra.launcher.timeout_min" in error and not ood.folders
    assert "Resuming from CatBoost" in ood(*SMALL, "model=catboost", "model.n_estimators=20").err


@pytest.mark.skipif(bool(device.cuda_device_count()), reason="the node must have no GPU")
@pytest.mark.parametrize(
    ("choice", "cause"), [("cuda", "device=cuda, but no CUDA GPU"), ("auto", "was given a GPU, but no CUDA GPU")]
)
def test_a_login_node_submits_and_the_job_fails_at_once_without_its_gpu(choice, cause, ood, mock_cluster):
    error = ood("-m", *SMALL, "model=erm", "hydra/launcher=slurm_gpu", f"device={choice}", status=1).err
    assert "--gres=gpu:1" in Path("script-7.sh").read_text() and cause in error and "NVIDIA driver" in error
    assert not ood.folders


def test_a_cpu_build_does_not_hold_an_allocated_gpu(ood, monkeypatch):
    mock_gpu(monkeypatch, built_for=None)
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    assert "make setup DEVICE=cuda" in ood(*SMALL, "model=erm", status=1).err
    ood(*SMALL, "model=linear")
    ood(*SMALL, "model=erm", "model.epochs=1", "device=cpu")
    assert len(ood.folders) == 2


def test_a_gpu_that_cannot_be_used_stops_the_run_before_any_download(ood, monkeypatch):
    mock_gpu(monkeypatch, failure="the driver is too old")
    for sweep in ([], ["-m", "seed=0,1"]):
        assert "the driver is too old" in ood("data=camelyon", "model=ngmm", *sweep, status=1).err
    result = ood(*SMALL, "model=erm", "model.epochs=1", "device=cpu")
    assert "Device: cpu" in result.err and "on cpu" in result.out


@pytest.fixture
def impatient(monkeypatch):
    """The launcher waits for no late files. Hydra runs a plugin's module again when it first looks for plugins."""
    Plugins.instance()
    monkeypatch.setattr(sys.modules["hydra_plugins.ood_plugins.slurm"], "_SECONDS_FOR_LATE_FILES", 0)


def test_arrays_are_split_at_the_limit_and_a_dead_task_fails_alone(ood, mock_cluster, impatient):
    Path("limit").write_text("2")
    Path("kill-7_0").touch()
    error = ood("-m", *SMALL, "model=constant", "seed=0,1,2", "hydra/launcher=slurm", status=1).err
    assert [array_size(script) for script in sorted(Path().glob("script-*.sh"))] == [2, None]
    assert "1 of 3 runs have no result" in error and "seed=0: Its task ended early" in error and "OUT_OF_MEM" in error
    assert sorted(run.info.status for run in ood.logged()) == ["FAILED", "FINISHED", "FINISHED"]
    assert Path("srun-cpus").read_text() == "1\n" and "Device: cpu" in Path("task-8.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in (CONF / "experiment").glob("*.yaml")))
def test_a_default_cluster_takes_every_experiment(name, ood, mock_cluster, impatient, monkeypatch):
    """The mock takes the arrays and runs nothing, so every run ends without a result."""
    monkeypatch.setattr("ood.harness.tracking.tracker.Tracker.log_failure", lambda *arguments: None)
    monkeypatch.setattr(
        "ood.harness.commands.prepare_data", lambda jobs, *rest: [vars(job).update(source=Source()) for job in jobs]
    )
    Path("hold-queue").touch()
    has_runs = name not in ("confounding_graph", "environment_diagrams")
    error = ood(f"experiment={name}", "hydra/launcher=slurm", "out=report", status=int(has_runs)).err
    groups = re.search(r"runs? in ([\d,]+) group", error)[1].replace(",", "") if has_runs else 0
    assert sum(array_size(script) or 1 for script in Path().glob("script-*.sh")) == int(groups)
    assert "launcher stopped" not in error and len(error.splitlines()) < 30


@NEEDS_SLURM
@pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="takes minutes: make test-slurm")
def test_a_real_slurm_goes_on_after_a_task_is_killed(ood, tmp_path, monkeypatch):
    Path("hold").touch()
    sweep = [*USER, "-m", *SMALL, "model=scripted", "model.action=wait", "seed=range(4)", "hydra/launcher=slurm"]
    with slurm(tmp_path / "slurm", monkeypatch):
        process = ood.start(*sweep, "hydra.launcher.partition=short", "hydra.launcher.cpus_per_task=4")
        try:
            wait_for(Path("fits.txt").exists, 300)
            (running,) = subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).split()
            subprocess.run(["scancel", running], check=True)
            wait_for(lambda: running not in subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).split())
            Path("hold").unlink()
            error = process.communicate(timeout=600)[1]
        finally:
            process.kill()
    assert "1 of 4 runs have no result" in error and len(ood.folders) == 3, error
