"""The contract between a method and everything that uses it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr

from ood.core import device as devices
from ood.core.benchmark import DataInfo, InputKind, Split, Task, TaskKind
from ood.core.component import Component, locate
from ood.core.errors import ConfigError, DataError, OodError, first_line, require
from ood.core.families import KINDS
from ood.core.files import read_record, write_record
from ood.core.inputs import Images
from ood.core.ownership import replacing
from ood.core.prediction import Prediction

MODEL_FORMAT = 3
"""In format 1, a booster's trees were always in the target's own unit. Up to 2, they were in the features' too."""
MODEL_FILES = r"(chosen/)?(model\.json|(arrays|network)\.npz|booster\.(ubj|cbm)|backbone/\w+\.(json|safetensors))"


class Model(Component):
    """A method with its preprocessing. Subclasses write ``_fit`` and ``_predict``.

    Fitted values kept in ``self.arrays`` are saved and loaded; anything else needs ``_save`` and ``_load``.

    Parameters
    ----------
    seed : int, default 0
    device : {"auto", "cpu", "cuda"}, default "auto"
    **settings
        The subclass's annotated fields.

    Examples
    --------
    >>> from ood.core import Gaussian
    >>> class Median(Model):
    ...     def _fit(self, train, val):
    ...         self.arrays["median"] = np.median(train.target)
    ...     def _predict(self, inputs):
    ...         return Gaussian(np.full(len(inputs), self.arrays["median"]), 1.0)
    >>> Median().fit(Split(np.eye(3), [1, 2, 9], [0, 0, 1], Task("regression"))).predict(np.eye(3)).point()
    array([2., 2., 2.])
    """

    tasks: ClassVar[tuple[TaskKind, ...]] = KINDS
    """Left as it is, any kind of outcome."""
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("table", "images")
    row_extras: ClassVar[tuple[str, ...]] = ()
    """Which of a split's ``weights`` and ``offset`` the model reads. The first serves for both, but with classes."""
    needs_environments: ClassVar[bool] = False
    needs_every_class: ClassVar[bool] = True
    tunes_itself: ClassVar[bool] = False
    """Whether a fit holds out environments by itself, and so needs no trial and no rescaled variance."""
    package: ClassVar[str | None] = None
    """The optional package that fitting imports."""

    seed: int = Field(default=0, ge=0, exclude=True)
    device: devices.Device = Field(default="auto", exclude=True)

    _task: Task | None = None
    _checkpoint: Path | None = None
    _memo: Path | None = None
    _row_shape: tuple[int, ...] = ()
    _arrays: dict[str, np.ndarray] = PrivateAttr(default_factory=dict)
    _curves: dict[str, list[float]] = PrivateAttr(default_factory=dict)
    _summary: dict[str, float] = PrivateAttr(default_factory=dict)

    @property
    def task(self) -> Task:
        if self._task is None:
            raise OodError(f"This {type(self).__name__} is not fitted. Call fit first.")
        return self._task

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Fitted values by name."""
        return self._arrays

    @property
    def curves(self) -> dict[str, list[float]]:
        """Learning curves, with one value per epoch or tree."""
        return self._curves

    @property
    def summary(self) -> dict[str, float]:
        """Single numbers worth logging, such as a fitted σ."""
        return self._summary

    @property
    def is_linear(self) -> bool:
        """Whether the model can only fit linear functions of ``embed``, whose features it does not learn."""
        return False

    @property
    def rounds(self) -> int:
        """How many rounds a fitted ensemble has; 0 for a model that is not built in stages."""
        return 0

    @property
    def reads_context(self) -> bool:
        """Whether a prediction may depend on the other rows of its environment, which tables must then say."""
        return False

    def check_installed(self) -> None:
        """Refuse, without importing it, if something that fitting needs is absent."""
        if self.package:
            require(self.package)

    def obtain(self, download: bool = True) -> None:
        """Find or download what fitting reads beside the data, such as pretrained weights."""

    def identity(self) -> dict[str, str]:
        """What decides a fit beside the class, the settings and the seed. It enters the name of a run."""
        return {}

    def with_checkpoint(self, path: str | Path, memo: str | Path | None = None) -> Self:
        """A copy that saves its progress to ``path``, or to names that begin with its stem, and goes on from there.

        A search keeps its trials in the folder ``memo``, which several models may share.
        """
        copy = self.model_copy()
        copy._checkpoint, copy._memo = Path(path), None if memo is None else Path(memo)
        return copy

    def changed(self, **settings: Any) -> Self:
        """An unfitted model with these settings in place of its own."""
        return type(self)(**self.settings() | settings, seed=self.seed, device=self.device)

    def for_trial(self, rows: int) -> Self:
        """The model as tuning fits it, for a training set of so many rows: it decides on ``val`` how long to train."""
        return self

    def settled(self, growth: float = 1.0) -> Self:
        """An unfitted model that trains as long as this fit chose to, on ``growth`` times its rows, without ``val``."""
        return self.changed()

    def why_unsupported(self, data: DataInfo) -> str | None:
        """Why this model cannot be fitted to such data, or None."""
        if self.tasks != KINDS and data.task.kind not in self.tasks:
            kinds = " and ".join(filter(None, [", ".join(self.tasks[:-1]), self.tasks[-1]]))
            return f"it handles {kinds} targets, and this target is {data.task.kind}"
        if data.inputs not in self.input_kinds:
            return f"it takes {' or '.join(self.input_kinds)} as inputs, and these are {data.inputs}"
        if self.needs_environments and data.no_environments:
            return f"it needs at least two training environments, and {data.no_environments}"
        honoured = {*self.row_extras, *["offset"] * ("weights" in self.row_extras and not data.task.classes)}
        return next((f"it would ignore the {name} of these rows" for name in data.extras if name not in honoured), None)

    def _as_read(self, rows: Split) -> Split:
        rows = rows.without_truth().with_unit_weights()
        return rows if "offset" in self.row_extras else rows.without_offset()

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        """Like ``unused_settings``, with the settings that such data makes idle."""
        return self.unused_settings()

    def resolve_device(self) -> str:
        """Return where this model computes, ``cpu`` or ``cuda``. Refuse if it cannot have the GPU that it should."""
        return devices.choose(self.device, self._try_gpu)

    def check_device(self) -> str:
        """Return ``resolve_device()``, and refuse also if the settings cannot be trained there."""
        return self.resolve_device()

    def gpu_problem(self) -> str | None:
        """Return why this model cannot have a GPU here, and the fix; or None if it can, or has no use for one."""
        problem = devices.gpu_problem(self._try_gpu)
        return None if problem is None else str(problem)

    @property
    def device_used(self) -> str:
        """Return the device that did the work of the last fit, ``cpu`` or ``cuda``."""
        return self.resolve_device()

    def fit(self, train: Split, val: Split | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        train : Split
        val : Split, optional
            Rows for learning curves and model selection.

        Returns
        -------
        self
        """
        self._begin(train, val)
        try:
            self._fit(self._as_read(train), None if val is None else self._as_read(val))
        except BaseException:
            self._task = None
            raise
        return self

    def stack_key(self) -> Hashable | None:
        """Models with one key may be given to ``fit_together``. None: this one is fitted alone."""
        return None

    def why_alone(self) -> str | None:
        """For a model of a kind that can have a ``stack_key``, why this one has none."""
        return None

    @classmethod
    def fit_together(
        cls, models: Sequence[Self], splits: Sequence[tuple[Split, Split | None]], checkpoint: Path | None = None
    ) -> list[Self | Exception | None]:
        """Fit as many of the models as can share their work, each on its own ``train`` and ``val``.

        For each model this gives itself, fitted; or the error that it met; or None if it is left to ``fit``.
        """
        return [None] * len(models)

    def _begin(self, train: Split, val: Split | None) -> None:
        self.check_installed()
        lone = "" if len(train.environments()) > 1 else "these rows have one"
        info = DataInfo(train.task, train.input_kind, lone, val is not None, extras=tuple(train.extras()))
        if reason := self.why_unsupported(info):
            raise ConfigError(f"{type(self).__name__} cannot be fitted: {reason}.")
        if train.task.classes and self.needs_every_class:
            absent = np.setdiff1d(np.arange(train.task.classes), train.target)
            if absent.size:
                raise DataError(f"Class {absent[0]} has no training rows. Add some, or drop the class.")
        self._task, self._row_shape = train.task, tuple(getattr(train.inputs, "shape", ())[1:])
        self._arrays, self._curves, self._summary = {}, {}, {}

    def predict(self, inputs: Any) -> Prediction:
        """Predict in an environment never seen.

        Parameters
        ----------
        inputs : array, Images or Graphs
            As in training.

        Returns
        -------
        Prediction
            A distribution for each row.
        """
        return self._predict(self._checked(inputs))

    def predict_in(self, inputs: Any, environment: Any, new: bool = False) -> Prediction:
        """Like ``predict``, given the name of each row's environment, which only a mixed model has a use for.

        With ``new``, no environment counts as one that the model has seen, whatever its name.
        """
        return self.predict(inputs)

    def predict_split(self, split: Split, new: bool = False) -> Prediction:
        """``predict_in`` on a split's inputs and environments, with its offset. Its labels are not read."""
        found = self.predict_in(split.inputs, np.array(split.environment_names)[split.environment], new)
        return found if split.offset is None else found.shifted(split.offset[:, None])

    def predict_staged(self, inputs: Any, rounds: Sequence[int]) -> list[Prediction]:
        """The prediction after each of these numbers of rounds, from the one fit. A variance stays the final one."""
        inputs = self._checked(inputs)
        if not self.rounds:
            raise ConfigError(f"{type(self).__name__} is not built in rounds. Use a booster.")
        if wrong := [count for count in rounds if not 0 <= count <= self.rounds]:
            raise ConfigError(f"There is no round {wrong[0]}. Ask for 0 to {self.rounds}.")
        return [self._predict_after(inputs, int(count)) for count in rounds]

    def embed(self, inputs: Any) -> np.ndarray:
        """The model's representation of each row: leaf indices, or the last hidden layer."""
        return self._embed(self._checked(inputs))

    def save(self, folder: str | Path) -> None:
        """Write settings, preprocessing and fitted values to a folder, without pickle. It replaces an earlier model."""
        folder = Path(folder).resolve()
        if folder.exists() and any(folder.iterdir()) and not (folder / "model.json").exists():
            raise OodError(f"{folder} holds other files. Save the model to a new or empty folder.")
        record = {
            "target": self.target(),
            "settings": self.settings(),
            "seed": self.seed,
            "task": asdict(self.task),
            "row_shape": self._row_shape,
            "summary": self._summary,
            "curves": self._curves,
        }
        with replacing(folder, prune=".") as scratch:
            write_record(scratch / "model.json", MODEL_FORMAT, record)
            arrays: dict[str, Any] = self._arrays
            np.savez(scratch / "arrays.npz", **arrays)
            self._save(scratch)

    @classmethod
    def load(cls, folder: str | Path, device: devices.Device = "auto") -> Self:
        """Read what ``save`` wrote. ``Model.load`` opens a model of any class."""
        folder = Path(folder)
        record = read_record(folder / "model.json", MODEL_FORMAT)
        if lacking := {"target", "settings", "seed", "task", "row_shape", "summary", "curves"} - record.keys():
            raise OodError(f"The model in {folder} is damaged (model.json has no {min(lacking)}). Restore or refit it.")
        model = locate(record["target"], cls)(**record["settings"], seed=record["seed"], device=device)
        model.check_installed()
        model._task, model._row_shape = Task(**record["task"]), tuple(record["row_shape"])
        model._summary, model._curves = record["summary"], record["curves"]
        try:
            with np.load(folder / "arrays.npz") as arrays:
                model._arrays = dict(arrays)
            model._load(folder)
        except Exception as error:
            cause = first_line(error)
            raise OodError(f"The model in {folder} is damaged ({cause}). Restore or refit it.") from error
        return model

    def _checked(self, inputs: Any) -> Any:
        if self.task and self._row_shape:
            inputs = inputs if isinstance(inputs, Images) else np.asarray(inputs)
            if inputs.shape[1:] != self._row_shape:
                raise DataError(
                    f"The model was fitted on rows of shape {self._row_shape}, and these have shape "
                    f"{inputs.shape[1:]}. Give it the same features."
                )
        return inputs

    @abstractmethod
    def _fit(self, train: Split, val: Split | None) -> None: ...

    @abstractmethod
    def _predict(self, inputs: Any) -> Prediction: ...

    def _distribution(self, outputs: np.ndarray) -> Prediction:
        """The prediction at this linear predictor. A Gaussian has the fitted ``variance``."""
        return self.task.family.predict(outputs, self.arrays.get("variance"))

    def _predict_after(self, inputs: Any, rounds: int) -> Prediction:
        """For a model with ``rounds``."""
        raise NotImplementedError

    def _embed(self, inputs: Any) -> np.ndarray:
        return self._predict(inputs).point()[:, None]

    def _save(self, folder: Path) -> None:
        """Write what ``self.arrays`` does not hold."""

    def _load(self, folder: Path) -> None:
        """Restore what ``_save`` wrote."""

    def _try_gpu(self) -> devices.Build | None:
        """Try the model's library on the GPU. Return None if the model computes on the CPU alone."""
        return None
