"""Running one job: build the data, fit, predict, score, store. A worker never opens MLflow."""

from __future__ import annotations

import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from ood.core import Benchmark, Model, OodError
from ood.core.files import file_lock
from ood.core.signals import raise_if_stopped
from ood.harness.jobs import Job
from ood.harness.store import RunFolder
from ood.harness.versions import versions


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "reused", "failed"]
    error: str = ""


class Worker:
    """Runs jobs in turn. Neighbours that share a benchmark build it once."""

    def __init__(self) -> None:
        self._latest: tuple[Any, Benchmark] | None = None

    def run(self, job: Job, refit: bool) -> Outcome:
        """Complete the job's run folder. A failure is returned, not raised, so that a sweep goes on."""
        folder, locks = RunFolder.of(job), job.config.store / "locks"
        try:
            with file_lock(locks / job.run_id):  # a second command that wants this run waits, then reuses it
                if not job.config.force and folder.is_finished(job):
                    return Outcome("reused")
                self._complete(job, folder, refit)
        except (OodError, OSError) as error:
            return Outcome("failed", str(error))
        except (Exception, SystemExit) as error:
            raise_if_stopped()
            message, trace = (f"{type(error).__name__}: {error}", job.config.store / "failures" / f"{job.run_id}.txt")
            with suppress(OSError):
                trace.parent.mkdir(exist_ok=True)
                trace.write_text(traceback.format_exc(), encoding="utf-8")
                message += f" (details in {trace})"
            return Outcome("failed", message)
        return Outcome("finished")

    def _complete(self, job: Job, folder: RunFolder, refit: bool) -> None:
        benchmark, started = self._benchmark(job), datetime.now(UTC)
        refit = refit or not folder.is_fitted(job)
        clock = time.perf_counter()
        checkpoint = job.config.store / "checkpoints" / f"{job.run_id}.npz"
        if job.config.force:
            checkpoint.unlink(missing_ok=True)
        if refit:
            memo = None if job.config.force else job.config.store / "trials"
            model = job.model.with_checkpoint(checkpoint, memo).fit(benchmark["train"], benchmark.splits.get("val"))
        else:
            model = Model.load(folder.path / "model", job.config.device)
        seconds = time.perf_counter() - clock
        predictions = {name: model.predict(split.inputs) for name, split in benchmark.splits.items()}
        findings = list(job.evaluator.evaluate(benchmark, model, predictions))
        raise_if_stopped()
        if refit:
            folder.write_fit(_record(job, model, benchmark, started, seconds), model, benchmark, predictions)
        folder.write_scores(job, findings)
        checkpoint.unlink(missing_ok=True)

    def _benchmark(self, job: Job) -> Benchmark:
        assert job.source is not None
        key = (job.dataset, job.source, job.config.seed)
        if self._latest is None or self._latest[0] != key:
            self._latest = None  # free the old one first
            self._latest = key, job.dataset.build(job.source, job.config.seed)
        return self._latest[1]


def _record(job: Job, model: Model, benchmark: Benchmark, started: datetime, seconds: float) -> dict[str, Any]:
    assert job.source is not None
    return {
        "names": {group: job.chosen[group] for group in ("data", "model")},
        "config": {key: value for key, value in job.resolved().items() if key != "eval"},
        "command": job.command,
        "provenance": benchmark.provenance,
        "source_provenance": job.source.provenance,
        "checksum": job.source.checksum,
        "notes": list(job.source.notes),
        "rows": {name: len(split) for name, split in benchmark.splits.items()},
        "device": model.resolve_device(),
        "versions": versions(),
        "started": started.isoformat(timespec="milliseconds"),
        "summary": {**model.summary, "seconds": seconds},
    }
