"""This module reads the run folders of earlier releases: the names of their scores, and their format 1."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any


def released_score_mark(evaluator: Any, task: Any) -> list[int]:
    """Return what commit 978e5be added to the id of some information scores, which it computed in a new way.

    The ids keep it, so that its scores are reused and the first release's are not.
    """
    is_information = any(base.__name__ == "Information" for base in type(evaluator).__mro__)
    return [1] if is_information and task is not None and (evaluator.authors or task.classes > 2) else []


def sizes_of_whole_files(folder: Path, required: list[str]) -> dict[str, int]:
    """Return the sizes that format 2 lists and format 1 did not. A file that is absent or cut short gets -1."""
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
