"""One data set's lines of the leaderboard, and how well each criterion of selection foresaw new sites."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ood.comparison.folds import Scored
from ood.comparison.intervals import BySite
from ood.core import Split
from ood.core.scores import row_losses

_FEWEST_TRIALS = 5


def standings(rows: Split, scored: Mapping[str, Scored], baseline: str, seed: int) -> list[dict[str, Any]]:
    """Each method's NLL at new sites, and its paired difference from the baseline's, if that ran."""
    sites, lines = BySite(rows.environment, seed), []
    losses = {name: row_losses("nll", each.new_site, rows.target) for name, each in scored.items()}
    for name, own in losses.items():
        gap = sites.mean(own - losses[baseline]) if baseline in losses else None
        values = (gap.value, *gap.interval()) if gap else (np.nan,) * 3
        line = {"method": name, "nll": sites.mean(own).value, "seconds": scored[name].seconds}
        lines.append(line | dict(zip(("difference", "low", "high"), values, strict=True)))
    return lines


def foresight(folds_by_method: Sequence[Sequence[Scored]]) -> list[dict[str, Any]]:
    """For each criterion, over all methods' trials of a fold: its rank correlation with their NLL on the fold's sites,
    and by how much the trial that it picks is behind the best. Both are means over folds."""
    from scipy.stats import spearmanr

    found: dict[str, list[tuple[float, float]]] = {}
    for parts in zip(*folds_by_method, strict=True):
        if len(trials := [trial for part in parts for trial in part.trials]) >= _FEWEST_TRIALS:
            loss, sufficiency, outside = np.transpose(trials)
            for name, values in {"loss": loss, "sufficiency": sufficiency, "both": loss + sufficiency}.items():
                regret = outside[values.argmin()] - outside.min()
                correlation = spearmanr(values, outside).statistic if np.ptp(values) and np.ptp(outside) else 0.0
                found.setdefault(name, []).append((correlation, regret))
    means = {name: np.mean(pairs, axis=0).tolist() for name, pairs in found.items()}
    return [{"criterion": name, "correlation": first, "regret": second} for name, (first, second) in means.items()]
