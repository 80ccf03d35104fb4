import os
import signal
import stat
from importlib.util import find_spec
from pathlib import Path

import pytest

from ood.core import Task
from ood.core.threads import available_threads
from ood.harness.config.compose import Composer
from ood.harness.execution import gpus
from ood.harness.runs.jobs import plan
from ood.models.trees.catboost import CatBoost
from tests.gpus import mock_gpu
from tests.samples import SMALL, TASKS, USER, sites


def test_the_batch_script_of_the_gpu_preset(ood, monkeypatch, tmp_path):
    """A stand-in for sbatch keeps the script and refuses it."""
    for name in ("srun", "sbatch", "scontrol"):
        Path(name).write_text('#!/bin/sh\ncp "$1" script.txt\necho "no such partition" >&2\nexit 1\n')
        Path(name).chmod(stat.S_IRWXU)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("OOD_PARTITION", "big")
    error = ood("-m", *SMALL, "model=erm,ngmm", "seed=range(5)", "hydra/launcher=slurm_gpu", status=1).err
    assert "no such partition" in error and "10 of 10 runs have no result" in error and len(error.splitlines()) < 10
    for line in ("--array=0-1%2", "--gres=gpu:1", "--partition=big", "--requeue", "--time=480", "OMP_NUM_THREADS"):
        assert line in Path("script.txt").read_text()


@pytest.mark.slow
def test_submitits_local_executor(ood):
    process = ood.start("-m", *SMALL, "model=linear,constant", "hydra/launcher=submitit_local")
    assert process.wait(120) == 0, process.stderr.read()
    assert len(ood.logged()) == 2


def test_workers_take_the_visible_gpus_in_turn_and_keep_them(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(gpus, "cuda_device_count", lambda: 2)
    visible, taken = gpus.visible_gpus(), []
    for _ in range(3):
        monkeypatch.setattr(gpus, "_claimed", [])  # a new process
        for _ in range(2):
            gpus.claim_gpu(tmp_path, visible)
            taken.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert taken == ["3", "3", "5", "5", "3", "3"]


def test_catboost_keeps_to_the_threads_of_its_worker(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    booster = CatBoost(n_estimators=1).fit(sites(Task("binary")))._booster
    assert booster.get_params()["thread_count"] == available_threads() == 1


def test_catboost_goes_on_after_a_signal_that_a_launcher_lets_pass(monkeypatch):
    """submitit's handler for SIGTERM only logs it."""
    from tqdm import tqdm

    heard = []
    monkeypatch.setattr(tqdm, "update", lambda *arguments: signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, lambda *arguments: heard.append(1))
    try:
        assert CatBoost(n_estimators=20).fit(sites(Task("binary")))._booster.tree_count_ == len(heard) == 20
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
@pytest.mark.parametrize("rows", [96, 104])
def test_catboost_on_a_gpu_is_given_the_cpus_defaults(task, rows):
    model = CatBoost(n_estimators=1).fit(sites(task, sizes=(rows // 8,) * 8))
    on_cpu, pinned = model._booster.get_all_params(), model.gpu_settings(rows)
    assert (pinned.pop("task_type"), pinned.pop("devices"), pinned.pop("gpu_ram_part")) == ("GPU", "0", 0.5)
    assert pinned == pytest.approx({name: on_cpu[name] for name in pinned}) and "bootstrap_type" in pinned


def test_only_catboost_on_a_gpu_is_another_run(monkeypatch):
    mock_gpu(monkeypatch)
    places = ("cpu", "auto", "cuda")
    assert [CatBoost(device=place).resolve_device() for place in places] == ["cpu", "cpu", "cuda"]
    with Composer.open() as composer:
        names = {
            model: [plan(composer, [f"model={model}", f"device={place}"]).setup_id for place in places]
            for model in ("catboost", "xgboost")
        }
    assert names["catboost"][0] == names["catboost"][1] != names["catboost"][2] and len(set(names["xgboost"])) == 1


def test_a_value_computed_from_the_seed_follows_each_seed():
    with Composer.open() as composer:
        for own in (["data.alpha=${seed}"], []):
            configs = [composer.resolve([*own, f"seed={seed}"]).config for seed in (2, 3)]
            assert [(c.seed, c.data["alpha"]) for c in configs] == [(2, 2 if own else 1), (3, 3 if own else 1)]


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ray"), reason="needs hydra-ray-launcher")
def test_a_ray_cluster_with_two_workers_gives_the_local_scores(ood, monkeypatch, tmp_path):
    """The cluster stays on loopback. Without a bootstrap file, Ray would call the metadata servers of clouds."""
    Path("ray_bootstrap_config.yaml").write_text("max_workers: 2")
    variables = {"HOME": tmp_path, "RAY_USAGE_STATS_ENABLED": 0, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    sweep = [*USER, "-m", *SMALL, "model=scripted,linear,erm", "seed=0,1", "device=cpu"]
    cluster = "hydra.launcher.ray.init={address:local,num_cpus:2,include_dashboard:false}"
    process = ood.start(*sweep, "hydra/launcher=ray", f"++{cluster}", "out=ray")
    error = process.communicate(timeout=600)[1]
    assert process.returncode == 0 and "Launching 6 runs in 5 groups" in error, error
    assert [run.info.status for run in ood.logged()] == ["FINISHED"] * 6
    ood(*sweep, "force=true", "out=local")
    assert Path("ray/runs.csv").read_text() == Path("local/runs.csv").read_text()
