"""What the workers of one command tell it while they work: the curves of fits in progress, and each job's outcome.

These are files in a folder that lasts as long as the command, so that workers on other machines can write them, and a
task that was queued again knows what it has done. They are no record: a write that fails is skipped.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping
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
    status: Literal["finished", "reused", "failed"]
    error: str = ""


def entry_of(job: Job) -> str:
    return f"{job.run_id}-{job.score_id}"


@dataclass(frozen=True)
class Journal:
    folder: Path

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
        """Those of each run id that is being fitted."""
        files = (_read(path) or {} for path in (self.folder / "curves").glob("*.json"))
        return {run_id: curves for file in files for run_id, curves in file.items()}

    def write_outcome(self, job: Job, outcome: Outcome) -> None:
        _write(self.folder / "outcomes" / f"{entry_of(job)}.json", asdict(outcome))

    def outcome(self, job: Job) -> Outcome | None:
        found = _read(self.folder / "outcomes" / f"{entry_of(job)}.json")
        return found and Outcome(**found)

    def ended(self) -> set[str]:
        """The ``entry_of`` each job that has an outcome."""
        return {path.stem for path in (self.folder / "outcomes").glob("*.json")}

    def first(self, event: str) -> bool:
        """Note an event, and say whether this is its first time in this command."""
        try:
            (self.folder / "events" / event).mkdir(parents=True)
        except FileExistsError:
            return False
        return True

    def has(self, event: str) -> bool:
        return (self.folder / "events" / event).exists()


def _write(path: Path, content: Any) -> None:
    with suppress(OSError), atomic_file(path) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def _read(path: Path) -> Any:
    with suppress(OSError):  # a fit may end between the listing and this
        return json.loads(path.read_bytes())
