"""A model can say, before any fit, which data it handles, what it needs and where it computes."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from pydantic import Field

from ood.core import device as devices
from ood.core.benchmark import DataInfo, InputKind, TaskKind
from ood.core.component import Component
from ood.core.errors import require
from ood.core.families import KINDS


class ModelSpec(Component):
    """This is the part of ``Model`` that planning uses. None of it reads a row or a fitted value."""

    tasks: ClassVar[tuple[TaskKind, ...]] = KINDS
    """The kinds of outcome that the model handles. The default also admits a user's own kind."""
    input_kinds: ClassVar[tuple[InputKind, ...]] = ("table", "images")
    row_extras: ClassVar[tuple[str, ...]] = ()
    """Which of a split's ``weights`` and ``offset`` the model reads.

    A model that reads weights can also be given an offset, unless the target is a class: ``fit`` folds the offset into
    the target and the weights.
    """
    needs_environments: ClassVar[bool] = False
    needs_every_class: ClassVar[bool] = True
    tunes_itself: ClassVar[bool] = False
    """Whether a fit holds out environments by itself, so tuning makes no trial and does not rescale its variance."""
    package: ClassVar[str | None] = None
    """The optional package that fitting imports."""

    seed: int = Field(default=0, ge=0, exclude=True)
    device: devices.Device = Field(default="auto", exclude=True)

    @property
    def is_linear(self) -> bool:
        """Whether the model fits only linear functions of ``embed``, and does not learn those features."""
        return False

    @property
    def reads_context(self) -> bool:
        """Whether a prediction may depend on the other rows of its environment. Tables mark such a model."""
        return False

    def changed(self, **settings: Any) -> Self:
        """Return an unfitted model with these settings in place of its own."""
        return type(self)(**self.settings() | settings, seed=self.seed, device=self.device)

    def for_trial(self, rows: int) -> Self:
        """Return the model as tuning fits it to so many rows: one that decides on ``val`` how long to train."""
        return self

    def identity(self) -> dict[str, str]:
        """Return what decides a fit beside the class, the settings and the seed. It enters the id of a run."""
        return {}

    def why_unsupported(self, data: DataInfo) -> str | None:
        """Return why this model cannot be fitted to such data, or None if it can."""
        if self.tasks != KINDS and data.task.kind not in self.tasks:
            kinds = " and ".join(filter(None, [", ".join(self.tasks[:-1]), self.tasks[-1]]))
            return f"it handles {kinds} targets, and this target is {data.task.kind}"
        if data.inputs not in self.input_kinds:
            return f"it takes {' or '.join(self.input_kinds)} as inputs, and these are {data.inputs}"
        if self.needs_environments and data.no_environments:
            return f"it needs at least two training environments, and {data.no_environments}"
        honoured = set(self.row_extras)
        if "weights" in honoured and not data.task.classes:
            honoured.add("offset")
        ignored = [name for name in data.extras if name not in honoured]
        return f"it would ignore the {ignored[0]} of these rows" if ignored else None

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        """Return ``unused_settings``, together with the settings that have no effect on such data."""
        return self.unused_settings()

    def check_installed(self) -> None:
        """Refuse if a package that fitting needs is absent. This does not import it."""
        if self.package:
            require(self.package)

    def obtain(self, download: bool = True) -> None:
        """Find or download what fitting reads beside the data, such as pretrained weights."""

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

    def _try_gpu(self) -> devices.Build | None:
        """Try the model's library on the GPU. Return None if the model computes on the CPU alone."""
        return None
