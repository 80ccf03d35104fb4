"""This report joins several reports on one experiment."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ood.reports.report import Report, Results


class Several(Report):
    """``main`` writes its files as usual. Each of ``others`` puts its name before those of its files."""

    main: Report
    others: dict[str, Report]

    def draw(self, results: Results, folder: Path) -> None:
        self.main.draw(results, folder)
        for name, report in self.others.items():
            with TemporaryDirectory(dir=folder) as scratch:
                report.draw(replace(results, title=f"{results.title}: the {name}"), Path(scratch))
                for path in Path(scratch).glob("*.tex"):  # a float names its picture
                    latex = path.read_text(encoding="utf-8")
                    path.write_text(latex.replace(f"{{{path.stem}.pdf}}", f"{{{name}_{path.stem}.pdf}}"), "utf-8")
                for path in Path(scratch).iterdir():
                    path.rename(folder / f"{name}_{path.name}")
