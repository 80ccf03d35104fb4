"""``ood leaderboard`` compares methods by NLL on every real data set at hand, as ``ood compare`` does on one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ood.comparison.cross_validation import CrossValidation, Effort
from ood.comparison.folds import Scored
from ood.comparison.standings import foresight, standings
from ood.core import Benchmark, ConfigError, MissingDataError, Split
from ood.core.errors import MissingPackageError, choices
from ood.core.progress import say
from ood.harness.config.compose import Composer
from ood.harness.config.overrides import protect_path
from ood.harness.config.schema import check_writable
from ood.harness.experiments.results import unless_stronger
from ood.harness.output import put_report
from ood.harness.runs.jobs import plan, prepare_data
from ood.harness.tracking.tracker import Tracker
from ood.reports.leaderboard import BASELINE, basis_of_lines, write_leaderboard, write_rows

_TRIALS = 4
_LEFT_OUT = ("glmm", "site_ensemble", "site_ensemble_context", "gpboost")


def leaderboard(
    data: Sequence[str] | None = None, data_dir: str | None = None, out: Path | None = None, **settings: Any
) -> tuple[Path, list[str]]:
    """Compare on the named data sets, by default all at hand. ``settings`` are the fields of ``Effort``.

    Return the folder of the report, and what failed.
    """
    settings.setdefault("trials", _TRIALS)
    effort, board = Effort(**settings), Board()
    custom = any([data, effort.methods, effort.config_dir, effort.trials != _TRIALS, effort.seed])
    custom |= bool(effort.typed("model.", "tuning."))
    check_writable("--out ", out or Path("results"))
    with Composer.open(effort.config_dir) as composer:
        listed = composer.listed("leaderboard.yaml")
        if unknown := set(data or ()) - set(listed):
            raise ConfigError(f"Unknown data set {min(unknown)}. {choices(min(unknown), listed)}")
        effort.methods = effort.methods or [name for name in composer.listed("compare.yaml") if name not in _LEFT_OUT]
        tracker = Tracker(effort.store, "leaderboard")
        for title in data or listed:
            if benchmark := at_hand(composer, listed[title], effort, data_dir, title, is_named=bool(data)):
                board.add(title, benchmark, composer, effort)
            else:
                board.absent.append(f"{title} was not at hand.")
    if not board.lines:
        raise MissingDataError("No data set of the leaderboard is at hand. Name your data folder with --data-dir.")

    holes = board.absent + board.failures
    out = out or report_folder("leaderboard", custom, bool(holes))
    basis = basis_of_lines(board.lines, bool(custom or holes))
    out = unless_stronger(out, basis)
    with TemporaryDirectory() as temporary:
        notes = [f"Each method tried up to {effort.trials} settings per fold.", *holes]
        write_leaderboard(board.lines, board.criteria, notes, Path(temporary))
        write_rows(board.lines, board.criteria, notes, basis, Path(temporary))
        files = sorted(path.name for path in Path(temporary).iterdir())
        put_report(Path(temporary), out)
    scores = {f"{line['data']}/{line['method']}": line["nll"] for line in board.lines}
    tracker.log_comparison("leaderboard", out, files, {"trials": effort.trials, "seed": effort.seed}, scores)
    return out, board.failures


def report_folder(command: str, is_custom: bool, is_incomplete: bool) -> Path:
    """Return the folder for a run's report, whose name keeps a partial run apart from the full one."""
    marks = [mark for mark, applies in (("custom", is_custom), ("incomplete", is_incomplete)) if applies]
    return Path("results", command, "-".join(["full", *marks]))


def at_hand(
    composer: Composer, overrides: Sequence[str], effort: Effort, data_dir: str | None, title: str, is_named: bool
) -> Benchmark | None:
    """Return the data set of these overrides, or None if it cannot be had and the user has not named it."""
    try:
        prepare_data([job := plan(composer, [*overrides, "model=constant", *places(effort, data_dir)])])
    except (MissingDataError, MissingPackageError) as error:
        if is_named:
            raise
        say(f"Skipped {title}. {error}")
        return None
    assert job.source is not None
    return job.dataset.build(job.source, effort.seed)


def places(effort: Effort, data_dir: str | None) -> list[str]:
    return list(map(protect_path, [f"store={effort.store}", *([f"data_dir={data_dir}"] if data_dir else [])]))


@dataclass
class Board:
    """This collects a line for each method, and for each criterion of selection, on each data set."""

    lines: list[dict[str, Any]] = field(default_factory=list)
    criteria: list[dict[str, Any]] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, title: str, benchmark: Benchmark, composer: Composer, effort: Effort) -> None:
        validation = CrossValidation(composer, effort, rows := pooled(benchmark), benchmark.provenance, "nll")
        if any(model.can_use_context for model in validation.models.values()) and not effort.typed("model.context"):
            # The leaderboard measures methods as they were proposed, and marks those that read a context.
            effort = replace(effort, overrides=[*effort.overrides, "model.context=true"])
            validation = CrossValidation(composer, effort, rows, benchmark.provenance, "nll")
        models, folds, sites = validation.models, validation.folds, len(rows.environment_names)
        say(f"{title}: {len(models)} methods, {len(rows):,} rows, {sites:,} sites.")
        parts, failed = validation.run(random_split=False, trials=True)
        for name, problem in failed.items():
            self.failures.append(f"{name} failed on {title}: {problem}")
            say(f"error: {self.failures[-1]}")
        facts = {"data": title, "provenance": benchmark.provenance, "rows": len(rows), "sites": sites}
        scored = {name: Scored.joined(scored_folds, folds) for name, scored_folds in parts.items()}
        for line in standings(rows, scored, BASELINE):
            self.lines.append(facts | line | {"reads_context": models[line["method"]].reads_context})
        # A constant would flatter the loss as a criterion, and the other criteria's trials hold out other sites.
        pool = [parts[name] for name in parts if name != "constant" and models[name].criterion == "loss"]
        self.criteria += [facts | line for line in foresight(pool)]


def pooled(benchmark: Benchmark) -> Split:
    """Return the rows of all splits as one."""
    splits = benchmark.splits.values()
    if benchmark["train"].input_kind != "table":
        raise ConfigError("The leaderboard takes tables. For molecules, set data.fingerprint.")
    sites = np.concatenate([np.array(split.environment_names)[split.environment] for split in splits])
    inputs, target = (np.concatenate([getattr(split, name) for split in splits]) for name in ("inputs", "target"))
    return Split(inputs, target, sites, benchmark.task, categorical=benchmark["train"].categorical)
