"""Running a group of jobs: build the data, fit, predict, score, store. A worker never opens MLflow."""

from __future__ import annotations

import shutil
import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ood.core import Benchmark, ConfigError, Model, OodError
from ood.core.errors import first_line
from ood.core.files import file_lock
from ood.core.progress import say
from ood.core.signals import raise_if_stopped
from ood.harness.execution.groups import Fit, Group, say_alone
from ood.harness.runs.identity import short_hash
from ood.harness.runs.jobs import Job
from ood.harness.runs.journal import Journal, Outcome
from ood.harness.runs.store import RunFolder
from ood.harness.runs.versions import versions
from ood.models.wrapper import Prepared

_STACK_BYTES = 2**28  # of inputs; a stack holds the data of all its members, in a few forms


@dataclass
class Fitted:
    """A model that is not stored yet, or why there is none."""

    model: Model | Exception
    started: datetime
    seconds: float
    cpu_seconds: float


class Worker:
    """Runs groups in turn. Neighbours that share a benchmark build it once.

    With ``given_gpu``, a model that would take a GPU and cannot is a failure. It would hold the GPU and use the CPU.
    """

    def __init__(self, journal: Journal, given_gpu: bool = False) -> None:
        self.journal, self.given_gpu = journal, given_gpu
        self._benchmarks: dict[Any, Benchmark] = {}

    def run(self, group: Group) -> Generator[Outcome, None, None]:
        """Complete the pending jobs in their order. A failure is returned, not raised, so that a sweep goes on."""
        with ExitStack() as locks:
            try:
                self._check_device(group[0].job)  # the members of a stack are alike
                for fit in sorted(group, key=lambda fit: fit.job.run_id):
                    # A second command that wants this run waits, then reuses it.
                    locks.enter_context(file_lock(fit.job.config.store / "locks" / fit.job.run_id))
            except (OSError, OodError) as error:
                raise_if_stopped()
                yield from (self._noted(job, _failure(error, job)) for fit in group for job in fit.pending)
                return
            if len(group) > 1 and any(map(self._needs_fitting, group)):
                for stack in self._stacks(group):
                    yield from self._run_stack(stack)
            else:
                for fit in group:
                    yield from self._run_fit(fit, None)

    def _check_device(self, job: Job) -> None:
        if job.config.device == "cuda":
            job.model.resolve_device()
        would_take_one = self.given_gpu and job.config.device == "auto" and job.model.package
        if would_take_one and (problem := job.model.gpu_problem()):
            raise ConfigError(f"This job was given a GPU, but {problem}, or ask for no GPU.")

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
        wrapped = [job for job in jobs if Prepared.is_needed(job.model, self._benchmark(job)["train"])]
        jobs = [job for job in jobs if job not in wrapped]
        say_alone(wrapped, "their training rows lack a class, or have a category with many levels")
        checkpoint, fitted = self._checkpoint(stack[0].job, "stack-" + short_hash([job.run_id for job in jobs])), {}
        if len(jobs) > 1 and any(map(self._needs_fitting, stack)):
            started, clock, cpu = datetime.now(UTC), time.perf_counter(), time.process_time()
            models = {job.run_id: job.model.model_copy() for job in jobs}
            splits = [(b["train"], b.splits.get("val")) for b in map(self._benchmark, jobs)]
            try:
                with self.journal.fitting(models):
                    results = type(jobs[0].model).fit_together(list(models.values()), splits, checkpoint)
            except Exception as error:  # each then fails with its own cause, or not at all
                raise_if_stopped()
                say(f"warning: {len(jobs)} runs cannot train as a stack ({first_line(error)}); each is fitted alone.")
            else:
                seconds = (time.perf_counter() - clock) / len(jobs), (time.process_time() - cpu) / len(jobs)
                fitted = {job.run_id: Fitted(r, started, *seconds) for job, r in zip(jobs, results, strict=True) if r}
                unlike = "no other run has inputs in memory of the same shape, and steps of the same sizes"
                say_alone([job for job in jobs if job.run_id not in fitted], unlike)
        stored = True
        for fit in stack:
            for outcome in self._run_fit(fit, fitted.get(fit.job.run_id)):
                stored &= outcome.status != "failed"
                yield outcome
        if stored:
            _discard(checkpoint)

    def _run_fit(self, fit: Fit, fitted: Fitted | None) -> Iterator[Outcome]:
        for job in fit.pending:
            folder = RunFolder.of(job)
            try:
                if not (forced := self._is_forced(job)) and folder.is_finished(job):
                    outcome = Outcome("finished" if job.config.force else "reused")
                else:
                    self._complete(job, folder, forced or not folder.is_fitted(job), fitted)
                    _failure_note(job).unlink(missing_ok=True)
                    outcome = Outcome("finished")
            except (Exception, SystemExit) as error:
                raise_if_stopped()
                outcome = _failure(error, job)
            yield self._noted(job, outcome)

    def _noted(self, job: Job, outcome: Outcome) -> Outcome:
        self.journal.write_outcome(job, outcome)
        return outcome

    def _is_forced(self, job: Job) -> bool:
        """``force=true`` repeats a fit once per command: not for each evaluator, nor when a task is queued again."""
        return job.config.force and not self.journal.has(f"fitted-{job.run_id}")

    def _needs_fitting(self, fit: Fit) -> bool:
        try:
            return any(self._is_forced(job) or not RunFolder.of(job).is_fitted(job) for job in fit.pending)
        except OodError:
            return False  # a damaged record, which the job reports

    def _checkpoint(self, job: Job, name: str) -> Path:
        """Where a fit in progress is kept. ``force=true`` starts it again."""
        path = job.config.store / "checkpoints" / f"{name}.npz"
        if job.config.force and self.journal.first(f"started-{name}"):
            _discard(path)
        return path

    def _complete(self, job: Job, folder: RunFolder, refit: bool, fitted: Fitted | None) -> None:
        benchmark, checkpoint = self._benchmark(job), self._checkpoint(job, job.run_id)
        if refit and fitted is None:
            started, clock, cpu = datetime.now(UTC), time.perf_counter(), time.process_time()
            trials = (self.journal.folder if job.config.force else job.config.store) / "trials"
            alone = Prepared.around(job.model.with_checkpoint(checkpoint, trials), benchmark["train"])
            with self.journal.fitting({job.run_id: alone}):
                alone = alone.fit(benchmark["train"], benchmark.splits.get("val"))
            fitted = Fitted(alone, started, time.perf_counter() - clock, time.process_time() - cpu)
        model = fitted.model if fitted and refit else Model.load(folder.path / "model", job.config.device)
        if isinstance(model, Exception):
            raise model
        # A simulation that shifts its environments in place keeps their names.
        wanted = {name: rows for name, rows in benchmark.splits.items() if name != "train" or job.evaluator.reads_train}
        predictions = {name: model.predict_split(rows, name.endswith("_ood")) for name, rows in wanted.items()}
        findings = list(job.evaluator.evaluate(benchmark, model, predictions))
        raise_if_stopped()
        if fitted and refit:
            folder.write_fit(_record(job, model, benchmark, fitted), model, benchmark, predictions)
            if job.config.force:
                self.journal.first(f"fitted-{job.run_id}")
        folder.write_scores(job, findings)
        _discard(checkpoint)

    def _benchmark(self, job: Job, keep: bool = False) -> Benchmark:
        assert job.source is not None
        if (key := _data_key(job)) not in self._benchmarks:
            if not keep:
                self._benchmarks.clear()  # free the old ones first
            self._benchmarks[key] = job.dataset.build(job.source, job.config.seed)
        return self._benchmarks[key]


def _data_key(job: Job) -> tuple[Any, ...]:
    return job.dataset.target(), job.dataset.model_dump_json(), repr(job.source), job.config.seed


def _discard(checkpoint: Path) -> None:
    """Remove it, and the files and folders that a model has named after it."""
    for path in checkpoint.parent.glob(f"{checkpoint.stem}*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _failure_note(job: Job) -> Path:
    return job.config.store / "failures" / f"{job.run_id}.txt"


def _failure(error: BaseException, job: Job) -> Outcome:
    """Keep the traceback of the error that is being handled, which also marks the run as failed."""
    note = _failure_note(job)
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
        "notes": [*job.source.notes, *Prepared.notes(benchmark["train"], job.source.classes)],
        "rows": {name: len(split) for name, split in benchmark.splits.items()},
        "device": model.resolve_device(),
        "versions": versions(),
        "started": fitted.started.isoformat(timespec="milliseconds"),
        "cpu_seconds": fitted.cpu_seconds,
        "summary": {**model.summary, "seconds": fitted.seconds},
    }
