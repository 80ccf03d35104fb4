"""Writing results into a user's folder: only a file that we can prove we wrote is ever replaced.

The proof is its checksum in the folder's ``.ood-files.json``. A file from before there was such a list is known by
how it begins.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from ood.core.errors import OodError
from ood.core.files import atomic_folder, read_record, write_record
from ood.core.signals import uninterrupted

LEDGER, LEDGER_FORMAT = ".ood-files.json", 1
RECORD = rb'\A\{\s+"format": \d+,\s+"%s"'
"""How a file of ``write_record`` begins, given its first key."""


@dataclass(frozen=True)
class Output:
    """A kind of result. ``openings`` maps a pattern of its files' paths to one that their first bytes hold.

    With ``anchor``, those count only beside that file. With ``prunes``, our files that a new result lacks are deleted.
    """

    openings: Mapping[str, bytes] = field(default_factory=dict)
    anchor: str = ""
    prunes: bool = False

    def check(self, folder: Path, names: Iterable[str]) -> None:
        """Refuse if a file of one of these names is there, and is neither empty nor ours."""
        ledger = _ledger(folder)
        for path in (folder / name for name in names):
            blocks = next((place for place in path.parents if place.exists() and not place.is_dir()), None)
            if blocks or (path.exists() and path.stat().st_size and not self._owns(folder, path, ledger)):
                raise OodError(
                    f"{blocks or path} is not an earlier result, or has been changed since, and ood will not overwrite "
                    "it. Move it, or choose another folder."
                )

    @contextmanager
    def replacing(self, folder: Path) -> Iterator[Path]:
        """Yield an empty folder, whose files go into ``folder`` if the block succeeds and ``check`` passes."""
        if not folder.exists():
            with atomic_folder(folder) as scratch:
                yield scratch
                _write_ledger(scratch, _checksums(scratch))
            return
        self.check(folder, [LEDGER])
        with TemporaryDirectory(prefix=".", suffix=".tmp", dir=folder) as temporary:
            yield (scratch := Path(temporary))
            new, ledger = _checksums(scratch), _ledger(folder)
            self.check(folder, (name for name in new if _checksum(folder / name) not in new[name]))
            others = [path for path in folder.rglob("*") if not path.is_relative_to(scratch)] if self.prunes else []
            stale = [
                path
                for path in others
                if _name(folder, path) not in {*new, LEDGER} and self._owns(folder, path, ledger)
            ]
            with uninterrupted():
                # Until the last is in place, either version of a file is ours.
                _write_ledger(folder, ledger | {name: [*own, _checksum(folder / name)] for name, own in new.items()})
                for name in new:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (scratch / name).replace(folder / name)
                for path in stale:
                    path.unlink()
                _write_ledger(folder, {name: own for name, own in (ledger | new).items() if (folder / name).exists()})

    def _owns(self, folder: Path, path: Path, ledger: Mapping[str, list[str]]) -> bool:
        if not path.is_file():
            return False
        if (name := _name(folder, path)) == LEDGER or name in ledger:
            return name == LEDGER or _checksum(path) in ledger[name]
        if self.anchor and (self.anchor in ledger or not self._opens_right(folder, self.anchor)):
            return False
        return self._opens_right(folder, name)

    def _opens_right(self, folder: Path, name: str) -> bool:
        with suppress(OSError), (folder / name).open("rb") as file:
            start = file.read(8192)
            return any(re.fullmatch(key, name) and re.search(own, start) for key, own in self.openings.items())
        return False


def _name(folder: Path, path: Path) -> str:
    return path.relative_to(folder).as_posix()


def _checksum(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksums(folder: Path) -> dict[str, list[str]]:
    return {_name(folder, path): [_checksum(path)] for path in sorted(folder.rglob("*")) if path.is_file()}


def _ledger(folder: Path) -> dict[str, list[str]]:
    return dict(read_record(folder / LEDGER, LEDGER_FORMAT).get("files", {})) if (folder / LEDGER).is_file() else {}


def _write_ledger(folder: Path, files: Mapping[str, list[str]]) -> None:
    write_record(folder / LEDGER, LEDGER_FORMAT, {"files": files})
