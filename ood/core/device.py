"""Finding a GPU without importing a framework."""

import ctypes
import sys
from functools import cache
from typing import Literal

Device = Literal["auto", "cpu", "cuda"]


@cache
def cuda_device_count() -> int:
    """The GPUs that the NVIDIA driver shows to this process."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return 0
    return count.value
