"""How many threads a process may use, for libraries that would otherwise take every core of the machine."""

import os


def available_threads() -> int:
    """``OMP_NUM_THREADS``, which launchers set for their workers; or else the cores that this process may run on."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(limit), cores) if limit.isdecimal() and int(limit) else cores
