"""The one table of scores, and what evaluators, tuners and reports must agree on about them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ood.core import metrics
from ood.core.prediction import Categorical, Prediction


@dataclass(frozen=True)
class Score:
    """The mean of ``of_rows(prediction, y)``, or else what ``of_groups(prediction, y, groups)`` gives."""

    label: str
    of_rows: Callable[[Any, np.ndarray], np.ndarray] | None = None
    of_groups: Callable[..., np.ndarray] | None = None
    higher_is_better: bool = False

    def __call__(self, prediction: Prediction, y: np.ndarray, groups: np.ndarray, **options: Any) -> np.ndarray:
        """One value per group, NaN where it is undefined. Group ids run from 0 with no gaps."""
        if self.of_groups:
            return self.of_groups(prediction, y, groups, **options)
        assert self.of_rows
        return metrics.mean(self.of_rows(prediction, y), groups)


def _brier(prediction: Categorical, y: np.ndarray) -> np.ndarray:
    """The squared error of P(y = 1) for two classes; summed over the classes for more."""
    errors = (prediction.probabilities - np.eye(prediction.log_probabilities.shape[1])[y]) ** 2
    return errors[:, 1] if errors.shape[1] == 2 else errors.sum(axis=1)


SCORES = {
    "nll": Score("log loss", lambda prediction, y: -prediction.log_prob(y)),
    "mse": Score("mean squared error", lambda prediction, y: (prediction.point() - y) ** 2),
    "mae": Score("mean absolute error", lambda prediction, y: np.abs(prediction.point() - y)),
    "brier": Score("Brier score", _brier),
    "error": Score("error rate", lambda prediction, y: 1.0 * (prediction.point() != y)),
    "accuracy": Score("accuracy", lambda prediction, y: 1.0 * (prediction.point() == y), higher_is_better=True),
    "auroc": Score("AUROC", of_groups=metrics.auroc, higher_is_better=True),
    "average_precision": Score("average precision", of_groups=metrics.average_precision, higher_is_better=True),
    "ece": Score("expected calibration error", of_groups=metrics.ece),
}
Loss = Literal["nll", "mse", "mae", "brier", "error"]
"""The scores that are means over rows, and better when lower."""
SUMMARIES = ("all", "mean", "worst")
"""The values of the column ``environment`` that are no environment."""
HIGHER_IS_BETTER = {name for name, score in SCORES.items() if score.higher_is_better}
HIGHER_IS_BETTER |= {"bayes_accuracy", "confounder_support", "predictive_information", "authors_information"}
HIGHER_IS_BETTER |= {index + view for index in ("ari", "nmi") for view in ("", "_pca", "_tsne")}


def row_losses(name: str, prediction: Prediction, y: np.ndarray) -> np.ndarray:
    """Each row's share in a score that is a mean over rows."""
    of_rows = SCORES[name].of_rows
    assert of_rows
    return of_rows(prediction, y)


def site_weights(sizes: np.ndarray, full: int = 30) -> np.ndarray:
    """Every site counts alike, except that one with fewer than ``full`` rows counts in proportion to its rows."""
    weights = np.minimum(sizes, full)
    return weights / weights.sum()


def are_stray(sizes: np.ndarray) -> np.ndarray:
    """Which sites have under 10 rows and at most a fifth of a typical row's site, if those are few rows in all."""
    ordered = np.sort(sizes)
    small = (sizes < 10) & (5 * sizes <= ordered[np.searchsorted(ordered.cumsum(), sizes.sum() / 2)])
    return np.asarray(small & (sizes[small].sum() <= 0.05 * sizes.sum()))


def over_sites(losses: np.ndarray, environment: np.ndarray) -> float:
    """The mean of the sites' mean losses, by ``site_weights``."""
    _, site, sizes = np.unique(environment, return_inverse=True, return_counts=True)
    return float(site_weights(sizes) @ (np.bincount(site, losses) / sizes))


def at_round(metric: str, rounds: int) -> str:
    """The name of a metric after so many rounds of a fit."""
    return f"{metric}@round{rounds}"


def after_labels(metric: str, count: int) -> str:
    """The name of a metric after adapting to so many labels per environment."""
    return f"{metric}_after_{count}_labels"


def round_of(name: str) -> tuple[str, int | None]:
    """The metric and the rounds in a name that ``at_round`` may have made."""
    metric, _, rounds = name.rpartition("@round")
    return (metric, int(rounds)) if metric and rounds.isdecimal() else (name, None)
