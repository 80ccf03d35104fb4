"""This module has writes that either complete or leave nothing, locks, and JSON with a format version."""

from __future__ import annotations

import ctypes
import json
import os
import re
import shutil
import socket
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from ood.core.errors import OodError
from ood.core.signals import uninterrupted

_SCRATCH_NAME = re.compile(r"\..*\.ood-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.tmp", re.DOTALL)
_SECONDS_PER_DAY = 24 * 3600
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's constants for renameat2


def nearest_existing(path: Path) -> Path:
    """Return the path itself, or its closest ancestor that exists."""
    return next(place for place in (path, *path.parents) if place.exists())


def file_lock(path: Path) -> AbstractContextManager[object]:
    """Return a lock between processes, in a folder that is made if need be."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def scratch_beside(path: Path) -> Path:
    """Return an unused hidden path beside this one, whose name says which process on which machine asked for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:100]}.ood-{_host()}-{os.getpid()}-{uuid4().hex[:8]}.tmp")


def is_scratch(name: str) -> bool:
    """Return whether ``scratch_beside`` gave this name."""
    return bool(_SCRATCH_NAME.fullmatch(name))


def remove_abandoned_scratch(folder: Path) -> None:
    """Delete the scratch files and folders that killed processes left in this folder.

    Whether a process on another machine still runs cannot be known, so its scratch stays for a day.
    """
    for path in folder.glob(".*.tmp"):
        if not (writer := _SCRATCH_NAME.fullmatch(path.name)):
            continue
        with suppress(OSError):
            if writer["host"] == _host() and os.name == "posix":
                is_abandoned = not _is_running(int(writer["process"]))
            else:
                is_abandoned = time.time() - path.lstat().st_ctime > _SECONDS_PER_DAY
            if is_abandoned and path.is_dir():
                shutil.rmtree(path)
            elif is_abandoned:
                path.unlink()


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)  # signal 0 only asks
    except ProcessLookupError:
        return False
    return True


def exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, and return whether the system could. Python has no call for this."""
    if sys.platform != "linux" or not hasattr(library := ctypes.CDLL(None), "renameat2"):
        return False
    return bool(library.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` if the block succeeds."""
    scratch = scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of ``path`` if the block succeeds."""
    scratch, old = scratch_beside(path), scratch_beside(path)
    try:
        scratch.mkdir()
        yield scratch
        with uninterrupted():
            if not path.exists():
                scratch.rename(path)
            elif not exchange(scratch, path):
                path.rename(old)
                scratch.rename(path)
                shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_record(path: Path, version: int, content: dict[str, Any]) -> None:
    """Write JSON that carries its format version."""
    with atomic_file(path) as scratch:
        scratch.write_text(json.dumps({"format": version, **content}, indent=2) + "\n", encoding="utf-8")


def read_record(path: Path, newest: int) -> dict[str, Any]:
    """Read what ``write_record`` wrote, in any format version up to ``newest``."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        version = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OodError(f"Cannot read {path}: {error}. Restore the file, or delete its folder and run again.") from error
    if version > newest:
        raise OodError(f"{path} has format {version}, and this release reads up to {newest}. Upgrade ood.")
    return content
