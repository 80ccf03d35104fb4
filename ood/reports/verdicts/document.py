"""This module compiles one PDF of both papers' items, with their verdicts and our checks."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from ood.core import OodError
from ood.core.files import atomic_file
from ood.reports.latex import paragraph
from ood.reports.style import COLUMN_WIDTH
from ood.reports.verdicts.items import Exhibit, NumberedItem
from ood.reports.verdicts.page import margin_sentences
from ood.reports.verdicts.rule import MARGINS, RULE, WIDENING

PREAMBLE = r"""\documentclass{article}
\usepackage[letterpaper,textwidth=5.5in,textheight=9in]{geometry}
\usepackage{booktabs,caption,float,graphicx,longtable}
\usepackage[hidelinks]{hyperref}
\captionsetup{font=footnotesize,labelformat=empty,skip=4pt}
\floatplacement{figure}{H}\floatplacement{table}{H}
\setcounter{secnumdepth}{0}\setcounter{tocdepth}{2}
\setlength{\parindent}{0pt}\setlength{\parskip}{4pt}\setlength{\intextsep}{6pt}\emergencystretch=3em
\renewcommand{\labelitemi}{$\bullet$}\raggedbottom
"""


def write_document(items: Sequence[NumberedItem], path: Path) -> list[str]:
    """Write the PDF, and return LaTeX's complaints about anything that overflows a line or a page."""
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        lines = [r"\title{Two papers, reproduced item by item}\author{}\date{}\maketitle\tableofcontents", *_rule()]
        for _, group in groupby(items, lambda item: item.paper.key):
            lines += _paper(list(group), scratch)
        overflows = compile_latex("\n".join(lines), scratch)
        with atomic_file(path) as target:
            shutil.copyfile(scratch / "document.pdf", target)
    return overflows


def compile_latex(body: str, folder: Path) -> list[str]:
    """Compile ``document.pdf`` in the folder at a text width of 5.5 inches, and return the warnings of overflow."""
    if not shutil.which("pdflatex"):
        raise OodError(
            "The report needs pdflatex, which is not installed. On Debian or Ubuntu, install texlive-latex-recommended."
        )
    (folder / "document.tex").write_text(f"{PREAMBLE}\\begin{{document}}\n{body}\n\\end{{document}}\n", "utf-8")
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "document.tex"]
    for _ in range(3):  # the table of contents and the widths of long tables settle in the third pass
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if run.returncode:
            error = re.search(r"^! .*(\n.*){0,4}", run.stdout, re.MULTILINE)
            raise OodError(f"pdflatex failed:\n{error[0] if error else run.stdout[-500:]}")
    return re.findall(r"^Overfull .*|^.*Float too large.*", run.stdout, re.MULTILINE)


def _prose(markdown: str) -> str:
    return re.sub(r"\{\*\}(.*?)\{\*\}", r"\\emph{\1}", paragraph(markdown)) + r"\par"


def _list(entries: Sequence[str]) -> list[str]:
    items = (rf"\item {entry}" for entry in entries)
    return (
        [r"\begin{itemize}\small\setlength{\itemsep}{4pt}\setlength{\parskip}{1pt}", *items, r"\end{itemize}"]
        if entries
        else []
    )


def _rule() -> list[str]:
    intro, *kinds = RULE
    heading = r"\clearpage\section{How a claim is judged}"
    return [heading, _prose(intro), *_list(list(map(_prose, kinds))), _prose(WIDENING), _prose(MARGINS)]


def _paper(items: list[NumberedItem], scratch: Path) -> list[str]:
    paper = items[0].paper
    counts = Counter(assessment.verdict for item in items for assessment in item.verdicts.values())
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    lines = [rf"\clearpage\section{{{paragraph(paper.title)}}}", _prose(f"The paper is by {paper.authors}.")]
    lines += [
        _prose(f"Of its {counts.total()} claims, we find {tally}."),
        *_list(list(map(_prose, margin_sentences(paper)))),
    ]
    for item in items:
        lines += _item(item, scratch)
    return lines


def _item(item: NumberedItem, scratch: Path) -> list[str]:
    first, *others = (_exhibit(exhibit, scratch) for exhibit in item.exhibits)
    if item.side_by_side:
        columns = (
            rf"\begin{{minipage}}[t]{{{COLUMN_WIDTH}in}}\vspace{{0pt}}{part}\end{{minipage}}"
            for part in (first, *others)
        )
        first, others = r"\par" + r"\hfill".join(columns), []
    facts = paragraph(f"Data: {item.data}. Time on one core: {item.time}.")
    heading = rf"\subsection{{{paragraph(item.name)}}}{{\footnotesize\texttt{{make {item.target}}}. {facts}\par}}"
    lines = [r"\par\bigskip", _together(heading + first, item.exhibits[0]), *others]
    if item.verdicts:
        lines.append(r"\subsubsection{Verdicts}")
    lines += _list(
        [
            rf"\textbf{{{paragraph(assessment.verdict.capitalize())}}} (\texttt{{{name}}}). "
            rf"{paragraph(assessment.claim)}\par\nopagebreak{{\footnotesize {paragraph(assessment.ours)}\par}}"
            for name, assessment in item.verdicts.items()
        ]
    )
    if checks := [check for check in item.checks if check.path]:
        first, *others = (_exhibit(check, scratch) for check in checks)
        heading = rf"\subsubsection{{Our checks of {paragraph(item.name.partition(':')[0])}}}"
        lines += [r"\par\medskip", _together(heading + first, checks[0]), *others]
    return lines


def _together(latex: str, exhibit: Exhibit) -> str:
    """Keep a heading on one page with its exhibit, unless that is a table that runs over pages."""
    source = exhibit.file(".tex")
    if source and r"\begin{longtable}" in source.read_text(encoding="utf-8"):
        return latex
    return rf"\begin{{minipage}}{{\linewidth}}{latex}\end{{minipage}}\par"


def _exhibit(exhibit: Exhibit, scratch: Path) -> str:
    """Copy the exhibit's LaTeX and picture into the scratch folder, and return the line that includes them."""
    if exhibit.path is None:
        return rf"\par\medskip\textit{{The experiment {paragraph(exhibit.experiment)} has not been run.}}\par"
    if not exhibit.file(".tex"):
        raise OodError(f"{exhibit.path.with_suffix('.tex')} is missing. Write it with: make redraw")
    folder = scratch / exhibit.experiment
    folder.mkdir(exist_ok=True)
    for file in exhibit.files:
        shutil.copyfile(file, folder / file.name)
    return rf"\graphicspath{{{{{folder.name}/}}}}\input{{{folder.name}/{exhibit.path.name}.tex}}"
