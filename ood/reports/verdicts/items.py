"""This module finds each numbered item of the papers in ``results/``: its files, caption, numbers and verdicts."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ood.core.tables import read_csv
from ood.reports.latex import Cell
from ood.reports.markdown import read_table_page
from ood.reports.tables import write_shown
from ood.reports.verdicts.claims import Headline, Item, Paper
from ood.reports.verdicts.page import Assessment, Verdicts

Reports = Callable[[str], Sequence[Path]]
"""Such a function returns the folders of an experiment's reports, with the most evidence first."""

_SUFFIXES = (".png", ".md", ".pdf", ".tex", ".txt", ".csv")


@dataclass(frozen=True)
class Exhibit:
    """An exhibit is one figure or table of an experiment."""

    experiment: str
    path: Path | None
    """This is the path of its files without their suffix. It is None if the experiment has not been run."""

    @classmethod
    def find(cls, name: str, reports: Reports) -> Exhibit:
        """Return EXPERIMENT/FILE from the best report that has it."""
        experiment, _, stem = name.partition("/")
        exhibits = (cls(experiment, report / stem) for report in reports(experiment))
        return next((exhibit for exhibit in exhibits if exhibit.files), cls(experiment, None))

    def file(self, suffix: str) -> Path | None:
        """Return its file with this suffix, if there is one."""
        return self.path.with_suffix(suffix) if self.path and self.path.with_suffix(suffix).is_file() else None

    @property
    def files(self) -> list[Path]:
        return [file for suffix in _SUFFIXES if (file := self.file(suffix))]

    @property
    def caption(self) -> str:
        if page := self.file(".md"):
            title, notes, _ = read_table_page(page.read_text(encoding="utf-8"))
            return " ".join([f"{title}.", *notes])
        text = self.file(".txt")
        return " ".join(text.read_text(encoding="utf-8").splitlines()) if text else ""


@dataclass(frozen=True)
class NumberedItem:
    """This is a paper's item as it stands in ``results/``."""

    name: str
    """An example is "Figure 3: Risk in the tradeoff simulation"."""
    paper: Paper
    target: str
    """``make`` with this target runs ``experiments``."""
    experiments: list[str]
    data: str
    time: str
    exhibits: list[Exhibit]
    """These show the item in the paper's form."""
    side_by_side: bool
    checks: list[Exhibit]
    headline: dict[str, float]
    """The names hold only characters that MLflow allows in a metric's name."""
    verdicts: dict[str, Assessment]
    """This maps the id of each of the item's claims to its assessment."""

    @property
    def files(self) -> list[Path]:
        """Return the files of the paper's form, each exhibit's PNG or Markdown first. An item not yet run has none."""
        return [file for exhibit in self.exhibits for file in exhibit.files]

    @property
    def caption(self) -> str:
        return " ".join(exhibit.caption for exhibit in self.exhibits if exhibit.path)


def find_items(papers: Sequence[Paper], reports: Reports, verdicts: Verdicts) -> list[NumberedItem]:
    """Return every item of the papers in their order, whether or not it has been run."""
    return [
        NumberedItem(
            item.name,
            paper,
            paper.make_target(item),
            item.experiments,
            item.data,
            item.time,
            [Exhibit.find(name, reports) for name in item.shows],
            item.side_by_side,
            [Exhibit.find(name, reports) for name in item.checks],
            {name: value for headline in item.headline for name, value in _numbers(headline, reports).items()},
            _verdicts(paper, item, verdicts),
        )
        for paper in papers
        for item in paper.items
    ]


def _verdicts(paper: Paper, item: Item, verdicts: Verdicts) -> dict[str, Assessment]:
    by_text = {assessment.claim: assessment for assessment in verdicts.get(paper.title, [])}
    claims = (claim for claim in paper.claims if claim.item == item.number and claim.text in by_text)
    return {claim.id: by_text[claim.text] for claim in claims}


def _numbers(headline: Headline, reports: Reports) -> dict[str, float]:
    if not (file := Exhibit.find(headline.table, reports).file(".csv")):
        return {}
    wanted = {column: values if isinstance(values, list) else [values] for column, values in headline.where.items()}
    numeric = [column for column, values in wanted.items() if type(values[0]) in (int, float)]
    table = read_csv(file, numeric=["mean", *numeric]).dropna(subset="mean")
    for column, values in wanted.items():
        table = table[table[column].isin(values if column in numeric else list(map(str, values)))]
    numbers = {}
    for _, row in table.iterrows():
        name = headline.name
        for column, value in row.items():
            name = name.replace(f"{{{column}}}", str(value))
        numbers[re.sub(r"[^\w ./-]", "", name).strip()] = float(row["mean"])
    return numbers


def join_tables(papers: Sequence[Paper], reports: Reports) -> None:
    """Write each table that a paper draws from several experiments, for each profile in which all of them have run."""
    for item in (item for paper in papers for item in paper.items if item.joins):
        for profile in ("paper", "quick"):
            folders = {
                heading: report
                for heading, experiment in item.joins.items()
                for report in reversed(reports(experiment))  # the best comes last, and stays
                if report.name.startswith(profile) and (report / "table.md").is_file()
            }
            if len(folders) == len(item.joins):
                _join(item, folders)


def _join(item: Item, folders: dict[str, Path]) -> None:
    import pandas as pd

    cells: dict[tuple[str, str], dict[tuple[str, str], Cell]] = {}
    notes = {}
    for heading, folder in folders.items():
        _, notes[heading], (head, *rows) = read_table_page((folder / "table.md").read_text(encoding="utf-8"))
        method = ""
        for row in rows:
            scores = dict(zip(map(str, head), row, strict=True))
            method = str(scores.pop("method")) or method  # a published row follows ours, and has no name
            source = str(scores.pop("source", "ours"))
            keys = {("", "method"): method if source == "ours" else "", ("", "source"): source}
            cells.setdefault((method, source), dict(keys)).update({(heading, k): v for k, v in scores.items()})
    shared = [note for note in next(iter(notes.values())) if all(note in others for others in notes.values())]
    apart = [f"{heading}: " + " ".join(note for note in notes[heading] if note not in shared) for heading in notes]
    apart = [note for note in apart if not note.endswith(": ")]
    path = next(iter(folders.values())) / item.shows[0].partition("/")[2]
    shown = pd.DataFrame(list(cells.values())).fillna("")
    write_shown(path, item.name.partition(": ")[2], [*shared, *apart], shown, keys=2)
