"""This module turns a table and its study's design into the rows that a comparison works on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ood.core import DataError, Split
from ood.tables.options import Study
from ood.tables.schema import Table

_EARLY_SHARE = 0.7
_MOST_LOST = 0.9
"""Holding out a site also takes its persons' other rows out of training. It may take at most this share of those."""


@dataclass(frozen=True)
class ArrangedRows:
    """This holds a table's rows in an order that only their content decides.

    Every fold, sample and shuffle is drawn by position. So no result depends on the order of the file's rows, on the
    names of its sites and persons, or on the scale of its weights.
    """

    rows: Split
    order: np.ndarray
    """Each row has this position in the table."""
    late: np.ndarray | None
    """With a time column, only these rows are tested."""
    tested: Split
    """These are the tested rows, with the sites numbered and spelt as a report lists them."""
    time: np.ndarray | None
    """These are the times of the tested rows."""

    @classmethod
    def of(cls, table: Table, options: Study, ids_per_site: bool = False) -> ArrangedRows:
        """Arrange the table's rows, and add what the user should know of that to its notes and warnings."""
        rows = table.rows.with_unit_weights()
        if ids_per_site:
            if rows.person is None:
                raise DataError("--ids-per-site is about the ids of persons. Name their column with --person.")
            rows = replace(rows, person=rows.person * len(rows.environment_names) + rows.environment)
        elif rows.person is not None:
            table.warnings += _shared_persons(rows, str(options.person))
        rows, order = rows.canonical() if table.time is None else rows.canonical(table.time)
        listed = replace(rows, environment=table.rows.environment[order], environment_names=table.sites)
        if table.time is None:
            return cls(rows, order, None, listed, None)
        time = table.time[order]
        late = _latest(time)
        table.notes.append(
            f"Each held-out site is tested on its part of the latest {late.sum():,} rows, by models of earlier ones."
        )
        return cls(rows, order, late, listed[late], time[late])


def _latest(time: np.ndarray) -> np.ndarray:
    """Return which rows come after the time by which 70% were seen."""
    if not np.ptp(time):
        raise DataError("All rows have the same time. Leave --time out, or name another column.")
    return np.asarray(time > min(np.quantile(time, _EARLY_SHARE), time[time < time.max()].max()))


def _shared_persons(rows: Split, column: str) -> list[str]:
    """Return a warning if some ids are at several sites, and refuse if they are so many that no rows would train."""
    person, site, sizes = rows.person_index(), rows.environment, np.bincount(rows.environment)
    visitor, visited = np.unique([person, site], axis=1)
    if not (shared := int((np.bincount(visitor) > 1).sum())):
        return []
    fact = f"{shared:,} of the {person.max() + 1:,} ids in the column {column} are at more than one site"
    advice = "If each site numbers its own persons, add --ids-per-site."
    lost = (np.bincount(visited, np.bincount(person)[visitor]) - sizes) / (len(rows) - sizes)
    if lost.max() > _MOST_LOST:
        raise DataError(
            f"{fact}, so holding out a site and its persons leaves almost no rows to train on. {advice} If the same "
            "persons did visit every site, leave --person out: the result then holds for these persons only."
        )
    return [f"{fact}. Each is taken as one person, whose rows never train a model that is tested on them. {advice}"]
