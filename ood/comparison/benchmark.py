"""``ood benchmark`` runs the site ensemble and its peers on public site tables and on the leaderboard's data."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ood.comparison.cross_validation import CrossValidation, Effort
from ood.comparison.folds import Scored
from ood.comparison.leaderboard import at_hand, places, pooled, report_folder
from ood.comparison.peers.autogluon import autogluon as run_autogluon
from ood.core import Categorical, ConfigError, DataError, Gaussian, MissingDataError, Prediction, Split
from ood.core.benchmark import Provenance
from ood.core.errors import choices
from ood.core.progress import say
from ood.core.scores import over_sites, row_losses
from ood.data import Locations
from ood.data.tabular.site_tables import MOST_ROWS, SiteTable
from ood.harness.config.compose import Composer, build_plain
from ood.harness.config.schema import check_writable
from ood.harness.experiments.results import unless_stronger
from ood.harness.output import put_report
from ood.harness.tracking.tracker import Tracker
from ood.reports.benchmark import OTHERS, TABLES, write_benchmark
from ood.reports.leaderboard import basis_of_lines
from ood.reports.rows import write_basis
from ood.tables.cells import Cells
from ood.tables.options import Format, Options
from ood.tables.schema import read_table

_METHODS = ("linear", "xgboost", "catboost", "site_ensemble")


def benchmark(
    data: Sequence[str] | None = None,
    data_dir: str | None = None,
    out: Path | None = None,
    autogluon: Path | None = None,
    **settings: Any,
) -> tuple[Path, list[str]]:
    """Run on the named data sets, by default all. Return the folder of the report, and what failed.

    ``autogluon`` is a Python that has AutoGluon. Without one, only its stored folds count. ``settings`` go to
    ``Effort``.
    """
    effort = Effort(**settings)
    custom = any(
        [data, effort.methods, effort.config_dir, effort.trials != 3, effort.seed, effort.typed("model.", "tuning.")]
    )
    check_writable("--out ", out or Path("results"))
    with Composer.open(effort.config_dir) as composer:
        tables, others = composer.listed("site_tables.yaml"), composer.listed("leaderboard.yaml")
        run = _BenchmarkRun(composer, effort)
        if unknown := set(data or ()) - {*tables, *others}:
            raise ConfigError(f"Unknown data set {min(unknown)}. {choices(min(unknown), [*tables, *others])}")
        locations = composer.resolve(places(effort, data_dir)).config.locations()
        # In an order that no result decides, so that the tables which AutoGluon has had time for are a fair sample.
        for name in sorted(
            tables.keys() & (data or tables), key=lambda name: hashlib.sha256(name.encode()).hexdigest()
        ):
            try:
                run.site_table(name, build_plain(SiteTable, tables[name], f"{name}."), locations, autogluon)
            except MissingDataError as error:
                if data:
                    raise
                say(f"Skipped {name}. {error}")
                run.absent.append(f"{name} was not at hand.")
        for name in (name for name in others if name in (data or others)):
            if splits := at_hand(composer, others[name], effort, data_dir, name, is_named=bool(data)):
                run.compare({"data": name, "group": OTHERS}, pooled(splits), splits.provenance, _METHODS)
            else:
                run.absent.append(f"{name} was not at hand.")
    if not run.lines:
        raise MissingDataError("No data set of the benchmark is at hand. Name your data folder with --data-dir.")
    holes = run.absent + run.failures
    basis = basis_of_lines(run.lines, bool(custom or holes))
    out = out or report_folder("benchmark", custom, bool(holes))
    out, notes = unless_stronger(out, basis), [f"Each tuned method tried {effort.trials} settings per fold.", *holes]
    with TemporaryDirectory() as temporary:
        write_benchmark(run.lines, notes, Path(temporary))
        write_basis(Path(temporary), basis, notes=notes, lines=run.lines)
        files = sorted(path.name for path in Path(temporary).iterdir())
        put_report(Path(temporary), out)
    scores = {
        f"{line['data']}/{line['method']}{'/context' if line['reads_context'] else ''}": line["loss"]
        for line in run.lines
    }
    Tracker(effort.store, "benchmark").log_comparison("benchmark", out, files, {"seed": effort.seed}, scores)
    return out, run.failures


@dataclass
class _BenchmarkRun:
    """This collects a line for each method on each data set."""

    composer: Composer
    effort: Effort
    lines: list[dict[str, Any]] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def site_table(self, name: str, entry: SiteTable, locations: Locations, python: Path | None) -> None:
        path, is_reference = entry.obtain(name, locations)
        task = "regression" if entry.positive is None else "binary"
        rows = read_table([path], Options(target="_target", environment="_site", drop=("_fold",), task=task)).rows
        folds = Cells([path], ["_fold"], Format()).numbers("_fold").astype(int)
        if len(folds) != len(rows):
            raise DataError(f"{path} has rows without a target or a site. Restore it.")
        provenance: Provenance = "subset" if len(rows) == MOST_ROWS else "real"
        facts = {"data": name, "group": TABLES, "reference": entry.reference if is_reference else None}
        self.compare(facts, rows, provenance, (*_METHODS, "gpboost"), folds)
        if peer := run_autogluon(path, folds, self.effort.store, python):
            means, seconds = peer
            shares = means.clip(1e-6, 1 - 1e-6)
            prediction = Categorical(np.log([1 - shares, shares]).T) if rows.task.classes else Gaussian(means, 1.0)
            about = {"method": "autogluon", "seconds": seconds, "reads_context": False}
            self._add(facts | about, rows, provenance, prediction)
            self.lines[-1]["coverage"] = None  # it gave no interval

    def compare(
        self,
        facts: dict[str, Any],
        rows: Split,
        provenance: Provenance,
        methods: Sequence[str],
        folds: np.ndarray | None = None,
    ) -> None:
        effort = replace(self.effort, methods=self.effort.methods or methods)
        validation = CrossValidation(self.composer, effort, rows, provenance, None, folds)
        say(f"{facts['data']}: {len(validation.models)} methods, {len(rows):,} rows.")
        parts, failed = validation.run(random_split=False)
        self.failures += [f"{name} failed on {facts['data']}: {problem}" for name, problem in failed.items()]
        for name, scored_folds in parts.items():
            scored, reads_context = Scored.joined(scored_folds, validation.folds), validation.models[name].reads_context
            about = facts | {"method": name, "seconds": scored.cpu_seconds}
            self._add(about | {"reads_context": reads_context}, rows, provenance, scored.new_site)
            if scored.with_context is not None:
                self._add(about | {"reads_context": True}, rows, provenance, scored.with_context)

    def _add(self, facts: dict[str, Any], rows: Split, provenance: Provenance, prediction: Prediction) -> None:
        metric, coverage = rows.task.family.losses[0], None
        if rows.task.family.is_gaussian:
            low, high = prediction.interval(0.9)
            coverage = float(np.mean((low <= rows.target) & (rows.target <= high)))
        loss = over_sites(row_losses(metric, prediction, rows.target), rows.environment)
        about = {"provenance": provenance, "rows": len(rows), "sites": len(rows.environments()), "metric": metric}
        self.lines.append({"reference": None} | facts | about | {"loss": loss, "coverage": coverage})
