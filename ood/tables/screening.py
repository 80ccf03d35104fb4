"""Columns that name rows, and columns that give away the target or the site."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache

import numpy as np

from ood.core import Task
from ood.core.scores import are_stray
from ood.tables.features import Kind

_ID_NAME = re.compile(
    r"(^|[\W_])(u?u?id|ids|nbr|nr|mrn|key|idx|index|row ?names?|row|seqno|unnamed|identifier)($|[\W_])"
)
_TIME_NAME = re.compile(r"(^|[\W_])(year|yr|quarter|month|week|day|hour|time|period|wave|age)s?($|[\W_])")
_CODE_NAME = re.compile(r"(^|[\W_])(id|code)$")
_FEWEST_ROWS, _MOST_CODES = 20, 50
_FEWEST_SITES = 5  # among fewer, any attribute of a site may have a value per site
_GIVES_AWAY = 0.9
_BINS, _SAMPLE = 64, 5000


def spaced(name: str) -> str:
    """patientID as patient id."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()


def holds_codes(name: str, column: np.ndarray) -> bool:
    """Whether a column of numbers, such as admission_type_id, names categories."""
    known = np.unique(column[~np.isnan(column)]) if _CODE_NAME.search(spaced(name)) else np.empty(0)
    return 2 < len(known) <= _MOST_CODES and not (known % 1).any()


def why_an_id(name: str, kind: Kind, column: np.ndarray, site: np.ndarray) -> str:
    """Empty if the column does not look like one. No label is read."""
    import pandas as pd

    if kind == "date" or (kind == "number" and any((part > np.floor(part)).any() for part in (column[:100], column))):
        return ""
    known = column != "" if kind == "category" else ~np.isnan(column)
    column, site = column[known], site[known]
    if len(column) < _FEWEST_ROWS:
        return ""
    codes, levels = pd.factorize(column)
    distinct, sites = len(levels), np.count_nonzero(np.bincount(site))
    pairs = len(pd.unique(site * distinct + codes))
    if pairs == distinct == sites >= _FEWEST_SITES:
        return "it is another name for the site, and so gives the site away"
    if kind == "category":
        return "most rows have a value of their own" if distinct > len(column) / 2 else ""
    named = _ID_NAME.search(spaced(name))
    # An index may be a measure, such as of body mass, unless each row has its own.
    if named and distinct >= (len(column) if named[2] in ("index", "key") else min(_MOST_CODES + 1, len(column) / 2)):
        return "it is named like one, and has many values"
    if pairs <= len(column) / 2:
        return ""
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
    if _TIME_NAME.search(spaced(name)) or 1900 <= column.min() <= column.max() <= 2100:  # as in a panel
        return ""
    large = ranges[ranges["size"] >= _FEWEST_ROWS]
    if pairs > 0.98 * len(column) and len(large) and ((large["max"] - large["min"]) / large["size"]).median() < 3:
        return "it numbers the rows of each site"
    return ""


def repeats(column: np.ndarray, site: np.ndarray) -> bool:
    """Whether an id has several rows of one site for some of its values, and is no name of the site."""
    import pandas as pd

    pairs = pd.DataFrame({"id": column, "site": site})[(column == column) & (column != "")]
    return bool(pairs.duplicated().mean() > 0.02 and pairs["id"].nunique() > pairs["site"].nunique())


def stray_sites(names: Sequence[str], site: np.ndarray) -> str:
    """The warning on sites with so few rows that they may be slips of the pen; empty if there are none."""
    stray = are_stray(sizes := np.bincount(site))
    others, shown = [name for name, own in zip(names, stray, strict=True) if not own], []
    for index in np.flatnonzero(stray)[:5]:
        guess = "".join(
            f"; did you mean {name}?" for name in get_close_matches(names[index], others, 1) if not name.isdecimal()
        )
        shown.append(f"{names[index]} ({sizes[index]} row{'s' * int(sizes[index] > 1)}{guess})")
    more = f" and {stray.sum() - 5:,} more" * int(stray.sum() > 5)
    return f"Sites with far fewer rows than the rest, which may be misspelt: {', '.join(shown)}{more}." * bool(shown)


class Screen:
    """Finds what the user should know of a feature that stays. Of many rows, it first looks at a sample."""

    def __init__(self, site: np.ndarray, target: np.ndarray, task: Task) -> None:
        self.site, self.target, self.task = site, target, task
        self.sample = np.random.default_rng(0).choice(len(site), min(len(site), _SAMPLE), replace=False)
        self._outcome = cache(self._outcome_of)

    def _outcome_of(self, sampled: bool) -> np.ndarray:
        import pandas as pd

        target = self.target[self.sample] if sampled else self.target
        return self.task.family.encode(target) if self.task.classes else pd.Series(target).rank().to_numpy()[:, None]

    def warning(self, name: str, kind: Kind, column: np.ndarray) -> str:
        if kind == "text":
            return ""
        rows = self.sample
        if len(rows) < len(column) / 10 and not _warning(
            name, kind, column[rows], self.site[rows], self._outcome(True)
        ):
            return ""
        return _warning(name, kind, column, self.site, self._outcome(False))


def _warning(name: str, kind: Kind, column: np.ndarray, site: np.ndarray, outcome: np.ndarray) -> str:
    import pandas as pd

    codes = exact = pd.factorize(column, use_na_sentinel=False)[0]
    ranks = None if kind == "category" else np.nan_to_num(pd.Series(column).rank().to_numpy())
    if ranks is not None and exact.max() >= (bins := min(_BINS, max(2, len(column) // 5))):
        codes = np.ceil(ranks / np.count_nonzero(ranks) * bins).astype(int)
    if (share := _explained(outcome, codes)) >= _GIVES_AWAY:
        return (
            f"{name} alone explains {share:.0%} of the target, and may give it away. If it is not known at the time "
            "of a prediction, drop it."
        )
    sites, pairs = np.count_nonzero(np.bincount(site)), len(pd.unique(site * (exact.max() + 1) + exact))
    if pairs == sites < len(site) / 2:
        what = "gives the site away" if exact.max() + 1 == sites else "is constant within each site"
        return f"{name} {what}. A model can learn its effect from {sites:,} sites only, however many rows they have."
    if pairs == exact.max() + 1 < len(site) / 2 or (
        ranks is not None and _explained(ranks[:, None], site) >= _GIVES_AWAY
    ):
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
    groups = np.cumsum(np.bincount(groups) > 0)[groups] - 1
    sizes = np.bincount(groups)
    within = sum(((each - (np.bincount(groups, each) / sizes)[groups]) ** 2).sum() for each in values.T)
    total = values.var(axis=0).sum()
    return float(1 - within / (len(groups) - len(sizes)) / total) if total and len(groups) > 2 * len(sizes) else 0.0
