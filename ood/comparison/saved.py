"""The chosen model with its preprocessing, as an MLflow model whose files are JSON, arrays and the boosters' own."""

from __future__ import annotations

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from ood._moved import stored_name
from ood.core import Categorical, ConfigError, DataError, Gaussian, OodError, Prediction
from ood.core.files import read_record, write_record
from ood.core.model import MODEL_FILES
from ood.core.ownership import RECORD, Output
from ood.harness.tracking.database import save_pyfunc
from ood.mixed import Prior, Response, Sites, Terms, posterior
from ood.models.mixed import MixedModel
from ood.models.tuned import Tuned
from ood.tables.cells import Cells
from ood.tables.delimited import fold
from ood.tables.options import Format
from ood.tables.schema import Schema, site_labels
from ood.tables.typed_files import frame_sheet
from ood.tables.values import label

if TYPE_CHECKING:
    import pandas as pd

TABLE_MODEL_FORMAT = 2
"""Format 1 kept no conventions but those that the user had stated."""
OUTSIDE = "outside_training"
MODEL_OUTPUT = Output(
    {
        "data/table/table.json": RECORD % b"method",
        f"data/table/fitted/{MODEL_FILES}": b"",
        "MLmodel": b"loader_module: ood",
        r"(conda|python_env)\.yaml": b"dependencies:",
        "requirements.txt": b"mlflow",
    },
    "data/table/table.json",
    prunes=True,
)
MODEL_NAMES = ("MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt", "data/table/table.json")
_LOADER = stored_name(f"{__name__}._load_pyfunc").rpartition(".")[0]


@dataclass(frozen=True)
class TableModel:
    model: Tuned
    schema: Schema
    method: str
    format: Format
    """How the training files were written."""
    site_variance: float | None = None
    """That of the sites' intercepts around a model that has none."""
    shifts: dict[str, np.ndarray] = field(default_factory=dict)
    """What ``adapt`` has found to add to such a model's linear predictor, by site."""

    def save(self, folder: Path) -> None:
        record: dict[str, Any] = {
            "method": self.method,
            "schema": self.schema.record(),
            "reading": self.format.settings(),
        }
        record |= {"site_variance": self.site_variance}
        with MODEL_OUTPUT.replacing(folder) as scratch, TemporaryDirectory() as temporary:
            data = Path(temporary, "table")
            self.model.save(data / "fitted")
            write_record(data / "table.json", TABLE_MODEL_FORMAT, record)
            save_pyfunc(scratch, _LOADER, data, self._needs(), *self._signature())

    def _signature(self) -> tuple[list[str], dict[str, str], dict[str, float]]:
        """The columns that come in, those that go out with their types, and the parameters with their defaults."""
        classes, names = self.schema.target.classes, [feature.name for feature in self.schema.features]
        outputs = dict.fromkeys([f"probability_{name}" for name in classes] or ["lower", "upper"], "double")
        outputs = {"prediction": "string" if classes else "double", **outputs, OUTSIDE: "string"}
        return [*names, *filter(None, [self.schema.environment, self.schema.exposure])], outputs, {"level": 0.9}

    def _needs(self) -> list[str]:
        """Not ood itself: its name on the package index is not ours."""
        own = [line for line in metadata.requires("ood") or () if ";" not in line]
        return [*own, *filter(None, [self.model.inner.package])]

    @classmethod
    def load(cls, folder: str | Path, trusted: bool = False) -> TableModel:
        """From ``DIR/model`` or ``DIR``. A class from outside ood is imported only if the model is ``trusted``."""
        places = [Path(folder, *inner) for inner in ((), ("data", "table"), ("model", "data", "table"))]
        if (data := next((place for place in places if (place / "table.json").is_file()), None)) is None:
            raise OodError(f"{folder} holds no model. Name the folder model/ that `ood compare` wrote.")
        record = read_record(data / "table.json", TABLE_MODEL_FORMAT)
        try:
            for path in () if trusted else data.rglob("model.json"):
                for name in [*_classes(json.loads(path.read_bytes())), *_family(record["schema"]["target"])]:
                    if not name.startswith("ood."):
                        raise OodError(
                            f"The model in {folder} would import {name}, which is not part of ood. If you trust it, "
                            "name the folder of that code with --config-dir."
                        )
            return cls(
                Tuned.load(data / "fitted", "cpu"),
                Schema.of(_with_conventions(record)),
                record["method"],
                Format(**record["reading"]),
                record.get("site_variance"),
            )
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise OodError(f"The model in {folder} is damaged ({error!r}). Restore it, or compare again.") from error

    def read(self, paths: Sequence[Path], **stated: Any) -> Cells:
        """New files. What the user does not state is as in training, and a file that shows otherwise is refused."""
        wanted = [feature.name for feature in self.schema.features]
        options = self._options(stated)
        try:
            cells = Cells(paths, wanted, options, self.schema.conventions)
            for name in wanted:
                cells.key(name)
        except DataError:
            if options.columns or not self.format.columns:
                raise
            unlabelled = [name for name in self.format.columns if fold(name) != fold(self.schema.target.name)]
            try:
                return self.read(paths, **stated | {"columns": self.format.columns})
            except DataError:
                return self.read(paths, **stated | {"columns": unlabelled})
        return cells

    def _options(self, stated: dict[str, Any]) -> Format:
        missing = [*self.format.missing, *stated.get("missing", ())]
        return Format.model_validate({"last_year": self.format.last_year} | stated | {"missing": missing})

    def sites(self, cells: Cells, site: str | None, notes: list[str]) -> np.ndarray:
        """Each row's site; empty if it is not known."""
        column = self.schema.environment
        if site is not None:
            return np.full(len(cells), label(site), object)
        if column is None or fold(column) in cells.names:
            return site_labels(cells, column and cells.key(column))[0]
        if isinstance(self.model.inner, MixedModel):
            notes.append(
                f"There is no column {column}, so each row is scored as from a new site of its own. If all are of one "
                "site, name it with --site: this model gains from that."
            )
        return np.full(len(cells), "", object)

    def adapt(self, labelled: Cells, others: Cells, site: str | None, notes: list[str]) -> None:
        """Learn the sites' intercepts from a few labelled rows. ``others`` adds to their context."""
        target = self.schema.target
        sites, theirs = self.sites(labelled, site, []), self.sites(others, site, [])
        y = target.read(labelled, labelled.key(target.name), wanted := (sites != "") & np.isin(sites, theirs))
        if not (used := wanted & ~np.isnan(y)).any():
            raise DataError(
                "No labelled row is from a site of the rows to score. Give both files the site column, or name their "
                "one site with --site."
            )
        inputs, y, sites = self.schema.inputs(labelled, [])[used], y[used], sites[used]
        if isinstance(self.model.inner, MixedModel) and self.schema.exposure is None:
            self.model.adapt(inputs, y, sites, (self.schema.inputs(others, []), theirs))
        else:
            self._recalibrate(
                self.model.predict_in(inputs, sites).shifted(self.schema.offset(labelled)[used]), y, sites
            )
        notes.append(f"Adapted to {len(set(sites)):,} site(s) from {used.sum():,} labelled rows.")

    def _recalibrate(self, prediction: Prediction, y: np.ndarray, sites: np.ndarray) -> None:
        """The posterior mean of an intercept per site. A model that has no variance for it gets a half's square."""
        task, (names, index) = self.schema.target.task, np.unique(sites, return_inverse=True)
        total = float(np.mean(prediction.variance)) if isinstance(prediction, Gaussian) else 1.0
        variance = total / 4 if self.site_variance is None else self.site_variance
        noise = max(total - variance, total / 4) ** 0.5 if task.family.is_gaussian else 1.0
        prior = Prior(zeros := np.zeros((len(names), task.outputs)), zeros + variance)
        terms, y = Terms(task.family.linear_predictor(prediction)), y.astype(int if task.classes else float)
        found = posterior(Response(task, noise), terms, y, Sites(index, len(names)), prior)
        self.shifts.update(zip(names, found.mean, strict=True))

    def distribution(self, cells: Cells, site: str | None, notes: list[str]) -> Prediction:
        inputs, sites = self.schema.inputs(cells, notes), self.sites(cells, site, notes)
        if isinstance(inner := self.model.inner, MixedModel) and (named := set(sites) - {""}):
            known = len(named.intersection(inner.sites))
            notes.append(f"Sites: {known:,} with an intercept of their own, and {len(named) - known:,} new.")
        shift = np.zeros((len(cells), self.schema.target.task.outputs)) + self.schema.offset(cells)
        for name, own in self.shifts.items():
            shift[sites == name] += own
        nameless = np.flatnonzero(sites == "")
        sites[nameless] = [f"\n{row}" for row in nameless]  # no label holds a line break
        found = self.model.predict_in(inputs, sites)
        return found.shifted(shift) if shift.any() else found

    def flagged(self, scores: pd.DataFrame, cells: Cells, site: str | None, notes: list[str]) -> pd.DataFrame:
        """With the features in which each row lies outside training, if the model has kept that."""
        sites = np.unique(self.sites(cells, site, []), return_inverse=True)[1]
        return scores.assign(**{OUTSIDE: self.schema.outside(cells, sites, notes)}) if self.schema.supports else scores

    def scores(self, prediction: Prediction, level: float = 0.9) -> pd.DataFrame:
        import pandas as pd

        classes = self.schema.target.classes
        if not isinstance(prediction, Categorical):
            lower, upper = prediction.interval(level)
            return pd.DataFrame({"prediction": prediction.point(), "lower": lower, "upper": upper})
        table = pd.DataFrame(prediction.probabilities, columns=[f"probability_{name}" for name in classes])
        table.insert(0, "prediction", np.array(classes, object)[prediction.point()])
        return table

    def predict(self, frame: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The scores of a data frame or of records with the training file's columns. MLflow calls this."""
        import pandas as pd

        if not 0 < (level := (params or {}).get("level", 0.9)) < 1:
            raise ConfigError(f"level={level} is not allowed. Give a number between 0 and 1.")
        frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame([frame] if _is_record(frame) else frame)
        cells, notes = Cells([frame_sheet(frame)], (), self._options({}), self.schema.conventions), list[str]()
        scores = self.flagged(self.scores(self.distribution(cells, None, notes), level), cells, None, notes)
        for note in (note for note in notes if note.startswith("warning: ") or "unseen value" in note):
            warnings.warn(note.removeprefix("warning: "), stacklevel=2)
        return scores.set_axis(frame.index)


def _is_record(given: Any) -> bool:
    return isinstance(given, dict) and not any(map(np.ndim, given.values()))


def _with_conventions(record: dict[str, Any]) -> dict[str, Any]:
    """The schema of a ``table.json`` in any format. Format 1 read a year of two digits as 1969 to 2068."""
    schema, reading = record["schema"], record["reading"]
    columns = {each["key"]: each["kind"] for each in schema["features"]} | {fold(schema["target"]["name"]): "number"}
    stated = {
        "number": {"styles": [reading["decimal"]] * bool(reading["decimal"]), "years": []},
        "date": {"styles": [reading["dates"]] * bool(reading["dates"]), "years": [1969, 2068]},
    }
    return {"conventions": {key: stated[kind] for key, kind in columns.items() if kind in stated}} | schema


def _classes(record: dict[str, Any]) -> list[str]:
    """What loading a ``model.json`` would import."""
    nodes = [record["settings"], record["settings"].get("base", {}), *record["settings"].get("candidates", [])]
    named = (node[key] for node in nodes for key in ("method", "backbone") if key in node)
    return [record["target"], *_family(record), *named]


def _family(record: dict[str, Any]) -> list[str]:
    return [kind] if "." in (kind := record["task"]["kind"]) else []


def _load_pyfunc(path: str) -> TableModel:
    """MLflow's entry point."""
    return TableModel.load(path)
