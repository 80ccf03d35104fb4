"""A task's rows in their compact form, and the features that TableShift makes of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Kind = Literal["number", "plain", "level"]
"""A number is standardised, a plain value is kept, and a level is one-hot encoded."""


@dataclass
class TaskRows:
    """One float32 per row and raw column. A level is any code that is not NaN."""

    values: np.ndarray
    names: list[str]
    kinds: list[Kind]
    target: np.ndarray
    domain: np.ndarray
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, columns: dict[Kind, dict[str, np.ndarray]], target: np.ndarray, domain: np.ndarray) -> TaskRows:
        named = [(name, kind, values) for kind, group in columns.items() for name, values in group.items()]
        names, kinds, arrays = zip(*named, strict=True)
        table = np.column_stack([np.asarray(array, np.float32) for array in arrays])
        return cls(table, list(names), list(kinds), np.asarray(target, np.int8), np.asarray(domain, np.int16))

    @classmethod
    def joined(cls, parts: Sequence[TaskRows]) -> TaskRows:
        values, target, domain = (
            np.concatenate([vars(p)[name] for p in parts]) for name in ("values", "target", "domain")
        )
        notes = list(dict.fromkeys(note for part in parts for note in part.notes))
        return cls(values, parts[0].names, parts[0].kinds, target, domain, notes)


def encode(
    values: np.ndarray, kinds: Sequence[Kind], splits: dict[str, np.ndarray], rarest_level: float
) -> dict[str, np.ndarray]:
    """Return each split's float32 features. ``train`` decides the scales and the rare levels; all rows, the levels."""
    if set(kinds) == {"plain"}:
        return {name: values[rows] for name, rows in splits.items()}
    train, width, columns = splits["train"], 0, []
    for column, kind in zip(values.T, kinds, strict=True):
        if kind == "level":
            codes = np.unique(column, return_inverse=True)[1]
            counts = np.bincount(codes[train], minlength=codes.max() + 1)
            common = counts >= rarest_level * len(train)
            slots = np.where(common, common.cumsum() - 1, common.sum())
            columns.append(((width + slots).astype(np.int16)[codes], None))
            width += slots.max() + 1
        else:
            seen = column[train].astype(np.float64)
            scaled = (column - seen.mean()) / (seen.std() or 1.0) if kind == "number" else column
            columns.append((width, scaled.astype(np.float32)))
            width += 1
    features = {name: np.zeros((len(rows), width), np.float32) for name, rows in splits.items()}
    for name, rows in splits.items():
        for place, numbers in columns:
            if numbers is None:
                features[name][np.arange(len(rows)), place[rows]] = 1
            else:
                features[name][:, place] = numbers[rows]
    return features
