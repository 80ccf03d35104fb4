"""This module imports ogb and wilds without their version check."""

import sys
from importlib import import_module
from typing import Any


def import_offline(name: str) -> Any:
    """Import a module of ogb or wilds.

    On import each asks the package index for its newest version, in a thread with no timeout that can hang the
    exit. Each skips that if ``outdated`` cannot be imported.
    """
    modules: dict[str, Any] = sys.modules
    before = modules.get("outdated")
    modules["outdated"] = None
    try:
        return import_module(name)
    finally:
        del modules["outdated"]
        if before is not None:
            modules["outdated"] = before
