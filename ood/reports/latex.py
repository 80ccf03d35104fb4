"""This module writes LaTeX: text that stays text, floats, and booktabs tables that fit a text width of 5.5 inches."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

_SYMBOLS = {"±": "pm", "×": "times", "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "Δ": "Delta"}
_SYMBOLS |= {"ε": "epsilon", "λ": "lambda", "σ": "sigma", "φ": "phi", "≤": "le", "≥": "ge", "⊥": "perp"}
_SYMBOLS |= {"†": "dagger", "§": "mathsection", "Ŷ": "hat{Y}", "|": "mid", "\\": "backslash", "…": "ldots"}
_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # at the start of a row, these would be read as an argument of \\
    | {char: f"$\\{name}$" for char, name in _SYMBOLS.items()}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$", "−": "$-$", "²": "$^2$"}
    | {"\n": " ", "\r": " "}
)
_MOST_NOTES = 8
_LONGEST_WORD = 24  # characters, after which a word of running text may break

_TEXT_WIDTH, _COLUMN_GAP = 5.5 * 72.27, 6.0  # points
_MOST_LINES_IN_A_FLOAT = 52
_TALLEST_FIGURE = 7.5  # inches
_EMS = (
    dict.fromkeys(".,:;'!il[]", 0.29)
    | dict.fromkeys(" j", 0.34)
    | dict.fromkeys("()-frstI", 0.4)
    | dict.fromkeys("0123456789acegoz", 0.5)
)
_EMS |= dict.fromkeys("bdhknpquvxy_", 0.56) | dict.fromkeys("mwMW%@…", 1.03)
_OTHER_EMS = 0.8
_EM_POINTS = {8: 8.5, 7: 8.0}
"""These are upper bounds on the widths of Computer Modern, whose small sizes are wider than their names say."""


@dataclass(frozen=True)
class Bold:
    """A table's cell of this type holds the best value of its kind."""

    text: str

    def __str__(self) -> str:
        return self.text


Cell = str | Bold
Heading = tuple[str, str]
"""A column's heading is the name that it shares with its neighbours, which may be empty, and its own name."""


def escape(text: str) -> str:
    """Return LaTeX that prints this text."""
    return re.sub(r"(?<![\w.])-(?=\d)", "−", text).translate(_ESCAPES)


def paragraph(text: str) -> str:
    """Return LaTeX for running text, in which a long word such as a command may break."""
    words = (textwrap.wrap(word, _LONGEST_WORD, break_on_hyphens=False) for word in text.split())
    return " ".join(r"\allowbreak{}".join(map(escape, pieces)) for pieces in words)


def figure_float(name: str, title: str, notes: Sequence[str], height: float) -> str:
    """Return a float that shows ``name.pdf`` at its natural size, or smaller if its height in inches fills a page."""
    options = f"[height={_TALLEST_FIGURE}in]" if height > _TALLEST_FIGURE else ""
    body = [rf"\includegraphics{options}{{{name}.pdf}}", _caption("fig", title, notes)]
    return "\n".join([r"% Needs \usepackage{graphicx}", r"\begin{figure}", r"\centering", *body, r"\end{figure}", ""])


def table_float(
    title: str, notes: Sequence[str], head: list[Heading], rows: list[list[Cell]], keys: int, grouped: bool
) -> str:
    """Return a booktabs table that fits the text width, and continues over pages if it is long.

    The first ``keys`` columns name a row. If ``grouped``, the first of them becomes a subheading above its rows.
    A table that is too wide gets smaller type, or else is cut into blocks of columns that each repeat the keys.
    """
    groups = [str(row[0]) if grouped else "" for row in rows]
    if grouped:
        head, rows, keys = head[1:], [row[1:] for row in rows], keys - 1
    size, blocks = _fit(head, rows, keys)
    caption = _caption("tab", title, notes)
    font = rf"\fontsize{{{size}}}{{{size + 2}}}\selectfont\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2:g}pt}}"
    parts = [(_alignment(block), _head_lines(block), _body_lines(block, groups)) for block in blocks]
    height = sum(4 + len(set(groups)) + sum(map(max, zip(*(c.heights for c in b), strict=True))) for b in blocks)
    if height + len(caption) / 80 <= _MOST_LINES_IN_A_FLOAT:
        lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering", caption, font]
        for alignment, head_lines, body in parts:
            lines += [rf"\smallskip\begin{{tabular}}{{{alignment}}}", *head_lines, *body, r"\end{tabular}\par"]
        return "\n".join([*lines, r"\end{table}", ""])
    lines = [r"% Needs \usepackage{booktabs,caption,longtable}", r"\begingroup", r"\par\medskip\noindent"]
    lines += [r"\begin{minipage}{\linewidth}\captionsetup{type=table}", caption, r"\end{minipage}\nopagebreak", font]
    for alignment, head_lines, body in parts:
        lines += [rf"\begin{{longtable}}{{{alignment}}}", *head_lines, r"\endhead", *body, r"\end{longtable}"]
        lines.append(r"\addtocounter{table}{-1}")  # longtable counts itself, and the caption already has
    return "\n".join([*lines, r"\endgroup", ""])


def _caption(kind: str, title: str, notes: Sequence[str]) -> str:
    if len(notes) > _MOST_NOTES:
        notes = [*notes[:_MOST_NOTES], f"The text file beside this one lists all {len(notes)} notes."]
    label = "-".join(re.findall("[a-z0-9]+", title.lower()))
    return rf"\caption{{\protect\sloppy {paragraph(' '.join([f'{title}.', *notes]))}}}\label{{{kind}:{label}}}"


class _Column:
    """This holds a column's heading and cells, broken into lines of at most ``wrap`` characters."""

    def __init__(self, heading: Heading, cells: Sequence[Cell], is_key: bool, wrap: int) -> None:
        self.shared_name, name = heading
        self.cells = [(textwrap.wrap(str(cell), wrap), isinstance(cell, Bold)) for cell in cells]
        self.heights = [len(lines) or 1 for lines, _ in self.cells]
        longest_line = max((len(line) for lines, _ in self.cells for line in lines), default=0)
        longest_word = max(map(len, name.split()), default=1)
        self.name = textwrap.wrap(name, min(wrap, max(longest_line + 1, longest_word, 10)))
        is_text = any(re.search("[A-Za-z]{3}", str(cell).replace("missing", "")) for cell in cells)
        self.alignment = "l" if is_key or is_text else "r"
        every_cell = [self.name, *(lines for lines, _ in self.cells)]
        self.ems = max((_ems(line) for lines in every_cell for line in lines), default=0.0)


def _ems(line: str) -> float:
    return sum(_EMS.get(char, _OTHER_EMS) for char in line.replace(" ± ", "±").replace("-", "−"))


def _width(block: list[_Column], size: int) -> float:
    """Return an upper bound on the block's width in points."""
    spans = groupby(block, lambda column: column.shared_name)
    ems = sum(max(_ems(name), sum(column.ems for column in columns)) for name, columns in spans)
    return ems * _EM_POINTS[size] + _COLUMN_GAP * (len(block) - 1)


def _fit(head: list[Heading], rows: list[list[Cell]], keys: int) -> tuple[int, list[list[_Column]]]:
    """Return the type size and the blocks of columns of the first layout that fits, trying the fewest blocks first."""
    layouts = [(8, 64), (8, 44), (7, 44), (8, 28)]
    attempts = [(count, *layout) for count in range(1, len(head) + 1) for layout in layouts]
    attempts += [(len(head), 7, wrap) for wrap in (16, 8)]
    wrapped = {
        wrap: [_Column(name, [row[index] for row in rows], index < keys, wrap) for index, name in enumerate(head)]
        for wrap in {wrap for _, _, wrap in attempts}
    }
    for count, size, wrap in attempts:
        columns, step = wrapped[wrap], max(-(-(len(head) - keys) // count), 1)
        starts = range(keys, max(len(head), keys + 1), step)
        blocks = [columns[:keys] + columns[start : start + step] for start in starts]
        if all(_width(block, size) <= _TEXT_WIDTH for block in blocks):
            break
    return size, blocks


def _alignment(block: list[_Column]) -> str:
    return "@{}" + "".join(column.alignment for column in block) + "@{}"


def _stacked(lines: list[str], alignment: str, anchor: str, is_bold: bool = False) -> str:
    text = r"\\".join(escape(line.replace(" ± ", "±")) for line in lines)
    if len(lines) > 1:
        text = rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"
    # \textbf would be wider than the other rows, and the digits would not line up.
    return rf"{{\fontseries{{b}}\selectfont {text}}}" if is_bold else text


def _head_lines(block: list[_Column]) -> list[str]:
    lines = [r"\toprule"]
    if any(column.shared_name for column in block):
        names, rules, start = [], "", 1
        for name, columns in groupby(block, lambda column: column.shared_name):
            span = len(list(columns))
            names.append(rf"\multicolumn{{{span}}}{{c}}{{{escape(name)}}}")
            if name:
                rules += rf"\cmidrule(l){{{start}-{start + span - 1}}}"
            start += span
        lines += [" & ".join(names) + r" \\", rules]
    return [*lines, " & ".join(_stacked(column.name, column.alignment, "b") for column in block) + r" \\", r"\midrule"]


def _body_lines(block: list[_Column], groups: list[str]) -> list[str]:
    lines: list[str] = []
    for index, group in enumerate(groups):
        if group and (index == 0 or group != groups[index - 1]):
            if index:
                lines.append(r"\midrule")
            subheading = _stacked(textwrap.wrap(group, 44), "l", "t")
            lines.append(rf"\multicolumn{{{len(block)}}}{{@{{}}l}}{{\itshape {subheading}}} \\*")
        cells = ((column.alignment, *column.cells[index]) for column in block)
        lines.append(" & ".join(_stacked(text, alignment, "t", is_bold) for alignment, text, is_bold in cells) + r" \\")
    return [*lines, r"\bottomrule"]
