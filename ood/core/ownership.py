"""This module writes a result into a user's folder, and replaces only files that ood can prove it wrote.

The proof is a file's checksum in the ``.ood-files.json`` of its folder, or of a folder above it.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from ood.core.errors import OodError
from ood.core.files import (
    atomic_folder,
    exchange,
    is_scratch,
    read_record,
    remove_abandoned_scratch,
    scratch_beside,
    write_record,
)
from ood.core.signals import uninterrupted

LEDGER, LEDGER_FORMAT = ".ood-files.json", 1
_MOST_LINKED_FILES = 1000

Ledger = dict[str, list[str]]
"""A ledger maps a file's path below its folder to the checksums that it may have."""


def check_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Refuse if a file of one of these names is in the folder, and is neither empty nor written by ood."""
    ledgers = _Ledgers(folder)
    for path in (folder / name for name in names):
        obstacle = next((place for place in path.parents if place.exists() and not place.is_dir()), None)
        if obstacle or (path.exists() and path.stat().st_size and not ledgers.vouch_for(path)):
            raise OodError(
                f"{obstacle or path} is not an earlier result, or has been changed since, and ood will not overwrite "
                "it. Move it, or choose another folder."
            )


@contextmanager
def replacing(folder: Path, prune: str | None = None) -> Iterator[Path]:
    """Yield an empty folder, whose files go into ``folder`` together if the block succeeds.

    ``prune`` names a subfolder, or is ".". The files of an earlier result in it that the new one lacks are deleted.
    """
    place = folder.resolve()
    remove_abandoned_scratch(place.parent)
    if not place.exists():
        with atomic_folder(place) as scratch:
            yield scratch
            write_record(scratch / LEDGER, LEDGER_FORMAT, {"files": _checksums(scratch)})
        return
    check_replaceable(folder, [LEDGER])
    remove_abandoned_scratch(place)
    scratch = scratch_beside(place / "result")
    try:
        scratch.mkdir()
        yield scratch
        new, ledgers = _checksums(scratch), _Ledgers(place)
        check_replaceable(folder, (name for name in new if _checksum(place / name) not in new[name]))
        stale = [] if prune is None else ledgers.files_below(place / prune)
        kept = {name: sums for name, sums in ledgers[place].items() if name not in stale and (place / name).exists()}
        write_record(scratch / LEDGER, LEDGER_FORMAT, {"files": kept | new})
        with uninterrupted(), _behind_a_copy(place) as hidden:
            _move_in(hidden / scratch.name, hidden, [LEDGER, *new], stale)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _move_in(source: Path, folder: Path, names: list[str], stale: list[str]) -> None:
    """Move the named files into the folder. Every old file goes first, so that two results never mix.

    The ledgers change in between, so that they vouch for whatever a kill leaves.
    """
    ledgers = [name for name in names if Path(name).name == LEDGER]
    for name in {*names, *stale}.difference(ledgers):
        (folder / name).unlink(missing_ok=True)
    for name in dict.fromkeys([*ledgers, *names]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(folder / name)


@contextmanager
def _behind_a_copy(folder: Path) -> Iterator[Path]:
    """Yield the folder under a hidden name, while a copy made of hard links stands in its place.

    The changes of the block then appear in one step, and the folder stays the one that a user's shell is in. Where
    the system cannot do this, the folder is yielded under its usual name.
    """
    hidden = scratch_beside(folder) if folder.name else folder
    try:
        if not (_link_files(folder, hidden) and exchange(folder, hidden)):
            yield folder
            return
        linked = set(folder.rglob("*"))
        try:
            yield hidden
        finally:
            added = sorted(set(folder.rglob("*")) - linked)  # by another program, in this moment
            exchange(folder, hidden)
            for path in added:
                with suppress(OSError):
                    (hidden / path.relative_to(folder)).rename(path)
    finally:
        if hidden != folder:
            shutil.rmtree(hidden, ignore_errors=True)


def _link_files(folder: Path, copy: Path) -> bool:
    """Make a copy of a small folder out of hard links, and return whether that worked."""
    paths = list(islice(folder.rglob("*"), _MOST_LINKED_FILES + 1))
    if len(paths) > _MOST_LINKED_FILES:
        return False
    try:
        shutil.copytree(
            folder, copy, symlinks=True, copy_function=os.link, ignore=lambda _, names: list(filter(is_scratch, names))
        )
    except OSError:
        return False
    return True


class _Ledgers(dict[Path, Ledger]):
    """This holds the ledgers of a folder and its subfolders, each read when it is first needed."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def __missing__(self, folder: Path) -> Ledger:
        path = folder / LEDGER
        self[folder] = read_record(path, LEDGER_FORMAT).get("files", {}) if path.is_file() else {}
        return self[folder]

    def vouch_for(self, path: Path) -> bool:
        """Return whether ood wrote this file, and nobody has changed it since."""
        if not path.is_file():
            return False
        if path.name == LEDGER:
            return isinstance(self[path.parent], dict)
        checksum, folders = _checksum(path), [folder for folder in path.parents if folder.is_relative_to(self.root)]
        return any(checksum in self[folder].get(_name(folder, path), ()) for folder in folders)

    def files_below(self, subfolder: Path) -> list[str]:
        """Return the unchanged files in a subfolder that its ledger or the root's lists, named from the root."""
        listed = {folder / name for folder in (self.root, subfolder) for name in self[folder]}
        return [_name(self.root, path) for path in subfolder.rglob("*") if path in listed and self.vouch_for(path)]


def _name(folder: Path, path: Path) -> str:
    return path.relative_to(folder).as_posix()


def _checksum(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksums(folder: Path) -> Ledger:
    return {_name(folder, path): [_checksum(path)] for path in sorted(folder.rglob("*")) if path.is_file()}
