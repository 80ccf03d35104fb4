"""Following a command's journal into MLflow, from a thread of the process that the user started."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from ood.core import OodError
from ood.core.progress import progress, say
from ood.core.signals import uninterrupted
from ood.harness.runs.jobs import Job
from ood.harness.runs.journal import Journal, Outcome, entry_of
from ood.harness.runs.store import RunFolder
from ood.harness.tracking.tracker import Tracker

_SECONDS = 0.5
_MOST_FOLLOWED = 500  # jobs; in a larger sweep a run appears when it ends, which takes a fraction of the writes
_REST = 20  # times as long as the last look took, since a fit in this process waits while it looks


class Monitor:
    """Opens an MLflow run for each fit that starts, extends its curves, and ends it. ``track`` makes each call."""

    def __init__(
        self,
        pending: Sequence[Job],
        journal: Journal,
        tracker: Tracker,
        track: Callable[..., None],
        brief: bool = False,
    ) -> None:
        self._bar = progress(None, "fits", total=len(pending)) if brief else None
        self.journal, self.tracker, self.track = journal, tracker, track
        self._open = dict.fromkeys(pending)
        self._total, self._lock, self._over = len(pending), threading.RLock(), threading.Event()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Follow the journal until the block ends. A run that is still open then is marked as killed."""
        (thread := threading.Thread(target=self._watch, name="monitor", daemon=True)).start()
        try:
            yield
        finally:
            with uninterrupted():
                self._over.set()
                thread.join()
                if self._bar is not None:
                    self._bar.close()
                self.track(self.tracker.abandon)

    def end(self, job: Job, outcome: Outcome, failure: str = "FAILED") -> None:
        """Report a job's outcome, unless that has been done."""
        with self._lock:
            if job not in self._open:
                return
            del self._open[job]
            if self._bar is not None:
                self._bar.update()
            elif self._total > 1 and failure == "FAILED":
                say(f"[{self._total - len(self._open)}/{self._total}] {outcome.status}: {job.label}")
            if outcome.status == "failed":
                self.track(self.tracker.log_failure, job, outcome.error, failure)
            else:
                self.track(self.tracker.mirror, job)

    def _watch(self) -> None:
        pause = _SECONDS
        while not self._over.wait(pause):
            started = time.thread_time()
            self._look()
            pause = max(_SECONDS, _REST * (time.thread_time() - started))

    def _look(self) -> None:
        ended, curves = self.journal.ended(), self.journal.curves()
        for job in list(self._open):
            with self._lock:
                if self._over.is_set():
                    return
                # A failure is left to the end of the command: a task that is queued again tries it once more.
                if entry_of(job) in ended and (outcome := self.journal.outcome(job)) and outcome.status != "failed":
                    with suppress(OodError):
                        if RunFolder.of(job).is_finished(job):  # a network file system may show it later
                            self.end(job, outcome)
                elif job.run_id in curves and job in self._open and self._total <= _MOST_FOLLOWED:
                    self.track(self.tracker.follow, job, curves[job.run_id])
