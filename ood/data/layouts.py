"""Finding a data set's official folder: in place, inside an archive, or at its publisher."""

from __future__ import annotations

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ood.core import DataError, MissingDataError
from ood.core.errors import first_line
from ood.core.progress import progress, say
from ood.data.cache import cached, stamp
from ood.data.download import Locations, Remote


@dataclass(frozen=True)
class Layout:
    """A published folder: its usual name below a data folder, and what it must hold."""

    title: str
    folder: str
    contents: tuple[str, ...]

    def locate(self, locations: Locations, named: str | None, archive: Remote) -> Path:
        """Return the folder or archive that the user ``named``, or else one in the usual places, or a download."""
        if named is not None:
            return locations.resolve(named)
        if copy := self.at_hand(locations, archive):
            return copy
        try:
            return locations.obtain(self.title, [archive])[0]
        except MissingDataError as error:
            place = (locations.data_dir or Path("DIR")) / self.folder
            raise MissingDataError(
                f"{error}\nIf you have a copy, put its unpacked folder at {place}, or name the folder or the archive "
                "with data.path=PATH."
            ) from None

    def at_hand(self, locations: Locations, archive: Remote) -> Path | None:
        """Return the folder or the archive, if one of the usual places has it."""
        folder = locations.find(self.folder)
        if folder is not None and folder.is_dir():
            # An interrupted download by ogb or wilds leaves a folder with nothing in it but the archive.
            packed = {Path(name).name for name in archive.also}
            if any(path.name not in packed for path in folder.iterdir()):
                return folder
        return locations.find_file(archive)

    def open(self, locations: Locations, path: Path) -> Path:
        """Return the folder with all the contents: that at ``path`` or in that archive, or one just inside it."""
        folder = path if path.is_dir() else unpacked(path, locations)
        candidates = [folder, folder / self.folder, *sorted(inner for inner in folder.iterdir() if inner.is_dir())]
        absent = {place: [name for name in self.contents if not (place / name).exists()] for place in candidates}
        best = min(candidates, key=lambda place: len(absent[place]))
        if absent[best]:
            raise MissingDataError(
                f"{path} is not a whole copy of {self.title}: it lacks {', '.join(absent[best])}. Restore what is "
                "missing, name another folder or archive with data.path=PATH, or remove it to have it downloaded."
            )
        return best


def unpacked(archive: Path, locations: Locations) -> Path:
    """Return the folder in the cache that holds a zip or tar archive's files."""

    def fill(folder: Path) -> dict[str, Any]:
        say(f"Unpacking {archive}")
        with reading(archive):
            for name, source in progress(members(archive), "unpacking", unit=" files"):
                inside = PurePosixPath(name)
                if inside.is_absolute() or ".." in inside.parts:
                    raise ValueError(f"its member {name} points outside it")
                target = folder / "files" / inside
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file)
        (folder / "files").mkdir(exist_ok=True)
        return {}

    return cached(locations, "unpacked", stamp([archive]), fill, archive.stat().st_size).path / "files"


@contextmanager
def reading(archive: Path) -> Iterator[None]:
    """Turn the faults of an archive that is read in the block into a message that names it."""
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise  # the disk's fault, not the archive's
        raise DataError(
            f"{archive} ({archive.stat().st_size:,} bytes) is not a whole zip or tar archive: {first_line(error)}. "
            "It may be a partial download. Replace it, or remove it to have it downloaded."
        ) from error


def members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and content of each regular file. Links are left out."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as packed:
            for info in packed.infolist():
                if not info.is_dir():
                    with packed.open(info) as source:
                        yield info.filename.replace("\\", "/"), source
        return
    if not tarfile.is_tarfile(archive):
        raise ValueError("it is cut short, or is another kind of file")
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name.replace("\\", "/"), content
        while tar.fileobj.read(1 << 20):  # gzip checks its CRC only at the very end
            pass
