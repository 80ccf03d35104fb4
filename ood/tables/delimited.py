"""Delimited text: from bytes to records."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from ood.core import DataError


def fold(text: str) -> str:
    """The form in which names and labels are compared: case, spacing and how an accent is coded do not count."""
    return " ".join((text if text.isascii() else normalize("NFKC", text)).casefold().split())


def decode(path: Path, raw: bytes) -> str:
    """By a byte-order mark, or else as UTF-8, or else as Windows writes Western languages."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    if "\0" in text:
        raise DataError(f"{path} is not a text file, or is UTF-16 without a byte-order mark. Save it as CSV in UTF-8.")
    return text


def records(path: Path, text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and its cells."""
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), 1
    unclosed = strict and text.count('"') % 2
    try:
        for cells in reader:
            if unclosed and reader.line_num > line:
                raise csv.Error("a quotation mark is never closed")
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise DataError(f"{path}, line {line}: {error}. Correct that row.") from error
