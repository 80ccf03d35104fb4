"""This module writes Markdown in which text stays text, and reads its own tables back."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ood.reports.latex import Bold, Cell


def escape(text: str) -> str:
    """Return Markdown that shows this text on one line."""
    return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", text).replace("\n", " ")


def unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text.strip())


def table_lines(rows: Sequence[Sequence[Cell]]) -> list[str]:
    """Return the lines of a table whose first row is its head."""
    head, *body = ("| " + " | ".join(map(_cell, row)) + " |" for row in rows)
    return [head, "|" + "---|" * len(rows[0]), *body]


def table_page(title: str, notes: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """Return a page with the title, the table and a list of the notes."""
    return "\n".join([f"# {escape(title)}", "", *table_lines(rows), "", *(f"- {escape(note)}" for note in notes), ""])


def read_rows(lines: Sequence[str]) -> list[list[Cell]]:
    """Return the rows that ``table_lines`` wrote among these lines."""
    rows = (line[2:-2].split(" | ") for line in lines if line.startswith("| "))
    return [[Bold(unescape(text[2:-2])) if text.startswith("**") else unescape(text) for text in row] for row in rows]


def read_table_page(page: str) -> tuple[str, list[str], list[list[Cell]]]:
    """Return the title, the notes and the rows that ``table_page`` wrote."""
    title, *lines = page.splitlines()
    return unescape(title[2:]), [unescape(line[2:]) for line in lines if line.startswith("- ")], read_rows(lines)


def _cell(cell: Cell) -> str:
    return f"**{escape(cell.text)}**" if isinstance(cell, Bold) else escape(cell)
