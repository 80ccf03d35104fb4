"""A second process mirrors the runs of a large sweep while the fits go on. A thread would hold up the fits."""

from __future__ import annotations

import os
import signal
from functools import cache
from pathlib import Path
from typing import Any

from ood.core.errors import first_line
from ood.harness.runs.jobs import Job
from ood.harness.tracking.tracker import Tracker, TrackingError

_IDLE_SECONDS = 120  # after which the process ends, so that it cannot outlive a command that was killed for long


class BackgroundMirror:
    """This mirrors finished runs into a tracker's experiment, in the order in which it is given them."""

    def __init__(self, tracker: Tracker) -> None:
        from joblib.externals.loky import ProcessPoolExecutor  # unlike Python's, it does not import __main__ again

        self._place = tracker.store, tracker.name
        self._pool = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_start, initargs=(tracker.server,))
        self._requests: list[Any] = []

    def mirror(self, job: Job) -> None:
        """Queue a finished job. Raise the error of an earlier one, if there has been any."""
        while self._requests and self._requests[0].done():
            self._finish_first()
        self._requests.append(self._pool.submit(_mirror, *self._place, job))

    def wait(self) -> None:
        """Return when every queued job is in MLflow."""
        while self._requests:
            self._finish_first()

    def close(self) -> None:
        """Drop the jobs that have not been started, which the next command logs, and end the process."""
        for request in self._requests:
            request.cancel()
        self._pool.shutdown()

    def _finish_first(self) -> None:
        try:
            self._requests.pop(0).result()
        except TrackingError:
            raise
        except Exception as error:
            cause = first_line(error)
            raise TrackingError(f"Logging to MLflow failed: {cause}\nThe same command will log the runs.") from error


def _start(server: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the command lets the current run be logged whole
    os.environ["MLFLOW_TRACKING_URI"] = server or ""  # a fit may have been redirecting it when this process began


def _mirror(store: Path, experiment: str, job: Job) -> None:
    _tracker(store, experiment).mirror(job)


_tracker = cache(Tracker)
