"""What kind each feature is, and its columns of numbers. A saved model keeps these, to read new files alike."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ood.core import DataError
from ood.core.benchmark import LARGEST
from ood.tables.cells import Cells, Misfit, fitting

Kind = Literal["number", "date", "category", "text"]

MOST_LEVELS, _MOST_WORDS = 30, 200
_RAREST_LEVEL = 0.001
_SLIPS = 5  # so few distinct texts among many numbers are errors or codes for missing, not categories
_MANY_NUMBERS, _MOST_ADVISED = 10, 12
_CODE = re.compile(r"[^\W\d].*\d")  # such as the diagnosis V57, among others that look like numbers
_WORD = re.compile(r"[^\W\d_]{2,}")
_SMALLEST_RANGE = 1e-30


def kind_of(cells: Cells, key: str, notes: list[str]) -> Kind:
    if not (strays := cells.misfits(key, "number")) or cells.is_switch(key):
        return "number"
    counts, name = Counter(cells.labels(key)), cells.names[key]
    kinds: dict[Kind, list[Misfit]] = {"number": strays, "date": cells.misfits(key, "date")}
    for kind, misfits in kinds.items():
        if not misfits:
            return kind
        fits = fitting(counts, misfits)
        texts, is_minority = list(dict.fromkeys(m.text for m in misfits)), sum(m.rows for m in misfits) < fits.total()
        are_slips = len(texts) <= _SLIPS or (is_minority and np.mean([bool(_CODE.match(text)) for text in texts]) < 0.5)
        if are_slips and len(fits) > _MANY_NUMBERS:
            raise DataError(
                f"{_misfit_message(cells, key, kind, misfits)} If the column holds codes, add "
                f"{cells.options.flag('categorical', name)}."
            )
        if is_minority:
            notes.append(f"{name} has {kind}s and text, such as {misfits[0].text!r}, and is read as categories.")
    return "category"


@dataclass(frozen=True)
class Feature:
    name: str
    key: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """Those with a column of their own. A rare or unseen one has zeros in all. Of a text, its words."""
    origin: float = 0.0
    """Taken off a number whose differences single precision would lose."""
    flags_missing: bool = False
    numbered: tuple[str, ...] = ()
    """The levels of a category with too many for a column each. A further column numbers them from 1."""

    @classmethod
    def fit(cls, name: str, key: str, kind: Kind, column: np.ndarray, numbers_levels: bool = True) -> Feature:
        if kind == "text":
            words = Counter(word for text in column for word in set(_WORD.findall(text)))
            usual = [word for word, rows in _commonest(words) if max(3, 0.002 * len(column)) <= rows < len(column)]
            return cls(name, key, kind, tuple(usual[:_MOST_WORDS]))
        if kind == "category":
            counts, fewest = _commonest(Counter(column)), max(2, _RAREST_LEVEL * len(column))
            levels = tuple(label for label, count in counts[:MOST_LEVELS] if count >= fewest)
            repeated = tuple(label for label, count in counts if count > 1)
            is_many = numbers_levels and len(counts) > MOST_LEVELS and len(repeated) > len(levels)
            return cls(name, key, kind, levels, numbered=repeated if is_many else ())
        known = column[~gaps] if (gaps := np.isnan(column)).any() else column
        middle = float(np.median(known)) if abs(known[0]) > 99 * (spread := np.ptp(known)) else 0.0
        origin = middle if abs(middle) > 100 * spread else 0.0
        return cls(name, key, kind, origin=origin, flags_missing=len(known) < len(column))

    @property
    def columns(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name} = {level or 'missing'}" for level in self.levels] + [self.name] * bool(self.numbered)
        if self.kind == "text":
            return [f"{self.name} has {word}" for word in self.levels]
        return [self.name, f"{self.name} missing"][: 1 + self.flags_missing]

    def encode(self, column: np.ndarray) -> np.ndarray:
        """(rows, columns) in single precision. A missing number stays NaN."""
        import pandas as pd

        if self.kind == "text":
            from sklearn.feature_extraction.text import CountVectorizer

            words = CountVectorizer(analyzer=_WORD.findall, vocabulary=self.levels, binary=True, dtype=np.float32)
            return np.asarray(words.transform(column).toarray())
        if self.kind == "category":
            places = pd.Index(self.numbered or self.levels, object).get_indexer(column)[:, None]
            return np.hstack([places == np.arange(len(self.levels)), *[places + 1] * bool(self.numbered)], dtype="f4")
        encoded = np.empty((len(column), 1 + self.flags_missing), "f4")
        np.subtract(column, self.origin, out=encoded[:, 0])
        encoded[:, 1:] = np.isnan(column)[:, None]
        return encoded


def _commonest(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def is_free_text(labels: np.ndarray) -> bool:
    """Whether most rows have a text of their own, of three words or more."""
    known = labels[labels != ""][:2000]
    return len(set(known)) > len(known) / 2 and bool(np.median([len(text.split()) for text in known] or 0) >= 3)


def numbered_columns(features: Collection[Feature]) -> tuple[int, ...]:
    """For ``Split.categorical``."""
    ends = np.cumsum([len(feature.columns) for feature in features], dtype=int)
    return tuple(int(end) - 1 for end, feature in zip(ends, features, strict=True) if feature.numbered)


def read_column(cells: Cells, key: str, kind: Kind, in_training: bool = False) -> np.ndarray:
    """Labels, or numbers with NaN for the missing ones."""
    if kind in ("category", "text"):
        return cells.labels(key)
    if (misfits := cells.misfits(key, kind)) and (kind == "date" or not cells.is_switch(key)):
        raise DataError(_misfit_message(cells, key, kind, misfits))
    numbers = cells.days(key) if kind == "date" else cells.numbers(key)
    low, high, name = np.fmin.reduce(numbers), np.fmax.reduce(numbers), cells.names[key]
    if max(-low, high) > LARGEST:
        place = cells.place(int(np.argmax(np.abs(numbers) > LARGEST)))
        raise DataError(f"{place}: the column {name} has a number beyond 1e38. Correct it, or leave it blank.")
    if in_training and 0 < high - low < _SMALLEST_RANGE:
        raise DataError(f"The numbers in the column {name} differ by less than 1e-30. Give them in a smaller unit.")
    return numbers


def _misfit_message(cells: Cells, key: str, kind: Kind, misfits: list[Misfit]) -> str:
    texts = list(dict.fromkeys(misfit.text for misfit in misfits))
    others = f", nor are {len(texts) - 1:,} other texts there" * (len(texts) > 1)
    missing = cells.options.flag("missing", *texts[:_MOST_ADVISED])
    return (
        f"{cells.place(misfits[0].row)}: {texts[0]!r} in the column {cells.names[key]} is not a {kind}{others}. "
        f"Correct the file; or, for what means missing, add {missing}."
    )
