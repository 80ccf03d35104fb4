"""Format 1 of ``run.json`` and ``eval.json`` did not list the sizes of the files beside them."""

import json
import os
import zipfile
from pathlib import Path


def sizes_of_whole_files(folder: Path, required: list[str]) -> dict[str, int]:
    """Return the sizes that format 2 would list. A file that is absent or visibly cut short gets the size -1."""
    names = {*required, *(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())}
    names = {name for name in names if not name.startswith(("scores/", "."))}
    return {name: (folder / name).stat().st_size if _ends_properly(folder / name) else -1 for name in names}


def _ends_properly(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    if path.suffix == ".npz":
        return zipfile.is_zipfile(path)
    if path.suffix == ".json":
        try:
            json.loads(path.read_bytes())
        except ValueError:
            return False
    if path.suffix == ".csv":
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() == b"\n"
    return True
