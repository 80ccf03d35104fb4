"""XGBoost."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ood.core import Split
from ood.core.progress import progress
from ood.core.seeds import stream_seed
from ood.models.boosting import Booster
from ood.models.preprocessing import flatten

_OBJECTIVES = {
    "regression": "reg:squarederror",
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "count": "count:poisson",
}


class XGBoost(Booster):
    """XGBoost's histogram trees. A multiclass model has one tree per class and round."""

    package = "xgboost"

    subsample: float = Field(1.0, gt=0, le=1)
    colsample_bytree: float = Field(1.0, gt=0, le=1)
    reg_lambda: float = Field(1.0, ge=0)
    min_child_weight: float = Field(1.0, ge=0)

    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None) -> None:
        import xgboost

        class Tick(xgboost.callback.TrainingCallback):
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                bar.update()
                return False

        rounds = settings.pop("n_estimators")
        settings |= {
            "objective": _OBJECTIVES[self.task.kind],
            "seed": stream_seed(self.seed, "weights"),
            "device": self.resolve_device(),
        }
        if self.task.kind == "multiclass":
            settings["num_class"] = self.task.classes
        splits = {"train": train} if val is None else {"train": train, "val": val}
        watched = [(xgboost.DMatrix(flatten(rows.inputs), rows.target), name) for name, rows in splits.items()]
        history: dict[str, Any] = {}
        with progress(None, "trees", total=rounds) as bar:
            self._booster = xgboost.train(
                settings,
                watched[0][0],
                rounds,
                evals=watched,
                evals_result=history,
                verbose_eval=False,
                callbacks=[Tick()],
            )
        self._keep_curves(history, {name: name for name in splits})

    def _run(self, rows: np.ndarray, **options: bool) -> np.ndarray:
        import xgboost

        return self._booster.predict(xgboost.DMatrix(rows), **options).reshape(len(rows), -1)

    def _margins(self, rows: np.ndarray) -> np.ndarray:
        return self._run(rows, output_margin=True)

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return self._run(flatten(inputs), pred_leaf=True).astype(np.int32)

    def _save(self, folder: Path) -> None:
        (folder / "booster.ubj").write_bytes(self._booster.save_raw("ubj"))

    def _load(self, folder: Path) -> None:
        import xgboost

        raw = bytearray((folder / "booster.ubj").read_bytes())
        self._booster = xgboost.Booster({"device": self.resolve_device()}, model_file=raw)

    def _cuda_ready(self) -> bool:
        import xgboost

        return bool(xgboost.build_info()["USE_CUDA"])
