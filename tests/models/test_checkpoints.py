import shutil
import signal
import threading
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from tqdm import tqdm

from ood.core import Model, Task
from ood.data.graphs.molpcba import MolPCBA
from ood.data.vision.camelyon import Camelyon
from ood.models import checkpoint
from ood.models.neural import training
from ood.models.neural.baselines import ERM, IRM, GroupDRO
from ood.models.neural.ngmm import NGMM
from ood.models.trees.catboost import CatBoost
from ood.models.trees.xgboost import XGBoost
from tests.samples import DEVICES, ROOT, TASKS, load, sites


@pytest.fixture
def killed_in_epoch(monkeypatch):
    """Fit with a checkpoint after every epoch, and stop in the given one."""
    monkeypatch.setattr(training, "_CHECKPOINT_SECONDS", 0)
    epoch_of = training.Trainer._epoch

    def fit(model, epoch, *splits):
        def or_stop(self, *arguments):
            value = epoch_of(self, *arguments)
            if len(self.model.curves.get("train_objective", [])) + 1 == epoch:
                raise KeyboardInterrupt
            return value

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(training.Trainer, "_epoch", or_stop)
            model.with_checkpoint("state.npz").fit(*splits)

    return fit


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kind", "settings", "dataset"),
    [
        (GroupDRO, {"step_size": 0.5}, None),
        (IRM, {"warmup_steps": 17, "reset_optimizer": True}, None),
        (ERM, {"selection": "best_val", "learning_rate": 0.3}, None),
        (NGMM, {"backbone": "ood.models.neural.gine.GINE"}, MolPCBA()),
        (NGMM, {"backbone": "ood.models.neural.backbones.CNN", "hidden": (4,)}, Camelyon()),
        (ERM, {"backbone": "ood.models.neural.backbones.CNN", "hidden": (2,), "augment": ("crop",)}, Camelyon()),
    ],
)
def test_a_resumed_fit_equals_an_undisturbed_one(
    kind, settings, dataset, device, killed_in_epoch, generated_data, capsys
):
    if dataset:
        train, val = map(load(dataset, generated_data)[1].splits.get, ("train", "val"))
    else:
        train, val = sites(Task("binary")), sites(Task("binary"), seed=1)
    model = kind(**settings, epochs=5, device=device)
    whole = model.model_copy().fit(train, val)
    killed_in_epoch(model, 4, train, val)
    resumed = model.with_checkpoint("state.npz").fit(train, val)
    assert "Resuming after epoch 3 of 5" in capsys.readouterr().err
    assert np.array_equal(resumed.outputs(val.inputs), whole.outputs(val.inputs))
    assert (resumed.curves, resumed.summary) == (whole.curves, whole.summary)


@pytest.mark.parametrize("fault", ["cut short", "other settings", "other rows"])
def test_a_checkpoint_that_is_not_this_fits_is_not_used(fault, killed_in_epoch, capsys):
    train, model = sites(Task("binary")), ERM(epochs=3, device="cpu")
    earlier = ERM(epochs=3, learning_rate=0.1) if fault == "other settings" else model
    killed_in_epoch(earlier, 3, sites(Task("binary"), seed=(fault == "other rows" and 1) or 0))
    if fault == "cut short":
        Path("state.npz").write_bytes(Path("state.npz").read_bytes()[:999])
    assert model.with_checkpoint("state.npz").fit(train).curves == model.fit(train).curves
    assert "training starts again" in capsys.readouterr().err


@pytest.mark.slow
def test_the_same_command_resumes_after_sigkill(ood):
    command = ["data=tradeoff", "data.rows_per_environment=100", "model=ngmm", "model.epochs=60", "device=cpu"]
    with ood.start(*command) as process:
        while not list(ood.store.glob("checkpoints/*.npz")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not ood.folders and "Resuming after epoch" in ood(*command).err
    resumed = Model.load(ood.folders[0] / "model")
    assert "Resuming" not in ood(*command, "force=true").err
    assert Model.load(ood.folders[0] / "model").curves == resumed.curves
    assert not list(ood.store.glob("checkpoints/*.npz"))


@pytest.fixture
def saves_always(monkeypatch):
    for name in ("SECONDS_BETWEEN_SAVES", "_WORK_PER_SAVE"):
        monkeypatch.setattr(checkpoint, name, 0)


def stop_at_call(patch, owner, name, number):
    calls, original = count(1), getattr(owner, name)

    def or_stop(*arguments):
        if next(calls) == number:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    patch.setattr(owner, name, or_stop)


@pytest.mark.parametrize("step", [2, 4, 6])
def test_a_fit_resumes_inside_an_epoch(step, saves_always, monkeypatch, generated_data, capsys):
    train = load(Camelyon(), generated_data)[1]["train"]
    settings = {"backbone": "ood.models.neural.backbones.CNN", "hidden": (2,), "batch_size": 16, "chunk_size": 10}
    model = GroupDRO(**settings, epochs=2, device="cpu")
    whole = model.model_copy().fit(train, train)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_call(patch, training.Trainer, "_step", step)
        model.with_checkpoint("state.npz").fit(train, train)
    resumed = model.with_checkpoint("state.npz").fit(train, train)
    assert np.array_equal(resumed.outputs(train.inputs), whole.outputs(train.inputs))
    assert (resumed.curves, resumed.summary) == (whole.curves, whole.summary) and "Resuming" in capsys.readouterr().err
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("prefetch")]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
@pytest.mark.parametrize("kind", [XGBoost, CatBoost])
@pytest.mark.parametrize("stopping", [None, "loss"])
def test_a_booster_resumes_to_the_same_trees(stopping, kind, task, saves_always, monkeypatch, capsys):
    train, model = sites(task), kind(n_estimators=25, learning_rate=0.7, stopping=stopping, patience=8, device="cpu")
    whole = model.model_copy().fit(train, train)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_call(patch, tqdm, "update", 7)
        model.with_checkpoint("state.npz").fit(train, train)
    for _ in range(2):  # the second time from its end, as after a stop during the scoring
        resumed = model.with_checkpoint("state.npz").fit(train, train)
        assert np.array_equal(*(fit.predict(train.inputs).log_prob(train.target) for fit in (resumed, whole)))
        assert (resumed.curves, resumed.summary) == (whole.curves, whole.summary)
        assert "Resuming" in capsys.readouterr().err


def test_a_checkpoint_of_format_1_resumes(capsys):
    """It was left after 2 of these 4 epochs."""
    shutil.copy(ROOT / "tests" / "formats" / "checkpoint-1.npz", "state.npz")
    train, model = sites(Task("binary")), GroupDRO(hidden=(4,), epochs=4, precision="float64", device="cpu")
    resumed = model.with_checkpoint("state.npz").fit(train).outputs(train.inputs)
    assert "Resuming after epoch 2 of 4." in capsys.readouterr().err
    assert resumed == pytest.approx(model.fit(train).outputs(train.inputs), abs=1e-9)
