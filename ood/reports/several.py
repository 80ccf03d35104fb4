"""This report joins several reports on one experiment."""

from __future__ import annotations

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
                report.draw(results, Path(scratch))
                for path in Path(scratch).iterdir():
                    path.rename(folder / f"{name}_{path.name}")
