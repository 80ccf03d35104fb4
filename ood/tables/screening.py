"""Columns that name rows, and columns that give away the target or the site."""

from __future__ import annotations

import re

import numpy as np

from ood.core import Task
from ood.tables.features import Kind

_ID_NAME = re.compile(
    r"(^|[\W_])(u?u?id|ids|nbr|nr|mrn|key|idx|index|row ?names?|row|seqno|unnamed|identifier)($|[\W_])"
)
_CODE_NAME = re.compile(r"(^|[\W_])(id|code)$")
_FEWEST_ROWS, _MOST_CODES = 20, 50
_FEWEST_SITES = 5  # among fewer, any attribute of a site may have a value per site
_GIVES_AWAY = 0.9
_BINS = 64


def spaced(name: str) -> str:
    """patientID as patient id."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()


def holds_codes(name: str, column: np.ndarray) -> bool:
    """Whether a column of numbers, such as admission_type_id, names categories."""
    known = np.unique(column[~np.isnan(column)])
    return bool(_CODE_NAME.search(spaced(name)) and 2 < len(known) <= _MOST_CODES and not (known % 1).any())


def why_an_id(name: str, kind: Kind, column: np.ndarray, site: np.ndarray) -> str:
    """Empty if the column does not look like one. No label is read."""
    import pandas as pd

    known = column != "" if kind == "category" else ~np.isnan(column)
    column, site = column[known], site[known]
    if kind == "date" or len(column) < _FEWEST_ROWS or (kind == "number" and (column % 1).any()):
        return ""
    codes, levels = pd.factorize(column)
    distinct, sites = len(levels), len(np.unique(site))
    pairs = len(np.unique(site * distinct + codes))
    if pairs == distinct == sites >= _FEWEST_SITES:
        return "it is another name for the site, and so gives the site away"
    if kind == "category":
        return "most rows have a value of their own" if distinct > len(column) / 2 else ""
    named = _ID_NAME.search(spaced(name))
    # An index may be a measure, such as of body mass, unless each row has its own.
    if named and distinct >= (len(column) if named[2] in ("index", "key") else min(_MOST_CODES + 1, len(column) / 2)):
        return "it is named like one, and has many values"
    steps = np.diff(column)
    if distinct == len(column) and (np.ptp(column) < 2 * distinct or (steps > 0).all() or (steps < 0).all()):
        return "it numbers the rows"
    ranges = pd.Series(column).groupby(site).agg(["min", "max", "size"]).sort_values("min")
    if (
        distinct > len(column) / 2
        and sites >= _FEWEST_SITES
        and (ranges["min"] > ranges["max"].shift()).sum() == sites - 1
    ):
        return "each site has a range of its numbers"
    large = ranges[ranges["size"] >= _FEWEST_ROWS]
    if pairs > 0.98 * len(column) and len(large) and ((large["max"] - large["min"]) / large["size"]).median() < 3:
        return "it numbers the rows of each site"
    return ""


def warning(name: str, kind: Kind, column: np.ndarray, site: np.ndarray, target: np.ndarray, task: Task) -> str:
    """What the user should know of a feature that stays."""
    import pandas as pd

    codes = exact = pd.factorize(column, use_na_sentinel=False)[0]
    if kind != "category" and exact.max() >= (bins := min(_BINS, max(2, len(column) // 5))):
        codes = np.nan_to_num(np.ceil(pd.Series(column).rank(pct=True).to_numpy() * bins)).astype(int)
    outcome = task.family.encode(target) if task.classes else pd.Series(target).rank().to_numpy()[:, None]
    if (share := _explained(outcome, codes)) >= _GIVES_AWAY:
        return (
            f"{name} alone explains {share:.0%} of the target, and may give it away. If it is not known at the time "
            "of a prediction, drop it."
        )
    sites, pairs = len(np.unique(site)), len(np.unique(site * (exact.max() + 1) + exact))
    if pairs == sites < len(site) / 2:
        what = "gives the site away" if exact.max() + 1 == sites else "is constant within each site"
        return f"{name} {what}. A model can learn its effect from {sites:,} sites only, however many rows they have."
    ranks = np.nan_to_num(pd.Series(column).rank().to_numpy())[:, None] if kind != "category" else None
    if pairs == exact.max() + 1 < len(site) / 2 or (ranks is not None and _explained(ranks, site) >= _GIVES_AWAY):
        return f"{name} nearly gives the site away: sites share few of its values, and a new one may have its own."
    if kind == "number" and exact.max() > _MOST_CODES:
        zeros = pd.Series(column == 0).groupby(site).agg(["all", "size"])
        if count := int((zeros["all"] & (zeros["size"] >= _FEWEST_ROWS)).sum()):
            return (
                f"{name} is 0 in every row of {count} site(s). If that means missing, name {name}=0 as a missing value."
            )
    return ""


def _explained(values: np.ndarray, groups: np.ndarray) -> float:
    """The share of the variance that lies between groups, adjusted for their number."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    within = sum(((each - (np.bincount(groups, each) / sizes)[groups]) ** 2).sum() for each in values.T)
    total = values.var(axis=0).sum()
    return float(1 - within / (len(groups) - len(sizes)) / total) if total and len(groups) > 2 * len(sizes) else 0.0
