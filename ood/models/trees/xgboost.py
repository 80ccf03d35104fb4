"""This module fits XGBoost, and finds out whether it can use the GPU."""

from __future__ import annotations

import json
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ood.core import OodError, Split
from ood.core.device import Build
from ood.core.errors import first_line
from ood.core.progress import progress, say
from ood.core.seeds import stream_seed
from ood.models.checkpoint import Checkpoint
from ood.models.trees.boosting import Booster


class XGBoost(Booster):
    """This fits XGBoost's histogram trees. A multiclass model has one tree per class and round.

    ``lean`` saves time on wide tables of indicators. It keeps no training curve, and gives XGBoost the commoner value
    of each column of zeros and ones as missing: the same splits can be made, and those cells are not visited.
    """

    package = "xgboost"

    subsample: float = Field(1.0, gt=0, le=1)
    colsample_bytree: float = Field(1.0, gt=0, le=1)
    reg_lambda: float = Field(1.0, ge=0)
    min_child_weight: float = Field(1.0, ge=0)
    lean: bool = False

    def tree_settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().tree_settings().items() if name != "lean"}

    def _with_gaps(self, rows: np.ndarray) -> np.ndarray:
        """Return a table in which the values that ``lean`` skips are missing."""
        return np.where(rows == self.arrays["skipped"], np.nan, rows) if "skipped" in self.arrays else rows

    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None, stop_early: bool = False) -> None:
        import xgboost

        rounds, settings, matrices = self._matrices(settings, train, val)
        named = zip(matrices, ("train", "val"), strict=False)
        watched = [(matrix, name) for matrix, name in named if name == "val" or not self.lean]
        # A saved booster lacks the state of the generator that samples rows and columns, and would go on differently.
        # So would one on a GPU, where the saved trees' predictions are added in another order than they were grown in.
        resumable = settings["subsample"] == settings["colsample_bytree"] == 1 and settings["device"] == "cpu"
        path = self._snapshot((settings, rounds, stop_early, self.lean), train, val) if resumable else None
        checkpoint, booster, self._curves = path and Checkpoint(path, {}), None, {}
        if checkpoint and (saved := checkpoint.read()):
            self._curves, booster = saved[0], xgboost.Booster(model_file=bytearray(saved[1]["booster"]["ubj"]))
            say(f"Resuming after tree {booster.num_boosted_rounds()} of {rounds}.")
        done = booster.num_boosted_rounds() if booster else 0
        curves, patience, unit = self.curves, self.patience, self._unit

        def has_stalled() -> bool:
            return stop_early and self._grown() - self._best_round() >= patience

        class Tick(xgboost.callback.TrainingCallback):
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                bar.update()
                for split, metrics in evals_log.items():
                    for metric, values in metrics.items():
                        curves.setdefault(f"{split}_{metric.lower()}", []).append(unit * float(values[-1]))
                if has_stalled():
                    return True
                if checkpoint and checkpoint.is_due():
                    checkpoint.write(curves, {"booster": {"ubj": np.frombuffer(model.save_raw("ubj"), np.uint8)}})
                return False

        with progress(None, "trees", initial=done, total=rounds) as bar:
            options: dict[str, Any] = {"evals": watched, "verbose_eval": False, "callbacks": [Tick()]}
            self._booster = xgboost.train(settings, matrices[0], rounds - done, xgb_model=booster, **options)

    def _matrices(
        self, settings: dict[str, Any], train: Split, val: Split | None
    ) -> tuple[int, dict[str, Any], list[Any]]:
        """Return the rounds, XGBoost's parameters, and the binned rows of each split, at a byte per cell."""
        import xgboost

        parameters: dict[str, Any] = settings | {
            "objective": self.task.family.objectives["xgboost"],
            "seed": stream_seed(self.seed, "weights"),
            "device": self.resolve_device(),
        }
        if self.task.outputs > 1:
            parameters["num_class"] = self.task.classes
        bins = parameters["max_bin"] = parameters.pop("max_bins") or 256
        rows = self._table(train.inputs)
        if self.lean:
            ones = (rows == 1).sum(axis=0)
            indicators = ones + (rows == 0).sum(axis=0) == len(rows)
            self.arrays["skipped"] = np.where(indicators, ones > len(rows) / 2, np.nan).astype(np.float32)
        matrices: list[Any] = [xgboost.QuantileDMatrix(self._with_gaps(rows), self._labels(train), max_bin=bins)]
        if val is not None and self.lean:  # XGBoost predicts slowly from binned rows with many gaps
            matrices.append(xgboost.DMatrix(self._with_gaps(self._table(val.inputs)), self._labels(val)))
        elif val is not None:
            matrices.append(
                xgboost.QuantileDMatrix(self._table(val.inputs), self._labels(val), max_bin=bins, ref=matrices[0])
            )
        for matrix, split in zip(matrices, (train, val), strict=False):
            if split and split.weights is not None:
                matrix.set_weight(split.weights)
        return parameters.pop("n_estimators"), parameters, matrices

    def _cut(self, rounds: int) -> None:
        self._booster = self._booster[:rounds]

    def _run(self, rows: np.ndarray, **options: Any) -> np.ndarray:
        import xgboost

        return self._booster.predict(xgboost.DMatrix(self._with_gaps(rows)), **options).reshape(len(rows), -1)

    def _margins(self, rows: np.ndarray, rounds: int) -> np.ndarray:
        return self._run(rows, output_margin=True, iteration_range=(0, rounds) if rounds else (1, 1))  # (0, 0) is all

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return self._run(self._table(inputs), pred_leaf=True).astype(np.int32)

    def _save(self, folder: Path) -> None:
        (folder / "booster.ubj").write_bytes(self._booster.save_raw("ubj"))

    def _load(self, folder: Path) -> None:
        import xgboost

        raw = bytearray((folder / "booster.ubj").read_bytes())
        if not (raw.startswith(b"{") and raw.endswith(b"}")):  # XGBoost would end the process on an empty one
            raise ValueError("booster.ubj is empty or cut short")
        self._booster = xgboost.Booster({"device": self.resolve_device()}, model_file=raw)

    def _fit(self, train: Split, val: Split | None) -> None:
        super()._fit(train, val)
        if _device_of(self._booster) != self.resolve_device():
            raise OodError("XGBoost lost the GPU and went on with the CPU. Run ood doctor, or use device=cpu.")

    def _try_gpu(self) -> Build:
        return try_xgboost()


@cache
def try_xgboost() -> Build:
    """Grow one tree on the GPU. With a driver that is too old, XGBoost only warns and takes the CPU."""
    import xgboost

    name, info = f"XGBoost {xgboost.__version__}", xgboost.build_info()
    if not info["USE_CUDA"]:
        return Build(name, None)
    try:
        with warnings.catch_warnings(action="ignore"):
            booster = xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.eye(2), [0, 1]), num_boost_round=1)
        failure = "" if _device_of(booster) == "cuda" else "its CUDA runtime finds no GPU"
    except xgboost.core.XGBoostError as error:
        failure = first_line(error).rstrip(".")
    return Build(name, info["CUDA_VERSION"][0], failure)


def _device_of(booster: Any) -> str:
    """Return the device on which a booster really computes, without the GPU's number."""
    return str(json.loads(booster.save_config())["learner"]["generic_param"]["device"]).partition(":")[0]
