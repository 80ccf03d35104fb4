"""This module writes the index of ``results/``: the papers' items in their order, then the further results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape as escape_html
from pathlib import Path
from urllib.parse import quote

from ood.reports.markdown import escape, read_rows, table_lines
from ood.reports.report import counted
from ood.reports.rows import basis_of, has_rows
from ood.reports.verdicts.claims import Paper
from ood.reports.verdicts.items import Exhibit, NumberedItem, find_items
from ood.reports.verdicts.page import Verdicts

MARK = "<!-- Written by ood; edits are lost. -->"
_OPENING = (
    "Each item is shown in its paper's form, with our controls and other readings folded below it. Its command makes "
    "it anew, and `PROFILE=quick` gives a reduced size. `make redraw` needs no data or training: it rebuilds this "
    "page, the [verdicts](claims.md) and each report from its `rows/`, and adds the PDF and LaTeX files, which are "
    "not committed. `make report` compiles them into one PDF."
)
_PROVENANCE = {
    "real": "real",
    "synthetic": "simulated",
    "subset": "a subset of the official data",
    "stand-in": "a stand-in for the paper's data",
}


@dataclass(frozen=True)
class Shelf:
    """This describes an experiment, and lists its reports in ``results/`` with the best first."""

    title: str
    command: str
    data: str
    """This names its data set. A drawing has none."""
    needs: str
    reports: Sequence[Path]


def index_page(papers: Sequence[Paper], shelves: Mapping[str, Shelf], verdicts: Verdicts) -> str:
    """Return the index as Markdown."""
    items = find_items(papers, lambda experiment: shelves[experiment].reports, verdicts)
    lines = [MARK, "", "# Results", "", _OPENING]
    for paper in papers:
        lines += ["", f"## {escape(paper.title)}", "", escape(paper.authors)]
        for item in items:
            if item.paper is paper:
                lines += _item_section(item, shelves)
    listed = {exhibit.experiment for item in items for exhibit in (*item.exhibits, *item.checks)}
    if further := [name for name in shelves if name not in listed]:
        lines += ["", "## Further results"]
    for name in further:
        lines += ["", f"### {escape(shelves[name].title)}"]
        lines += _exhibit(Exhibit.find(f"{name}/figure", lambda name: shelves[name].reports))
        lines += ["", *_experiment(shelves[name])]
    return "\n".join([*lines, ""])


def _item_section(item: NumberedItem, shelves: Mapping[str, Shelf]) -> list[str]:
    lines = ["", f"### {escape(item.name)}"]
    for exhibit in item.exhibits:
        lines += _exhibit(exhibit)
    lines += ["", f"- Command: `make {item.target}`. Time on one core: {escape(item.time)}."]
    for name in item.experiments:
        lines += _experiment(shelves[name])
    if item.verdicts:
        lines.append("- Verdicts:")
    for name, assessment in item.verdicts.items():
        lines.append(f"  - **{escape(assessment.verdict)}** (`{name}`): {escape(assessment.claim)}")
    others = dict.fromkeys(check.experiment for check in item.checks if check.experiment not in item.experiments)
    if others or any(check.path for check in item.checks):
        lines += ["", "<details><summary>Our checks</summary>"]
        for check in item.checks:
            lines += _exhibit(check)
        lines += ["", *(line for name in others for line in _experiment(shelves[name])), "", "</details>"]
    return lines


def _exhibit(exhibit: Exhibit) -> list[str]:
    """Return the picture or the table, and its caption."""
    if page := exhibit.file(".md"):
        shown = table_lines(read_rows(page.read_text(encoding="utf-8").splitlines()))
    elif picture := exhibit.file(".png"):
        shown = [f'<img src="{_address(picture)}" alt="{escape_html(exhibit.caption.partition(". ")[0])}">']
    else:
        return []
    return ["", *shown, "", escape(exhibit.caption)]


def _experiment(shelf: Shelf) -> list[str]:
    """Return a list entry with the experiment's command, the state of its runs and its files."""
    needs = f" It needs {escape(shelf.needs)}." if shelf.needs else ""
    if not shelf.reports:
        return [f"- `{shelf.command}`. **Missing:** it has not been run.{needs}"]
    best, *others = shelf.reports
    facts = [f"Data: {_provenance(shelf, best)}."]
    if shelf.data and basis_of(best).reduced:
        facts.append(f"**Reduced size:** the paper's size has not been run.{needs}")
    if shelf.data and not has_rows(best):
        facts.append("Its rows are not here, so `make redraw` leaves it as it is. The command adds them.")
    links = [_link("all files", _folder_address(best))]
    links += [_link(page.name, _address(page)) for page in sorted(best.glob("*.md"))]
    links += [_link(report.name, _folder_address(report)) for report in others]
    return [f"- `{shelf.command}`. {' '.join(facts)} See {', '.join(links)}."]


def _provenance(shelf: Shelf, report: Path) -> str:
    if not shelf.data:
        return "none; it is a drawing"
    basis = basis_of(report)
    parts = [shelf.data, " and ".join(_PROVENANCE[kind] for kind in basis.provenance or basis.sources) or "in full"]
    if basis.runs:
        parts.append(counted(basis.runs, "run"))
    return "; ".join(parts)


def _address(file: Path) -> str:
    return quote("/".join(file.parts[-3:]))


def _folder_address(report: Path) -> str:
    return quote(f"{report.parent.name}/{report.name}/")


def _link(text: str, address: str) -> str:
    return f"[{escape(text)}]({address})"
