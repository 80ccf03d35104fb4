"""The state of training between two epochs, as a file from which a killed fit goes on."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from ood.core.errors import first_line
from ood.core.files import atomic_file
from ood.core.progress import say

CHECKPOINT_FORMAT = 1

Tensors = dict[str, dict[str, Tensor]]
"""Named groups of named tensors."""


@dataclass(frozen=True)
class Checkpoint:
    """Plain arrays and JSON in one ``.npz`` file. ``owner`` tells this fit from any other."""

    path: Path
    owner: dict[str, Any]

    def write(self, values: dict[str, Any], tensors: Tensors) -> None:
        arrays: dict[str, Any] = {
            f"{group}/{name}": tensor.detach().cpu().numpy()
            for group, named in tensors.items()
            for name, tensor in named.items()
        }
        record = json.dumps({"format": CHECKPOINT_FORMAT, "owner": self.owner, "values": values})
        with atomic_file(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, record=record, **arrays)

    def read(self) -> tuple[dict[str, Any], Tensors] | None:
        """What ``write`` was given, or None if the fit has to start from the beginning."""
        if not self.path.exists():
            return None
        tensors: Tensors = {}
        try:
            with self.path.open("rb") as file, np.load(file) as saved:
                record = json.loads(str(saved["record"]))
                if (record["format"], record["owner"]) != (CHECKPOINT_FORMAT, self.owner):
                    raise ValueError("it belongs to other settings or another release")
                for key in saved.keys() - {"record"}:
                    group, _, name = key.partition("/")
                    tensors.setdefault(group, {})[name] = torch.from_numpy(saved[key])
        except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
            say(f"warning: cannot resume from {self.path} ({first_line(error)}); training starts again.")
            return None
        return record["values"], tensors
