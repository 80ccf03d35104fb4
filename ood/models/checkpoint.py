"""A checkpoint is the file from which a killed fit resumes."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ood.core.errors import first_line
from ood.core.files import atomic_file
from ood.core.progress import say
from ood.migrations.checkpoints import with_later_settings

CHECKPOINT_FORMAT = 3
SECONDS_BETWEEN_SAVES = 5.0
_WORK_PER_SAVE = 50  # so that saving a large network takes at most a fiftieth of the time

Arrays = dict[str, dict[str, np.ndarray]]
"""Named groups of named arrays."""


@dataclass
class Checkpoint:
    """This keeps plain arrays and JSON in one ``.npz`` file. ``owner`` tells its fit from any other."""

    path: Path
    owner: dict[str, Any]
    defaults: dict[str, Any] = field(default_factory=dict)
    """The defaults of the model's settings, which stand in for those that an earlier release did not write."""
    _saved_at: float = field(default_factory=time.monotonic)
    _save_seconds: float = 0.0

    def is_due(self, seconds: float | None = None) -> bool:
        """Return whether ``seconds`` have passed since the last save, or by default enough to justify another."""
        usual = max(SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * self._save_seconds)
        return time.monotonic() - self._saved_at >= (usual if seconds is None else seconds)

    def write(self, values: dict[str, Any], groups: Arrays) -> None:
        started = time.monotonic()
        arrays: dict[str, Any] = {f"{group}/{name}": a for group, named in groups.items() for name, a in named.items()}
        record = json.dumps({"format": CHECKPOINT_FORMAT, "owner": self.owner, "values": values})
        with atomic_file(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, record=record, **arrays)
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started

    def read(self) -> tuple[dict[str, Any], Arrays] | None:
        """Return what ``write`` was given, or None if the fit has to start from the beginning."""
        if not self.path.exists():
            return None
        groups: Arrays = {}
        try:
            with self.path.open("rb") as file, np.load(file) as saved:
                record = json.loads(str(saved["record"]))
                is_later = record["format"] > CHECKPOINT_FORMAT
                if is_later or with_later_settings(record["owner"], self.defaults) != self.owner:
                    raise ValueError("it belongs to other settings or a later release")
                for key in saved.keys() - {"record"}:
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = saved[key]
        except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
            say(f"warning: cannot resume from {self.path} ({first_line(error)}); training starts again.")
            return None
        return record["values"], groups
