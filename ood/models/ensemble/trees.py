"""This module fits XGBoost for each fold. The folds grow in step, and stop together on their held-out sites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ood.core import Family
from ood.core.threads import available_threads
from ood.models.ensemble.rows import TrainingRows

_STRIDE, _PATIENCE, _MOST_ROUNDS, _LEAST_GAIN = 10, 20, 600, 5e-4
_BINS, _CELLS_PER_THREAD = 128, 200_000
_CACHE_BYTES = 10**8  # of the histograms that the folds' boosters keep together


class Bags:
    """These are each fold's rows to fit and to predict, prepared once for all members that read these inputs.

    A column of zeros and ones has its commoner value as missing, which XGBoost skips.
    """

    def __init__(self, inputs: np.ndarray, rows: TrainingRows) -> None:
        import xgboost

        ones = (inputs == 1).sum(axis=0)
        is_indicator = ones + (inputs == 0).sum(axis=0) == len(inputs)
        self.skipped = np.where(is_indicator, ones > len(inputs) / 2, np.nan).astype(np.float32)
        self.loss_weights = rows.loss_weights
        self.masks = [(rows.folds.fitted(fold), rows.folds.predicted(fold)) for fold in range(len(rows.folds))]
        self.threads = min(available_threads(), 1 + inputs.size // _CELLS_PER_THREAD)
        values = _sparse(inputs, self.skipped)
        self.matrices = [
            (
                xgboost.DMatrix(values[fitted], weight=rows.tree_weights[fitted], nthread=self.threads),
                xgboost.DMatrix(values[held], nthread=self.threads),
            )
            for fitted, held in self.masks
        ]

    def grow(
        self, settings: dict[str, Any], family: Family, y: np.ndarray, starts: list[np.ndarray], seed: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return each row's held-out η, and each fold's trees. ``starts`` has each fold's η before the first tree.

        With ``num_parallel_tree``, this grows one round of a forest, and ``y`` may have several columns.
        """
        import xgboost

        settings = settings | {"objective": family.objectives["xgboost"], "max_bin": _BINS, "nthread": self.threads}
        settings |= {"num_class": family.outputs} if family.outputs > 1 else {"base_score": 0.5}
        node_bytes = 16 * _BINS * len(self.skipped) * len(self.masks)
        settings["max_cached_hist_node"] = max(8, _CACHE_BYTES // node_bytes)
        boosters = []
        for fold, ((fitted, held), (fit, rest)) in enumerate(zip(self.masks, self.matrices, strict=True)):
            fit.set_info(label=y[fitted], base_margin=starts[fold][fitted])
            rest.set_info(label=y[held], base_margin=starts[fold][held])
            boosters.append(xgboost.Booster(settings | {"seed": (seed + fold) % 2**31}, [fit, rest]))
        stride = 1 if (is_forest := "num_parallel_tree" in settings) else _STRIDE
        eta, best, least, rounds = np.empty(starts[0].shape), starts[0], np.inf, stride
        for done in range(stride, 1 + (1 if is_forest else _MOST_ROUNDS), stride):
            for booster, (_, held), (fit, rest) in zip(boosters, self.masks, self.matrices, strict=True):
                for step in range(done - stride, done):
                    booster.update(fit, step)
                eta[held] = booster.predict(rest, output_margin=True).reshape(held.sum(), -1)
            if (loss := 0.0 if is_forest else self._loss(family, eta, y)) < least * (1 - _LEAST_GAIN):
                best, least, rounds = eta.copy(), loss, done
            elif done - rounds >= _PATIENCE:
                break
        return best, [np.frombuffer(booster[:rounds].save_raw("ubj"), np.uint8) for booster in boosters]

    def _loss(self, family: Family, eta: np.ndarray, y: np.ndarray) -> float:
        losses = (eta[:, 0] - y) ** 2 if family.is_gaussian else -family.log_prob(eta, y[:, None])[:, 0]
        return float(np.average(losses, weights=self.loss_weights))


def _sparse(inputs: np.ndarray, skipped: np.ndarray) -> np.ndarray:
    return np.where(inputs == skipped, np.float32("nan"), inputs.astype(np.float32))


def as_matrix(inputs: np.ndarray, skipped: np.ndarray) -> Any:
    import xgboost

    return xgboost.DMatrix(_sparse(inputs, skipped), nthread=available_threads())


def bagged(saved: Sequence[np.ndarray], rows: Any, start: np.ndarray) -> np.ndarray:
    """Return the mean η of the folds' trees for rows from ``as_matrix``."""
    import xgboost

    rows.set_info(base_margin=start)
    boosters = (xgboost.Booster({"nthread": available_threads()}, model_file=bytearray(raw.tobytes())) for raw in saved)
    return np.mean(
        [each.predict(rows, output_margin=True).reshape(start.shape) for each in boosters], axis=0, dtype=float
    )
