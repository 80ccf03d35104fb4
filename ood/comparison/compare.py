"""``ood.compare``: which method holds at a new site."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.comparison.cross_validation import CrossValidation, Effort
from ood.comparison.findings import findings
from ood.comparison.folds import Scored
from ood.comparison.page.report import FILES, ranking_table, write_report
from ood.comparison.page.wording import answer
from ood.comparison.saved import MODEL_NAMES, MODEL_OUTPUT, TableModel
from ood.core import ConfigError, Model, OodError
from ood.core.benchmark import Provenance
from ood.core.errors import choices
from ood.core.files import write_record
from ood.core.ownership import RECORD, Output
from ood.core.progress import say
from ood.core.signals import uninterrupted
from ood.harness.config.compose import Composer
from ood.harness.output import check_writable
from ood.harness.runs.versions import versions
from ood.harness.tracking.tracker import Tracker
from ood.models.ensemble.model import SiteEnsemble
from ood.models.mixed import MixedModel
from ood.tables.files import files_at
from ood.tables.options import Format, Options
from ood.tables.schema import read_table
from ood.tables.typed_files import frame_sheet

if TYPE_CHECKING:
    import pandas as pd

COMPARISON_FORMAT = 1
_WRITTEN = (*FILES, "comparison.json")
_OUTPUT = Output(
    {
        "comparison.json": RECORD % b"ranking",
        r"report\.html|ranking\.(md|tex)": b"at a new site",
        "ranking.csv": rb"\Arank,method,metric,",
        "sites.csv": rb"\Asite,rows,",
    },
    "comparison.json",
)


@dataclass
class Comparison:
    """What ``compare`` found.

    Attributes
    ----------
    ranking : pandas.DataFrame
        The methods from the best down, with the columns of ``ranking.csv``.
    findings : dict
        Everything that the report says, as in ``comparison.json``.
    model : TableModel
        The chosen method, fitted to all sites.
    failed : dict
        The error of each method that failed.
    """

    findings: dict[str, Any] = field(repr=False)
    model: TableModel = field(repr=False)
    failed: dict[str, str]
    options: Options = field(repr=False)
    files: list[Path]
    store: Path

    def __str__(self) -> str:
        return "\n".join(answer(self.findings))

    @property
    def ranking(self) -> pd.DataFrame:
        return ranking_table(self.findings)

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """For each row, the ``prediction``, and each class's probability or the ends of a 90% interval."""
        return self.model.predict(frame)

    def save(self, out: str | Path) -> None:
        """Write the report, its tables and the model into a folder, and log them to MLflow.

        An earlier result there stays whole until the new one is.
        """
        out, found = Path(out).expanduser(), self.findings
        check_out(out, self.files)
        out.mkdir(parents=True, exist_ok=True)
        with uninterrupted(), _OUTPUT.replacing(out) as scratch:
            write_report(found, scratch)
            write_record(scratch / "comparison.json", COMPARISON_FORMAT, _plain(found))
            self.model.save(out / "model")
        params = {name: value for name, value in self.options.settings().items() if name not in Format.model_fields}
        params |= {name: found[name] for name in ("files", "metric", "trials", "seed", "folds", "chosen", "provenance")}
        names = ("new_site", "random_split", "worst", "sufficiency")
        scores = {f"{name}/{line['method']}": line[name] for line in found["ranking"] for name in names}
        tracker = Tracker(self.store, "compare")
        tracker.log_comparison(f"{found['target']} in {found['files'][0]}", out, [*_WRITTEN, "model"], params, scores)
        say(f"MLflow: experiment {tracker.name} in {tracker.place}")


def compare(
    data: pd.DataFrame | str | Path | Sequence[str | Path],
    target: str,
    environment: str | None = None,
    *,
    metric: str | None = None,
    folds: int | None = None,
    choose: str | None = None,
    provenance: Provenance = "real",
    **settings: Any,
) -> Comparison:
    """Cross-validate methods on whole sites, and fit the best one to all of them.

    Each keyword is the flag of ``ood compare`` with that name. Finished fits are kept in the store, and reused.

    Parameters
    ----------
    data : pandas.DataFrame, path or list of paths
    target : str
        The column to predict.
    environment : str, optional
        The column of sites. Without it, each file is a site.
    metric : {"nll", "mse", "mae", "brier", "error"}, optional
        To tune and rank by: nll for classes, else mse.
    folds : int, optional
        By default a site each up to 6 sites, else 5.
    choose : str, optional
        The method to fit. By default the site ensemble, unless another is clearly better.
    provenance : {"real", "subset", "synthetic", "stand-in"}
        Marks every output.
    methods : list of str, optional
        By default constant, linear, xgboost and site_ensemble. ``"all"`` adds the other methods of ``compare.yaml``.
    trials : int, default 3
        The settings that each method tries per fold.
    overrides : list of str
        Hydra's, such as ``model.epochs=50`` or ``hydra/launcher=slurm``.
    seed, jobs, device, force, store, config_dir
        How and where the jobs run.
    task, positive, drop, keep, categorical, encode_text, columns, sheet, decimal, dates, last_year, missing
        How the table is read.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import numpy as np, pandas as pd, ood
    >>> dose, noise = np.random.default_rng(0).normal(size=(2, 120))
    >>> frame = pd.DataFrame({"clinic": np.arange(120) % 3, "dose": dose, "relapse": dose + noise > 0})
    >>> result = ood.compare(frame, target="relapse", environment="clinic", methods=["constant", "linear"])
    >>> result.ranking["method"].tolist()
    ['linear', 'constant']
    >>> result.predict(pd.DataFrame({"dose": [-2.0, 2.0]}))["prediction"].tolist()
    ['False', 'True']
    """
    effort = Effort(**{each.name: settings.pop(each.name) for each in fields(Effort) if each.name in settings})
    options = Options(target=target, environment=environment, **settings)
    is_frame = hasattr(data, "columns")
    files = (
        [] if is_frame else files_at(Path(p).expanduser() for p in ([data] if isinstance(data, str | Path) else data))
    )
    table = read_table([frame_sheet(data)] if is_frame else files, options)
    with Composer.open(effort.config_dir) as composer:
        validation = CrossValidation(composer, effort, table.rows, provenance, metric, folds)
        models, left_out = validation.models, _left_out(validation.left_out)
        if choose and choose not in models:
            raise ConfigError(f"--choose {choose} is not among the methods compared. {choices(choose, models)}")
        for line in [*table.notes, *(f"warning: {warning}" for warning in table.warnings), *left_out]:
            say(line)
        say(f"Comparing {len(models)} methods on {len(validation.folds)} folds of whole sites.")
        parts, failed = validation.run()
        for name, error in failed.items():
            say(f"error: {name} failed: {error}")
        if not parts or choose in failed:
            raise OodError("There is no model to save. Name other methods with --methods or --choose.")
        scored = {name: Scored.joined(own, validation.folds) for name, own in parts.items()}
        blind = [name for name in scored if not _sees_sites(models[name].candidate())]
        loss, shown = next(iter(models.values())).loss, replace(table.rows, environment_names=table.sites)
        found = findings(shown, scored, loss, blind, table.schema.columns, effort.seed, choose)
        say(f"Fitting {found['chosen']} to all sites.")
        fitted = validation.fit(found["chosen"])
    found |= {
        "files": [path.name for path in files] or ["a data frame"],
        "target": table.schema.target.name,
        "task": table.rows.task.kind,
        "classes": table.schema.target.classes,
        "metric": loss,
        "folds": len(validation.folds),
        "trials": effort.trials,
        "seed": effort.seed,
        "provenance": provenance,
        "notes": table.notes,
        "warnings": table.warnings,
        "methods": {
            name: {
                "about": composer.methods[name].about,
                "reads_context": models[name].reads_context,
                "trials": len(models[name].candidates),
                "seconds": each.seconds,
            }
            for name, each in scored.items()
        },
        "versions": versions(),
        "left_out": left_out + [f"{name} failed: {error}" for name, error in failed.items()],
        "chosen_settings": fitted.inner.settings(),
        "weights": fitted.inner.weights if isinstance(fitted.inner, SiteEnsemble) else {},
    }
    reading = Format(**{name: getattr(options, name) for name in Format.model_fields})
    model = TableModel(fitted, table.schema, found["chosen"], reading)
    return Comparison(found, model, failed, options, files, effort.store)


def check_out(out: Path, files: Sequence[Path]) -> None:
    """Refuse a folder in which saving would fail, or would overwrite something else than a result."""
    check_writable("--out ", out)
    for path in (out / name for name in _WRITTEN):
        if path.exists() and any(map(path.samefile, files)):
            raise ConfigError(f"--out {out} would overwrite {path}, which is the table to read. Choose another folder.")
    _OUTPUT.check(out, _WRITTEN)
    MODEL_OUTPUT.check(out / "model", MODEL_NAMES)


def _sees_sites(method: Model) -> bool:
    return method.needs_environments or isinstance(method, MixedModel)


def _left_out(reasons: dict[str, str]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        alike.setdefault(reason, []).append(name)
    return [
        f"Not compared: {', '.join(names)}. The reason{' for each' * (len(names) > 1)}: {reason}."
        for reason, names in alike.items()
    ]


def _plain(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if value != value else value
