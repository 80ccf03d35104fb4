"""This module finds the GPUs of a process, and spreads the workers of one machine over them."""

from __future__ import annotations

import os
from itertools import count
from pathlib import Path

from ood.core.device import cuda_device_count


def visible_gpus() -> tuple[str, ...]:
    """Return the GPUs of this process, as ``CUDA_VISIBLE_DEVICES`` would name them."""
    number, named = cuda_device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(named.split(",")[:number] if named else map(str, range(number)))


def is_scheduled() -> bool:
    """Return whether this process is a task of a cluster, with a log of its own."""
    return "SLURM_JOB_ID" in os.environ


def is_allocated() -> bool:
    """Return whether Slurm has given this process a GPU."""
    return bool(os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"))


_claimed: list[str] = []


def claim_gpu(scratch: Path, gpus: tuple[str, ...]) -> None:
    """Give this process the next GPU in turn. It keeps that one, since CUDA reads the choice only once."""
    if _claimed or len(gpus) < 2:
        return
    for turn in count():
        try:
            (scratch / f"worker-{turn}").mkdir()
        except FileExistsError:
            continue
        _claimed.append(gpus[turn % len(gpus)])
        os.environ["CUDA_VISIBLE_DEVICES"] = _claimed[0]
        return
