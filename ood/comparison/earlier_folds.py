"""Reading ``folds/`` of a store, where the first release kept the folds of comparisons. Nothing writes there."""

from __future__ import annotations

import json
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from ood.comparison.folds import Folds, Scored
from ood.core import Model, Prediction
from ood.data.dataset import digest
from ood.harness.config.compose import build
from ood.harness.config.schema import Method
from ood.harness.runs.identity import fingerprint, short_hash
from ood.harness.runs.jobs import Job
from ood.models.neural.model import NeuralModel
from ood.models.tuned import Tuned

FOLD_FORMAT = 1
_LATER = {"backbone_settings", "optimizer", "momentum", "schedule", "schedule_warmup", "augment"}
_LATER |= {"environment_rows", "steps_per_epoch", "divergence_factor"}
"""The settings that a network did not have in that release."""


def earlier_fold(job: Job, method: Method, folds: Folds) -> Scored | None:
    """The result of this job, if that release has computed it."""
    model, folder, asked = job.model, job.config.store / "folds", job.evaluator.settings()
    assert isinstance(model, Tuned) and job.source
    if job.config.force or not folder.is_dir() or "kept" in model.identity():  # it ignored a candidate's epochs
        return None
    plain = build(Model, job.config.model, "model")
    later = _LATER - plain.model_dump(exclude_defaults=True).keys() if isinstance(plain, NeuralModel) else set()
    base = {name: value for name, value in plain.settings().items() if name not in later}
    earlier = model.changed(base=base | method.base | model.base)
    own = {key: value for key, value in fingerprint(earlier).items() if key != "identity"}
    data = job.source.checksum, digest(folds.by_site, folds.random), asked["random_split"], asked["trials"]
    name = short_hash(
        data, [own, fingerprint(earlier.candidate()), model.seed], job.dataset.settings()["fold"], length=24
    )
    with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), np.load(folder / f"{name}.npz") as saved:
        record = json.loads(str(saved["record"]))
        roles: dict[str, dict[str, np.ndarray]] = {}
        for key in saved.keys() - {"record"}:
            role, _, parameter = key.partition("/")
            roles.setdefault(role, {"distribution": record["distribution"]})[parameter] = saved[key]
        found = {role: Prediction.of(arrays) for role, arrays in roles.items()}
        if record["format"] == FOLD_FORMAT:
            return Scored(found["new_site"], found.get("random"), record["seconds"], record["trials"])
    return None
