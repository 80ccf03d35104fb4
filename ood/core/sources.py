"""What stands for a user's own code in the id of a run."""

from __future__ import annotations

import hashlib
import sys
from contextlib import suppress
from modulefinder import ModuleFinder
from pathlib import Path


def source_hashes(cls: type, base: type) -> list[str]:
    """Of the modules outside ood that define a subclass of ``base`` or its parents, and those that they import from
    the same folder. What an installed package imports is not followed.
    """
    files = set()
    for name in {parent.__module__ for parent in cls.__mro__ if issubclass(parent, base)}:
        if name.startswith("ood.") or not (file := getattr(sys.modules.get(name), "__file__", None)):
            continue
        files.add(path := Path(file).resolve())
        root = path.parents[min(name.count(".") + (path.stem == "__init__"), len(path.parents) - 1)]
        if not root.name.endswith("-packages"):
            finder = ModuleFinder([str(root)], excludes=["ood"])
            with suppress(ImportError, SyntaxError, AttributeError):  # the last on a package without __init__.py
                finder.import_hook(path.stem if name == "__main__" else name)
            files |= {Path(own).resolve() for each in finder.modules.values() if (own := vars(each)["__file__"])}
    return sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files)
