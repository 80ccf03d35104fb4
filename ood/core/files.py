"""Writes that either complete or leave nothing, locks, and JSON with a format version."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from ood.core.errors import OodError
from ood.core.signals import uninterrupted


def nearest_existing(path: Path) -> Path:
    """The path itself, or its closest ancestor that exists."""
    return next(place for place in (path, *path.parents) if place.exists())


def file_lock(path: Path) -> AbstractContextManager[object]:
    """A lock between processes, in a folder that is made if need be."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid4().hex[:8]}.tmp")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` if the block succeeds."""
    scratch = _scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of ``path`` if the block succeeds."""
    scratch, old = _scratch_beside(path), _scratch_beside(path)
    try:
        scratch.mkdir()
        yield scratch
        with uninterrupted():
            if path.exists():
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
