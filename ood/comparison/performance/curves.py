"""This module computes the calibration curves and the net benefit. Both honour the sampling weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from ood.comparison.disclosure import FEWEST_PERSONS, persons_by_group
from ood.comparison.performance.site_rows import SiteRows
from ood.core import metrics
from ood.core.scores import site_weights

_MOST_CURVES, _MOST_GROUPS, _ROWS_PER_GROUP = 12, 10, 30
_THRESHOLDS = np.arange(1, 100) / 100


def calibration_curves(rows: SiteRows) -> list[dict[str, Any]]:
    """Return the curves of the largest sites. Of sites of one size, those with the most expected events come first."""
    largest = np.lexsort((-rows.mean(rows.expected[:, 0]), -rows.sizes))[:_MOST_CURVES]
    curves = [_curve(rows, int(site)) for site in np.sort(largest)]
    return [curve for curve in curves if curve["predicted"]]


def _curve(rows: SiteRows, site: int) -> dict[str, Any]:
    """Return the mean prediction and target in groups of like predictions; with an exposure, as rates.

    A group of under five persons is left out, since it would give their outcomes away.
    """
    at_site = rows.of_site(site)
    linear, exposure = rows.linear[at_site, 0], np.exp(rows.offset[at_site])
    if rows.offset.any():
        linear = linear.round(10)  # taking off the offset has rounded equal rates apart
    count = int(np.clip(len(linear) // _ROWS_PER_GROUP, 2, _MOST_GROUPS))
    edges = np.quantile(linear, np.arange(1, count) / count, method="inverted_cdf")
    groups = np.unique(np.searchsorted(edges, linear), return_inverse=True)[1]
    persons = persons_by_group(groups, rows.person[at_site])
    curve: dict[str, Any] = {"site": site}
    for name, values in (("predicted", rows.expected), ("observed", rows.observed)):
        means = metrics.mean(values[at_site, 0] / exposure, groups, rows.weights[at_site] * exposure)
        curve[name] = means[persons >= FEWEST_PERSONS].tolist()
    return curve


def net_benefit(rows: SiteRows) -> dict[str, list[float]]:
    """Return the net benefit of acting on the rows at or above each threshold, and on all, as a mean over sites.

    It is the true positives less the false ones times the threshold's odds, per row.
    """
    shares, y = rows.weights * (site_weights(rows.sizes) / rows.sizes)[rows.site], rows.observed[:, 0]
    thresholds_reached = np.searchsorted(_THRESHOLDS, rows.expected[:, 0].round(12), side="right")
    true_positives, false_positives = (
        np.bincount(thresholds_reached, shares * is_class, len(_THRESHOLDS) + 1)[::-1].cumsum()[::-1]
        for is_class in (y, 1 - y)
    )
    odds = _THRESHOLDS / (1 - _THRESHOLDS)
    return {
        "thresholds": _THRESHOLDS.tolist(),
        "model": (true_positives[1:] - odds * false_positives[1:]).tolist(),
        "all": (true_positives[0] - odds * false_positives[0]).tolist(),
    }
