"""This module finds the parts of the grid, runs their cells, and keeps their results."""

from __future__ import annotations

import hashlib
import json
import pkgutil
import time
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pandas as pd

from scripts.coverage.grid import Tally, simulate

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results" / "coverage"
_FINISHED_CELLS = ROOT / "store" / "coverage"


def parts() -> dict[str, ModuleType]:
    """Return each part of the grid by its name."""
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    return {
        name.removeprefix("part_"): import_module(f"scripts.coverage.{name}")
        for name in modules
        if name.startswith("part_")
    }


def run(name: str, part: ModuleType) -> None:
    """Simulate the cells of a part that the present code has not finished yet, and write the part's results."""
    folder = _FINISHED_CELLS / _source_hash() / name
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for design, repetitions in part.CELLS.items():
        path = folder / f"{hashlib.sha256(str(design).encode()).hexdigest()[:16]}.json"
        if not path.exists():
            start = time.process_time()
            summaries = simulate(part.trial, design, repetitions)
            path.with_suffix(".tmp").write_text(json.dumps(list(map(asdict, summaries))))
            path.with_suffix(".tmp").replace(path)
            print(f"{name}: {design} ({time.process_time() - start:.0f} s)", flush=True)
        lines += json.loads(path.read_text())
    RESULTS.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(lines).to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4g")


def stored(name: str) -> list[Tally]:
    """Return the results of a part's last whole run."""
    return [Tally(**line) for line in pd.read_csv(RESULTS / f"{name}.csv").to_dict("records")]


def _source_hash() -> str:
    paths = sorted([*(ROOT / "ood").rglob("*.py"), *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]
