"""This module fits CatBoost, and lets a signal stop it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from pydantic import Field

from ood.core import DataError, Split
from ood.core.device import Build, cuda_device_count
from ood.core.progress import progress, say
from ood.core.seeds import stream_seed
from ood.core.signals import raise_if_stopped, uninterrupted
from ood.core.threads import available_threads
from ood.models import checkpoint
from ood.models.trees.boosting import Booster

_SPLITS = {"learn": "train", "validation": "val"}
_FEWEST_SAMPLED_ROWS = 100  # of fewer, the CPU takes all for each tree


class CatBoost(Booster):
    """This fits CatBoost's symmetric trees.

    Its GPU code grows other trees than its CPU code, even with the same parameters. So only ``device=cuda`` takes the
    GPU, and such a run has a name of its own.
    """

    package = "catboost"

    l2_leaf_reg: float = Field(3.0, ge=0)

    def regime(self, rounds: int) -> int:
        return rounds >= 200  # below that, CatBoost takes fewer Newton steps per leaf on narrow tables

    def identity(self) -> dict[str, str]:
        return {"device": "cuda"} if self.device == "cuda" else {}

    def gpu_settings(self, rows: int) -> dict[str, Any]:
        """Return the CPU's defaults where the GPU has others, and ask for half the first GPU's free memory."""
        sampling = {"bootstrap_type": "MVS", "subsample": 0.8 if rows >= _FEWEST_SAMPLED_ROWS else 1.0}
        return {
            "task_type": "GPU",
            "devices": "0",
            "gpu_ram_part": 0.5,
            "border_count": 254,
            "boosting_type": "Plain",
            **({"bootstrap_type": "Bayesian"} if self.task.outputs > 1 else sampling),
        }

    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None, stop_early: bool = False) -> None:
        import catboost

        on_gpu = self.resolve_device() == "cuda"
        settings |= {
            "loss_function": self.task.family.objectives["catboost"],
            "random_seed": stream_seed(self.seed, "weights"),
            **(self.gpu_settings(len(train)) if on_gpu else {"task_type": "CPU"}),
            "use_best_model": False,  # or a validation set would quietly cut the number of trees
            "logging_level": "Silent",
        }
        if stop_early:
            settings["early_stopping_rounds"] = self.patience
        if bins := settings.pop("max_bins"):
            settings["border_count"] = bins - 1
        files = _snapshot_settings(self._snapshot(settings, train, val))
        self._booster = catboost.CatBoost(settings | files | {"thread_count": available_threads()})
        watched = None if val is None else catboost.Pool(self._table(val.inputs), self._labels(val), weight=val.weights)
        ticking = _ticking(settings["n_estimators"], lambda history: self._keep_curves(history, _SPLITS))
        try:
            with nullcontext() if on_gpu else ticking as callbacks:  # its GPU code takes no callbacks
                self._booster.fit(
                    self._table(train.inputs),
                    self._labels(train),
                    sample_weight=train.weights,
                    eval_set=watched,
                    callbacks=callbacks,
                )
        except catboost.CatBoostError as error:
            raise_if_stopped()
            raise DataError(f"CatBoost cannot fit these rows: {error}. Try model=xgboost.") from error
        self._keep_curves(self._booster.get_evals_result(), _SPLITS)

    def _cut(self, rounds: int) -> None:
        self._booster.shrink(rounds)

    def _margins(self, rows: np.ndarray, rounds: int) -> np.ndarray:
        if not rounds:  # to CatBoost, 0 means all
            return np.zeros((len(rows), self.task.outputs)) + self._booster.get_scale_and_bias()[1]
        return self._booster.predict(
            rows, prediction_type="RawFormulaVal", ntree_end=rounds, thread_count=available_threads()
        )

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return self._booster.calc_leaf_indexes(self._table(inputs), thread_count=available_threads()).astype(np.int32)

    def _save(self, folder: Path) -> None:
        self._booster.save_model(str(folder / "booster.cbm"))

    def _load(self, folder: Path) -> None:
        import catboost

        self._booster = catboost.CatBoost().load_model(str(folder / "booster.cbm"))

    def _try_gpu(self) -> Build | None:
        return try_catboost() if self.device == "cuda" else None


def try_catboost() -> Build:
    """Ask CatBoost for its GPUs. Its wheels include the runtime of CUDA 11, which every later driver runs."""
    import catboost
    from catboost.utils import get_gpu_device_count

    failure = "" if cuda_device_count() and get_gpu_device_count() else "its CUDA runtime finds no GPU"
    fix = "Take the build from the package index with pip install --force-reinstall --no-deps catboost"
    return Build(f"CatBoost {catboost.__version__}", 11, failure, fix)


def _snapshot_settings(path: Path | None) -> dict[str, Any]:
    """Return the settings by which CatBoost saves its progress, at intervals and when stopped, and resumes exactly."""
    if path is None:
        return {"allow_writing_files": False}
    (folder := path.with_suffix("")).mkdir(parents=True, exist_ok=True)
    if (folder / "snapshot").exists():
        say("Resuming from CatBoost's snapshot.")
    interval = max(round(checkpoint.SECONDS_BETWEEN_SAVES), 1)
    return {"train_dir": str(folder), "save_snapshot": True, "snapshot_file": "snapshot", "snapshot_interval": interval}


@contextmanager
def _ticking(trees: int, show: Callable[[Any], None]) -> Iterator[list[Any]]:
    """Yield callbacks that show progress and, each second, the curves. They end training if a signal's handler raises.

    CatBoost swallows an exception raised inside a callback, and returns the trees so far as a finished model.
    """
    with uninterrupted() as may_go_on, progress(None, "trees", total=trees) as bar:
        shown_at = time.monotonic()

        def after_iteration(info: Any) -> bool:
            nonlocal shown_at
            bar.update(info.iteration - bar.n)
            if time.monotonic() - shown_at >= 1:
                show(info.metrics)
                shown_at = time.monotonic()
            return may_go_on()

        yield [SimpleNamespace(after_iteration=after_iteration)]
