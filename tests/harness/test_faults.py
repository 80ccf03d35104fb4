"""After each fault no finished run is lost or doubled, and the table is that of an undisturbed sweep."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ood.cli.parser import main
from ood.harness.execution import worker
from ood.harness.runs.store import RunFolder
from tests.samples import ROOT, USER
from tests.servers import NEEDS_SLURM, slurm, viewer, wait_for

METHODS = {
    "Linear": ["model=linear"],
    "ERM": ["model=erm", "model.epochs=2"],
    "Waits": ["model=scripted", "model.action=wait"],
}
SWEEP = [*USER, "experiment=tiny", "seed=0,1,2", "device=cpu", "out=report"]
SWEEP += ["experiment.methods={" + ",".join(f"{name}:{json.dumps(own)}" for name, own in METHODS.items()) + "}"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setattr(sys, "path", list(sys.path))
        assert main([*map(str, SWEEP), f"store={shutil.copytree(empty_store, folder / 'store')}"]) == 0
    return outcome(folder / "store", folder)


def outcome(store, folder=Path()):
    """The table, and every score to its last digit."""
    scores = {path.relative_to(store): path.read_text() for path in store.glob("runs/*/scores/*/metrics.csv")}
    return (folder / "report" / "table.csv").read_text(), scores


def assert_whole(ood, undisturbed):
    assert outcome(ood.store) == undisturbed
    runs = [run.data.tags for run in ood.logged("tiny") if run.info.status == "FINISHED"]
    assert sorted(tags["ood.run"].partition("/")[0] for tags in runs if tags["kind"] == "run") == [
        f.name for f in ood.folders
    ]
    assert len(ood.folders) == 9


def counts(ood):
    return list(map(int, ood("status", *SWEEP).out.splitlines()[1].split()[1:]))


def held_in_a_fit(ood, *arguments):
    """A sweep in another process, which has stored a linear run and the stack, and now waits."""
    Path("hold").touch()
    process = ood.start(*SWEEP, *arguments)
    wait_for(lambda: Path("fits.txt").exists() or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    return process


@pytest.mark.slow
def test_eight_workers_on_a_fresh_store(ood, undisturbed):
    shutil.rmtree(ood.store)
    process = ood.start(*SWEEP, "hydra/launcher=joblib", "hydra.launcher.n_jobs=8")
    error = process.communicate(timeout=300)[1]
    assert process.returncode == 0 and "9 runs in 7 groups" in error, error
    assert_whole(ood, undisturbed)


@pytest.mark.slow
def test_sigkill_and_then_a_move_of_the_store(ood, undisturbed, monkeypatch):
    process = held_in_a_fit(ood)
    try:
        assert counts(ood) == [4, 1, 0, 4]
    finally:
        process.send_signal(signal.SIGKILL)
        process.communicate()
    assert counts(ood) == [4, 0, 0, 5]
    Path("hold").unlink()
    ood.store = ood.store.rename(ood.store.with_name("moved"))
    monkeypatch.setenv("OOD_STORE", str(ood.store))
    assert "Reusing 4" in ood(*SWEEP).err
    assert_whole(ood, undisturbed)
    assert all(ood.client.list_artifacts(run.info.run_id) for run in ood.logged("tiny") if run.info.status != "KILLED")


def test_a_break_between_two_runs_of_a_stack(ood, undisturbed, monkeypatch):
    write, written = RunFolder.write_fit, []

    def all_but_two_networks(self, record, *rest):
        written.append(record["names"]["model"])
        if written.count("erm") == 2:
            raise KeyboardInterrupt
        write(self, record, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_fit", all_but_two_networks)
        ood(*SWEEP, status=130)
    ood(*SWEEP)
    assert_whole(ood, undisturbed)
    summaries = [json.loads((folder / "run.json").read_text())["summary"] for folder in ood.folders]
    assert [each["stack_size"] for each in summaries if "stack_size" in each] == [3, 3, 3]
    assert not list(ood.store.glob("checkpoints/*"))


@pytest.mark.slow
def test_a_disk_that_takes_no_large_file(ood, undisturbed, monkeypatch):
    """The operating system refuses each write beyond 5 kB: a sweep's plan, a run's files, and MLflow's pages."""
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))  # noqa: E731
    ood(*SWEEP, "seed=0", "out=first")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "tiny")  # the single run must get as far as its own files
    for words in (SWEEP, ["data=confounded", "model=linear", "hydra.output_subdir=null"]):
        command = [sys.executable, "-B", ROOT / "run.py", *words]
        done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
        assert done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr
    assert counts(ood) == [3, 0, 0, 6] and len(ood.folders) == 3
    shutil.rmtree(next(f for f in ood.folders if (f / "model" / "network.npz").exists()))  # it was no part of the stack
    ood(*SWEEP)
    assert counts(ood) == [9, 0, 0, 0]
    assert_whole(ood, undisturbed)


@pytest.mark.slow
def test_the_tracking_server_goes_away(ood, undisturbed, empty_store, tmp_path, monkeypatch):
    server = shutil.copytree(empty_store, tmp_path / "server")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with viewer(server) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        process = held_in_a_fit(ood)
        finished = [run for run in ood.logged("tiny") if run.info.status == "FINISHED"]
        assert "model" in [item.path for item in ood.client.list_artifacts(finished[0].info.run_id)]
    Path("hold").unlink()
    error = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "Finished runs are kept" in error and url in error
    assert "unset MLFLOW_TRACKING_URI" in ood("sync", *SWEEP, status=1).err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{server / 'mlflow.db'}")  # the server's own database
    for _ in range(2):
        assert "9 of 9 runs are finished" in ood("sync", *SWEEP).out
    assert_whole(ood, undisturbed)


def test_a_stack_that_is_too_large_for_memory_is_divided(ood, monkeypatch):
    monkeypatch.setattr(worker, "_STACK_BYTES", 4000)  # a benchmark has 3,200
    command = ["-m", "data=confounded", "data.rows_per_environment=10", "model=erm", "model.epochs=1"]
    ood(*command, "seed=range(5)")
    ood(*command, "seed=5,6", "stack=1")
    sizes = {int(run.data.params["seed"]): run.data.metrics.get("fit/stack_size") for run in ood.logged()}
    assert [sizes[seed] for seed in range(7)] == [2, 2, 2, 2, None, None, None]


def test_one_replica_that_diverges_fails_alone(ood):
    command = ["-m", "data=confounded", "data.rows_per_environment=10", "model=varex", "model.penalty_weight=1,1e300,2"]
    assert "1 of 3 runs have no result" in ood(*command, status=1).err
    assert sorted(run.data.metrics.get("fit/stack_size", 0) for run in ood.logged()) == [0, 3, 3]


@pytest.mark.slow
@NEEDS_SLURM
def test_a_job_that_slurm_preempts_is_requeued_and_resumes(ood, undisturbed, tmp_path, monkeypatch):
    with slurm(tmp_path / "slurm", monkeypatch):
        process = held_in_a_fit(
            ood, "hydra/launcher=slurm", "hydra.launcher.partition=short", "hydra.launcher.cpus_per_task=4"
        )
        try:
            job = subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).split()
            subprocess.run(["scontrol", "requeue", *job], check=True)
            wait_for(lambda: Path("fits.txt").read_text().count("wait") == 2)
            Path("hold").unlink()
            error = process.communicate(timeout=400)[1]
        finally:
            process.kill()
    assert process.returncode == 0 and Path("fits.txt").read_text().count("wait") == 4, error
    assert_whole(ood, undisturbed)
