"""This module finds the columns that name rows or persons, and those that give away the target or the site."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher, get_close_matches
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
_PUNCTUATION = re.compile(r"""[\s,;:!?'"`_*]|\.(?!\d)|(?<=[^\W\d])-(?=\w)""")  # but not that of A- or 1.5
_FEWEST_ROWS, _MOST_CODES = 20, 50
_FEWEST_SITES = 5  # among fewer, any attribute of a site may have a value per site
_GIVES_AWAY = 0.9
_BINS, _SAMPLE = 64, 5000
_MOST_NAMED_SITES, _MOST_COMPARED = 5, 1000


def spaced(name: str) -> str:
    """Return a name in lower case, with a space where a capital began a word: patientID is patient id."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()


def holds_codes(name: str, column: np.ndarray) -> bool:
    """Return whether a column of numbers, such as admission_type_id, names categories."""
    if not _CODE_NAME.search(spaced(name)):
        return False
    known = np.unique(column[~np.isnan(column)])
    return 2 < len(known) <= _MOST_CODES and not (known % 1).any()


def why_an_id(name: str, kind: Kind, column: np.ndarray, site: np.ndarray) -> str:
    """Return why a column looks like an id, or "" if it does not. The target plays no part in this."""
    import pandas as pd

    if kind in ("date", "text") or (kind == "number" and _has_fractions(column)):
        return ""
    is_known = column != "" if kind == "category" else ~np.isnan(column)
    column, site = column[is_known], site[is_known]
    if len(column) < _FEWEST_ROWS:
        return ""
    codes, levels = pd.factorize(column)
    distinct, sites = len(levels), np.count_nonzero(np.bincount(site))
    site_value_pairs = len(pd.unique(site * distinct + codes))
    if site_value_pairs == distinct == sites >= _FEWEST_SITES:
        return "it is another name for the site, and so gives the site away"
    if kind == "category":
        return "most rows have a value of their own" if distinct > len(column) / 2 else ""
    named = _ID_NAME.search(spaced(name))
    # An index may be a measure, such as of body mass, unless no two rows share a value.
    if named and distinct >= (len(column) if named[2] in ("index", "key") else min(_MOST_CODES + 1, len(column) / 2)):
        return "it is named like one, and has many values"
    if site_value_pairs <= len(column) / 2:
        return ""
    steps = np.diff(column)
    if distinct == len(column) and (np.ptp(column) < 2 * distinct or (steps > 0).all() or (steps < 0).all()):
        return "it numbers the rows"
    ranges = pd.Series(column).groupby(site).agg(["min", "max", "size"]).sort_values("min")
    are_apart = (ranges["min"] > ranges["max"].shift()).sum() == sites - 1
    if distinct > len(column) / 2 and sites >= _FEWEST_SITES and are_apart:
        return "each site has a range of its numbers"
    if _TIME_NAME.search(spaced(name)) or 1900 <= column.min() <= column.max() <= 2100:  # as in a panel
        return ""
    large = ranges[ranges["size"] >= _FEWEST_ROWS]
    is_dense = len(large) and ((large["max"] - large["min"]) / large["size"]).median() < 3
    return "it numbers the rows of each site" if site_value_pairs > 0.98 * len(column) and is_dense else ""


def why_a_person(
    name: str, kind: Kind, column: np.ndarray, site: np.ndarray, person: np.ndarray | None, is_named_so: bool
) -> str:
    """Return why a column looks like a name for the person, or "" if it does not."""
    if is_named_so and kind != "date" and not (kind == "number" and _has_fractions(column)):
        return "it is named like a person's, and has many values"
    if person is None:
        return ""
    rows = np.flatnonzero(~np.isnan(column) if kind in ("number", "date") else column != "")
    _, first, index = np.unique(person[rows], return_index=True, return_inverse=True)
    first_rows = rows[first]
    if len(first_rows) == len(rows) or np.mean(column[rows] == column[first_rows][index]) < 0.9:
        return ""
    return "it is another name for the person" if why_an_id(name, kind, column[first_rows], site[first_rows]) else ""


def repeats(column: np.ndarray, site: np.ndarray) -> bool:
    """Return whether an id has several rows of one site for some of its values, and is no name of the site."""
    import pandas as pd

    pairs = pd.DataFrame({"id": column, "site": site})[(column == column) & (column != "")]
    return bool(pairs.duplicated().mean() > 0.02 and pairs["id"].nunique() > pairs["site"].nunique())


def without_punctuation(label: str) -> str:
    """Return a label without the spaces and marks that do not change its meaning."""
    return _PUNCTUATION.sub("", label)


def misspelt_levels(counts: Counter[str], levels: Sequence[str], kept: Collection[str]) -> list[tuple[str, str]]:
    """Return each value that looks like a slip for one of the commonest ``levels``, with that level.

    It differs from the level in punctuation alone; or it is too rare to be ``kept``, and differs in a letter or so.
    """
    by_letters = {without_punctuation(level): level for level in reversed(levels) if level}
    words = [level for level in levels if not any(map(str.isdigit, level))]
    slips, kept = [], set(kept)
    for label, rows in counts.most_common(_MOST_COMPARED):
        if label and (level := by_letters.get(without_punctuation(label), label)) != label:
            slips.append((label, level))
        elif label not in kept and len(counts) <= _MOST_CODES:  # among many names, some are alike by chance
            slips += [(label, word) for word in words if counts[word] >= 10 * rows and _is_typo(label, word)][:1]
    return slips


def stray_sites(names: Sequence[str], site: np.ndarray) -> str:
    """Return the warning on sites with so few rows that they may be slips of the pen, or "" if there are none."""
    sizes = np.bincount(site)
    is_stray = are_stray(sizes)
    if not is_stray.any():
        return ""
    others = [names[index] for index in np.flatnonzero(~is_stray)[:_MOST_COMPARED] if not names[index].isdecimal()]
    described = []
    for index in np.flatnonzero(is_stray)[:_MOST_NAMED_SITES]:
        rows = "1 row" if sizes[index] == 1 else f"{sizes[index]} rows"
        guess = "".join(f"; did you mean {name}?" for name in get_close_matches(names[index], others, 1))
        described.append(f"{names[index]} ({rows}{guess})")
    more = f" and {is_stray.sum() - len(described):,} more" if is_stray.sum() > len(described) else ""
    return f"Sites with far fewer rows than the rest, which may be misspelt: {', '.join(described)}{more}."


class Screen:
    """A screen finds what the user should know of a feature that stays. In a long table it tries a sample first."""

    def __init__(self, site: np.ndarray, target: np.ndarray, task: Task) -> None:
        self.site, self.target, self.task = site, target, task
        self.sample = np.random.default_rng(0).choice(len(site), min(len(site), _SAMPLE), replace=False)
        self._outcome = cache(self._encode_outcome)

    def _encode_outcome(self, sampled: bool) -> np.ndarray:
        import pandas as pd

        target = self.target[self.sample] if sampled else self.target
        return self.task.family.encode(target) if self.task.classes else pd.Series(target).rank().to_numpy()[:, None]

    def warning(self, name: str, kind: Kind, column: np.ndarray) -> str:
        """Return the warning on a feature that gives away the target or the site, or "" if it does neither."""
        if kind == "text":
            return ""
        is_long = len(self.sample) < len(column) / 10
        if is_long and not _warning(name, kind, column[self.sample], self.site[self.sample], self._outcome(True)):
            return ""
        return _warning(name, kind, column, self.site, self._outcome(False))


def _is_typo(text: str, word: str) -> bool:
    """Return whether a text differs from a word of five letters or more by one slip after the first letter."""
    if len(word) < 5 or text[:1] != word[:1]:
        return False
    matching = sum(block.size for block in SequenceMatcher(None, text, word).get_matching_blocks())
    return max(len(text), len(word)) - matching == 1


def _has_fractions(column: np.ndarray) -> bool:
    return any((part > np.floor(part)).any() for part in (column[:100], column))  # the first rows usually tell


def _warning(name: str, kind: Kind, column: np.ndarray, site: np.ndarray, outcome: np.ndarray) -> str:
    import pandas as pd

    codes = groups = pd.factorize(column, use_na_sentinel=False)[0]
    distinct = codes.max() + 1
    ranks = None if kind == "category" else np.nan_to_num(pd.Series(column).rank().to_numpy())
    if ranks is not None and distinct > (bins := min(_BINS, max(2, len(column) // 5))):
        groups = np.ceil(ranks / np.count_nonzero(ranks) * bins).astype(int)
    if (share := _explained(outcome, groups)) >= _GIVES_AWAY:
        return (
            f"{name} alone explains {share:.0%} of the target, and may give it away. If it is not known at the time "
            "of a prediction, drop it."
        )
    sites, site_value_pairs = np.count_nonzero(np.bincount(site)), len(pd.unique(site * distinct + codes))
    if site_value_pairs == sites < len(site) / 2:
        what = "gives the site away" if distinct == sites else "is constant within each site"
        return f"{name} {what}. A model can learn its effect from {sites:,} sites only, however many rows they have."
    no_value_is_shared = site_value_pairs == distinct < len(site) / 2
    if no_value_is_shared or (ranks is not None and _explained(ranks[:, None], site) >= _GIVES_AWAY):
        return f"{name} nearly gives the site away: sites share few of its values, and a new one may have its own."
    if kind == "number" and distinct > _MOST_CODES + 1:
        zeros = pd.Series(column == 0).groupby(site).agg(["all", "size"])
        if count := int((zeros["all"] & (zeros["size"] >= _FEWEST_ROWS)).sum()):
            return (
                f"{name} is 0 in every row of {count} site(s). If that means missing, name {name}=0 as a missing value."
            )
    return ""


def _explained(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the share of the variance that lies between the groups, adjusted for their number."""
    groups = np.cumsum(np.bincount(groups) > 0)[groups] - 1
    sizes = np.bincount(groups)
    within = sum(((column - (np.bincount(groups, column) / sizes)[groups]) ** 2).sum() for column in values.T)
    total = values.var(axis=0).sum()
    return float(1 - within / (len(groups) - len(sizes)) / total) if total and len(groups) > 2 * len(sizes) else 0.0
