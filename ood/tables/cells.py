"""The columns of one or more files, read as numbers, dates or labels. Each file may have conventions of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import numpy as np

from ood.core import DataError
from ood.tables import values
from ood.tables.delimited import fold
from ood.tables.files import files_at, read_sheet
from ood.tables.layout import MOST_CELLS, Sheet
from ood.tables.options import DateOrder, Decimal, Format


@dataclass(frozen=True)
class Misfit:
    """A text that is neither missing nor of the kind sought."""

    text: str
    place: str
    rows: int


def fitting(counts: Counter[str], misfits: Sequence[Misfit]) -> Counter[str]:
    """The counts of the labels that are neither missing nor misfits."""
    others = {"", *values.ALSO_MISSING, *(values.label(misfit.text) for misfit in misfits)}
    return Counter({label: rows for label, rows in counts.items() if label not in others})


class Cells:
    """A column is named by its folded name. A file that lacks it has it missing."""

    def __init__(
        self, sources: Sequence[Path | Sheet], wanted: Sequence[str], options: Format, earlier: Format | None = None
    ) -> None:
        """``earlier`` settles the decimal mark and the order of dates where a file does not."""
        self.options, self.earlier = options, earlier or Format()
        self.sheets = [source for source in sources if isinstance(source, Sheet)]
        for path in [] if self.sheets else files_at(source for source in sources if isinstance(source, Path)):
            self.sheets.append(read_sheet(path, wanted, options))
            if sum(len(sheet.lines) * len(sheet.names) for sheet in self.sheets) > MOST_CELLS:
                raise DataError(f"Together the files are beyond the limit of {MOST_CELLS:,} cells. Give fewer rows.")
        self.names = dict[str, str]()
        for sheet in self.sheets:
            self.names |= {key: name for key, name in sheet.names.items() if key not in self.names}
        self.notes = [note for sheet in self.sheets for note in sheet.notes]
        self.file = np.repeat(np.arange(len(self.sheets)), [len(sheet.lines) for sheet in self.sheets])
        self._folded, self._readings = cache(self._fold), cache(self._read)

    def __len__(self) -> int:
        return len(self.file)

    def place(self, row: int) -> str:
        """Where a row stands, for a message."""
        sheet = self.sheets[self.file[row]]
        return f"{sheet.path}, line {sheet.lines[row - np.searchsorted(self.file, self.file[row])]}"

    def key(self, name: str, fix: str = "") -> str:
        """The column that the user means. ``fix`` says how to name another."""
        if fold(name) not in self.names:
            guess = "".join(f"Did you mean {self.names[key]}? " for key in get_close_matches(fold(name), self.names, 1))
            listed = ", ".join(list(self.names.values())[:60])
            raise DataError(f"{self.sheets[0].path} has no column {name}. {fix}{guess}Its columns are: {listed}.")
        return fold(name)

    def text(self, key: str) -> np.ndarray:
        """As it was written."""
        return self._each(key, lambda sheet: np.array(sheet.cells[key][1], object), "")

    def labels(self, key: str, keep: Sequence[str] = ()) -> np.ndarray:
        """Comparable text; empty if missing. ``keep`` names spellings that are labels here."""

        def read(sheet: Sheet) -> np.ndarray:
            pairs = zip(sheet.cells[key][1], self._folded(sheet, key), strict=True)
            return np.array(
                [values.label(text) if folded or fold(text) in keep else "" for text, folded in pairs], object
            )

        return self._each(key, read, "")

    def spellings(self, key: str, labels: np.ndarray) -> dict[str, str]:
        """The commonest way in which each label is written."""
        ranked = Counter(zip(labels, self.text(key), strict=True)).most_common()
        return {label: label if values.label(text) != fold(text) else text for (label, text), _ in reversed(ranked)}

    def misfits(self, key: str, kind: str) -> list[Misfit]:
        """The texts that are no ``number``, or no ``date``."""
        found = []
        for sheet in (sheet for sheet in self.sheets if key in sheet.cells):
            codes, texts = sheet.cells[key]
            counts, first = np.bincount(codes, minlength=len(texts)), np.zeros(len(texts), int)
            first[codes[::-1]] = sheet.lines[::-1]
            is_number = ~np.isnan(self._readings(sheet, key)).all(axis=1)
            for code, text in enumerate(self._folded(sheet, key)):
                fits = values.is_date(text) if kind == "date" else is_number[code]
                if not fits and text and text not in values.ALSO_MISSING:
                    found.append(Misfit(texts[code], f"{sheet.path}, line {first[code]}", int(counts[code])))
        return found

    def is_switch(self, key: str) -> bool:
        return all(values.are_switches(self._folded(sheet, key)) for sheet in self.sheets if key in sheet.cells)

    def numbers(self, key: str) -> np.ndarray:
        """Yes is 1 and no is 0; any other text is NaN."""

        def read(sheet: Sheet) -> np.ndarray:
            first, other = self._readings(sheet, key).T[:: 1 if self._mark(sheet, key) == "point" else -1]
            found = np.asarray(np.where(np.isnan(first), other, first))
            texts, rest = self._folded(sheet, key), np.flatnonzero(np.isnan(found))
            found[rest] = [values.SWITCHES.get(texts[code], np.nan) for code in rest]
            return found

        return self._each(key, read, np.nan)

    def days(self, key: str) -> np.ndarray:
        def read(sheet: Sheet) -> np.ndarray:
            texts = self._folded(sheet, key)
            found = values.days(texts, self._order(sheet, key))
            for code in np.flatnonzero(np.isnan(found)).tolist():
                if values.is_date(texts[code]):
                    raise DataError(
                        f"{sheet.place(key, code)}: {sheet.cells[key][1][code]} in the column {self.names[key]} is "
                        "not a day of the calendar. Correct it."
                    )
            return found

        return self._each(key, read, np.nan)

    def _each(self, key: str, read: Callable[[Sheet], np.ndarray], absent: str | float) -> np.ndarray:
        kind = object if isinstance(absent, str) else float
        parts = (
            read(sheet)[sheet.cells[key][0]] if key in sheet.cells else np.full(len(sheet.lines), absent, kind)
            for sheet in self.sheets
        )
        return np.concatenate(list(parts))

    def _fold(self, sheet: Sheet, key: str) -> list[str]:
        """Each distinct text, folded; empty if it means missing."""
        own = set()
        for spelling in map(fold, self.options.missing):
            column, _, value = spelling.partition("=")
            own |= {values.label(value if column.strip() == key else spelling)}
        folded = map(fold, sheet.cells[key][1])
        return ["" if text in values.MISSING or (own and values.label(text) in own) else text for text in folded]

    def _read(self, sheet: Sheet, key: str) -> np.ndarray:
        return np.array(list(map(values.readings, self._folded(sheet, key))))

    def _mark(self, sheet: Sheet, key: str) -> Decimal:
        """How to read 1,234 or 1.234: as the user says, or as the column's other numbers show, or the file's."""
        own = self._readings(sheet, key)
        doubtful = np.flatnonzero(np.abs(own[:, 0] - own[:, 1]) > 0).tolist()
        if self.options.decimal or not doubtful:
            return self.options.decimal or "point"
        columns = (self._readings(sheet, other) for other in sheet.cells)
        numeric = (each for each in columns if np.isnan(each).all(axis=1).mean() <= 0.5)
        marks = values.marks_shown(own) or {mark for each in numeric for mark in values.marks_shown(each)}
        texts = [sheet.cells[key][1][code] for code in doubtful]
        if len(marks) == 1:
            return marks.pop()
        if self.earlier.decimal and not marks:
            return self.earlier.decimal
        if not values.marks_shown(own) and not any("," in text for text in texts):
            return "point"
        raise DataError(
            f"{sheet.place(key, doubtful[0])}: the mark in {texts[0]} (column {self.names[key]}) may set off decimals "
            f"or thousands. Say which is the decimal one, with {self.options.flag('decimal', 'point')} or comma."
        )

    def _order(self, sheet: Sheet, key: str) -> DateOrder:
        own = self._folded(sheet, key)
        doubtful = [code for code, text in enumerate(own) if values.needs_order(text)]
        if self.options.dates or not doubtful:
            return self.options.dates or "dmy"
        orders = values.orders_shown(own) or values.orders_shown(t for k in sheet.cells for t in self._folded(sheet, k))
        if len(orders) == 1:
            return orders.pop()
        if self.earlier.dates and not orders:
            return self.earlier.dates
        raise DataError(
            f"{sheet.place(key, doubtful[0])}: {sheet.cells[key][1][doubtful[0]]} (column {self.names[key]}) may have "
            f"the day or the month first. Say which, with {self.options.flag('dates', 'dmy')} or mdy."
        )
