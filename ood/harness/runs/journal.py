"""Through a journal, workers tell their command the curves of fits in progress, and each job's outcome.

These are files in a folder that lasts as long as the command, so that workers on other machines can write them, and a
task that was queued again knows what it has done. They are no record: a write that fails is skipped.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from ood.core import Model
from ood.core.files import atomic_file
from ood.harness.runs.jobs import Job

_SECONDS = 1.0

Curves = dict[str, list[float]]


@dataclass(frozen=True)
class Outcome:
    """An outcome says how a job ended."""

    status: Literal["finished", "reused", "failed", "killed"]
    error: str = ""

    @property
    def is_stored(self) -> bool:
        """A job that was finished or reused has its result in the store."""
        return self.status in ("finished", "reused")


def entry_of(job: Job) -> str:
    """Return the job's name in a journal."""
    return f"{job.run_id}-{job.score_id}"


@dataclass
class Journal:
    """A journal is a folder that a command and its workers share."""

    folder: Path
    listener: Callable[[Job, Outcome], None] | None = None
    """It hears at once of each outcome in the command's own process."""
    is_still_needed: bool = False
    """Workers may outlive the command, so the folder has to stay."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Journal, (self.folder,)  # another process has no listener

    @contextmanager
    def fitting(self, models: Mapping[str, Model]) -> Iterator[None]:
        """Announce the fits of these run ids, and copy out their models' curves each second until the block ends."""
        path, over = self.folder / "curves" / f"{next(iter(models))}.json", threading.Event()

        def report() -> None:
            last = None
            while True:
                now = {
                    run_id: {name: list(map(float, curve)) for name, curve in dict(model.curves).items()}
                    for run_id, model in models.items()
                }
                if now != last:
                    _write(path, last := now)
                if over.wait(_SECONDS):
                    return

        (reporter := threading.Thread(target=report, name="curves", daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            reporter.join()
            with suppress(OSError):
                path.unlink()

    def curves(self) -> dict[str, Curves]:
        """Return the curves of each run id that is being fitted."""
        files = (_read(path) or {} for path in (self.folder / "curves").glob("*.json"))
        return {run_id: curves for file in files for run_id, curves in file.items()}

    def write_outcome(self, job: Job, outcome: Outcome) -> None:
        """Note how a job has ended."""
        _write(self.folder / "outcomes" / f"{entry_of(job)}.json", asdict(outcome))
        if self.listener is not None:
            self.listener(job, outcome)

    def outcome(self, job: Job) -> Outcome | None:
        """Return how a job has ended, or None if it has not."""
        fields = _read(self.folder / "outcomes" / f"{entry_of(job)}.json")
        return Outcome(**fields) if fields else None

    def ended(self) -> set[str]:
        """Return the entry of each job that has an outcome."""
        return {path.stem for path in (self.folder / "outcomes").glob("*.json")}

    def first(self, event: str) -> bool:
        """Note an event, and return whether this is its first time in this command."""
        try:
            (self.folder / "events" / event).mkdir(parents=True)
        except FileExistsError:
            return False
        return True

    def has(self, event: str) -> bool:
        """Return whether an event has been noted in this command."""
        return (self.folder / "events" / event).exists()


def _write(path: Path, content: Any) -> None:
    with suppress(OSError), atomic_file(path) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def _read(path: Path) -> Any:
    with suppress(OSError):  # a fit may end between the listing and this
        return json.loads(path.read_bytes())
