"""The NVIDIA driver tells which GPUs there are, and a library's build decides whether a model can use them."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from ood.core.errors import ConfigError
from ood.core.progress import say

Device = Literal["auto", "cpu", "cuda"]

_STUB_LIBRARY, _NO_DEVICE = 34, 100  # the driver's error codes on a machine that has no GPU for this process
_MAJOR_CAPABILITY, _MINOR_CAPABILITY = 75, 76  # the driver's numbers for these attributes
_DEVICE_FILES = Path("/dev")


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    memory: int
    """The size of its memory, in bytes."""


@dataclass(frozen=True)
class Driver:
    """This is what the NVIDIA driver shows to the process."""

    gpus: tuple[Gpu, ...] = ()
    cuda: tuple[int, int] = (0, 0)
    """The newest version of CUDA that the driver runs."""
    why_no_gpu: str = ""
    is_broken: bool = False
    """Whether the machine has a GPU that the driver cannot reach."""

    @property
    def suitable_cuda(self) -> int | None:
        """Return the newest set of CUDA builds that runs here, by the rule of ``scripts/setup.sh``."""
        oldest_gpu = min((gpu.capability for gpu in self.gpus), default=(0, 0))
        if self.cuda >= (13, 0) and oldest_gpu >= (7, 5):
            return 13
        return 12 if self.cuda >= (12, 0) and oldest_gpu >= (7, 0) else None


@dataclass(frozen=True)
class Build:
    """This is an installed library, after an attempt to compute on the GPU."""

    name: str
    """The library and its version, such as ``torch 2.13.0``."""
    cuda: int | None
    """The major version of CUDA that it is built for, or None for a CPU build."""
    failure: str = ""
    """What went wrong in that attempt."""
    fix: str = ""
    """What to do about that, for a library whose build ``make setup`` does not choose."""

    @property
    def uses_gpu(self) -> bool:
        return self.cuda is not None and not self.failure


@dataclass(frozen=True)
class Problem:
    """This says why a GPU cannot be used, in a clause, and what to do, in a sentence without its full stop."""

    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}"


@cache
def driver() -> Driver:
    """Ask the driver, without importing a framework."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    note = "" if visible is None else f", and CUDA_VISIBLE_DEVICES is {visible!r}"
    has_hardware = visible not in ("", "-1") and any(_DEVICE_FILES.glob("nvidia[0-9]*"))
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        cause = "the NVIDIA driver's libcuda.so.1 is missing" if has_hardware else "this machine has no NVIDIA driver"
        return Driver(why_no_gpu=cause + note, is_broken=has_hardware)
    count, version, text = ctypes.c_int(), ctypes.c_int(), ctypes.c_char_p()
    if status := library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count)):
        library.cuGetErrorString(status, ctypes.byref(text))
        cause = f"the NVIDIA driver reports error {status}, {(text.value or b'unknown').decode()}"
        return Driver(why_no_gpu=cause + note, is_broken=has_hardware and status not in (_STUB_LIBRARY, _NO_DEVICE))
    library.cuDriverGetVersion(ctypes.byref(version))
    return Driver(
        gpus=tuple(_read_gpu(library, index) for index in range(count.value)),
        cuda=(version.value // 1000, version.value % 1000 // 10),
        why_no_gpu="" if count.value else "the NVIDIA driver shows none" + note,
    )


def _read_gpu(library: ctypes.CDLL, index: int) -> Gpu:
    handle, major, minor, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    library.cuDeviceGet(ctypes.byref(handle), index)
    library.cuDeviceGetName(name, len(name), handle)
    library.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR_CAPABILITY, handle)
    library.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR_CAPABILITY, handle)
    library.cuDeviceTotalMem_v2(ctypes.byref(memory), handle)
    return Gpu(name.value.decode(), (major.value, minor.value), memory.value)


def cuda_device_count() -> int:
    """Return the number of GPUs that the NVIDIA driver shows to this process."""
    return len(driver().gpus)


def describe(device: str) -> str:
    """Return a device as runs print it: ``cpu``, or ``cuda`` with the name of the GPU."""
    return f"cuda ({driver().gpus[0].name})" if device == "cuda" and driver().gpus else device


def choose(wanted: Device, try_build: Callable[[], Build | None]) -> str:
    """Return ``cpu`` or ``cuda``, or refuse if the user would expect a GPU that cannot be had.

    ``try_build`` gives None for a model that computes on the CPU alone. It imports a library, so it is called only on
    a machine with a GPU.
    """
    if wanted == "cpu":
        return "cpu"
    if wanted == "cuda" and (problem := gpu_problem(try_build)):
        raise ConfigError(f"device=cuda, but {problem}, or use device=cpu.")
    if not (driver().gpus or driver().is_broken) or (build := try_build()) is None:
        return "cpu"
    if (problem := gpu_problem(try_build)) is None:
        return "cuda"
    if build.cuda is not None:
        raise ConfigError(f"This machine has a GPU, but {problem}, or use device=cpu.")
    _say_once(f"warning: this runs on the CPU. The machine has a GPU, but {problem}, or use device=cpu.")
    return "cpu"


def gpu_problem(try_build: Callable[[], Build | None]) -> Problem | None:
    """Return why a library cannot use a GPU here; or None if it can, or has no use for one."""
    machine = driver()
    if machine.is_broken:
        return Problem(
            f"the GPU cannot be reached: {machine.why_no_gpu}",
            "In a container, pass its GPU option (apptainer --nv, docker --gpus all). Otherwise have the driver "
            "repaired until nvidia-smi works (an update needs a reboot)",
        )
    if not machine.gpus:
        return Problem(f"no CUDA GPU is visible: {machine.why_no_gpu}", "Run it on a machine with one")
    if (build := try_build()) is None or build.uses_gpu:
        return None
    if build.cuda is None:
        cause = f"{build.name} is built without CUDA"
    else:
        cause = f"{build.name}, built for CUDA {build.cuda}, cannot use the {machine.gpus[0].name}: {build.failure}"
    return Problem(cause, build.fix or _fix(machine, build))


def _fix(machine: Driver, build: Build) -> str:
    if machine.suitable_cuda is None:
        return "The CUDA builds need a V100 or later and driver 525 or later. Update the driver or take another machine"
    if build.cuda == machine.suitable_cuda:
        return (
            "The driver runs that version of CUDA, so see with nvidia-smi whether the GPU is full or reserved. If it "
            f"is idle, delete .venv and run make setup DEVICE=cuda CUDA={machine.suitable_cuda}"
        )
    return f"Install the CUDA builds that suit this GPU with make setup DEVICE=cuda CUDA={machine.suitable_cuda}"


@cache
def _say_once(message: str) -> None:
    say(message)
