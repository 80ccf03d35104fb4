"""The index of ``results/``: every table and figure of the papers, in their order, then the further results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ood.reports.rows import Basis, basis_of, has_rows
from ood.reports.tables import escape_markdown
from ood.reports.verdicts.claims import Item, Paper
from ood.reports.verdicts.page import Verdicts

MARK = "<!-- Written by ood; edits are lost. -->"
_PROVENANCE = {
    "real": "real",
    "synthetic": "simulated",
    "subset": "a subset of the official data",
    "stand-in": "a stand-in for the paper's data",
}


@dataclass(frozen=True)
class Shelf:
    """An experiment, and its reports in ``results/``, the best first."""

    title: str
    command: str
    data: str
    """The name of its data set; empty for a drawing."""
    needs: str
    reports: Sequence[Path]


def index_page(papers: Sequence[Paper], shelves: Mapping[str, Shelf], verdicts: Verdicts) -> str:
    lines = [MARK, "", "# Results", ""]
    lines.append(
        "`make redraw` rebuilds this page, the [verdicts](claims.md) and each report from its `rows/`, without data or "
        "training. An item's command makes it anew; `PROFILE=quick` gives a reduced size."
    )
    for paper in papers:
        lines += ["", f"## {escape_markdown(paper.title)}"]
        for item in paper.items:
            lines += _section(item, shelves[item.experiment], _judged(item, papers, verdicts))
    listed = {item.experiment for paper in papers for item in paper.items}
    if further := {name: shelf for name, shelf in shelves.items() if name not in listed}:
        lines += ["", "## Further results"]
    for name, shelf in further.items():
        item = Item(name=shelf.title, experiment=name)
        lines += _section(item, shelf, _judged(item, papers, verdicts))
    return "\n".join([*lines, ""])


def _judged(item: Item, papers: Sequence[Paper], verdicts: Verdicts) -> list[str]:
    return [
        f"  - **{escape_markdown(assessment.verdict)}** (claim {number}): {escape_markdown(claim.text)}"
        for paper in papers
        for number, (claim, assessment) in enumerate(zip(paper.claims, verdicts[paper.title], strict=True), 1)
        if claim.experiment == (item.judged_on or item.experiment)
    ]


def _section(item: Item, shelf: Shelf, judged: list[str]) -> list[str]:
    lines = ["", f"### {escape_markdown(item.name)}", ""]
    facts = [f"- Command: `{shelf.command}`"]
    needs = f" It needs {escape_markdown(shelf.needs)}." * bool(shelf.needs)
    if not shelf.reports:
        lines += [f"**Missing:** it has not been run.{needs}", ""]
    else:
        best, *others = shelf.reports
        basis = basis_of(best)
        if basis.reduced and shelf.data:
            lines += [f"**Reduced size:** the paper's size has not been run.{needs}", ""]
        if (best / item.picture).is_file():
            lines += [f'<img src="{_address(best / item.picture)}" width="720" alt="">', ""]
        files = [best / item.picture, (best / item.picture).with_suffix(".pdf"), *sorted(best.glob("*.md"))]
        facts.append(f"- Data: {_provenance(shelf, basis)}")
        facts.append("- Files: " + ", ".join(_link(path.name, _address(path)) for path in files if path.is_file()))
        if shelf.data and not has_rows(best):
            facts.append("- Its rows are not here, so `make redraw` leaves it as it is. The command adds them.")
        if others:
            facts.append("- Also: " + ", ".join(_link(o.name, quote(f"{o.parent.name}/{o.name}/")) for o in others))
    return [*lines, *facts, *(["- Verdicts:", *judged] if judged else ["- Verdict: no claim is judged on it."])]


def _provenance(shelf: Shelf, basis: Basis) -> str:
    if not shelf.data:
        return "none; it is a drawing"
    kinds = [_PROVENANCE[kind] for kind in basis.provenance or basis.sources] or ["in full"]
    return "; ".join([shelf.data, " and ".join(kinds), *[f"{basis.runs:,} runs"] * bool(basis.runs)])


def _address(file: Path) -> str:
    return quote("/".join(file.parts[-3:]))


def _link(text: str, address: str) -> str:
    return f"[{escape_markdown(text)}]({address})"
