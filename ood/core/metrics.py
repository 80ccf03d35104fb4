"""The scores that are no mean over rows, for every environment at once.

Each function takes group ids from 0 with no gaps, and returns one value per group: NaN where it is undefined.
"""

from __future__ import annotations

import numpy as np

from ood.core.prediction import Categorical


def mean(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values) / np.bincount(groups)


def ece(prediction: Categorical, y: np.ndarray, groups: np.ndarray, bins: int = 15) -> np.ndarray:
    """Expected calibration error of the most probable class, in equal-width bins closed on the right."""
    confidence, sizes = prediction.probabilities.max(axis=1), np.bincount(groups)
    cell = groups * bins + np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    gaps = np.bincount(cell, (prediction.point() == y) - confidence, minlength=len(sizes) * bins)
    return np.abs(gaps).reshape(-1, bins).sum(axis=1) / sizes


def auroc(prediction: Categorical, y: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Area under the ROC curve; beyond two classes, the mean of one against the rest over those present."""
    scores = prediction.log_probabilities
    if scores.shape[1] == 2:
        return _binary_auroc(scores[:, 1] - scores[:, 0], y == 1, groups, weights)
    areas = [_binary_auroc(scores[:, label], y == label, groups, weights) for label in range(scores.shape[1])]
    return np.ma.masked_invalid(areas).mean(axis=0).filled(np.nan)


def outranked(score: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of its group's rows with a lower score, and half that of those with the same."""
    order = np.lexsort((score, groups))
    is_new = np.append(True, (score[order][1:] != score[order][:-1]) | (np.diff(groups[order]) != 0))
    tie, totals, found = is_new.cumsum() - 1, np.bincount(groups, weights), np.empty(len(score))
    tied = np.bincount(tie, weights[order])
    found[order] = (tied.cumsum() - tied / 2)[tie]
    return np.asarray(found - (totals.cumsum() - totals)[groups])


def _binary_auroc(
    score: np.ndarray, positive: np.ndarray, groups: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    ones, zeros = (side * (1.0 if weights is None else weights) for side in (positive, ~positive))
    pairs = np.bincount(groups, ones) * np.bincount(groups, zeros)
    return np.bincount(groups, ones * outranked(score, groups, zeros)) / np.where(pairs > 0, pairs, np.nan)


def average_precision(prediction: Categorical, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean, over rows of class 1, of the precision among rows that score at least as high."""
    import pandas as pd

    scores, positive = prediction.log_probabilities, y == 1
    descending = pd.Series(scores[:, 0] - scores[:, 1])
    above = descending.groupby(groups).rank(method="max").to_numpy()[positive]
    hits = descending[positive].groupby(groups[positive]).rank(method="max").to_numpy()
    positives, sizes = np.bincount(groups, positive), np.bincount(groups)
    both_classes = (positives > 0) & (positives < sizes)
    return np.bincount(groups[positive], hits / above, len(sizes)) / np.where(both_classes, positives, np.nan)
