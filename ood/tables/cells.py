"""The columns of one or more files, read as numbers, dates or labels. Each file may have conventions of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import numpy as np

from ood.core import DataError
from ood.tables import values
from ood.tables.column import Typed
from ood.tables.conventions import Convention
from ood.tables.delimited import fold
from ood.tables.files import files_at, read_sheet
from ood.tables.layout import Sheet, check_size
from ood.tables.options import Format


@dataclass(frozen=True)
class Misfit:
    """A text that is neither missing nor of the kind sought."""

    text: str
    row: int
    """The first that has it."""
    rows: int


def fitting(counts: Counter[str], misfits: Sequence[Misfit]) -> Counter[str]:
    """The counts of the labels that are neither missing nor misfits."""
    others = {"", *values.ALSO_MISSING, *(values.label(misfit.text) for misfit in misfits)}
    return Counter({label: rows for label, rows in counts.items() if label not in others})


class Cells:
    """A column is named by its folded name. A file that lacks it has it missing.

    ``trained`` has what a model's training files settled, and ``conventions`` grows with what these do.
    """

    def __init__(
        self,
        sources: Sequence[Path | Sheet],
        wanted: Sequence[str],
        options: Format,
        trained: Mapping[str, Convention] | None = None,
    ) -> None:
        self.options, self.trained, self.conventions = options, trained or {}, dict[str, Convention]()
        sheets = [source for source in sources if isinstance(source, Sheet)]
        paths = [] if sheets else files_at(source for source in sources if isinstance(source, Path))
        check_size(whole := "The table" if len(paths) != 1 else paths[0], sum(path.stat().st_size for path in paths))
        for path in paths:
            sheets.append(read_sheet(path, wanted, options))
            check_size(whole, cells=sum(len(sheet.lines) * len(sheet.names) for sheet in sheets))
        # Programs that write a table in parts leave some of them empty.
        self.sheets = [sheet for sheet in sheets if len(sheet.lines) or sheet.path.suffix != ".parquet"] or sheets
        self.names, self.repeated = dict[str, str](), dict[str, str]()
        for sheet in self.sheets:
            if not len(sheet.lines):
                raise DataError(f"{sheet.path} has no rows below its header. Give a file with data.")
            self.names |= {key: name for key, name in sheet.names.items() if key not in self.names}
            self.repeated |= sheet.repeated
        self.notes, self.warnings = [note for sheet in self.sheets for note in sheet.notes], dict[str, str]()
        self.file = np.repeat(np.arange(len(self.sheets)), [len(sheet.lines) for sheet in self.sheets])
        self._folded, self._readings, self._shown = cache(self._fold), cache(self._read), cache(self._shown_in)

    def __len__(self) -> int:
        return len(self.file)

    def place(self, row: int) -> str:
        """Where a row stands, for a message."""
        sheet = self.sheets[self.file[row]]
        return f"{sheet.path}, line {sheet.lines[row - np.searchsorted(self.file, self.file[row])]}"

    def places(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The name of each of these rows' files, and its line there."""
        names = np.array([sheet.path.name for sheet in self.sheets], object)
        return {"file": names[self.file[rows]], "line": np.concatenate([sheet.lines for sheet in self.sheets])[rows]}

    def key(self, name: str, fix: str = "") -> str:
        """The one column that the user means. ``fix`` says how to name another."""
        if fold(name) not in self.names:
            guess = "".join(f"Did you mean {self.names[key]}? " for key in get_close_matches(fold(name), self.names, 1))
            listed = ", ".join(list(self.names.values())[:60])
            raise DataError(f"{self.sheets[0].path} has no column {name}. {fix}{guess}Its columns are: {listed}.")
        for sheet in (sheet for sheet in self.sheets if fold(name) in sheet.repeated):
            raise DataError(
                f"{sheet.path} has more than one column named {sheet.repeated[fold(name)]}. Rename all but one."
            )
        return fold(name)

    def text(self, key: str) -> np.ndarray:
        """As it was written."""
        return self._each(key, lambda sheet: np.array(sheet.columns[key].coded[1], object), "")

    def labels(self, key: str, keep: Sequence[str] = ()) -> np.ndarray:
        """Comparable text; empty if missing. ``keep`` names spellings that are labels here."""

        def read(sheet: Sheet) -> np.ndarray:
            pairs = zip(sheet.columns[key].coded[1], self._folded(sheet, key), strict=True)
            return np.array(
                [values.label(text) if folded or fold(text) in keep else "" for text, folded in pairs], object
            )

        return self._each(key, read, "")

    def spellings(self, key: str, labels: np.ndarray) -> dict[str, str]:
        """The commonest way in which each label is written. ``labels`` has one per row."""
        counts = Counter[tuple[str, str]]()
        for sheet, first, rows in self._distinct(key):
            for label, text, count in zip(labels[first], sheet.columns[key].coded[1], rows, strict=True):
                counts[label, text] += count
        ranked = reversed(counts.most_common())
        return {"": ""} | {label: label if values.label(text) != fold(text) else text for (label, text), _ in ranked}

    def misfits(self, key: str, kind: str) -> list[Misfit]:
        """The texts that are no ``number``, or no ``date``."""
        found = []
        for sheet, first, rows in self._distinct(key, lambda sheet: kind == "date" or not sheet.columns[key].plain):
            texts, folded = sheet.columns[key].coded[1], self._folded(sheet, key)
            fits = map(values.is_date, folded) if kind == "date" else ~np.isnan(self._readings(sheet, key)).all(axis=1)
            for code, (text, fit) in enumerate(zip(folded, fits, strict=True)):
                if not fit and text and text not in values.ALSO_MISSING:
                    found.append(Misfit(texts[code], first[code], rows[code]))
        return found

    def is_switch(self, key: str) -> bool:
        return all(values.are_switches(self._folded(sheet, key)) for sheet in self.sheets if key in sheet.columns)

    def numbers(self, key: str) -> np.ndarray:
        """Yes is 1 and no is 0; any other text is NaN."""
        codes = [next((n for n in values.readings(text) if n == n), np.nan) for text in self._also_missing(key)]

        def read(sheet: Sheet) -> np.ndarray:
            column, expected = sheet.columns[key], {self.options.decimal, *self._trained(key).styles} - {None}
            if column.plain and all(expected <= {mark} for mark in column.plain[1]):
                self._style(sheet, key, "decimal", column.plain[1], [])
                return (
                    np.where(np.isin(column.plain[0], codes), np.nan, column.plain[0])
                    if len(codes)
                    else column.plain[0]
                )
            readings, texts = self._readings(sheet, key), self._folded(sheet, key)
            doubtful = np.flatnonzero(np.abs(readings[:, 0] - readings[:, 1]) > 0).tolist()
            mark = self._style(sheet, key, "decimal", values.marks_shown(readings), doubtful)
            first, other = readings.T[:: -1 if mark == "comma" else 1]
            found = np.asarray(np.where(np.isnan(first), other, first))
            rest = np.flatnonzero(np.isnan(found) | np.isin(found, codes))
            found[rest] = [values.SWITCHES.get(texts[code], np.nan) for code in rest]
            return np.asarray(found[column.coded[0]])

        return self._each(key, read, np.nan, by_row=True)

    def days(self, key: str) -> np.ndarray:
        last = self.options.last_year or self._trained(key).last_year()

        def read(sheet: Sheet) -> np.ndarray:
            written, texts = sheet.columns[key].coded[1], self._folded(sheet, key)
            doubtful = [code for code, text in enumerate(texts) if values.needs_order(text)]
            order = self._style(sheet, key, "dates", values.orders_shown(texts), doubtful)
            found = values.days(whole := [values.with_century(text, last) for text in texts], order)
            for code in np.flatnonzero(np.isnan(found)).tolist():
                if values.is_date(texts[code]):
                    raise DataError(
                        f"{sheet.place(key, code)}: {written[code]} in the column {self.names[key]} is not a day of "
                        "the calendar. Correct it."
                    )
            years = np.floor(found[~np.isnan(found)]).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
            self._keep(key, set(), tuple(years.tolist()))
            if whole != texts and not self.options.last_year:
                self.warnings[key] = (
                    f"{self.names[key]} has years of two digits, which are read in the century from {last - 99} to "
                    f"{last}: its dates run from {years.min()} to {years.max()}. For another, name its last year, as "
                    f"with {self.options.flag('last_year', str(last + 20))}."
                )
            return found

        return self._each(key, read, np.nan)

    def _each(
        self, key: str, read: Callable[[Sheet], np.ndarray], absent: str | float, by_row: bool = False
    ) -> np.ndarray:
        """A value per row. ``read`` gives one per distinct text, unless ``by_row``."""
        parts = [
            read(sheet)[slice(None) if by_row else sheet.columns[key].coded[0]]
            if key in sheet.columns
            else np.full(len(sheet.lines), absent, object if isinstance(absent, str) else float)
            for sheet in self.sheets
        ]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _distinct(
        self, key: str, wanted: Callable[[Sheet], bool] = lambda sheet: True
    ) -> Iterator[tuple[Sheet, list[int], list[int]]]:
        """Each file with the column, and for each of its texts the first row and the number of rows."""
        for index, sheet in enumerate(self.sheets):
            if key in sheet.columns and wanted(sheet):
                rows = np.bincount(codes := sheet.columns[key].coded[0])
                first = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(rows)))
                yield sheet, (first + np.searchsorted(self.file, index)).tolist(), rows.tolist()

    def _also_missing(self, key: str) -> set[str]:
        spellings = ((text, *text.partition("=")) for text in map(fold, self.options.missing))
        return {values.label(value if column.strip() == key else text) for text, column, _, value in spellings}

    def _fold(self, sheet: Sheet, key: str) -> list[str]:
        """Each distinct text, folded; empty if it means missing."""
        own, folded = self._also_missing(key), map(fold, sheet.columns[key].coded[1])
        return ["" if text in values.MISSING or (own and values.label(text) in own) else text for text in folded]

    def _read(self, sheet: Sheet, key: str) -> np.ndarray:
        column = sheet.columns[key]
        return np.array(
            [
                (float(text),) * 2
                if folded and (type(text) is Typed or text in column.typed)
                else values.readings(folded)
                for text, folded in zip(column.coded[1], self._folded(sheet, key), strict=True)
            ]
        )

    def _trained(self, key: str) -> Convention:
        return self.trained.get(key, Convention())

    def _keep(self, key: str, styles: set[str], years: tuple[int, ...] = ()) -> None:
        self.conventions[key] = self.conventions.get(key, Convention()).including(styles, years)

    def _shown_in(self, sheet: Sheet, setting: str) -> set[str]:
        """The decimal marks, or the orders of dates, that any of a file's columns show."""
        shown = set[str]()
        for key, column in sheet.columns.items():
            if column.plain:
                shown |= column.plain[1] if setting == "decimal" else set()
            elif setting == "dates":
                shown |= values.orders_shown(self._folded(sheet, key))
            elif np.isnan(readings := self._readings(sheet, key)).all(axis=1).mean() <= 0.5:
                shown |= values.marks_shown(readings)
        return shown

    def _style(self, sheet: Sheet, key: str, setting: str, shown: set[str], doubtful: list[int]) -> str:
        """How to read the texts with these codes, such as 1.234 or 01/02/2024, in a column whose others show so much.

        The user's word comes first. Then the column, or else its file, must agree with training.
        """
        stated, trained, flag = getattr(self.options, setting), self._trained(key), self.options.flag
        texts = [sheet.columns[key].coded[1][code] for code in doubtful]
        if stated:
            found = {stated, *(shown if setting == "decimal" and len(shown) == 1 else ())}
        else:
            found = trained.possible(shown, set() if shown else self._shown(sheet, setting))
        if (
            setting == "decimal"
            and texts
            and len(found) != 1
            and not (shown or trained.styles or "," in "".join(texts))
        ):
            found = {"point"}
        self._keep(key, found)
        if len(found) == 1 or not texts:
            return min(found, default="")
        first, other = ("point", "comma") if setting == "decimal" else ("dmy", "mdy")
        problem = "may set off decimals or thousands" if setting == "decimal" else "may have the day or the month first"
        fix = f"Say which, with {flag(setting, first)} or {flag(setting, other)}."
        if stated:
            fix = (
                f"You said {flag(setting, stated)}, but the column has a decimal {min(shown)}. Write it with one mark."
            )
        elif len(trained.styles) == 1:
            fix = f"The model was trained on files with {flag(setting, trained.styles[0])}, unlike this one. {fix}"
        what = f"the mark in {texts[0]}" if setting == "decimal" else texts[0]
        raise DataError(f"{sheet.place(key, doubtful[0])}: {what} (column {self.names[key]}) {problem}. {fix}")
