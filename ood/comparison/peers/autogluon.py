"""This module gets AutoGluon's predictions of a site table, from the store or from another Python."""

from __future__ import annotations

import hashlib
import os
import subprocess
from pathlib import Path

import numpy as np

from ood.core import OodError
from ood.core.files import atomic_file

PEER_FORMAT = 1


def autogluon(table: Path, folds: np.ndarray, store: Path, python: Path | None) -> tuple[np.ndarray, float] | None:
    """Return each row's mean or probability and the CPU seconds, or None if a fold is missing and cannot be run."""
    name, means, seconds = hashlib.sha256(table.read_bytes()).hexdigest()[:16], np.empty(len(folds)), 0.0
    for fold in np.unique(folds):
        if not (path := store / "peers" / f"autogluon-{name}-{fold}.npz").is_file():
            if python is None:
                return None
            _run(python, table, fold, path)
        with np.load(path) as saved:
            if saved["format"] > PEER_FORMAT:
                raise OodError(f"{path} is of a later release. Upgrade ood.")
            means[folds == fold], seconds = saved["prediction"], seconds + float(saved["seconds"])
    return means, seconds


def _run(python: Path, table: Path, fold: int, path: Path) -> None:
    with atomic_file(path) as scratch:
        out = scratch.with_suffix(".npz")
        command = [python, "-P", Path(__file__).with_name("autogluon_fold.py"), table, str(fold), out]
        done = subprocess.run(
            list(map(str, command)), env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True
        )
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise OodError(f"AutoGluon failed on {table} ({cause}). Check that {python} has autogluon.tabular.")
        out.replace(scratch)
