"""This module runs the checks in turn, and prints each finding as soon as it is made."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ood.core import device as devices
from ood.core.progress import quiet
from ood.doctor.finding import Finding
from ood.doctor.machine import check_builds, check_driver
from ood.doctor.store import check_store
from ood.doctor.training import check_training


def doctor(store: Path, device: devices.Device = "auto") -> int:
    """Print the findings on this machine and this store, and return 1 if any is a failure."""
    failures = []
    with quiet():
        for finding in _findings(store, device):
            print(finding, flush=True)
            if finding.status == "FAILED":
                failures.append(finding.subject)
    print(f"\nFailed: {', '.join(failures)}." if failures else "\nNothing failed.")
    return 1 if failures else 0


def _findings(store: Path, device: devices.Device) -> Iterator[Finding]:
    has_gpu = bool(devices.driver().gpus) or devices.driver().is_broken
    wants_gpu = device == "cuda" or (device == "auto" and has_gpu)
    yield from check_driver(wants_gpu)
    unusable = set()
    for finding in check_builds(wants_gpu):
        yield finding
        if finding.status == "FAILED":
            unusable.add(finding.subject)
    yield from check_store(store)
    if devices.driver().gpus or not wants_gpu:
        yield from check_training("cuda" if wants_gpu else "cpu", unusable)
