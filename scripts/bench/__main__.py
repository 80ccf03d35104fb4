"""Measure the speed ratios. A full run, or ``gpu``, rewrites its table in ``docs/speed.md``."""

from __future__ import annotations

import argparse
import os
import platform
import re
from importlib import import_module
from pathlib import Path

from ood.core.device import cuda_device_count
from ood.core.errors import MissingPackageError, require
from ood.core.files import atomic_file
from ood.core.threads import available_threads

PAGE = Path(__file__).resolve().parents[2] / "docs" / "speed.md"
MODULES = {
    **dict.fromkeys(("stacks", "graphs", "images"), "networks"),
    "glmm": "estimators",
    **dict.fromkeys(("start", "sweep", "scaling"), "harness"),
}


def hardware(gpu: bool) -> str:
    import torch

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{available_threads()} cores of {named[1] if named else platform.machine()}"
    where = f"{torch.cuda.get_device_name()}, with {cpu}" if gpu else cpu
    return f"{where}; Python {platform.python_version()}, torch {torch.__version__}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"gpu, or some of: {', '.join(MODULES)}")
    names = parser.parse_args().names
    gpu = names == ["gpu"]
    if not gpu and not set(names) <= set(MODULES):
        parser.error(f"give gpu alone, or some of: {', '.join(MODULES)}")
    if gpu and not cuda_device_count():
        parser.error("no CUDA GPU is visible")
    if "glmm" in (names or MODULES):
        try:
            require("gpboost", extra="bench")
        except MissingPackageError as error:
            parser.error(str(error))
    os.environ.update(TQDM_DISABLE="1", OOD_CUDA_GRAPHS="1")
    lines = [hardware(gpu), "", "| measure | measured | ratio | goal |", "|---|---|---|---|"]
    print(*lines, sep="\n")
    for name in names or MODULES:
        for ratio in getattr(import_module(f"scripts.bench.{MODULES.get(name, 'networks')}"), name)():
            lines.append("| " + " | ".join(ratio.cells()) + " |")
            print(lines[-1], flush=True)
    if gpu or not names:
        mark = "gpu" if gpu else "cpu"
        before, rest = PAGE.read_text(encoding="utf-8").split(f"<!-- {mark} -->\n")
        after = rest[rest.index(f"<!-- end {mark} -->") :]
        with atomic_file(PAGE) as scratch:
            scratch.write_text("\n".join([f"{before}<!-- {mark} -->", *lines, "", after]), encoding="utf-8")


if __name__ == "__main__":
    main()
