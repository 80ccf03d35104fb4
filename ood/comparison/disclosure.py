"""This module keeps a report from giving a patient away: it shows no value that rests on under five persons."""

from __future__ import annotations

from typing import Any

import numpy as np

from ood.core import Split
from ood.tables.privacy import FEWEST_PERSONS


def persons_by_group(groups: np.ndarray, person: np.ndarray | None) -> np.ndarray:
    """Return the number of persons in each group of rows. Without ``person``, each row is one."""
    if person is None:
        return np.bincount(groups)
    count = int(groups.max()) + 1
    return np.bincount(np.unique(person * count + groups) % count)


def has_few_persons(chosen: np.ndarray, person: np.ndarray | None) -> bool:
    """Return whether the chosen rows are of too few persons to be shown."""
    return bool((chosen.sum() if person is None else len(np.unique(person[chosen]))) < FEWEST_PERSONS)


def without_small_sites(findings: dict[str, Any], rows: Split) -> dict[str, Any]:
    """Blank the values of each site with too few persons, in place. Its name and its number of rows stay."""
    small = np.flatnonzero(rows.persons_per_environment() < FEWEST_PERSONS).tolist()
    sites, performance = findings["sites"], findings["performance"]
    by_site = [sites["target"], *sites.get("errors", {}).values(), *findings["described"].values()]
    by_site += [measure[key] for measure in performance["measures"].values() for key in ("sites", "lower", "upper")]
    if "intercepts" in findings:
        by_site += [findings["intercepts"]["means"], findings["intercepts"]["sds"]]
    for values in filter(None, by_site):
        for site in small:
            values[site] = np.nan
    if "curves" in performance:
        performance["curves"] = [curve for curve in performance["curves"] if curve["site"] not in small]
    sites["withheld"] = small
    return findings
