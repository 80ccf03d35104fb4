import time
from pathlib import Path

import numpy as np
import pytest

from ood.core import Model, Task
from ood.data.camelyon import Camelyon
from ood.data.molpcba import MolPCBA
from ood.models.neural import training
from ood.models.neural.baselines import ERM, IRM, GroupDRO
from ood.models.neural.ngmm import NGMM
from tests.samples import DEVICES, load, sites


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
    tolerance = 0 if device == "cpu" else 1e-2  # a GPU adds in no fixed order
    assert np.allclose(resumed.outputs(val.inputs), whole.outputs(val.inputs), rtol=0, atol=tolerance)
    assert device != "cpu" or (resumed.curves, resumed.summary) == (whole.curves, whole.summary)


@pytest.mark.parametrize("fault", ["cut short", "other settings", "other rows"])
def test_a_checkpoint_that_is_not_this_fits_is_not_used(fault, killed_in_epoch, capsys):
    train, model = sites(Task("binary")), ERM(epochs=3, device="cpu")
    earlier = ERM(epochs=3, learning_rate=0.1) if fault == "other settings" else model
    killed_in_epoch(earlier, 3, sites(Task("binary"), seed=(fault == "other rows" and 1) or 0))
    if fault == "cut short":
        Path("state.npz").write_bytes(Path("state.npz").read_bytes()[:999])
    assert model.with_checkpoint("state.npz").fit(train).curves == model.fit(train).curves
    assert "training starts again" in capsys.readouterr().err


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
