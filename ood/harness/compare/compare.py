"""``ood compare``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from ood.core import ConfigError, OodError
from ood.core.benchmark import Provenance, TaskKind
from ood.core.errors import choices
from ood.core.files import write_record
from ood.core.losses import Loss, losses_of
from ood.core.progress import quiet, say
from ood.core.signals import uninterrupted
from ood.data.table.files import files_at
from ood.data.table.options import Format, Options
from ood.data.table.schema import Table, read_table
from ood.evaluation.sites.findings import findings
from ood.evaluation.sites.folds import Folds, Scored
from ood.harness.compare import arguments
from ood.harness.compare.crossing import Crossing
from ood.harness.compare.methods import Methods
from ood.harness.compare.saved import TableModel, check_replaceable
from ood.harness.compose import Composer
from ood.harness.output import check_writable, copy_files
from ood.harness.schema import checked_store
from ood.harness.tracking import Tracker
from ood.harness.versions import versions
from ood.reports.sites.page import FILES, write_report
from ood.reports.sites.wording import answer

COMPARISON_FORMAT = 1
_WRITTEN = (*FILES, "comparison.json")


def _parser() -> argparse.ArgumentParser:
    parser = arguments.parser_of("compare", "Find which model holds at a new site, and save it.")
    parser.add_argument("files", type=arguments.path, nargs="+", metavar="FILE", help="CSV, TSV, Parquet or xlsx")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="what to predict")
    parser.add_argument("--environment", metavar="COLUMN", help="the site; leave it out if each file is one")
    parser.add_argument("--out", type=arguments.path, required=True, metavar="DIR")
    parser.add_argument("--task", choices=get_args(TaskKind), help="inferred if left out")
    for name, value, text in (
        ("positive", "VALUE", "a value of the target that makes class 1; all others make class 0"),
        ("drop", "COLUMN", "leave this column out"),
        ("keep", "COLUMN", "use this column although it looks like an id"),
        ("categorical", "COLUMN", "this column's numbers are codes"),
    ):
        parser.add_argument(f"--{name}", action="extend", nargs="+", default=[], metavar=value, help=text)
    parser.add_argument("--metric", choices=get_args(Loss), help="to tune and rank by (nll for classes, else mse)")
    parser.add_argument("--folds", type=arguments.at_least(2), help="(a site each up to 6 sites, else 5)")
    parser.add_argument("--choose", metavar="METHOD", help="save this method in place of the best")
    parser.add_argument("--provenance", choices=get_args(Provenance), default="real", help="marks every output")
    arguments.add_effort(parser, trials=3)
    arguments.add_format(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    files, store = files_at(args.files), checked_store(args.store)
    check_writable("--store ", store)
    _check_out(args.out, files)
    roles = {
        name: getattr(args, name)
        for name in ("target", "environment", "task", "positive", "drop", "keep", "categorical")
    }
    table = read_table(files, Options(**roles, **arguments.format_of(args)))
    rows, allowed = table.rows, losses_of(table.rows.task)
    if (loss := args.metric or allowed[0]) not in allowed:
        raise ConfigError(f"--metric {loss} does not suit a {rows.task.kind} target. {choices(loss, allowed)}")
    folds = Folds.of(rows, args.seed, args.folds)
    with Composer.open(args.config_dir) as composer:
        methods = Methods.plan(composer, args.methods, rows, folds, loss, args.trials, args.seed, args.device)
    if args.choose and args.choose not in methods.models:
        raise ConfigError(
            f"--choose {args.choose} is not among the methods compared. {choices(args.choose, methods.models)}"
        )
    for line in [*table.notes, *(f"warning: {warning}" for warning in table.warnings), *_left_out(methods.left_out)]:
        say(line)
    tracker = Tracker(store, "compare")
    say(f"Comparing {len(methods.models)} methods on {len(folds)} folds of whole sites.")
    parts, failed = Crossing(rows, folds, store, args.jobs, args.force, composer.config_dir).run(methods.models)
    for name, error in failed.items():
        say(f"error: {name} failed: {error}")
    if not parts or args.choose in failed:
        raise OodError("There is no model to save. Name other methods with --methods or --choose.")

    scored = {name: Scored.joined(own, folds) for name, own in parts.items()}
    blind = [name for name in scored if not methods.models[name].candidate().needs_environments]
    shown = replace(rows, environment_names=table.sites)
    found = findings(shown, scored, loss, blind, table.schema.columns, args.seed, args.choose)
    say(f"Fitting {found['chosen']} to all sites.")
    with quiet():
        fitted = methods.models[found["chosen"]].fit(rows)
    found |= _setting(args, files, table, folds, methods, scored)
    found["left_out"] = _left_out(methods.left_out) + [f"{name} failed: {error}" for name, error in failed.items()]
    found["chosen_settings"] = fitted.inner.settings()
    _publish(args.out, found, TableModel(fitted, table.schema, found["chosen"], Format(**arguments.format_of(args))))

    params = roles | {
        name: found[name] for name in ("files", "metric", "trials", "seed", "folds", "chosen", "provenance")
    }
    names = ("new_site", "random_split", "worst", "sufficiency")
    scores = {f"{name}/{line['method']}": line[name] for line in found["ranking"] for name in names}
    print(*answer(found), f"\nReport: {args.out / 'report.html'}\nModel: {args.out / 'model'}", sep="\n")
    tracker.log_comparison(
        f"{table.schema.target.name} in {files[0].name}", args.out, [*_WRITTEN, "model"], params, scores
    )
    print(f"MLflow: experiment {tracker.name} in {tracker.place}")
    return int(bool(failed))


def _check_out(out: Path, files: Sequence[Path]) -> None:
    check_writable("--out ", out)
    check_replaceable(out / "model")
    for path in (out / name for name in _WRITTEN):
        if path.exists() and (any(map(path.samefile, files)) or not (out / "comparison.json").exists()):
            raise ConfigError(
                f"--out {out} would overwrite {path}, which is not an earlier result. Choose another folder."
            )


def _left_out(reasons: dict[str, str]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        alike.setdefault(reason, []).append(name)
    return [
        f"Not compared: {', '.join(names)}. The reason{' for each' * (len(names) > 1)}: {reason}."
        for reason, names in alike.items()
    ]


def _setting(
    args: argparse.Namespace, files: list[Path], table: Table, folds: Folds, methods: Methods, scored: dict[str, Scored]
) -> dict[str, Any]:
    """What was compared, and on what."""
    target = table.schema.target
    return {
        "files": [path.name for path in files],
        "target": target.name,
        "task": target.task.kind,
        "classes": target.classes,
        "metric": next(iter(methods.models.values())).loss,
        "folds": len(folds),
        **{name: getattr(args, name) for name in ("trials", "seed", "provenance")},
        "notes": table.notes,
        "warnings": table.warnings,
        "methods": {
            name: {
                "about": methods.about[name],
                "reads_context": methods.models[name].reads_context,
                "trials": len(methods.models[name].candidates),
                "seconds": each.seconds,
            }
            for name, each in scored.items()
        },
        "versions": versions(),
    }


def _publish(out: Path, found: dict[str, Any], model: TableModel) -> None:
    """An earlier result stays whole until the new one is."""
    with TemporaryDirectory() as temporary:
        write_report(found, Path(temporary))
        write_record(Path(temporary, "comparison.json"), COMPARISON_FORMAT, _plain(found))
        with uninterrupted():
            model.save(out / "model")
            copy_files(Path(temporary), out)


def _plain(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if value != value else value
