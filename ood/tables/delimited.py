"""This module turns the bytes of a delimited text file into a grid. Arrow does all the parsing."""

from __future__ import annotations

import codecs
import re
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from ood.core import DataError
from ood.tables.grid import Grid

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_BLOCK_BYTES = 2**22


def fold(text: str) -> str:
    """Return the form in which names and labels are compared, without case, spacing or the coding of accents."""
    return " ".join((text if text.isascii() else normalize("NFKC", text)).casefold().split())


def as_utf8(path: Path, raw: bytes) -> bytes:
    """Return the text in UTF-8, without a byte-order mark."""
    from charset_normalizer import from_bytes

    # A sample of one byte turns off the guessing by language, so that the first encoding that fits is taken.
    match = from_bytes(raw, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=_ENCODINGS).best()
    assert match is not None  # any bytes are Latin-1
    text = raw if match.encoding == "utf_8" else str(match).encode()
    if b"\0" in text:
        raise DataError(f"{path} is not a text file, or is UTF-16 without a byte-order mark. Save it as CSV in UTF-8.")
    return text.removeprefix(codecs.BOM_UTF8)


def parse(path: Path, text: bytes, delimiter: str, usual_width: int, is_whole: bool = True) -> Grid:
    """Return the rows of UTF-8 text. It is quickest if all of them have ``usual_width`` cells.

    Unless the text ``is_whole``, it may end inside a pair of quotation marks.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    has_quotes = b'"' in text
    if delimiter == " " or (has_quotes and b' "' in text):
        text = _without_leading_spaces(text, delimiter)
    if not text:
        return Grid(pa.table({"0": pa.array([], pa.string())}), np.arange(0), np.arange(0))
    try:
        table = _read(text, delimiter, usual_width)
        widths = np.full(len(table), usual_width)
    except pa.ArrowInvalid:
        table, widths = _read_ragged(text, delimiter, usual_width)
    breaks = np.zeros(len(table), int)
    if has_quotes and count_lines(text) > len(table):
        for column in table.columns:
            breaks += pc.count_substring(column, "\n").fill_null(0).to_numpy()
    line_numbers = 1 + np.arange(len(table)) + np.cumsum(breaks) - breaks
    if is_whole and (len(widths) > len(table) or (breaks.any() and text.count(b'"') % 2)):
        line = line_numbers[np.argmax(breaks > 0)] if breaks.any() else len(widths)
        raise DataError(f"{path}, line {line}: a quotation mark is never closed. Correct that row.")
    return Grid(table, line_numbers, widths[: len(table)])


def count_lines(text: bytes) -> int:
    """Return the number of line ends. NumPy counts them several times faster than ``bytes.count``."""
    parts = np.array_split(np.frombuffer(text, np.uint8), 1 + len(text) // 2**18)
    return sum(int(np.count_nonzero(part == ord("\n"))) for part in parts) or text.count(b"\r")


def _without_leading_spaces(text: bytes, delimiter: str) -> bytes:
    """Return the text without the spaces at the start of each cell, behind which Arrow would not see a quote."""
    cell_start = rb"(?<![^%b\r\n])" % re.escape(delimiter).encode()
    return re.sub(cell_start + rb'(?: *+("[^"]*+(?:""[^"]*+)*+")| +)', rb"\1", text)


def _read(text: bytes, delimiter: str, width: int, ragged: list[Any] | None = None) -> Any:
    """Return the rows with ``width`` cells. Any other goes into ``ragged``, or is an error if that is not given."""
    import pyarrow as pa
    from pyarrow import csv

    names = [str(place) for place in range(width)]
    reading = csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES)
    parsing = csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in text, ignore_empty_lines=False)
    if ragged is not None:

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        # Arrow numbers the rows only without threads, and no row may be longer than a block.
        reading.use_threads, reading.block_size, parsing.invalid_row_handler = False, len(text) + 1, set_aside
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
    )
    return csv.read_csv(pa.BufferReader(text), reading, parsing, as_text)


def _read_ragged(text: bytes, delimiter: str, usual_width: int) -> tuple[Any, np.ndarray]:
    """Return the rows of any width, and their widths. A last row whose quote is never closed has only its width."""
    import pyarrow as pa

    ragged: list[Any] = []
    table = _read(text, delimiter, usual_width, ragged)
    widths = np.full(len(table) + len(ragged), usual_width)
    if not ragged:
        return table, widths
    widths[[row.number - 1 for row in ragged]] = [row.actual_columns for row in ragged]
    widest = int(widths.max())
    padded = "".join(f"{row.text}{delimiter * (widest - row.actual_columns)}\n" for row in ragged)
    table = pa.concat_tables([table, _read(padded.encode(), delimiter, widest, [])], promote_options="default")
    positions = np.argsort(widths != usual_width, kind="stable")[: len(table)]
    return table.take(np.argsort(positions)), widths
