"""A saved model and a report show only what several people share. This module finds and counts those people."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from ood.tables.cells import Cells

FEWEST_PERSONS = 5
"""A value that fewer persons have is not saved or shown. Where the persons are not known, each row is one."""
_FEWEST_IDS = 20
_PERSON_NAME = re.compile(
    r"(patient|pat|pt|person|subject|subj|participant|respondent|individual|student|pupil|customer|client|employee)"
    r"(s?name|u?id|key|code|no|nr|nbr|num|number)?"
    r"|(first|last|full|given|family|sur|fore|vor|nach|child|member|user)?name|(child|member|user)id"
    r"|id|pid|usubjid|mrn|ssn|nhs(no|number)|e?mail|emailaddress|(tele)?phone(no|number)?"
)


def count_persons(values: Sequence[str] | np.ndarray, person: np.ndarray | None) -> Counter[str]:
    """Return how many persons have each value."""
    if person is None:
        return Counter(values)
    return Counter(value for value, _ in set(zip(values, person.tolist(), strict=True)))


def is_known_for_several(column: np.ndarray, person: np.ndarray | None) -> bool:
    """Return whether enough persons have a value in a column of labels or numbers. Else its mean would be theirs."""
    is_known = column != "" if column.dtype == object else ~np.isnan(column)
    persons = int(is_known.sum()) if person is None else len(np.unique(person[is_known]))
    return persons >= FEWEST_PERSONS


def columns_of_persons(cells: Cells, keys: Collection[str], used: np.ndarray) -> dict[str, np.ndarray]:
    """Return the labels of each column that is named like a person's id or name, and has many values."""
    columns = {}
    for key in sorted(keys):
        if _PERSON_NAME.fullmatch(re.sub(r"[\W_]", "", key)):
            labels = cells.labels(key)[used]
            if len(set(labels)) >= _FEWEST_IDS:
                columns[key] = labels
    return columns


def likely_persons(id_columns: Collection[np.ndarray], site: np.ndarray) -> np.ndarray | None:
    """Return a code for each row's person, if the user named none. It is None unless some persons have several rows."""
    import pandas as pd

    if not id_columns:
        return None
    labels = max(id_columns, key=lambda labels: len(set(labels)))
    codes = np.where(labels == "", len(labels) + np.arange(len(labels)), pd.factorize(labels)[0])
    if all(label.isdecimal() for label in set(labels) - {""}):  # each site may number its persons from 1
        codes = codes * (site.max() + 1) + site
    person = pd.factorize(codes)[0]
    return person if person.max() + 1 < len(person) else None


def blurred(value: float, spread: float) -> float:
    """Return the value, which may be one person's, rounded to the leading digit of the ``spread`` around it."""
    return float(round(value, -int(np.floor(np.log10(spread))))) if spread > 0 else value
