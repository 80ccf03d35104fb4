"""Which of a table's columns become features, and of what kind."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ood.core import DataError
from ood.tables import screening
from ood.tables.cells import Cells
from ood.tables.delimited import fold
from ood.tables.features import MOST_LEVELS, Feature, is_free_text, kind_of, read_column
from ood.tables.options import Options, Study


def _keys(cells: Cells, names: Sequence[str]) -> set[str]:
    """A name with commas that is no column is a list. A repeated name means all of its columns."""
    parts = [part for name in names for part in ([name] if fold(name) in cells.names else name.split(","))]
    twins = {key for key, name in cells.repeated.items() if fold(name) in map(fold, parts)}
    return twins | {cells.key(part) for part in parts if fold(part) not in twins}


def choose_features(
    cells: Cells, options: Options, used: np.ndarray, site: np.ndarray, roles: set[str | None], notes: list[str]
) -> dict[Feature, np.ndarray]:
    """In the order of their names, so that the file's order changes no result."""
    drop, keep, categorical = (_keys(cells, names) for names in (options.drop, options.keep, options.categorical))
    for key in (drop & keep) | ((drop | keep) & roles):
        raise DataError(f"{cells.names[key]} is given two roles among target, environment, drop and keep. Give it one.")
    found, left_out = {}, dict[str, list[str]]()
    for key in sorted(cells.names.keys() - roles, key=lambda key: (re.sub(r"[\W_]", "", str(key)), key)):
        name = cells.names[key]
        if key in drop:
            left_out.setdefault("you asked for that", []).append(name)
            continue
        if key in cells.repeated:
            raise DataError(
                f"There is more than one column named {cells.repeated[key]}. Rename all but one, or leave them out "
                f"with {options.flag('drop', cells.repeated[key])}."
            )
        kind = "category" if key in categorical else kind_of(cells, key, notes)
        column = read_column(cells, key, kind, in_training=True)[slice(None) if used.all() else used]
        if (column == column[0]).all() or (column != column).all():
            left_out.setdefault("empty or constant", []).append(name)
            continue
        if kind == "category" and key not in categorical and options.encode_text and is_free_text(column):
            kind = "text"
        elif key not in keep | categorical and (reason := screening.why_an_id(name, kind, column, site)):
            notes.append(f"Left out {name} as an id: {reason}. {options.flag('keep', name)} keeps it.")
            if isinstance(options, Study) and options.person is None and screening.repeats(column, site):
                notes[-1] += f" Its values repeat: if it names a person, add {options.flag('person', name)}."
            continue
        if kind == "number" and screening.holds_codes(name, column):
            kind, column = "category", cells.labels(key)[used]
        feature = Feature.fit(name, key, kind, column, options.encode_text)
        if kind == "text" and not feature.columns:
            left_out.setdefault("free text without a common word", []).append(name)
        if kind == "category" and not feature.numbered and len(levels := Counter(column)) > MOST_LEVELS:
            notes.append(
                f"{name} has {len(levels):,} values; all but the {len(feature.levels)} commonest count as one."
            )
        if feature.columns:
            found[feature] = column
    notes += [f"Left out {', '.join(names)}: {reason}." for reason, names in left_out.items()]
    if not found:
        raise DataError(
            " ".join(["No column is left to predict from. Add some, or keep one that was left out.", *notes])
        )
    return found
