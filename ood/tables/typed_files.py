"""Sheets of what has types of its own: workbooks, Parquet, the files of statistics programs, and data frames."""

from __future__ import annotations

import io
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from ood.core import DataError
from ood.core.errors import choices
from ood.tables.column import Column, text_of
from ood.tables.delimited import Row, fold
from ood.tables.layout import HEADER_WITHIN, Sheet, check_size, fitness, sheet_of, sheet_of_rows
from ood.tables.options import Format

if TYPE_CHECKING:
    import pandas as pd

STATISTICS = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
"""The name of pyreadstat's reader, by suffix."""


def workbook_sheet(path: Path, raw: bytes, keys: set[str], options: Format) -> Sheet:
    """The worksheet with the most of the ``keys`` in its header. A cell that is merged down counts in each row."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError

    def cells(title: str) -> list[list[Any]]:
        sheet = book.get_sheet_by_name(title)
        check_size(f"The sheet {title} of {path}", cells=(sheet.total_height + 1) * (sheet.total_width + 1))
        grid = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in grid[top + 1 : bottom + 1]:
                row[left : left + 1] = grid[top][left : left + 1]
        return grid

    def rows(title: str) -> Iterator[Row]:
        return ((line, list(map(text_of, row))) for line, row in enumerate(grids[title], 1))

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        titles = book.sheet_names
        if options.sheet is not None:
            if not (named := [title for title in titles if fold(title) == fold(options.sheet)]):
                raise DataError(f"{path} has no sheet {options.sheet}. {choices(options.sheet, titles)}")
            titles = named
        grids = {title: cells(title) for title in titles}
    except PasswordError:
        raise DataError(f"{path} has a password. Save a copy without one.") from None
    except CalamineError as error:
        raise ValueError(error) from error
    scores = {title: fitness(list(islice(rows(title), HEADER_WITHIN)), keys, options) for title in titles}
    best = max(titles, key=scores.__getitem__)
    if len(rivals := [title for title in titles if scores[title][0] == scores[best][0] > 0]) > 1:
        raise DataError(
            f"{path} has such a table on the sheets {', '.join(rivals)}. Choose one, as with "
            f"{options.flag('sheet', rivals[0])}, or save each as a file of its own."
        )
    return sheet_of_rows(path, rows(best), len(grids[best]), keys, options)


def parquet_sheet(path: Path, raw: bytes) -> Sheet:
    """Each folder named COLUMN=VALUE around the file adds that column, as text."""
    import pyarrow as pa
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(raw))
    check_size(path, cells=file.metadata.num_rows * file.metadata.num_columns)
    table = file.read()
    for folder in takewhile(lambda folder: "=" in folder.name, path.absolute().parents):
        name, value = map(unquote, folder.name.split("=", 1))
        if fold(name) not in map(fold, table.column_names):
            value = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            table = table.append_column(name, pa.repeat(value, len(table)))
    columns = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(_typed_column(cells))
        except pa.ArrowException:
            raise DataError(f"The column {name} of {path} holds {cells.type}. Save the table without it.") from None
    return sheet_of(path, [name.strip() for name in table.column_names], columns, 1 + np.arange(len(table)), [])


def statistics_sheet(path: Path) -> Sheet:
    """A value with a label is that label. SAS keeps those in NAME.sas7bcat or formats.sas7bcat beside the file."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{STATISTICS[path.suffix.lower()]}")
    try:
        about = read(path, metadataonly=True)[1]
        check_size(path, cells=(about.number_rows or 0) * about.number_columns)
        frame, about = read(path)
        labels = about.variable_value_labels
        catalogues = filter(Path.is_file, (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")))
        if path.suffix.lower() in (".sas7bdat", ".xpt") and (catalogue := next(catalogues, None)):
            formats = pyreadstat.read_sas7bcat(catalogue)[1].value_labels
            labels = {name: formats[own] for name, own in about.variable_to_label.items() if own in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from error
    for name, own in labels.items():
        frame[name] = frame[name].astype(object).map(lambda value, own=own: own.get(value, value))
    return frame_sheet(frame, path)


def frame_sheet(frame: pd.DataFrame, path: Path = Path("the data frame")) -> Sheet:
    import pyarrow as pa

    check_size(path, cells=frame.size)
    columns = [
        _typed_column(pa.table({"": cells})[""])
        if cells.dtype.kind in "iuf" and not hasattr(cells, "sparse")
        else Column.of(list(map(text_of, cells.astype(object).where(cells.notna(), None))))
        for _, cells in frame.items()
    ]
    return sheet_of(path, [str(name).strip() for name in frame.columns], columns, 1 + np.arange(len(frame)), [])


def _typed_column(cells: Any) -> Column:
    import pyarrow as pa

    cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    if pa.types.is_integer(cells.type) or cells.type == pa.float64():
        return Column(cells)
    texts = cells.cast(pa.string())  # through which 0.1 in single precision stays 0.1
    return Column(
        texts.cast(pa.float64()) if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type) else texts
    )
