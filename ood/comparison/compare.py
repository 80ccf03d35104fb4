"""``ood.compare``: which method holds at a new site."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.comparison import drivers, own_estimators
from ood.comparison.cross_validation import CrossValidation, Effort
from ood.comparison.findings import findings
from ood.comparison.folds import Folds, Scored
from ood.comparison.held_out import plain, prediction_table, skill, sources_of
from ood.comparison.page.report import FILES, Reported, ranking_table, write_report
from ood.comparison.page.wording import answer
from ood.comparison.saved import MODEL_NAMES, TableModel
from ood.core import ConfigError, DataError, Model, OodError, Prediction, Split
from ood.core.benchmark import Provenance
from ood.core.errors import choices
from ood.core.files import write_record
from ood.core.ownership import check_replaceable, replacing
from ood.core.progress import say
from ood.harness.config.compose import Composer
from ood.harness.output import check_writable
from ood.harness.runs.versions import versions
from ood.harness.tracking.tracker import Tracker
from ood.models.ensemble.model import SiteEnsemble
from ood.models.mixed import MixedModel
from ood.models.references import Constant
from ood.models.wrapper import Prepared
from ood.tables.delimited import fold
from ood.tables.options import Format, Options, Study
from ood.tables.schema import Table, read_table
from ood.tables.study import ROLES

if TYPE_CHECKING:
    import pandas as pd

COMPARISON_FORMAT = 1
_EARLY = 0.7
_WRITTEN = (*FILES, "comparison.json")


@dataclass
class Comparison(Reported):
    """What ``compare`` found.

    Attributes
    ----------
    ranking : pandas.DataFrame
        The methods from the best down, with the columns of ``ranking.csv``.
    findings : dict
        Everything that the report says, as in ``comparison.json``.
    model : TableModel
        The chosen method, fitted to all sites.
    sites, pooled, predictions : pandas.DataFrame
        The chosen method's measures by site and over sites, and its held-out predictions, as in the CSV files.
    failed : dict
        The error of each method that failed.
    """

    findings: dict[str, Any] = field(repr=False)
    model: TableModel = field(repr=False)
    failed: dict[str, str]
    options: Options = field(repr=False)
    files: list[Path]
    store: Path
    predictions: pd.DataFrame = field(repr=False)

    def __str__(self) -> str:
        return "\n".join(answer(self.findings))

    @property
    def ranking(self) -> pd.DataFrame:
        return ranking_table(self.findings)

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """For each row, the ``prediction``, and each class's probability or the ends of a 90% interval."""
        return self.model.predict(frame)

    def save(self, out: str | Path, log_rows: bool = False) -> None:
        """Write the report, its tables and the model into a folder, and log them to MLflow.

        An earlier result there stays whole until the new one is. ``predictions.csv`` has a row per patient, and goes
        to MLflow only with ``log_rows``.
        """
        out, found = Path(out).expanduser(), self.findings
        check_out(out, self.files)
        with replacing(out, prune="model") as scratch:
            write_report(found, self.predictions, scratch)
            write_record(scratch / "comparison.json", COMPARISON_FORMAT, plain(found))
            self.model.save(scratch / "model")
        params = {name: value for name, value in self.options.settings().items() if name not in Format.model_fields}
        params |= {name: found[name] for name in ("files", "metric", "trials", "seed", "folds", "chosen", "provenance")}
        names = ("new_site", "random_split", "worst", "sufficiency")
        scores = {f"{name}/{line['method']}": line[name] for line in found["ranking"] for name in names}
        tracker = Tracker(self.store, "compare")
        logged = [name for name in (*_WRITTEN, "model") if log_rows or name != "predictions.csv"]
        tracker.log_comparison(f"{found['target']} in {found['files'][0]}", out, logged, params, scores)
        say(f"MLflow: experiment {tracker.name} in {tracker.place}")


def compare(
    data: pd.DataFrame | str | Path | Sequence[str | Path],
    target: str,
    environment: str | None = None,
    *,
    metric: str | None = None,
    folds: int | None = None,
    choose: str | None = None,
    estimators: Mapping[str, Any] | None = None,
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
    metric : {"nll", "auroc", "brier", "error", "mse", "mae", "deviance"}, optional
        To tune and rank by: nll for classes, deviance for counts, else mse.
    folds : int, optional
        By default a site each up to 6 sites, else 5.
    choose : str, optional
        The method to fit. By default the site ensemble, unless another is clearly better.
    estimators : dict, optional
        scikit-learn estimators by name, to rank beside the methods. Each gets the frame's features as they are.
    weight, exposure, time, person : str, optional
        The columns of the study's design.
    provenance : {"real", "subset", "synthetic", "stand-in"}
        Marks every output.
    methods : list of str, optional
        By default constant, linear, glmm, xgboost and site_ensemble. ``"all"`` adds the others.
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
    options, estimators = Study(target=target, environment=environment, **settings), estimators or {}
    sources, files = sources_of(data)
    if estimators and files:
        raise ConfigError(
            "Your estimators take the columns as pandas has them. Give a data frame in place of the path."
        )
    table = read_table(sources, options)
    with Composer.open(effort.config_dir) as composer:
        validation = CrossValidation(composer, effort, table.rows, provenance, metric, folds, _latest(table))
        for name, estimator in estimators.items():
            if name in composer.methods:
                raise ConfigError(f"{name} is the name of a method. Give your estimator another.")
            validation.left_out |= {name: why} if (why := own_estimators.why_left_out(estimator, table.rows)) else {}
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
        for name in (name for name in estimators if name not in validation.left_out):
            frame = _features_as_given(data, options)[table.used]
            scored[name] = own_estimators.cross_validated(estimators[name], frame, table.rows, validation.folds)
        blind = [name for name in parts if not _sees_sites(models[name].candidate())]
        loss, tested = next(iter(models.values())).loss, validation.folds.tested
        shown = replace(table.rows, environment_names=table.sites)[tested]
        found = findings(shown, scored, loss, blind, table.schema.columns, effort.seed, choose, estimators)
        say(f"Fitting {found['chosen']} to all sites.")
        fitted, held_out = validation.fit(found["chosen"]), scored[found["chosen"]].new_site
        features = table.schema.features
        found["glmm"] = drivers.coefficients(validation.fit("glmm"), features) if "glmm" in parts else None
        fold_models = validation.fold_models(found["chosen"])
    found["importance"] = drivers.importance(table.rows, features, fold_models, validation.folds, effort.seed)
    leading = [line["feature"] for line in found["importance"]] or [feature.name for feature in features]
    found |= skill(shown, held_out, _constant(table.rows, validation.folds))
    found |= {
        "effects": drivers.effect_curves(table.rows, features, leading, fitted, effort.seed),
        "described": drivers.described(shown, features, leading),
        "exposure": table.schema.exposure,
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
                "about": composer.methods[name].about if name in models else "Your own estimator.",
                "reads_context": name in models and models[name].reads_context,
                "trials": len(models[name].candidates) if name in models else 1,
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
    model = TableModel(fitted, table.schema, found["chosen"], reading, found["intercepts"]["sd"] ** 2)
    predictions = prediction_table(table, tested, validation.folds.by_site, model.scores(held_out))
    return Comparison(found, model, failed, options, files, effort.store, predictions)


def _latest(table: Table) -> np.ndarray | None:
    """Which rows are after the time by which 70% were seen."""
    if table.time is None:
        return None
    if not np.ptp(table.time):
        raise DataError("All rows have the same time. Leave --time out, or name another column.")
    late = table.time > min(np.quantile(table.time, _EARLY), table.time[table.time < table.time.max()].max())
    table.notes.append(
        f"Each held-out site is tested on its part of the latest {late.sum():,} rows, by models of earlier ones."
    )
    return np.asarray(late)


def _features_as_given(frame: Any, options: Study) -> pd.DataFrame:
    others = [options.target_column, options.environment, *options.drop, *(getattr(options, role) for role in ROLES)]
    return frame.loc[:, [fold(str(name)) not in map(fold, filter(None, others)) for name in frame.columns]]


def _constant(rows: Split, folds: Folds) -> Prediction:
    """What ignoring the features predicts for each tested row."""
    rows, parts = replace(rows, inputs=rows.inputs[:, :1], categorical=()), []
    for train, test in map(folds.split, range(len(folds))):
        parts.append(
            Scored(Prepared.around(Constant(), rows[train]).fit(rows[train]).predict_split(rows[test]), None, 0)
        )
    return Scored.joined(parts, folds).new_site


def check_out(out: Path, files: Sequence[Path]) -> None:
    """Refuse a folder in which saving would fail, or would overwrite something else than a result."""
    check_writable("--out ", out)
    for path in (out / name for name in _WRITTEN):
        if path.exists() and any(map(path.samefile, files)):
            raise ConfigError(f"--out {out} would overwrite {path}, which is the table to read. Choose another folder.")
    check_replaceable(out, [*_WRITTEN, *(f"model/{name}" for name in MODEL_NAMES)])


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
