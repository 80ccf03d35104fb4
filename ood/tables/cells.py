"""This module reads the columns of one or more files as numbers, dates or labels. Each file has its own conventions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import numpy as np

from ood.core import DataError
from ood.tables import value_labels, values
from ood.tables.column import Column, Typed
from ood.tables.conventions import Convention
from ood.tables.delimited import fold
from ood.tables.files import files_at, read_sheet
from ood.tables.layout import Sheet, check_size
from ood.tables.options import Format


@dataclass(frozen=True)
class Misfit:
    """A misfit is a text that is neither missing nor of the kind that is sought."""

    text: str
    row: int
    """The first row that has it."""
    rows: int


def fitting(counts: Counter[str], misfits: Sequence[Misfit]) -> Counter[str]:
    """Return the counts of the labels that are neither missing nor misfits."""
    others = {"", *values.ALSO_MISSING, *(values.label(misfit.text) for misfit in misfits)}
    return Counter({label: rows for label, rows in counts.items() if label not in others})


class Cells:
    """These are the rows of all files. A column's key is its folded name, and a file that lacks it has it missing.

    ``trained`` has the conventions of a model's training files, if these files are to be scored.
    """

    def __init__(
        self,
        sources: Sequence[Path | Sheet],
        wanted: Sequence[str],
        options: Format,
        trained: Mapping[str, Convention] | None = None,
    ) -> None:
        self.options, self.trained = options, trained or {}
        self.sheets = _with_labels_of_training(_read_sheets(sources, wanted, options), trained)
        self.names, self.repeated = dict[str, str](), dict[str, str]()
        for sheet in self.sheets:
            self.names |= {key: name for key, name in sheet.names.items() if key not in self.names}
            self.repeated |= sheet.repeated
        self.notes = [note for sheet in self.sheets for note in sheet.notes]
        self.warnings: dict[str, str] = {}
        self.file = np.repeat(np.arange(len(self.sheets)), [len(sheet.lines) for sheet in self.sheets])
        self._styles_seen: defaultdict[str, set[str]] = defaultdict(set)
        self._years_seen: defaultdict[str, set[int]] = defaultdict(set)
        self._keys_with_thousands: set[str] = set()
        self._folded, self._readings = cache(self._fold), cache(self._read_both_ways)
        self._styles_of_file = cache(self._find_styles_of_file)

    def __len__(self) -> int:
        return len(self.file)

    def place(self, row: int) -> str:
        """Return where a row stands, for a message."""
        return f"{self.sheets[self.file[row]].path}, line {self._line(row)}"

    def short_place(self, row: int) -> str:
        """Return where a row stands, for a note. A note goes into reports, so it names no folder."""
        line = f"line {self._line(row)}"
        return f"{self.sheets[self.file[row]].path.name}, {line}" if len(self.sheets) > 1 else line

    def places(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the name of each of these rows' files, and its line there."""
        names = np.array([sheet.path.name for sheet in self.sheets], object)
        return {"file": names[self.file[rows]], "line": np.concatenate([sheet.lines for sheet in self.sheets])[rows]}

    def key(self, name: str, fix: str = "") -> str:
        """Return the key of the one column that the user means. ``fix`` tells them how to name another."""
        key = fold(name)
        if key not in self.names:
            guess = "".join(f"Did you mean {self.names[near]}? " for near in get_close_matches(key, self.names, 1))
            listed = ", ".join(list(self.names.values())[:60])
            raise DataError(f"{self.sheets[0].path} has no column {name}. {fix}{guess}Its columns are: {listed}.")
        for sheet in self.sheets:
            if key in sheet.repeated:
                raise DataError(
                    f"{sheet.path} has more than one column named {sheet.repeated[key]}. Rename all but one."
                )
        return key

    def text(self, key: str) -> np.ndarray:
        """Return each row's cell as it was written, or its label if it has one."""
        return self._per_row(key, lambda sheet: sheet.columns[key].names)

    def stored(self, key: str) -> np.ndarray:
        """Return each row's cell as it was written, without any label."""
        return self._per_row(key, lambda sheet: sheet.columns[key].stored)

    def labels(self, key: str, keep: Sequence[str] = ()) -> np.ndarray:
        """Return each row's comparable text, or "" if it is missing. The spellings in ``keep`` are not missing."""
        return self._per_row(key, lambda sheet: self._distinct_labels(sheet, key, keep))

    def spellings(self, key: str, labels: np.ndarray) -> dict[str, str]:
        """Return the commonest way in which each label is written. ``labels`` has one per row."""
        counts = Counter[tuple[str, str]]()
        for sheet in self._sheets_with(key):
            first_rows, sizes = self._occurrences(sheet, key)
            for label, text, size in zip(labels[first_rows], sheet.columns[key].names, sizes, strict=True):
                counts[label, text] += size
        spellings = {"": ""}
        for (label, text), _ in reversed(counts.most_common()):
            is_decorated = text != label and values.label(text) != fold(text)  # such as 7.0 for 7
            spellings[label] = label if is_decorated else text
        return spellings

    def misfits(self, key: str, kind: str) -> list[Misfit]:
        """Return the texts that are not of the ``kind``, which is "number" or "date"."""
        misfits = []
        for sheet in self._sheets_with(key):
            if kind != "date" and sheet.columns[key].plain:
                continue
            texts, folded = sheet.columns[key].texts, self._folded(sheet, key)
            fits = map(values.is_date, folded) if kind == "date" else ~np.isnan(self._readings(sheet, key)).all(axis=1)
            first_rows, sizes = self._occurrences(sheet, key)
            misfits += [
                Misfit(texts[index], first_rows[index], sizes[index])
                for index, (text, does_fit) in enumerate(zip(folded, fits, strict=True))
                if not does_fit and text and text not in values.ALSO_MISSING
            ]
        return misfits

    def is_switch(self, key: str) -> bool:
        """Return whether the column says yes or no."""
        return all(values.are_switches(self._folded(sheet, key)) for sheet in self._sheets_with(key))

    def has_value_labels(self, key: str) -> bool:
        """Return whether any code of the column has a label."""
        return any(sheet.columns[key].value_labels for sheet in self._sheets_with(key))

    def has_named_codes(self, key: str) -> bool:
        """Return whether the column holds codes of categories: words label more than half of its distinct values."""
        if not self.has_value_labels(key):
            return False
        is_named = {}
        for sheet in self._sheets_with(key):
            column = sheet.columns[key]
            names = {} if value_labels.are_values(column.value_labels.values()) else column.value_labels
            for code, label in zip(map(values.label, column.stored), self._distinct_labels(sheet, key), strict=True):
                if label:
                    is_named[label] = code in names
        return sum(is_named.values()) > len(is_named) / 2

    def numbers(self, key: str) -> np.ndarray:
        """Return each row's number. Yes is 1 and no is 0, and any other text is NaN."""
        numbers = self._joined(key, lambda sheet: self._numbers_in(sheet, key), np.nan)
        if max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) >= 1000:
            self._keys_with_thousands.add(key)
        return numbers

    def days(self, key: str) -> np.ndarray:
        """Return each row's date as the days since 1970 began, or NaN."""
        return self._joined(key, lambda sheet: self._days_in(sheet, key), np.nan)

    def convention(self, key: str, kept_labels: Collection[str] | None = None) -> Convention:
        """Return how the column was written, once it has been read. Of its value labels, some may be ``kept``."""
        codebook = value_labels.agreed(sheet.columns[key].value_labels for sheet in self._sheets_with(key))
        if value_labels.are_numbers(codebook.values()):  # a later file's numbers could be codes or labels
            codebook = {}
        if codebook and kept_labels is not None:
            pairs = set(zip(self.stored(key), self.labels(key), strict=True))
            kept = {codebook.get(values.label(code)) for code, label in pairs if not label or label in kept_labels}
            codebook = {code: text for code, text in codebook.items() if text in kept}
        years = self._years_seen[key]
        return Convention(
            styles=tuple(sorted(self._styles_seen[key])),
            years=(min(years), max(years)) if years else (),
            has_thousands=key in self._keys_with_thousands,
            value_labels=codebook,
            holds_codes=not self.has_value_labels(key) and not self.misfits(key, "number"),
        )

    def _line(self, row: int) -> int:
        return int(self.sheets[self.file[row]].lines[row - np.searchsorted(self.file, self.file[row])])

    def _sheets_with(self, key: str) -> Iterator[Sheet]:
        return (sheet for sheet in self.sheets if key in sheet.columns)

    def _joined(self, key: str, read: Callable[[Sheet], np.ndarray], absent: str | float) -> np.ndarray:
        """Return the rows of all files, with ``absent`` in those of a file that lacks the column."""
        dtype = object if isinstance(absent, str) else float
        parts = [
            read(sheet) if key in sheet.columns else np.full(len(sheet.lines), absent, dtype) for sheet in self.sheets
        ]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _per_row(self, key: str, read: Callable[[Sheet], list[str]]) -> np.ndarray:
        """Return a text per row, given one for each of a file's distinct cells."""
        return self._joined(key, lambda sheet: np.array(read(sheet), object)[sheet.columns[key].indices], "")

    def _occurrences(self, sheet: Sheet, key: str) -> tuple[list[int], list[int]]:
        """Return the first row of each of a file's distinct cells, and the number of its rows."""
        indices = sheet.columns[key].indices
        sizes = np.bincount(indices)
        first_rows = np.searchsorted(np.maximum.accumulate(indices), np.arange(len(sizes)))
        return (first_rows + np.searchsorted(self.file, self.sheets.index(sheet))).tolist(), sizes.tolist()

    def _stated_missing(self, key: str) -> set[str]:
        """Return the labels that the user has declared missing, in all columns or in this one."""
        stated = set()
        for text in map(fold, self.options.missing):
            column, _, value = text.partition("=")
            stated.add(values.label(value if column.strip() == key else text))
        return stated

    def _fold(self, sheet: Sheet, key: str) -> list[str]:
        """Return each distinct cell's folded text, or "" if its code or its label means missing."""
        column, stated = sheet.columns[key], self._stated_missing(key)
        folded = ["" if text in values.MISSING else text for text in map(fold, column.texts)]
        for index, spellings in enumerate(zip(column.stored, column.shown, strict=True) if stated else ()):
            if not stated.isdisjoint(map(values.label, set(spellings))):
                folded[index] = ""
        return folded

    def _distinct_labels(self, sheet: Sheet, key: str, keep: Sequence[str] = ()) -> list[str]:
        column = sheet.columns[key]
        return [
            values.label(name) if folded or fold(shown) in keep else ""
            for name, shown, folded in zip(column.names, column.shown, self._folded(sheet, key), strict=True)
        ]

    def _read_both_ways(self, sheet: Sheet, key: str) -> np.ndarray:
        """Return each distinct cell's number with a decimal point and with a decimal comma, or NaN."""
        column = sheet.columns[key]
        return np.array(
            [
                (float(text), float(text))
                if folded and (type(text) is Typed or text in column.typed)
                else values.readings(folded)
                for text, folded in zip(column.texts, self._folded(sheet, key), strict=True)
            ]
        )

    def _numbers_in(self, sheet: Sheet, key: str) -> np.ndarray:
        column = sheet.columns[key]
        missing_codes = [np.fmin(*values.readings(text)) for text in self._stated_missing(key)]
        if column.plain and all(self.options.decimal in (None, mark) for mark in column.plain.marks):
            self._decimal_mark(sheet, key, column.plain.marks, [])
            plain = column.plain.numbers
            return np.where(np.isin(plain, missing_codes), np.nan, plain) if missing_codes else plain
        readings, folded = self._readings(sheet, key), self._folded(sheet, key)
        with_point, with_comma = readings.T
        doubtful = np.flatnonzero(np.abs(with_point - with_comma) > 0).tolist()
        mark = self._decimal_mark(sheet, key, values.marks_shown(readings), doubtful)
        preferred, other = (with_comma, with_point) if mark == "comma" else (with_point, with_comma)
        numbers = np.asarray(np.where(np.isnan(preferred), other, preferred))
        unread = np.flatnonzero(np.isnan(numbers) | np.isin(numbers, missing_codes))
        numbers[unread] = [values.SWITCHES.get(folded[index], np.nan) for index in unread]
        return np.asarray(numbers[column.indices])

    def _days_in(self, sheet: Sheet, key: str) -> np.ndarray:
        column, folded = sheet.columns[key], self._folded(sheet, key)
        last_year = self.options.last_year or self.trained.get(key, Convention()).last_year()
        with_centuries = [values.with_century(text, last_year) for text in folded]
        days = values.days(with_centuries, self._date_order(sheet, key))
        for index in np.flatnonzero(np.isnan(days)).tolist():
            if values.is_date(folded[index]):
                raise DataError(
                    f"{sheet.place(key, index)}: {column.texts[index]} in the column {self.names[key]} is not a day "
                    "of the calendar. Correct it."
                )
        years = np.floor(days[~np.isnan(days)]).astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
        self._years_seen[key].update(years.tolist())
        if with_centuries != folded and not self.options.last_year:
            self.warnings[key] = (
                f"{self.names[key]} has years of two digits, which are read in the century from {last_year - 99} to "
                f"{last_year}: its dates run from {years.min()} to {years.max()}. For another, name its last year, as "
                f"with {self.options.flag('last_year', str(last_year + 20))}."
            )
        return np.asarray(days[column.indices])

    def _find_styles_of_file(self, sheet: Sheet, setting: str) -> set[str]:
        """Return the decimal marks, or the orders of dates, that any of a file's columns show."""
        styles = set[str]()
        for key, column in sheet.columns.items():
            if column.plain:
                styles |= column.plain.marks if setting == "decimal" else set()
            elif setting == "dates":
                styles |= values.orders_shown(self._folded(sheet, key))
            elif np.isnan(readings := self._readings(sheet, key)).all(axis=1).mean() <= 0.5:
                styles |= values.marks_shown(readings)
        return styles

    def _decimal_mark(self, sheet: Sheet, key: str, shown: set[str], doubtful: list[int]) -> str:
        """Return the mark for the ``doubtful`` cells, such as 1.496, of a column whose other cells show these marks.

        The user's word comes first, then the column, then the rest of its file, and then the training files.
        """
        stated, trained = self.options.decimal, self.trained.get(key, Convention())
        texts = sheet.columns[key].texts if doubtful else []
        if stated:
            marks = {stated} | (shown if len(shown) == 1 else set())
        else:
            marks = shown or self._styles_of_file(sheet, "decimal")
            if not shown and len(marks) != 1:
                marks = trained.unshown_marks([texts[index] for index in doubtful], texts, sheet.likely_mark)
        self._styles_seen[key] |= marks
        if len(marks) == 1 or not doubtful:
            return min(marks, default="")
        flag = self.options.flag
        fix = f"Say which, with {flag('decimal', 'point')} or {flag('decimal', 'comma')}."
        if stated:
            said = flag("decimal", stated)
            fix = f"You said {said}, but the column has a decimal {min(shown)}. Write it with one mark."
        raise DataError(
            f"{sheet.place(key, doubtful[0])}: the mark in {texts[doubtful[0]]} (column {self.names[key]}) may set off "
            f"decimals or thousands. {fix}"
        )

    def _date_order(self, sheet: Sheet, key: str) -> str:
        """Return the order of day and month in dates such as 01/02/2024. It is settled as the decimal mark is."""
        folded = self._folded(sheet, key)
        orders = {self.options.dates} if self.options.dates else values.orders_shown(folded)
        if not orders:
            in_file = self._styles_of_file(sheet, "dates")
            orders = in_file if len(in_file) == 1 else set(self.trained.get(key, Convention()).styles)
        self._styles_seen[key] |= orders
        doubtful = [index for index, text in enumerate(folded) if values.needs_order(text)]
        if len(orders) == 1 or not doubtful:
            return min(orders, default="")
        flag = self.options.flag
        raise DataError(
            f"{sheet.place(key, doubtful[0])}: {sheet.columns[key].texts[doubtful[0]]} (column {self.names[key]}) may "
            f"have the day or the month first. Say which, with {flag('dates', 'dmy')} or {flag('dates', 'mdy')}."
        )


def _read_sheets(sources: Sequence[Path | Sheet], wanted: Sequence[str], options: Format) -> list[Sheet]:
    sheets = [source for source in sources if isinstance(source, Sheet)]
    paths = [] if sheets else files_at(source for source in sources if isinstance(source, Path))
    subject = paths[0] if len(paths) == 1 else "The table"
    check_size(subject, sum(path.stat().st_size for path in paths))
    for path in paths:
        sheets.append(read_sheet(path, wanted, options))
        check_size(subject, cells=sum(len(sheet.lines) * len(sheet.names) for sheet in sheets))
    # Programs that write a table in parts leave some of them empty.
    sheets = [sheet for sheet in sheets if len(sheet.lines) or sheet.path.suffix != ".parquet"] or sheets
    for sheet in sheets:
        if not len(sheet.lines):
            raise DataError(f"{sheet.path} has no rows below its header. Give a file with data.")
    return sheets


def _with_labels_of_training(sheets: list[Sheet], trained: Mapping[str, Convention] | None) -> list[Sheet]:
    """Return the sheets, in which bare codes have the labels that training gave them, or that the other files do."""
    conventions = trained or {}
    keys = {key for sheet in sheets for key, column in sheet.columns.items() if column.value_labels}
    keys |= {key for key, convention in conventions.items() if convention.value_labels}
    sheets = [replace(sheet, columns=dict(sheet.columns)) for sheet in sheets]
    for key in keys:
        having = [sheet for sheet in sheets if key in sheet.columns]
        convention = conventions.get(key, Convention())
        codebook = convention.value_labels or value_labels.agreed(sheet.columns[key].value_labels for sheet in having)
        for sheet in having:
            column = sheet.columns[key]
            labels = column.value_labels or (codebook if _fits_codebook(column, codebook) else {})
            if convention.holds_codes and not value_labels.are_numbers(labels.values()):
                labels = {}
            knows_codes = trained is None or bool(convention.value_labels)
            sheet.columns[key] = replace(column, value_labels=labels, keeps_codes_apart=knows_codes)
    return sheets


def _fits_codebook(column: Column, codebook: Mapping[str, str]) -> bool:
    """Return whether a column without labels may hold these codes. Zeros and ones are not 1 = No and 2 = Yes."""
    if not value_labels.are_values(codebook.values()):
        return True
    return all(code in codebook or code in values.MISSING for code in map(values.label, column.stored))
