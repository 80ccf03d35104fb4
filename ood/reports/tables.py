"""One table as CSV, Markdown and LaTeX. Text in a cell stays text in each."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.core.tables import write_csv
from ood.reports.report import over_seeds

if TYPE_CHECKING:
    import pandas as pd

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # or one that starts a row is read as an argument of \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "\n": " "}
    | {"±": r"$\pm$", "×": r"$\times$", "α": r"$\alpha$", "σ": r"$\sigma$", "λ": r"$\lambda$"}
    | {"δ": r"$\delta$", "−": "$-$"}
    | {"β": r"$\beta$", "γ": r"$\gamma$", "Δ": r"$\Delta$", "φ": r"$\phi$", "≤": r"$\le$", "Ŷ": r"$\hat{Y}$"}
    | {"†": r"\dag{}", "\r": " "}
)


def mean_and_sd(mean: float, sd: float, digits: int = 3) -> str:
    """A cell such as ``0.284 ± 0.004``; without a spread for one seed, and ``missing`` for none."""
    if math.isnan(mean):
        return "missing"
    return f"{mean:.{digits}f}" + ("" if math.isnan(sd) else f" ± {sd:.{digits}f}")


def write_table(path: Path, title: str, notes: Sequence[str], shown: pd.DataFrame, numbers: pd.DataFrame) -> None:
    """Write ``shown`` as Markdown and LaTeX, and ``numbers`` as CSV."""
    write_csv(numbers.round(6).assign(notes=" ".join(notes)), path.with_suffix(".csv"))
    write_shown(path, title, notes, shown)


def write_shown(path: Path, title: str, notes: Sequence[str], shown: pd.DataFrame) -> None:
    """Write a table as Markdown and LaTeX."""
    rows = [[str(cell) for cell in row] for row in (shown.columns, *shown.to_numpy(dtype=object))]
    path.with_suffix(".md").write_text(_markdown(title, notes, rows), encoding="utf-8")
    path.with_suffix(".tex").write_text(_latex(title, notes, rows), encoding="utf-8")


def write_scores(
    path: Path,
    title: str,
    notes: Sequence[str],
    runs: pd.DataFrame,
    keys: list[str],
    scores: list[str],
    digits: int = 3,
) -> None:
    """Write each of the ``scores`` columns of ``runs`` over seeds, with a row per value of ``keys``."""
    import pandas as pd

    summaries = {score: over_seeds(runs.assign(value=runs[score]), keys) for score in scores}
    labels = summaries[scores[0]][keys]
    shown = labels.map(lambda value: "" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else value)
    for score, summary in summaries.items():
        shown[score] = [mean_and_sd(*pair, digits) for pair in zip(summary["mean"], summary["sd"], strict=True)]
    shown["seeds"] = summaries[scores[0]]["seeds"]
    numbers = pd.concat(summary.assign(score=score) for score, summary in summaries.items())
    write_table(path, title, ["Mean ± standard deviation over seeds.", *notes], shown, numbers)


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", text).replace("\n", " ")


def markdown_table(rows: list[list[str]]) -> list[str]:
    """The lines of a table whose first row is its head."""
    head, *body = ("| " + " | ".join(map(escape_markdown, row)) + " |" for row in rows)
    return [head, "|" + "---|" * len(rows[0]), *body]


def _markdown(title: str, notes: Sequence[str], rows: list[list[str]]) -> str:
    items = (f"- {escape_markdown(note)}" for note in notes)
    return "\n".join([f"# {escape_markdown(title)}", "", *markdown_table(rows), "", *items, ""])


def _latex(title: str, notes: Sequence[str], rows: list[list[str]]) -> str:
    head, *body = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in rows)
    caption = " ".join([f"{title}.", *notes]).translate(_LATEX)
    opening = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}",
    ]
    return "\n".join([*opening, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def setting_text(value: Any) -> str:
    """A setting's value, without a float's idle zeros."""
    return f"{value:g}" if isinstance(value, float) else str(value)
