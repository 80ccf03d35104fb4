"""This module gives a model's performance by site and over sites as plain values, for a report."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from ood.comparison.performance.curves import calibration_curves, net_benefit
from ood.comparison.performance.measures import MEASURES, Measure, measures_of
from ood.comparison.performance.pooling import pool
from ood.comparison.performance.site_rows import SiteRows
from ood.core import Prediction, Split

Record = dict[str, Any]


def performance(rows: Split, prediction: Prediction, has_intervals: bool = True) -> Record:
    """Return every measure at each site and pooled, with 95% intervals; the calibration curves; and the net benefit."""
    site_rows = SiteRows(rows, prediction, has_intervals)
    record: Record = {"measures": measure_records(site_rows)}
    if site_rows.family.outputs == 1:
        record["curves"] = calibration_curves(site_rows)
    if site_rows.family.classes == 2:
        record["net_benefit"] = net_benefit(site_rows)
    return record


def measure_records(rows: SiteRows) -> dict[str, Record]:
    """Return the record of each measure that suits the rows."""
    return {name: _record(MEASURES[name], rows) for name in measures_of(rows.family, rows.inside is not None)}


def _record(measure: Measure, rows: SiteRows) -> Record:
    estimates = measure.estimate(rows)
    pooled = asdict(pool(estimates.likelihoods))
    between, reason = pooled.pop("between"), pooled.pop("reason")
    with np.errstate(over="ignore"):
        shown = measure.shown(measure.back(np.array(list(pooled.values()))))
        by_site = measure.shown(np.array([estimates.values, estimates.lower, estimates.upper]))
    return {
        "label": measure.label,
        "scale": measure.scale,
        "ideal": measure.ideal,
        **dict(zip(("sites", "lower", "upper"), by_site.tolist(), strict=True)),
        "pooled_sites": np.flatnonzero(estimates.is_pooled).tolist(),
        "pooled": dict(zip(pooled, shown.tolist(), strict=True)) | {"between": between},
        "why_no_interval": reason,
    }
