"""This module gives one data set's lines of the leaderboard, and says which criterion foresaw new sites."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ood.comparison.folds import Scored
from ood.comparison.intervals import BySite
from ood.core import Split
from ood.core.scores import row_losses

_FEWEST_TRIALS = 5


def standings(rows: Split, scored: Mapping[str, Scored], baseline: str) -> list[dict[str, Any]]:
    """Return each method's NLL at new sites, and its paired difference from the baseline's if that ran."""
    sites, lines = BySite.of(rows), []
    losses = {name: row_losses("nll", each.new_site, rows.target) for name, each in scored.items()}
    for name, method_losses in losses.items():
        gap = sites.difference(method_losses, losses[baseline]) if baseline in losses else None
        values = (gap.value, *gap.interval()) if gap else (np.nan,) * 3
        line = {"method": name, "nll": sites.over_sites(method_losses), "seconds": scored[name].seconds}
        lines.append(line | dict(zip(("difference", "low", "high"), values, strict=True)))
    return lines


def foresight(folds_by_method: Sequence[Sequence[Scored]]) -> list[dict[str, Any]]:
    """Return how well each criterion ranks all methods' trials of a fold, as means over the folds.

    ``correlation`` is its rank correlation with the trials' NLL on the fold's sites. ``regret`` is how far the trial
    that it picks is behind the best there.
    """
    from scipy.stats import spearmanr

    by_criterion: dict[str, list[tuple[float, float]]] = {}
    for parts in zip(*folds_by_method, strict=True):
        if len(trials := [trial for part in parts for trial in part.trials]) >= _FEWEST_TRIALS:
            loss, sufficiency, outside = np.transpose(trials)
            for name, values in {"loss": loss, "sufficiency": sufficiency, "both": loss + sufficiency}.items():
                regret = outside[values.argmin()] - outside.min()
                correlation = spearmanr(values, outside).statistic if np.ptp(values) and np.ptp(outside) else 0.0
                by_criterion.setdefault(name, []).append((correlation, regret))
    means = {name: np.mean(pairs, axis=0).tolist() for name, pairs in by_criterion.items()}
    return [{"criterion": name, "correlation": first, "regret": second} for name, (first, second) in means.items()]
