"""Some libraries take every core of the machine, unless they are told how many threads they may use."""

import os


def available_threads() -> int:
    """Return the number of cores that this process may run on, up to the ``OMP_NUM_THREADS`` that launchers set."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(limit), cores) if limit.isdecimal() and int(limit) else cores
