"""Run folders: the record of every finished run. ``docs/configuration.md`` gives the layout."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from ood.core import Benchmark, Model, OodError, Prediction
from ood.core.files import atomic_folder, read_record, write_record
from ood.core.tables import read_csv, write_csv
from ood.evaluation import COLUMNS
from ood.evaluation.evaluator import Arrays, Finding, Note
from ood.harness.runs.identity import same_settings
from ood.harness.runs.jobs import Job

if TYPE_CHECKING:
    import pandas as pd

RUN_FORMAT = 1


def by_setup(folder: Path, setup_id: str) -> list[Path]:
    """The entries of a store's folder that belong to runs of one setup, on any data."""
    return (
        _listing(folder, folder.stat().st_mtime_ns, int(time.monotonic())).get(setup_id, []) if folder.is_dir() else []
    )


@lru_cache(maxsize=4)
def _listing(folder: Path, modified: int, second: int) -> dict[str, list[Path]]:
    """Read again when the folder changes, and each second, since some file systems keep no finer times."""
    entries: dict[str, list[Path]] = {}
    for path in folder.iterdir():
        entries.setdefault(path.name.partition("-")[0], []).append(path)
    return entries


@dataclass(frozen=True)
class RunFolder:
    """A fit, and one evaluator's scores of it. Each appears whole or not at all."""

    path: Path
    score_id: str

    @classmethod
    def of(cls, job: Job) -> RunFolder:
        """The job's folder. Without its data there is no checksum, and the newest such run stands for it.

        A run on the official data then comes before any on a part of it.
        """
        runs = job.config.store / "runs"
        if job.source is not None:
            return cls(runs / job.run_id, job.score_id)
        found = sorted(by_setup(runs, job.setup_id), key=lambda path: path.stat().st_mtime)
        if len(found) > 1:
            found.sort(key=lambda path: (path / "run.json").is_file() and cls(path, "").is_on_official_data())
        return cls(found[-1] if found else runs / job.setup_id, job.score_id)

    @property
    def key(self) -> str:
        return f"{self.path.name}/{self.score_id}"

    @property
    def scores(self) -> Path:
        return self.path / "scores" / self.score_id

    def is_fitted(self, job: Job) -> bool:
        if not ((self.path / "run.json").is_file() and (self.path / "model" / "model.json").is_file()):
            return False
        stored = self.record()["config"]
        return same_settings(stored["data"], job.dataset) and same_settings(stored["model"], job.model)

    def is_finished(self, job: Job) -> bool:
        if not (self.is_fitted(job) and all((self.scores / name).is_file() for name in ("eval.json", "metrics.csv"))):
            return False
        return same_settings(self.evaluation()["config"], job.evaluator)

    def is_on_official_data(self) -> bool:
        return bool(self.record()["source_provenance"] == "real")

    def record(self) -> dict[str, Any]:
        return read_record(self.path / "run.json", RUN_FORMAT)

    def evaluation(self) -> dict[str, Any]:
        return read_record(self.scores / "eval.json", RUN_FORMAT)

    def metrics(self) -> pd.DataFrame:
        try:
            return read_csv(self.scores / "metrics.csv", numeric=["value"])[list(COLUMNS)]
        except (ValueError, KeyError) as error:
            raise OodError(f"{self.scores / 'metrics.csv'} is damaged. Delete it and run again.") from error

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """What the evaluator stored under this name."""
        return _read_arrays(self.scores / f"{name}.npz")

    def prediction(self, split: str) -> Prediction:
        return Prediction.of(_read_arrays(self.path / "predictions" / f"{split}.npz"))

    def write_fit(
        self, record: dict[str, Any], model: Model, benchmark: Benchmark, predictions: Mapping[str, Prediction]
    ) -> None:
        import pandas as pd

        points = [(name, step, value) for name, curve in model.curves.items() for step, value in enumerate(curve, 1)]
        with atomic_folder(self.path) as folder:
            model.save(folder / "model")
            write_csv(pd.DataFrame(points, columns=["curve", "step", "value"]), folder / "curves.csv")
            (folder / "predictions").mkdir()
            for name, split in benchmark.splits.items():
                if name != "train":
                    arrays: dict[str, Any] = {
                        "target": split.target,
                        "environment": split.environment,
                        "environment_names": split.environment_names,
                        **predictions[name].record(),
                    }
                    np.savez_compressed(folder / "predictions" / f"{name}.npz", **arrays)
            write_record(folder / "run.json", RUN_FORMAT, record)

    def write_scores(self, job: Job, findings: Sequence[Finding]) -> None:
        import pandas as pd

        # The attempt tells this scoring from an earlier one that force=true replaced.
        record = {"name": job.chosen["eval"], "config": job.resolved()["eval"], "attempt": uuid4().hex}
        record["notes"] = [finding.text for finding in findings if isinstance(finding, Note)]
        rows = [finding for finding in findings if not isinstance(finding, Note | Arrays)]
        with atomic_folder(self.scores) as folder:
            for finding in findings:
                if isinstance(finding, Arrays):
                    arrays: dict[str, Any] = dict(finding.arrays)
                    np.savez_compressed(folder / f"{finding.name}.npz", **arrays)
            write_csv(pd.DataFrame(rows, columns=list(COLUMNS)), folder / "metrics.csv")
            write_record(folder / "eval.json", RUN_FORMAT, record)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, with dotted keys."""
    flat = {}
    for key, value in tree.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value})
    return flat


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise OodError(f"{path} is missing or damaged. Delete its folder and run again.") from error
