"""Sweeps through submitit's own Slurm code. ``make test-slurm`` adds a real cluster's real time limit."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from ood.core import device
from ood.core.quoting import quoted
from ood.models.neural.baselines import ERM
from tests.samples import ROOT, SMALL, USER
from tests.servers import NEEDS_SLURM, slurm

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
    assert not [*ood.store.glob(".*"), *ood.store.glob("checkpoints/*"), *ood.store.glob("failures/*")]


def test_tasks_that_all_meet_their_time_limit_resume_even_when_forced(ood, empty_store, mock_cluster):
    assert_as_undisturbed(ood, empty_store, "force=true")
    logs = [path.read_text() for path in sorted(Path().glob("task-*.log"))]
    expected = ["more steps", "more steps", "after tree 3", "CatBoost's snapshot"]
    assert [text in log for text, log in zip(expected, logs, strict=True)] == [True] * 4, logs


@NEEDS_SLURM
@pytest.mark.skipif(not os.environ.get("SLOW_TESTS"), reason="takes minutes: make test-slurm")
def test_the_time_limit_of_a_real_slurm(ood, empty_store, tmp_path, monkeypatch):
    limits = {"partition": "short", "cpus_per_task": 1, "mem_gb": 2, "timeout_min": 3, "signal_delay_s": 60}
    with slurm(tmp_path / "slurm", monkeypatch):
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
    assert "--gres=gpu:1" in Path("script.sh").read_text() and cause in error and "NVIDIA driver" in error
    assert not ood.folders


def test_a_cpu_build_does_not_hold_an_allocated_gpu(ood, monkeypatch):
    monkeypatch.setattr(device, "cuda_device_count", lambda: 1)
    monkeypatch.setattr(ERM, "_cuda_ready", lambda self: False)
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    assert "make setup DEVICE=cuda" in ood(*SMALL, "model=erm", status=1).err
    ood(*SMALL, "model=linear")
    ood(*SMALL, "model=erm", "model.epochs=1", "device=cpu")
    assert len(ood.folders) == 2
