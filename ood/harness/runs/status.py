"""``ood status`` counts how far each experiment has come. It needs neither the data nor MLflow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ood.harness.runs.jobs import Job
from ood.harness.runs.store import RunFolder, by_setup

STATES = ("done", "running", "failed", "missing")


def status_table(sweeps: Mapping[str, Sequence[Job]]) -> str:
    """Return a line for each sweep, with the number of its jobs in each state."""
    width = max(map(len, ["experiment", *sweeps]))
    lines = ["experiment".ljust(width) + "".join(f"{state:>9}" for state in STATES)]
    for name, jobs in sweeps.items():
        counts = Counter(map(state_of, jobs))
        lines.append(name.ljust(width) + "".join(f"{counts[state]:>9}" for state in STATES))
    return "\n".join(lines)


def state_of(job: Job) -> str:
    """Return a job's state. It is running while a worker holds its lock, and failed from an error until it is done."""
    if RunFolder.of(job).is_finished(job):
        return "done"
    if any(map(_is_held, by_setup(job.config.store / "locks", job.setup_id))):
        return "running"
    return "failed" if by_setup(job.config.store / "failures", job.setup_id) else "missing"


def _is_held(lock: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True
