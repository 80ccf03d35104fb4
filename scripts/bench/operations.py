"""The pretend device counts what one training step asks of a GPU. The counts are the same on any machine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ood.core import Split, Task
from ood.models.neural.baselines import ERM
from ood.models.neural.ngmm import NGMM

from . import cases
from .pretend import per_step
from .timing import Ratio

BUDGET = {"CNN": 50, "MLP": 40, "GINE": 105, "three classes": 400, "a slope": 410}
"""Operations per step: ERM's for each backbone, and NGMM's with several effects. Each leaves room for a few more."""


def operations() -> Iterator[Ratio]:
    table = Split(*cases.grouped(24, 3), Task("binary"))
    small: dict[str, Any] = {"epochs": 1, "batch_size": 8}
    waits = []
    with TemporaryDirectory() as scratch:
        for name, train, settings in (
            ("CNN", cases.patches(24, Path(scratch)), cases.CNN | {"standardize_images": True}),
            ("MLP", table, {}),
            ("GINE", cases.molecules(160), cases.GINE),
        ):
            (erm, first), (ngmm, second) = (per_step(kind(**settings | small), train) for kind in (ERM, NGMM))
            waits += [first, second]
            yield Ratio(f"a binary step of the {name}: ERM / its budget", erm, BUDGET[name], "operations", at_most=1)
            yield Ratio(f"a binary step of the {name}: NGMM / ERM", ngmm, erm, "operations", at_most=3)
    classes = replace(table, target=np.arange(24) % 3, task=Task("multiclass", 3))
    for name, train, model in (("three classes", classes, NGMM(**small)), ("a slope", table, NGMM(**small, slopes=1))):
        count, waited = per_step(model, train)
        waits.append(waited)
        yield Ratio(f"a step of NGMM with {name} / its budget", count, BUDGET[name], "operations", at_most=1)
    yield Ratio("host waits / those kinds of step", sum(waits), len(waits), "", at_most=0)
