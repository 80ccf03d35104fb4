"""These checks try what runs need of the store's file system: writing, locks between processes, and SQLite."""

from __future__ import annotations

import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ood.core.errors import first_line
from ood.core.files import file_lock, nearest_existing, write_record
from ood.doctor.finding import Finding

_OTHER_STORE = "Choose another folder with store=DIR."
_OTHER_FILE_SYSTEM = "Choose a folder on another file system with store=DIR, or have this one mounted with locks."
_SECOND_PROCESS = """
import sys
from pathlib import Path
from ood.core.files import file_lock

lock = file_lock(Path(sys.argv[1]))
print("waiting", flush=True)
with lock:
    pass
"""
_SECONDS_HELD, _SECONDS_TO_TAKE = 1.0, 15.0


def check_store(store: Path) -> Iterator[Finding]:
    """Yield the findings on a store. They are made in a scratch folder, and create no store that is not there."""
    folder = nearest_existing(store.absolute())
    try:
        with TemporaryDirectory(prefix=".doctor-", dir=folder, ignore_cleanup_errors=True) as scratch:
            write_record(Path(scratch) / "record.json", 1, {})
            yield Finding("store", "ok", f"{store} can be written, {shutil.disk_usage(folder).free / 1e9:,.1f} GB free")
            yield _check_locks(Path(scratch) / "lock")
            yield _check_database(Path(scratch) / "trial.db")
    except OSError as error:
        yield Finding("store", "FAILED", f"{store} cannot be written: {error.strerror}", _OTHER_STORE)


def _check_locks(path: Path) -> Finding:
    try:
        fault = _lock_fault(path)
    except (OSError, NotImplementedError) as error:
        fault = f"a lock cannot be taken: {first_line(error)}"
    if fault:
        return Finding("locks", "FAILED", fault, _OTHER_FILE_SYSTEM)
    return Finding("locks", "ok", "a second process on this machine waits for its turn")


def _lock_fault(path: Path) -> str | None:
    """Hold a lock while a second process asks for it, then let go. Return what went wrong, if anything."""
    command = [sys.executable, "-c", _SECOND_PROCESS, str(path)]
    with file_lock(path):
        second = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert second.stdout is not None
        second.stdout.readline()
        with suppress(subprocess.TimeoutExpired):
            second.wait(_SECONDS_HELD)
        took_it_early = second.returncode == 0
    try:
        errors = second.communicate(timeout=_SECONDS_TO_TAKE)[1]
    except subprocess.TimeoutExpired:
        second.kill()
        second.communicate()
        return "a second process could not take a lock that had been released"
    if second.returncode:
        return f"a second process failed to take a lock: {(errors.splitlines() or ['it was killed'])[-1]}"
    return "two processes held one lock at once" if took_it_early else None


def _check_database(path: Path) -> Finding:
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE trial (value)")
    except sqlite3.Error as error:
        return Finding("database", "FAILED", f"SQLite, which holds MLflow's runs, says: {error}", _OTHER_FILE_SYSTEM)
    return Finding("database", "ok", "SQLite can write there")
