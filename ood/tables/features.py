"""What kind each feature is, and its columns of numbers. A saved model keeps these, to read new files alike."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ood.core import DataError
from ood.tables.cells import Cells, Misfit, fitting

Kind = Literal["number", "date", "category"]

MOST_LEVELS = 30
_RAREST_LEVEL = 0.001
_SLIPS = 5  # so few distinct texts among many numbers are errors or codes for missing, not categories
_MANY_NUMBERS = 10


def kind_of(cells: Cells, key: str, notes: list[str]) -> Kind:
    if not (strays := cells.misfits(key, "number")) or cells.is_switch(key):
        return "number"
    counts, name = Counter(cells.labels(key)), cells.names[key]
    kinds: dict[Kind, list[Misfit]] = {"number": strays, "date": cells.misfits(key, "date")}
    for kind, misfits in kinds.items():
        if not misfits:
            return kind
        fits = fitting(counts, misfits)
        if len({misfit.text for misfit in misfits}) <= _SLIPS and len(fits) > _MANY_NUMBERS:
            flag = cells.options.flag
            raise DataError(
                f"{misfits[0].place}: {misfits[0].text!r} in the column {name} is not a {kind}, unlike most. "
                f"Correct it; or, if it means missing, add {flag('missing', repr(misfits[0].text))}; or, if the column "
                f"holds codes, {flag('categorical', repr(name))}."
            )
        if sum(misfit.rows for misfit in misfits) < fits.total():
            notes.append(f"{name} has {kind}s and text, such as {misfits[0].text!r}, and is read as categories.")
    return "category"


@dataclass(frozen=True)
class Feature:
    name: str
    key: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """Those with a column of their own. A rare or unseen one has zeros in all."""
    origin: float = 0.0
    """Taken off a number whose differences single precision would lose."""
    flags_missing: bool = False

    @classmethod
    def fit(cls, name: str, key: str, kind: Kind, column: np.ndarray) -> Feature:
        if kind == "category":
            counts = sorted(Counter(column).items(), key=lambda pair: (-pair[1], pair[0]))[:MOST_LEVELS]
            fewest = max(2, _RAREST_LEVEL * len(column))
            return cls(name, key, kind, tuple(label for label, count in counts if count >= fewest))
        known = column[~np.isnan(column)]
        middle = float(np.median(known))
        origin = middle if abs(middle) > 100 * np.ptp(known) else 0.0
        return cls(name, key, kind, origin=origin, flags_missing=len(known) < len(column))

    @property
    def columns(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name} = {level or 'missing'}" for level in self.levels]
        return [self.name, f"{self.name} missing"][: 1 + self.flags_missing]

    def encode(self, column: np.ndarray) -> np.ndarray:
        """(rows, columns) in single precision. A missing number stays NaN."""
        import pandas as pd

        if self.kind == "category":
            return (pd.Index(self.levels, object).get_indexer(column)[:, None] == np.arange(len(self.levels))).astype(
                "f4"
            )
        if np.abs(np.nan_to_num(column)).max() > np.finfo("f4").max / 2:
            raise DataError(f"The column {self.name} has a number beyond 1e38. Correct it, or leave it blank.")
        return np.column_stack([column - self.origin, np.isnan(column)][: 1 + self.flags_missing]).astype("f4")


def read_column(cells: Cells, key: str, kind: Kind) -> np.ndarray:
    """Labels, or numbers with NaN for the missing ones."""
    if kind == "category":
        return cells.labels(key)
    if (misfits := cells.misfits(key, kind)) and (kind == "date" or not cells.is_switch(key)):
        raise DataError(
            f"{misfits[0].place}: {misfits[0].text!r} in the column {cells.names[key]} is not a {kind}. Correct it, "
            f"or, if it means missing, add {cells.options.flag('missing', repr(misfits[0].text))}."
        )
    return cells.days(key) if kind == "date" else cells.numbers(key)
