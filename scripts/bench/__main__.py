"""Measure the speed ratios. A full run, ``gpu`` or ``operations`` rewrites its table in ``docs/speed.md``."""

from __future__ import annotations

import argparse
import os
import platform
import re
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from ood.core.device import cuda_device_count
from ood.core.errors import MissingPackageError, require
from ood.core.files import atomic_file
from ood.core.threads import available_threads

from .timing import Ratio

PAGE = Path(__file__).resolve().parents[2] / "docs" / "speed.md"
MODULES = {
    **dict.fromkeys(("stacks", "graphs", "images"), "networks"),
    **dict.fromkeys(("glmm", "information"), "estimators"),
    "reading": "tables",
    **dict.fromkeys(("start", "sweep", "scaling", "protocol"), "harness"),
}
APART = {"gpu": "networks", "operations": "operations"}


def hardware(gpu: bool) -> str:
    import torch

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{available_threads()} cores of {named[1] if named else platform.machine()}"
    where = f"{torch.cuda.get_device_name()}, with {cpu}" if gpu else cpu
    return f"{where}; Python {platform.python_version()}, torch {torch.__version__}."


def measure(names: Iterable[str], heading: str, mark: str | None) -> list[Ratio]:
    """Print the table of these benchmarks, and put it between its marks in the page."""
    lines, ratios = [heading, "", "| measure | measured | ratio | goal |", "|---|---|---|---|"], []
    print(*lines, sep="\n")
    for name in names:
        for ratio in getattr(import_module(f"scripts.bench.{(MODULES | APART)[name]}"), name)():
            ratios.append(ratio)
            lines.append("| " + " | ".join(ratio.cells()) + " |")
            print(lines[-1], flush=True)
    if mark:
        before, rest = PAGE.read_text(encoding="utf-8").split(f"<!-- {mark} -->\n")
        after = rest[rest.index(f"<!-- end {mark} -->") :]
        with atomic_file(PAGE) as scratch:
            scratch.write_text("\n".join([f"{before}<!-- {mark} -->", *lines, "", after]), encoding="utf-8")
    return ratios


def main() -> None:
    choice = f"gpu or operations alone, or some of: {', '.join(MODULES)}"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=choice)
    names = parser.parse_args().names
    gpu, counting = names == ["gpu"], names in ([], ["operations"])
    if not (gpu or counting or set(names) <= set(MODULES)):
        parser.error(f"give {choice}")
    if gpu and not cuda_device_count():
        parser.error("no CUDA GPU is visible")
    if "glmm" in (names or MODULES):
        try:
            require("gpboost", extra="bench")
        except MissingPackageError as error:
            parser.error(str(error))
    os.environ.update(TQDM_DISABLE="1", OOD_CUDA_GRAPHS="1")
    counts = measure(["operations"], f"Counted with torch {version('torch')}.", "operations") if counting else []
    if names != ["operations"]:
        measure(names or MODULES, hardware(gpu), "gpu" if gpu else None if names else "cpu")
    if not all(ratio.is_met for ratio in counts):  # unlike a time, a count does not depend on the machine
        sys.exit("error: a training step is over its budget of operations, or waits for the host.")


if __name__ == "__main__":
    main()
