"""A model's performance by site and over sites, as plain values for a report."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from ood.comparison.intervals import BySite
from ood.comparison.performance.measures import MEASURES, Site, measures_of
from ood.comparison.performance.pooling import pool
from ood.core import Categorical, Prediction, Split

FEWEST_ROWS, FEWEST_EVENTS = 10, 5
_MOST_CURVES, _THRESHOLDS = 12, np.linspace(0.01, 0.99, 99)

Record = dict[str, Any]


def performance(rows: Split, prediction: Prediction, has_intervals: bool = True) -> Record:
    """Every measure at each site with its 95% interval, and pooled; calibration curves; and net benefit.

    A site is pooled if it has ten rows, and with classes or counts five events and five rows without one.
    """
    family, sites = rows.task.family, BySite(rows.environment, times=rows.weights)
    y = family.encode(rows.target)[:, -family.outputs :].astype(float)
    mean = (
        prediction.probabilities[:, -family.outputs :]
        if isinstance(prediction, Categorical)
        else prediction.point()[:, None]
    )
    times, inside = np.ones(len(y)) if rows.weights is None else rows.weights, None
    if has_intervals and not family.has_classes:
        low, high = prediction.interval(0.9)
        inside = 1.0 * ((low <= rows.target) & (rows.target <= high))
    each = [
        Site(
            family,
            y[own],
            mean[own],
            times[own],
            *(None if more is None else more[own] for more in (rows.person, inside)),
        )
        for own in np.split(sites.index.argsort(kind="stable"), sites.rows.cumsum()[:-1])
    ]
    events = np.array([(site.times @ site.y).max() for site in each])
    is_pooled = (sites.sizes >= FEWEST_ROWS) & (family.is_gaussian | (events >= FEWEST_EVENTS))
    is_pooled &= (not family.has_classes) | (sites.sizes - events >= FEWEST_EVENTS)
    found: Record = {"measures": {name: _measure(name, each, is_pooled) for name in measures_of(family, has_intervals)}}
    if family.outputs == 1:
        largest = np.argsort(-sites.sizes, kind="stable")[:_MOST_CURVES]
        found["curves"] = [{"site": int(site), **_curve(each[site])} for site in np.sort(largest[is_pooled[largest]])]
    if family.classes == 2:
        found["net_benefit"] = _net_benefit(y[:, 0], mean[:, 0], times * (sites.weights / sites.sizes)[sites.index])
    return found


def _measure(name: str, sites: list[Site], is_pooled: np.ndarray) -> Record:
    measure = MEASURES[name]
    values, scaled, variances = np.array([measure.of(site) for site in sites], float).T
    used, margins = is_pooled & (variances > 0), 1.959964 * np.sqrt(variances)
    pooled = asdict(pool(scaled[used], variances[used]))
    with np.errstate(over="ignore", invalid="ignore"):
        ends = {"lower": measure.back(scaled - margins), "upper": measure.back(scaled + margins)}
        back = {
            key: value if key == "between" else float(measure.back(np.array(value))) for key, value in pooled.items()
        }
    return {
        "label": measure.label,
        "scale": measure.scale,
        "ideal": measure.ideal,
        "sites": values.tolist(),
        **{key: np.where(np.isfinite(own), own, np.nan).tolist() for key, own in ends.items()},
        "pooled_sites": np.flatnonzero(used).tolist(),
        "pooled": back,
    }


def _curve(site: Site) -> Record:
    """The mean prediction and target in up to ten groups of like predictions."""
    mean, count = site.mean[:, 0], int(np.clip(len(site.y) // 30, 2, 10))
    edges = np.unique(np.quantile(mean, np.arange(1, count) / count, weights=site.times, method="inverted_cdf"))
    groups = np.unique(np.searchsorted(edges, mean), return_inverse=True)[1]
    own = {"predicted": mean, "observed": site.y[:, 0]}
    return {
        key: (np.bincount(groups, site.times * each) / np.bincount(groups, site.times)).tolist()
        for key, each in own.items()
    }


def _net_benefit(y: np.ndarray, probability: np.ndarray, shares: np.ndarray) -> Record:
    """True less weighted false positives per row, of acting on those at or above each threshold, and on all."""
    odds = _THRESHOLDS / (1 - _THRESHOLDS)
    gains = [
        shares @ ((probability >= threshold) * (y - own * (1 - y)))
        for threshold, own in zip(_THRESHOLDS, odds, strict=True)
    ]
    return {
        "thresholds": _THRESHOLDS.tolist(),
        "model": list(map(float, gains)),
        "all": (shares @ y - odds * (shares @ (1 - y))).tolist(),
    }
