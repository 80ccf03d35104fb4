"""Running a command's jobs: reuse what is finished, go on past a failure, mirror everything."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from ood.core.progress import say
from ood.harness.execution.gpus import is_allocated
from ood.harness.execution.groups import Group, explain_lone_fits, form_groups
from ood.harness.execution.launch import Launcher
from ood.harness.execution.monitor import Monitor
from ood.harness.execution.worker import Worker
from ood.harness.runs.jobs import Job
from ood.harness.runs.journal import Journal, Outcome
from ood.harness.runs.store import RunFolder
from ood.harness.tracking.tracker import Tracker, TrackingError


def check_devices(launcher: Launcher | None, jobs: Sequence[Job]) -> None:
    """Refuse ``device=cuda`` without a GPU before anything starts, unless the jobs will run on other machines."""
    if not (launcher and launcher.is_cluster):
        for job in jobs:
            if job.config.device == "cuda" and not job.config.report_only:
                job.model.resolve_device()


@dataclass
class Runner:
    """Runs prepared jobs, here or through a launcher, and collects what went wrong for the end of the command."""

    launcher: Launcher | None
    tracker: Tracker
    brief: bool = False
    """Show a bar, in place of a line for each job."""
    failures: list[tuple[Job, str]] = field(default_factory=list)
    tracking_error: TrackingError | None = None

    def run(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the jobs that have finished, in their order."""
        finished = self.stored([job for job in jobs if not job.config.force])
        if finished:
            say(
                f"Reusing {len(finished)} finished run{'s' * (len(finished) > 1)}"
                + ("." if self.brief else "; force=true repeats.")
            )
        if groups := form_groups(jobs, finished):
            explain_lone_fits(groups)
            with self._journal(jobs[0].config.store) as journal:
                pending = [job for job in jobs if job not in finished]
                monitor = Monitor(pending, journal, self.tracker, self.track, self.brief)
                with monitor.watching():
                    for job, outcome in self._outcomes(groups, monitor, len(jobs) == 1 and not self.brief):
                        monitor.end(job, outcome)
                        if outcome.status == "failed":
                            self.failures.append((job, outcome.error))
                        else:
                            finished.add(job)
        return [job for job in jobs if job in finished]

    def collect(self, jobs: Sequence[Job]) -> list[Job]:
        """Like ``run``, but train nothing: a job that is not stored counts as failed."""
        finished = self.stored(jobs)
        self.failures += [(job, "It is not in the store.") for job in jobs if job not in finished]
        return [job for job in jobs if job in finished]

    def track(self, action: Callable[..., None], *arguments: object) -> None:
        """Write to MLflow. If it has gone away, the work goes on without it."""
        if self.tracking_error is None:
            try:
                action(*arguments)
            except TrackingError as error:
                self.tracking_error = error

    def stored(self, jobs: Sequence[Job]) -> set[Job]:
        """The jobs that are finished already, each mirrored."""
        stored = [job for job in jobs if RunFolder.of(job).is_finished(job)]
        for job in stored:
            self.track(self.tracker.mirror, job)
        return set(stored)

    @contextmanager
    def _journal(self, store: Path) -> Iterator[Journal]:
        """A launcher's tasks may run on other machines, which share only the store."""
        folder = Path(mkdtemp(prefix=".sweep-", dir=store if self.launcher else None))
        try:
            yield Journal(folder)
        finally:
            if not (self.launcher and self.launcher.needs_folder):
                shutil.rmtree(folder, ignore_errors=True)

    def _outcomes(self, groups: Sequence[Group], monitor: Monitor, alone: bool) -> Iterator[tuple[Job, Outcome]]:
        pending = [[job for fit in group for job in fit.pending] for group in groups]
        if self.launcher:
            say(f"Launching {sum(map(len, pending))} runs in {len(groups)} group{'s' * (len(groups) > 1)}.")
            for jobs, outcomes in zip(pending, self.launcher.launch(groups, monitor.journal), strict=True):
                yield from zip(jobs, outcomes, strict=True)
            return
        worker = Worker(monitor.journal, is_allocated())
        for group, jobs in zip(groups, pending, strict=True):
            if alone:
                say(f"Fitting {jobs[0].title}.")
            with closing(worker.run(group)) as running:
                for job in [*jobs, None]:  # one step more lets the worker clean up
                    try:
                        outcome = next(running, None)
                    except KeyboardInterrupt:
                        if job:
                            monitor.end(job, Outcome("failed", "Interrupted."), "KILLED")
                        raise
                    if job and outcome:
                        yield job, outcome
