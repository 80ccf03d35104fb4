"""CatBoost."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from pydantic import Field

from ood.core import DataError, Split
from ood.core.progress import progress
from ood.core.seeds import stream_seed
from ood.core.signals import Stopped, uninterrupted
from ood.core.threads import available_threads
from ood.models.boosting import Booster
from ood.models.preprocessing import table

_LOSSES = {"regression": "RMSE", "binary": "Logloss", "multiclass": "MultiClass", "count": "Poisson"}


class CatBoost(Booster):
    """CatBoost's symmetric trees."""

    package = "catboost"

    l2_leaf_reg: float = Field(3.0, ge=0)

    def regime(self, rounds: int) -> int:
        return rounds >= 200  # below that, CatBoost takes fewer Newton steps per leaf on narrow tables

    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None, stop_early: bool = False) -> None:
        import catboost

        on_gpu = self.resolve_device() == "cuda"
        settings |= {
            "loss_function": _LOSSES[self.task.kind],
            "random_seed": stream_seed(self.seed, "weights"),
            "task_type": "GPU" if on_gpu else "CPU",
            "thread_count": available_threads(),
            "use_best_model": False,  # or a validation set would quietly cut the number of trees
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        if stop_early:
            settings["early_stopping_rounds"] = self.patience
        if bins := settings.pop("max_bins"):
            settings["border_count"] = bins - 1
        self._booster = catboost.CatBoost(settings)
        watched = None if val is None else (table(val.inputs), val.target)
        try:
            with nullcontext() if on_gpu else _ticking(settings["n_estimators"]) as callbacks:  # a GPU takes none
                self._booster.fit(table(train.inputs), train.target, eval_set=watched, callbacks=callbacks)
        except catboost.CatBoostError as error:
            raise DataError(f"CatBoost cannot fit these rows: {error}. Try model=xgboost.") from error
        self._keep_curves(self._booster.get_evals_result(), {"learn": "train", "validation": "val"})

    def _cut(self, rounds: int) -> None:
        self._booster.shrink(rounds)

    def _margins(self, rows: np.ndarray, rounds: int) -> np.ndarray:
        if not rounds:  # to CatBoost, 0 means all
            return np.zeros((len(rows), self.task.outputs)) + self._booster.get_scale_and_bias()[1]
        return self._booster.predict(
            rows, prediction_type="RawFormulaVal", ntree_end=rounds, thread_count=available_threads()
        )

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return self._booster.calc_leaf_indexes(table(inputs), thread_count=available_threads()).astype(np.int32)

    def _save(self, folder: Path) -> None:
        self._booster.save_model(str(folder / "booster.cbm"))

    def _load(self, folder: Path) -> None:
        import catboost

        self._booster = catboost.CatBoost().load_model(str(folder / "booster.cbm"))

    def _cuda_ready(self) -> bool:
        from catboost.utils import get_gpu_device_count

        return bool(get_gpu_device_count())


@contextmanager
def _ticking(trees: int) -> Iterator[list[Any]]:
    """Callbacks that show progress and end training on a signal, which is delivered afterwards.

    CatBoost swallows an exception raised inside a callback, and returns the trees so far as a finished model.
    """
    with uninterrupted() as held, progress(None, "trees", total=trees) as bar:

        def after_iteration(info: Any) -> bool:
            bar.update()
            return not held

        yield [SimpleNamespace(after_iteration=after_iteration)]
    if held:  # its handler has let it pass, as submitit's does
        raise Stopped(held[0])
