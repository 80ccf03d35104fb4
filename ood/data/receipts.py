"""A receipt records which cache entries a data set was decoded into, so that its raw files may be deleted."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ood.core import MissingDataError, OodError
from ood.core.files import read_record, write_record
from ood.core.progress import say
from ood.data.cache import Entry, stamp
from ood.data.dataset import Source
from ood.data.download import Locations

RECEIPT_FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    """The receipt of one data set, under the settings that decide how it is decoded.

    Raw files that are present always win. The receipt counts only once they are gone, and only for the place where
    they were: a copy in one ``data_dir`` never stands in for another's.
    """

    locations: Locations
    title: str
    path: str | None = None
    """The folder, file or address that the user named, if any."""
    settings: Any = None

    def obtain(self, decode: Callable[[Locations], Source]) -> Source:
        """Return the data from the raw files at hand, or else as it was decoded earlier, or else from a download."""
        try:
            source = decode(replace(self.locations, download=False))
        except MissingDataError:
            if earlier := self.source():
                say(f"The raw files of {self.title} are gone, so their decoded copy in the store is used.")
                for note in earlier.notes:
                    say(note)
                return earlier
            source = decode(self.locations)
        self._write(source)
        return source

    def source(self) -> Source | None:
        """Return what was decoded earlier, if it is whole and no raw file that remains has changed since."""
        for origin in (*self._places(), self._download):
            with suppress(OodError, KeyError):
                record = read_record(self._file(origin), RECEIPT_FORMAT)
                entries = {role: self.locations.cache / "cache" / name for role, name in record["entries"].items()}
                changed = any(Path(path).is_file() and stamp([path]) != then for path, then in record["raw"].items())
                if not changed and all(Entry(path).is_whole() for path in entries.values()):
                    notes, classes, raw = tuple(record["notes"]), tuple(record["classes"]), map(Path, record["raw"])
                    return Source(record["provenance"], record["checksum"], entries, notes, classes, tuple(raw))
        return None

    def _write(self, source: Source) -> None:
        record = {
            "title": self.title,
            "provenance": source.provenance,
            "checksum": source.checksum,
            "entries": {role: path.name for role, path in source.files.items()},
            "notes": list(source.notes),
            "classes": list(source.classes),
            "raw": {str(path): stamp([path]) for path in source.raw},
        }
        if all(path.is_relative_to(self.locations.cache) for path in source.raw):
            file = self._file(self._download)
        else:
            places = self._places()
            file = self._file(next((place for place in places if place and place.exists()), places[-1]))
        with suppress(OodError):
            if read_record(file, RECEIPT_FORMAT) == {"format": RECEIPT_FORMAT, **record}:
                return
        write_record(file, RECEIPT_FORMAT, record)

    def _places(self) -> list[Path | None]:
        """Return where the user's own copy may lie, in the order in which it is sought."""
        data_dir = self.locations.data_dir
        if self.path is None:
            return [data_dir]
        named = Path(self.path).expanduser()
        return [named.absolute(), *([data_dir / named] if data_dir else [])]

    def _file(self, origin: Path | str | None) -> Path:
        """Return the file of the receipt for a copy from this place, or from a download."""
        key = json.dumps([self.title, str(origin), self.settings], sort_keys=True)
        return self.locations.cache / "receipts" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"

    @property
    def _download(self) -> str:
        return f"download of {self.path}"
