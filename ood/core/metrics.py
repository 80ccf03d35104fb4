"""These functions compute the scores that are no plain mean over rows, for every environment at once.

Each takes group ids from 0 with no gaps and optional sampling weights, whose scale does not matter. Each returns one
value per group, which is NaN where the score is undefined.
"""

from __future__ import annotations

import numpy as np

from ood.core.prediction import Categorical


def ratio(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Divide, and return NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def mean(values: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return each group's mean."""
    return ratio(np.bincount(groups, values if weights is None else values * weights), np.bincount(groups, weights))


def ece(
    prediction: Categorical, y: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None, bins: int = 15
) -> np.ndarray:
    """Return the expected calibration error of the most probable class, in equal-width bins closed on the right."""
    confidence, sizes = prediction.probabilities.max(axis=1), np.bincount(groups, weights)
    cell = groups * bins + np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    row_gaps = (prediction.point() == y) - confidence
    gaps = np.bincount(cell, row_gaps if weights is None else row_gaps * weights, minlength=len(sizes) * bins)
    return ratio(np.abs(gaps).reshape(-1, bins).sum(axis=1), sizes)


def auroc(prediction: Categorical, y: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the area under the ROC curve. Beyond two classes, it is the mean of each present one against the rest."""
    scores = prediction.log_probabilities
    if scores.shape[1] == 2:
        return _binary_auroc(scores[:, 1] - scores[:, 0], y == 1, groups, weights)
    areas = [_binary_auroc(scores[:, label], y == label, groups, weights) for label in range(scores.shape[1])]
    return np.ma.masked_invalid(areas).mean(axis=0).filled(np.nan)


def outranked(score: np.ndarray, groups: np.ndarray, weights: np.ndarray, tie_share: float = 0.5) -> np.ndarray:
    """Return for each row the weight of its group's rows with a lower score, plus a share of those with the same."""
    order = np.lexsort((score, groups))
    starts_tie = np.append(True, (score[order][1:] != score[order][:-1]) | (np.diff(groups[order]) != 0))
    tie, totals, below = starts_tie.cumsum() - 1, np.bincount(groups, weights), np.empty(len(score))
    tied = np.bincount(tie, weights[order])
    below[order] = (tied.cumsum() - (1 - tie_share) * tied)[tie]
    return np.asarray(below - (totals.cumsum() - totals)[groups])


def _by_class(positive: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's weight as a member of class 1, and as a member of class 0."""
    row_weights = np.ones(len(positive)) if weights is None else weights
    return row_weights * positive, row_weights * ~positive


def _binary_auroc(
    score: np.ndarray, positive: np.ndarray, groups: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    ones, zeros = _by_class(positive, weights)
    pairs = np.bincount(groups, ones) * np.bincount(groups, zeros)
    return ratio(np.bincount(groups, ones * outranked(score, groups, zeros)), pairs)


def average_precision(
    prediction: Categorical, y: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the mean, over rows of class 1, of the precision among the rows that score at least as high."""
    descending = prediction.log_probabilities[:, 0] - prediction.log_probabilities[:, 1]
    ones, zeros = _by_class(y == 1, weights)
    hits, flagged = (outranked(descending, groups, counted, tie_share=1) for counted in (ones, ones + zeros))
    precision = np.nan_to_num(ratio(hits, flagged))
    return np.where(np.bincount(groups, zeros) > 0, mean(precision, groups, ones), np.nan)
