"""These checks train each backbone and booster for a few steps, twice on the device and once on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ood.core import Model, Split
from ood.core.device import Device, describe
from ood.core.errors import first_line
from ood.doctor import samples
from ood.doctor.finding import Finding
from ood.doctor.machine import REINSTALL
from ood.models.neural.choice import GINE_PATH
from ood.models.neural.ngmm import NGMM
from ood.models.trees.catboost import CatBoost
from ood.models.trees.xgboost import XGBoost

_CNN, _DOMAINBED_CNN = "ood.models.neural.backbones.CNN", "ood.models.neural.backbones.DomainBedCNN"
_TREES = {"n_estimators": 20, "max_depth": 2, "learning_rate": 0.3}
_FAULTY_GPU = "Try another GPU, or use device=cpu. If every GPU fails alike: " + REINSTALL.lower()
_FIXES = {
    "out of memory": "See with nvidia-smi what else holds the GPU's memory, and stop that or take another GPU.",
    "cudnn": "Take other copies of CUDA and cuDNN out of LD_LIBRARY_PATH, as with module purge: torch brings its own.",
    "cublas": "Take other copies of CUDA out of LD_LIBRARY_PATH, as with module purge: torch brings its own.",
}
"""The fix for an error whose message has this word."""


@dataclass(frozen=True)
class TrialFit:
    """This is a small fit that the doctor makes."""

    name: str
    packages: tuple[str, ...]
    prepare: Callable[[Path], tuple[Model, Split]]
    """Given a scratch folder, it returns the model and its rows."""
    tolerance: float = 0.02
    """How far the mean loss may lie from the CPU's, in nats. Every trial learns several times as much."""
    repeats_on_gpu: bool = True


def _network(**settings: Any) -> Model:
    # Without weight decay, Adam would follow the rounding noise in a bias that batch normalisation cancels.
    usual = {"epochs": 4, "batch_size": 16, "learning_rate": 0.02, "weight_decay": 1e-3, "hidden": (16, 16)}
    return NGMM.model_validate(usual | settings)


def _pretrained(folder: Path, **settings: Any) -> tuple[Model, Split]:
    return _network(backbone=samples.resnet(folder), backbone_settings=settings), samples.images(folder)


TRIAL_FITS = (
    TrialFit("MLP", ("torch",), lambda folder: (_network(batch_size=250), samples.table())),
    TrialFit("CNN", ("torch",), lambda folder: (_network(backbone=_CNN), samples.images(folder))),
    TrialFit("DomainBedCNN", ("torch",), lambda folder: (_network(backbone=_DOMAINBED_CNN), samples.images(folder))),
    TrialFit(
        "GINE", ("torch", "torch_geometric", "ogb"), lambda folder: (_network(backbone=GINE_PATH), samples.molecules())
    ),
    TrialFit("fine-tuned ResNet", ("torch", "transformers"), _pretrained),
    TrialFit("frozen ResNet", ("torch", "transformers"), lambda folder: _pretrained(folder, frozen=True)),
    TrialFit("XGBoost", ("xgboost",), lambda folder: (XGBoost.model_validate(_TREES), samples.table())),
    # CatBoost's GPU code grows other trees than its CPU code, and adds in no fixed order.
    TrialFit(
        "CatBoost",
        ("catboost",),
        lambda folder: (CatBoost.model_validate(_TREES), samples.table()),
        tolerance=0.05,
        repeats_on_gpu=False,
    ),
)


def check_training(device: Device, unusable: Collection[str]) -> Iterator[Finding]:
    """Yield a finding for each trial fit. One that needs an absent or ``unusable`` package is skipped."""
    for trial in TRIAL_FITS:
        if lacking := [name for name in trial.packages if name in unusable or find_spec(name) is None]:
            yield Finding(trial.name, "skipped", f"it needs a working {lacking[0]}")
            continue
        try:
            with TemporaryDirectory() as scratch:
                finding = _try(trial, device, Path(scratch))
        except Exception as error:  # whatever would have ended the long run
            fixes = [fix for word, fix in _FIXES.items() if word in str(error).lower()]
            cause = f"{type(error).__name__}: {first_line(error)}"
            finding = Finding(trial.name, "FAILED", cause, fixes[0] if fixes else REINSTALL)
        yield finding


def _try(trial: TrialFit, device: Device, scratch: Path) -> Finding:
    model, rows = trial.prepare(scratch)

    def losses_on(place: Device) -> np.ndarray:
        fitted = model.model_copy(update={"device": place}).fit(rows)
        return -fitted.predict(rows.inputs).log_prob(rows.target)

    losses, where = losses_on(device), describe(device)
    fix = REINSTALL if device == "cpu" else _FAULTY_GPU
    if not losses.mean() < np.log(2) - 2 * trial.tolerance:  # the two classes are equally common
        return Finding(trial.name, "FAILED", f"it learned nothing on {where}: the loss is {losses.mean():.3f}", fix)
    detail = f"trains on {where} to a loss of {losses.mean():.3f}"
    if device != "cpu":
        gap = abs(losses.mean() - losses_on("cpu").mean())
        if gap > trial.tolerance:
            return Finding(trial.name, "FAILED", f"its loss on {where} is {gap:.3f} from the CPU's", fix)
        detail += f", {gap:.0e} from the CPU's"
    if device == "cpu" or trial.repeats_on_gpu:
        if not np.array_equal(losses, losses_on(device)):
            return Finding(trial.name, "FAILED", f"two fits with one seed differ on {where}", fix)
        detail += ", and repeats exactly"
    return Finding(trial.name, "ok", detail)
