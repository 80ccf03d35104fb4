"""Running a command's jobs: reuse what is finished, go on past a failure, mirror everything."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from ood.core.progress import say
from ood.harness.compose import Composer
from ood.harness.groups import Group, form_groups
from ood.harness.jobs import Job
from ood.harness.overrides import key_of
from ood.harness.store import RunFolder
from ood.harness.tracking import Tracker, TrackingError
from ood.harness.worker import Outcome, Worker


@dataclass
class Runner:
    """Runs prepared jobs, and collects what went wrong for the end of the command."""

    composer: Composer
    hydra_overrides: Sequence[str]
    tracker: Tracker
    failures: list[tuple[Job, str]] = field(default_factory=list)
    tracking_error: TrackingError | None = None

    def run(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the jobs that have finished, in their order."""
        finished = self.stored([job for job in jobs if not job.config.force])
        pending = [job for job in jobs if job not in finished]
        if finished:
            say(f"Reusing {len(finished)} finished run{'s' * (len(finished) > 1)}; force=true repeats.")
        for count, (job, outcome) in enumerate(self._outcomes(form_groups(jobs, finished), len(jobs) == 1), 1):
            if len(jobs) > 1:
                say(f"[{count}/{len(pending)}] {outcome.status}: {job.label}")
            if outcome.status == "failed":
                self.failures.append((job, outcome.error))
                self.track(self.tracker.log_failure, job, outcome.error)
            else:
                finished.add(job)
                self.track(self.tracker.mirror, job)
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

    def _outcomes(self, groups: Sequence[Group], alone: bool) -> Iterator[tuple[Job, Outcome]]:
        pending = [[job for fit in group for job in fit.pending] for group in groups]
        if groups and any(key_of(text) == "hydra/launcher" and "=basic" not in text for text in self.hydra_overrides):
            from ood.harness.launch import launch

            say(f"Launching {sum(map(len, pending))} runs in {len(groups)} group{'s' * (len(groups) > 1)}.")
            for jobs, outcomes in zip(pending, launch(self.composer, self.hydra_overrides, groups), strict=True):
                yield from zip(jobs, outcomes, strict=True)
            return
        worker = Worker()
        for group, jobs in zip(groups, pending, strict=True):
            if alone:
                say(f"Fitting {jobs[0].title}.")
            with closing(worker.run(group)) as running:
                for job in [*jobs, None]:  # one step more lets the worker clean up
                    try:
                        outcome = next(running, None)
                    except KeyboardInterrupt:
                        if job:
                            self.track(self.tracker.log_failure, job, "Interrupted.", "KILLED")
                        raise
                    if job and outcome:
                        yield job, outcome
