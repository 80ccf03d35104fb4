"""``ood doctor`` on this machine, on the pretend device, and on mocks of each fault that it reports."""

import re
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from ood.doctor import doctor, machine, store, training
from ood.models.neural.model import NeuralModel
from ood.models.neural.ngmm import NGMM
from scripts.bench.pretend import DEVICE, pretend_device
from tests.gpus import NO_GPU, T4, mock_gpu
from tests.samples import DEVICES


@pytest.mark.parametrize("device", DEVICES)
def test_a_sound_machine_passes_and_nothing_is_left_behind(device, capsys):
    assert doctor(Path("new store"), device) == 0, capsys.readouterr().out
    report = capsys.readouterr().out
    assert len(re.findall(f"^ok .* trains on {device}", report, re.MULTILINE)) == 8 and not list(Path().iterdir())


def test_a_build_that_cannot_use_the_gpu_fails_with_its_fix(monkeypatch, capsys):
    mock_gpu(monkeypatch, T4, failure="the driver is too old")
    monkeypatch.setattr(store, "_lock_fault", lambda path: None)
    assert doctor(Path()) == 1
    report = capsys.readouterr().out
    assert "Tesla T4, 15 GiB, compute capability 7.5" in report and "runs CUDA up to 12.2" in report
    assert re.search(r"FAILED +torch .*the driver is too old\n +Fix: .*make setup DEVICE=cuda CUDA=12", report)
    assert "trains on" not in report and report.endswith("Failed: torch, xgboost, catboost.\n")


def test_a_gpu_that_was_asked_for_must_be_there(monkeypatch):
    mock_gpu(monkeypatch, NO_GPU)
    assert [finding.status for finding in machine.check_driver(wants_gpu=True)] == ["ok", "FAILED"]


def test_packages_that_own_the_same_files_are_found(monkeypatch):
    names = ["nvidia-nccl-cu12", "nvidia_nccl_cu13", "xgboost-cpu", "xgboost-ray"]
    mock_gpu(monkeypatch)
    monkeypatch.setattr(metadata, "distributions", lambda: [SimpleNamespace(name=name) for name in names])
    assert [finding.subject for finding in machine.check_builds(False) if finding.status == "FAILED"] == ["NCCL"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, "ok .*from the CPU's, and repeats exactly"),
        ("wrong", "FAILED .*from the CPU's\n.*Try another GPU"),
        ("varying", "FAILED .*two fits with one seed differ"),
        ("idle", "FAILED .*learned nothing"),
        ("raising", "FAILED .*CUDNN_STATUS.*\n.*LD_LIBRARY_PATH"),
    ],
)
def test_a_faulty_device_is_told_from_a_sound_one(fault, expected, monkeypatch):
    objective, noise = NGMM.objective, torch.Generator().manual_seed(0)

    def faulty_objective(model, batch):
        if model.device == "cuda" and fault == "raising":
            raise RuntimeError("CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED")
        if model.device == "cuda" and fault:
            factor = {"wrong": 4.0, "varying": 1 + 1e-4 * torch.rand((), generator=noise), "idle": 0.0}[fault]
            batch.outputs = batch.outputs * factor
        return objective(model, batch)

    monkeypatch.setattr(NGMM, "objective", faulty_objective)
    monkeypatch.setattr(training, "TRIAL_FITS", training.TRIAL_FITS[:1])
    with pretend_device(), monkeypatch.context() as patch:
        patch.setattr(NeuralModel, "resolve_device", lambda model: "cpu" if model.device == "cpu" else DEVICE.type)
        (finding,) = training.check_training("cuda", ())
    assert re.match(expected, str(finding))


@pytest.mark.slow
@pytest.mark.parametrize("trial", training.TRIAL_FITS[:6], ids=lambda trial: trial.name)
def test_rounding_stays_far_within_the_tolerance(trial, tmp_path):
    model, rows = trial.prepare(tmp_path)
    single, double = (
        model.changed(precision=precision).fit(rows).predict(rows.inputs).log_prob(rows.target).mean()
        for precision in ("float32", "float64")
    )
    assert abs(single - double) < trial.tolerance / 10


def test_a_store_that_cannot_be_written_or_locked_fails(monkeypatch):
    def unsupported(path):
        raise OSError(38, "Function not implemented")

    Path("file").touch()
    assert re.match(r"FAILED +store .*\n.*store=DIR", str(*store.check_store(Path("file/store"))))
    for lock, cause in ((lambda path: nullcontext(), "held one lock at once"), (unsupported, "not implemented")):
        monkeypatch.setattr(store, "file_lock", lock)
        (failure,) = (finding for finding in store.check_store(Path()) if finding.status == "FAILED")
        assert failure.subject == "locks" and cause in failure.detail and "store=DIR" in failure.fix
