"""Running a group of jobs: build the data, fit, predict, score, store. A worker never opens MLflow."""

from __future__ import annotations

import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from ood.core import Benchmark, Model, OodError
from ood.core.files import file_lock
from ood.core.signals import raise_if_stopped
from ood.harness.groups import Fit, Group
from ood.harness.identity import short_hash
from ood.harness.jobs import Job
from ood.harness.store import RunFolder
from ood.harness.versions import versions

_STACK_BYTES = 2**28  # of inputs; a stack holds the data of all its members, in a few forms


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "reused", "failed"]
    error: str = ""


@dataclass
class Fitted:
    """A model that is not stored yet, or why there is none."""

    model: Model | Exception
    started: datetime
    seconds: float


class Worker:
    """Runs groups in turn. Neighbours that share a benchmark build it once."""

    def __init__(self) -> None:
        self._benchmarks: dict[Any, Benchmark] = {}

    def run(self, group: Group) -> Generator[Outcome, None, None]:
        """Complete the pending jobs in their order. A failure is returned, not raised, so that a sweep goes on."""
        with ExitStack() as locks:
            try:
                for fit in sorted(group, key=lambda fit: fit.job.run_id):
                    # A second command that wants this run waits, then reuses it.
                    locks.enter_context(file_lock(fit.job.config.store / "locks" / fit.job.run_id))
            except OSError as error:
                yield from (Outcome("failed", str(error)) for fit in group for _ in fit.pending)
                return
            if len(group) > 1 and any(map(_needs_fitting, group)):
                for stack in self._stacks(group):
                    yield from self._run_stack(stack)
            else:
                for fit in group:
                    yield from self._run_fit(fit, None)

    def _stacks(self, group: Group) -> Iterator[Group]:
        """Consecutive fits whose data can be held at once."""
        stack: Group = []
        self._benchmarks.clear()
        for fit in group:
            with suppress(Exception):  # the fit meets it again, and reports it
                self._benchmark(fit.job, keep=True)
            stack.append(fit)
            splits = (split for benchmark in self._benchmarks.values() for split in benchmark.splits.values())
            if fit is group[-1] or sum(getattr(split.inputs, "nbytes", 0) for split in splits) > _STACK_BYTES:
                yield stack
                stack = []
                self._benchmarks.clear()

    def _run_stack(self, stack: Group) -> Iterator[Outcome]:
        jobs = [fit.job for fit in stack if _data_key(fit.job) in self._benchmarks]
        checkpoint, fitted = _checkpoint(stack[0].job, "stack-" + short_hash([job.run_id for job in jobs])), {}
        if len(jobs) > 1 and any(map(_needs_fitting, stack)):
            started, clock = datetime.now(UTC), time.perf_counter()
            models = [job.model.model_copy() for job in jobs]
            splits = [(b["train"], b.splits.get("val")) for b in map(self._benchmark, jobs)]
            try:
                results = type(models[0]).fit_together(models, splits, checkpoint)
            except Exception:  # each is then fitted alone, and fails with its own cause or not at all
                raise_if_stopped()
            else:
                seconds = (time.perf_counter() - clock) / len(jobs)
                fitted = {job.run_id: Fitted(r, started, seconds) for job, r in zip(jobs, results, strict=True) if r}
        stored = True
        for fit in stack:
            for outcome in self._run_fit(fit, fitted.get(fit.job.run_id)):
                stored &= outcome.status != "failed"
                yield outcome
        if stored:
            for path in checkpoint.parent.glob(f"{checkpoint.stem}*"):
                path.unlink(missing_ok=True)

    def _run_fit(self, fit: Fit, fitted: Fitted | None) -> Iterator[Outcome]:
        for index, job in enumerate(fit.pending):
            folder, note = RunFolder.of(job), job.config.store / "failures" / f"{job.run_id}.txt"
            try:
                if not job.config.force and folder.is_finished(job):
                    outcome = Outcome("reused")
                else:
                    # Jobs that differ only in their evaluator share a fit, which force=true repeats once.
                    self._complete(job, folder, (job.config.force and not index) or not folder.is_fitted(job), fitted)
                    note.unlink(missing_ok=True)
                    outcome = Outcome("finished")
            except (Exception, SystemExit) as error:
                raise_if_stopped()
                outcome = _failure(error, note)
            yield outcome

    def _complete(self, job: Job, folder: RunFolder, refit: bool, fitted: Fitted | None) -> None:
        benchmark, checkpoint = self._benchmark(job), _checkpoint(job, job.run_id)
        if refit and fitted is None:
            started, clock = datetime.now(UTC), time.perf_counter()
            unfitted = job.model.with_checkpoint(checkpoint, None if job.config.force else job.config.store / "trials")
            alone = unfitted.fit(benchmark["train"], benchmark.splits.get("val"))
            fitted = Fitted(alone, started, time.perf_counter() - clock)
        model = fitted.model if fitted and refit else Model.load(folder.path / "model", job.config.device)
        if isinstance(model, Exception):
            raise model
        # A simulation that shifts its environments in place keeps their names.
        predictions = {
            name: model.predict_split(rows, name.endswith("_ood")) for name, rows in benchmark.splits.items()
        }
        findings = list(job.evaluator.evaluate(benchmark, model, predictions))
        raise_if_stopped()
        if fitted and refit:
            folder.write_fit(_record(job, model, benchmark, fitted), model, benchmark, predictions)
        folder.write_scores(job, findings)
        checkpoint.unlink(missing_ok=True)

    def _benchmark(self, job: Job, keep: bool = False) -> Benchmark:
        assert job.source is not None
        if (key := _data_key(job)) not in self._benchmarks:
            if not keep:
                self._benchmarks.clear()  # free the old ones first
            self._benchmarks[key] = job.dataset.build(job.source, job.config.seed)
        return self._benchmarks[key]


def _data_key(job: Job) -> tuple[Any, ...]:
    return job.dataset.target(), job.dataset.model_dump_json(), repr(job.source), job.config.seed


def _needs_fitting(fit: Fit) -> bool:
    try:
        return any(job.config.force or not RunFolder.of(job).is_fitted(job) for job in fit.pending)
    except OodError:
        return False  # a damaged record, which the job reports


def _checkpoint(job: Job, name: str) -> Path:
    """Where a fit in progress is kept. ``force=true`` starts it again."""
    folder = job.config.store / "checkpoints"
    if job.config.force:
        for path in folder.glob(f"{name}*.npz"):
            path.unlink(missing_ok=True)
    return folder / f"{name}.npz"


def _failure(error: BaseException, note: Path) -> Outcome:
    """Keep the traceback of the error that is being handled, which also marks the run as failed."""
    expected = isinstance(error, OodError | OSError)
    message = str(error) if expected else f"{type(error).__name__}: {error}"
    with suppress(OSError):
        note.parent.mkdir(exist_ok=True)
        note.write_text(traceback.format_exc(), encoding="utf-8")
        message += "" if expected else f" (details in {note})"
    return Outcome("failed", message)


def _record(job: Job, model: Model, benchmark: Benchmark, fitted: Fitted) -> dict[str, Any]:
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
        "started": fitted.started.isoformat(timespec="milliseconds"),
        "summary": {**model.summary, "seconds": fitted.seconds},
    }
