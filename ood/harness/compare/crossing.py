"""Running every method on every fold, over the cores. The store keeps each result, so a stopped command resumes."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ood.core import Categorical, Gaussian, OodError, Poisson, Split
from ood.core.files import atomic_file
from ood.core.progress import progress, quiet
from ood.core.signals import raise_if_stopped
from ood.data.dataset import digest
from ood.data.table.dataset import checksum_of
from ood.evaluation.sites.folds import Folds, Scored, score_fold
from ood.harness.compose import add_import_path
from ood.harness.identity import fingerprint, short_hash
from ood.models.tuned import Tuned

FOLD_FORMAT = 1
_DISTRIBUTIONS = {kind.__name__: kind for kind in (Categorical, Gaussian, Poisson)}


@dataclass(frozen=True)
class Crossing:
    rows: Split
    folds: Folds
    store: Path
    jobs: int = 1
    force: bool = False
    config_dir: Path | None = None
    contrast: bool = True
    study: bool = False

    def run(self, models: Mapping[str, Tuned]) -> tuple[dict[str, list[Scored]], dict[str, str]]:
        """Each method's folds, and the error of each method that failed on one."""
        from joblib import Parallel, delayed, parallel_config

        data = checksum_of(self.rows), digest(self.folds.by_site, self.folds.random), self.contrast, self.study
        paths = {
            (name, fold): self.store / "folds" / f"{short_hash(data, _identity(model), fold, length=24)}.npz"
            for fold in range(len(self.folds))
            for name, model in models.items()
        }
        found = {cell: None if self.force else _read(path) for cell, path in paths.items()}
        pending, failed = [cell for cell, scored in found.items() if scored is None], {}
        # Starting a worker takes longer than all the fits of a method that needs no heavy package.
        jobs = self.jobs if any(models[name].candidate().package for name, _ in pending) else 1
        tasks = (delayed(self._score)(name, models[name], fold, paths[name, fold], jobs > 1) for name, fold in pending)
        with parallel_config("loky", inner_max_num_threads=1), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A worker stopped")  # it is replaced when its memory has grown
            results = Parallel(jobs, return_as="generator_unordered", batch_size=1, mmap_mode="c")(tasks)
            for name, fold, result in progress(results, "folds", total=len(pending)):
                if isinstance(result, str):
                    failed[name] = result
                else:
                    found[name, fold] = result
        folds = range(len(self.folds))
        return {name: [s for f in folds if (s := found[name, f])] for name in models if name not in failed}, failed

    def _score(self, name: str, model: Tuned, fold: int, path: Path, in_worker: bool) -> tuple[str, int, Scored | str]:
        from threadpoolctl import threadpool_limits

        if self.config_dir:
            add_import_path(self.config_dir)
        try:
            with quiet(), threadpool_limits(1 if in_worker else None):
                scored = score_fold(model, self.rows, self.folds, fold, self.contrast, self.study)
        except Exception as error:
            raise_if_stopped()
            if os.environ.get("HYDRA_FULL_ERROR") == "1":
                raise
            return name, fold, str(error) if isinstance(error, OodError) else f"{type(error).__name__}: {error}"
        _write(path, scored)
        return name, fold, scored


def _identity(model: Tuned) -> list[Any]:
    return [fingerprint(model), fingerprint(model.candidate()), model.seed]


def _write(path: Path, scored: Scored) -> None:
    record = {"format": FOLD_FORMAT, "distribution": type(scored.new_site).__name__}
    arrays: dict[str, Any] = {"record": json.dumps(record | {"seconds": scored.seconds, "trials": scored.trials})}
    for role, prediction in (("new_site", scored.new_site), ("random", scored.random)):
        arrays |= {} if prediction is None else {f"{role}/{name}": array for name, array in prediction.arrays().items()}
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def _read(path: Path) -> Scored | None:
    """None if it is absent, damaged or of another format: it is then computed again."""
    with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile), path.open("rb") as file, np.load(file) as saved:
        record = json.loads(str(saved["record"]))
        if record["format"] == FOLD_FORMAT:
            kind = _DISTRIBUTIONS[record["distribution"]]
            new_site, random = (
                {key.partition("/")[2]: saved[key] for key in saved if key.startswith(f"{role}/")}
                for role in ("new_site", "random")
            )
            trials = list(map(tuple, record["trials"]))
            return Scored(kind(**new_site), kind(**random) if random else None, record["seconds"], trials)
    return None
