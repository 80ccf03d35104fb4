"""Running a command's jobs: reuse what is finished, go on past a failure, mirror everything."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ood.core.progress import say
from ood.harness.compose import Composer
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
        finished: list[Job] = []
        pending: list[Job] = []
        for job in jobs:
            (finished if not job.config.force and RunFolder.of(job).is_finished(job) else pending).append(job)
        if finished:
            say(f"Reusing {len(finished)} finished run{'s' * (len(finished) > 1)}; force=true repeats.")
        for job in finished:
            self.track(self.tracker.mirror, job)
        for count, (job, outcome) in enumerate(self._outcomes(pending), 1):
            if len(jobs) > 1:
                say(f"[{count}/{len(pending)}] {outcome.status}: {job.label}")
            if outcome.status == "failed":
                self.failures.append((job, outcome.error))
                self.track(self.tracker.log_failure, job, outcome.error)
            else:
                finished.append(job)
                self.track(self.tracker.mirror, job)
        done = set(map(id, finished))
        return [job for job in jobs if id(job) in done]

    def track(self, action: Callable[..., None], *arguments: object) -> None:
        """Write to MLflow. If it has gone away, the work goes on without it."""
        if self.tracking_error is None:
            try:
                action(*arguments)
            except TrackingError as error:
                self.tracking_error = error

    def _outcomes(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        # Jobs that differ only in their evaluator share a fit, which force=true repeats once.
        by_fit: dict[str, list[tuple[Job, bool]]] = {}
        for job in jobs:
            group = by_fit.setdefault(job.run_id, [])
            group.append((job, job.config.force and not group))
        groups = list(by_fit.values())
        if groups and any(key_of(text) == "hydra/launcher" and "=basic" not in text for text in self.hydra_overrides):
            from ood.harness.launch import launch

            say(f"Launching {len(jobs)} runs.")
            for group, outcomes in zip(groups, launch(self.composer, self.hydra_overrides, groups), strict=True):
                yield from zip((job for job, _ in group), outcomes, strict=True)
            return
        worker = Worker()
        for job, refit in (task for group in groups for task in group):
            if len(jobs) == 1:
                say(f"Fitting {job.chosen['model']} on {job.chosen['data']}, seed {job.config.seed}.")
            try:
                outcome = worker.run(job, refit)
            except KeyboardInterrupt:
                self.track(self.tracker.log_failure, job, "Interrupted.", "KILLED")
                raise
            yield job, outcome
