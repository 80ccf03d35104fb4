"""Delimited text: from bytes to records, or to columns where Arrow can read them."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from ood.core import DataError

Row = tuple[int, list[str]]
"""A line's number and its cells."""

_TAIL = 100  # lines, among which a footer is sought


def fold(text: str) -> str:
    """The form in which names and labels are compared: case, spacing and how an accent is coded do not count."""
    return " ".join((text if text.isascii() else normalize("NFKC", text)).casefold().split())


def as_utf8(path: Path, raw: bytes) -> bytes:
    """Text that is read by its byte-order mark, or else as UTF-8, or else as Windows writes Western languages."""
    from bs4 import UnicodeDammit

    found = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"])
    data = found.markup if found.original_encoding == "utf-8" else (found.unicode_markup or "").encode()
    if b"\0" in data:
        raise DataError(f"{path} is not a text file, or is UTF-16 without a byte-order mark. Save it as CSV in UTF-8.")
    return data


def records(path: Path, data: bytes, delimiter: str, strict: bool = True, first: int = 1) -> Iterator[Row]:
    """The rows of UTF-8 text, whose first line has the number ``first``."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace", newline="")
    reader, line = csv.reader(text, delimiter=delimiter, skipinitialspace=True), first
    unclosed = strict and _has_odd_quotes(data)
    try:
        for cells in reader:
            if unclosed and first + reader.line_num > line + 1:
                raise csv.Error("a quotation mark is never closed")
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num
    except csv.Error as error:
        if strict:
            raise DataError(f"{path}, line {line}: {error}. Correct that row.") from error


def regular_rows(
    path: Path, data: bytes, delimiter: str, lines: int, first: int, header: Sequence[str]
) -> tuple[Any, Iterator[Row]] | None:
    """From the line ``first``, all but the last rows as an Arrow table of texts, and the ``records`` of the rest.

    None unless each of those lines is one row of data, with a cell per column. ``lines`` counts the line feeds.
    """
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow

    count, quotes = lines - (first - 1) - _TAIL, b'"' in data
    if count <= 0 or delimiter == " " or (quotes and b' "' in data):
        return None
    start, end = sum(map(len, data[:1_000_000].splitlines(keepends=True)[: first - 1])), len(data)
    for _ in range(_TAIL + 1):
        end = data.rfind(b"\n", 0, end)
    if _has_odd_quotes(tail := data[end + 1 :]) or (quotes and _has_odd_quotes(data)):
        return None
    names = [str(place) for place in range(len(header))]
    try:
        table = odd = arrow.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start : end + 1]),
            arrow.ReadOptions(column_names=names, block_size=2**22),
            arrow.ParseOptions(delimiter=delimiter, newlines_in_values=quotes),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    for place, name in enumerate(header):  # what is left is blank, or repeats the header
        if len(odd):
            cells = pc.utf8_lower(pc.utf8_trim_whitespace(odd[place]))
            odd = odd.filter(pc.is_in(cells, pa.array([None, "", name.lower()])))
    return None if len(odd) or len(table) != count else (table, records(path, tail, delimiter, first=first + count))


def line_feeds(data: bytes) -> int:
    """Several times faster than ``bytes.count``."""
    parts = np.array_split(np.frombuffer(data, np.uint8), 1 + len(data) // 2**18)
    return sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)


def _has_odd_quotes(data: bytes) -> bool:
    return b'"' in data and data.count(b'"') % 2 == 1
