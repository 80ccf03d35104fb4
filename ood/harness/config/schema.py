"""The typed config outside data, model and evaluator, whose own classes type theirs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from ood.core import Component, ConfigError
from ood.core.device import Device
from ood.core.files import nearest_existing
from ood.core.scores import Loss
from ood.data import Locations
from ood.models.selection import Criterion
from ood.reports.selection_rules import RuleName


def checked_store(path: Path) -> Path:
    if re.search(r"\?|%[0-9a-fA-F]{2}", str(path := path.resolve())):
        raise ConfigError(f"MLflow would misread the ? or % in {path}; choose a store without them")
    return path


class Profile(Component):
    name: str = Field(pattern=r"^[\w-]+$")
    reduced: bool


class Selection(Component):
    """Tuning: of the runs that differ only in ``keys``, reports and claims see the one that is best on ``val``."""

    keys: list[str] = Field(min_length=1)
    metric: str


class Distribution(Component):
    """Of one setting in a random search: uniform in its ``log10`` or in itself, or a ``choice``."""

    log10: tuple[float, float] | None = None
    uniform: tuple[float, float] | None = None
    choice: list[Any] = Field(default_factory=list)
    default: Any = None
    """Its value in the first setting of a search. None: the model's own."""
    of_steps: bool = False
    """The values are shares of the training steps."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.log10, self.uniform, self.choice))) != 1:
            raise ValueError("give one of log10, uniform and choice")
        return self


class Search(Component):
    """An entry of ``search.yaml``: the settings that a method's search fixes, and those that it draws."""

    fixed: dict[str, Any] = Field(default_factory=dict)
    drawn: dict[str, Distribution] = Field(default_factory=dict)


class Protocol(Search):
    """DomainBed's protocol. ``fixed`` and ``drawn`` lie on top of the entry of each method that has their keys."""

    count: int = Field(20, ge=1, alias="settings")
    trials: int = Field(3, ge=1)
    rules: list[RuleName] = Field(default_factory=list)
    """Empty: all, but leave-one-domain-out only with 4 to 8 environments."""
    metric: str | None = None
    environments: list[Any] = Field(default_factory=list)
    """The names of all environments. Empty: the data is read to find them."""
    held_out: list[Any] = Field(default_factory=list)
    """Those to hold out in turn. Empty: all."""


class Experiment(Component):
    """A sweep and its report. Each method runs over the product of ``sweep`` and its profile's overrides.

    A diagram has no methods. ``needs`` says what the paper's size takes, for the claims and the index.
    ``pooled_rows`` keeps no single environment's scores in the report's rows, where nothing reads them.
    ``kept_scores`` names, as SPLIT/METRIC, the only scores that they keep.
    With a ``protocol``, each method runs on every held-out environment, trial and setting of that.
    """

    title: str
    needs: str = ""
    sweep: list[str] = Field(default_factory=list)
    profiles: dict[str, list[str]] = Field(default_factory=dict)
    methods: dict[str, list[str]] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    select: Selection | None = None
    protocol: Protocol | None = None
    pooled_rows: bool = False
    kept_scores: list[str] = Field(default_factory=list)
    report: dict[str, Any]


class Method(Component):
    """An entry of ``compare.yaml``."""

    about: str = ""
    model: str | None = None
    """The name of its YAML file, if that is not the entry's own."""
    optional: bool = False
    """It runs only when it is named."""
    by_default: bool = True
    """False: it runs when it is named, and with ``--methods all``."""
    criterion: Criterion = "loss"
    base: dict[str, Any] = Field(default_factory=dict, alias="settings")
    candidates: list[dict[str, Any]] = Field(default_factory=lambda: [dict[str, Any]()], min_length=1)


class Tuning(Method):
    """The keys that are set here replace those of the entry ``method``."""

    method: str | None = None
    trials: int = Field(3, ge=1)
    loss: Loss | None = None


class Config(Component):
    """The keys of ``conf/config.yaml``."""

    profile: Profile
    data: dict[str, Any]
    model: dict[str, Any]
    eval: dict[str, Any]
    experiment: dict[str, Any] | None = None
    seed: int = Field(ge=0)
    device: Device
    data_dir: Path | None
    store: Path
    out: Path | None
    stack: int = Field(64, ge=1)
    force: bool
    report_only: bool
    download: bool
    mirror: str | None
    tuning: Tuning = Tuning.model_construct()
    protocol: dict[str, Any] = Field(default_factory=dict)

    @field_validator("data_dir", "store", "out", mode="before")
    @classmethod
    def _absolute(cls, value: Any) -> Path | None:
        """Hydra reads ``out=2024`` as a number and leaves ``~`` alone."""
        if value is None or value == "":
            return None
        if isinstance(value, list | dict):
            raise ValueError("it should be one path")
        return Path(str(value)).expanduser().resolve()

    @field_validator("store", "out")
    @classmethod
    def _can_be_a_folder(cls, path: Path | None) -> Path | None:
        if path and not (nearest := nearest_existing(path)).is_dir():
            raise ValueError(f"{nearest} is a file; name a folder")
        return path

    @field_validator("store")
    @classmethod
    def _safe_in_a_database_url(cls, path: Path) -> Path:
        return checked_store(path)

    @field_validator("data_dir")
    @classmethod
    def _exists(cls, path: Path | None) -> Path | None:
        if path and not path.is_dir():
            raise ValueError(f"{path} is not a folder; correct data_dir or OOD_DATA_DIR, or unset it")
        return path

    def locations(self) -> Locations:
        """Return where the data is sought, and what may be done to get it."""
        may_download = self.download and not self.report_only
        return Locations(self.store / "data", self.data_dir, may_download, self.mirror, force=self.force)
