"""These benchmarks time whole commands, each in a new process and on a new store."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from .timing import Ratio, in_turn

RUN = Path(__file__).resolve().parents[2] / "run.py"
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(store: str, *arguments: str) -> tuple[float, float]:
    """Return a command's seconds and peak GB. A small process starts it, since a child inherits its parent's peak."""
    line = [sys.executable, "-c", _PEAK, sys.executable, str(RUN), *arguments, f"store={store}", "device=cpu"]
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "OOD_"))}
    start, done = time.perf_counter(), subprocess.run(line, capture_output=True, text=True, cwd=store, env=settings)
    if done.returncode:
        raise SystemExit(f"error: {' '.join(arguments)} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start, int(done.stdout) / (1e9 if sys.platform == "darwin" else 1e6)


def sweep() -> Iterator[Ratio]:
    """Time a part of Figure 3 at the paper's size: 200 of its networks, and its report."""
    from .networks import plain_fit

    methods = 'experiment.methods={ERM:["model=erm"],NGMM:["model=ngmm"]}'
    arguments = ("experiment=tradeoff_risk", methods, "data.alpha=0,0.25,0.5,0.75,1", "seed=range(10)")
    with TemporaryDirectory() as store:
        first, again = (command(store, *arguments)[0] for _ in range(2))
        fits = _fit_seconds(store)
    name = f"all but fitting, per run of {len(fits)} / a plain ERM fit"
    yield Ratio(name, (first - sum(fits)) / len(fits), plain_fit("ERM"), at_most=0.05)
    yield Ratio(f"those {len(fits)} runs and their report, again / at first", again, first, at_most=0.05)


def protocol() -> Iterator[Ratio]:
    """Time the whole protocol, against what it would take if each fit took as long as a lone one."""
    from .cases import four_sites

    words = ["protocol", "data=table", "data.path=sites.csv", "data.target=y", "data.environment=site"]
    words.append("protocol.rules=[training_domain,oracle]")
    with TemporaryDirectory() as stacked, TemporaryDirectory() as alone:
        for store in (stacked, alone):
            four_sites().to_csv(Path(store, "sites.csv"), index=False)
        command(alone, *words, "stack=1", "protocol.settings=1", "protocol.trials=1", "protocol.held_out=[A]")
        whole, fits, lone = command(stacked, *words)[0], _fit_seconds(stacked), _fit_seconds(alone)
    one_by_one = whole - sum(fits) + len(fits) * sum(lone) / len(lone)
    name = f"the protocol's {len(fits):,} runs of {len(lone)} methods on a table, one by one / stacked"
    yield Ratio(name, one_by_one, whole, at_least=15, remark=f"{sum(fits):,.0f} s of that is fitting")


def _fit_seconds(store: str) -> list[float]:
    return [json.loads(path.read_text())["summary"]["seconds"] for path in Path(store).glob("runs/*/run.json")]


def start() -> Iterator[Ratio]:
    for name, arguments in {"--help": ["--help"], "a config error": ["model=ngmm", "model.epochs=0"]}.items():
        line = [sys.executable, str(RUN), *arguments]
        (taken,) = in_turn(lambda line=line: subprocess.run(line, capture_output=True))  # type: ignore[misc]
        yield Ratio(f"{name} / its limit", taken, 1.5, at_most=1)


def scaling() -> Iterator[Ratio]:
    """Time one NGMM run on the tradeoff data. The cost of a run on next to no data is taken off both sides."""
    with TemporaryDirectory() as store:

        def cost(environments: int, rows: int) -> tuple[float, float]:
            sizes = (f"data.{name}_environments={environments}" for name in ("train", "test"))
            return command(
                store, "model=ngmm", "model.epochs=5", "force=true", f"data.rows_per_environment={rows}", *sizes
            )

        cost(2, 5)
        floor, base = cost(2, 5), cost(100, 1000)
        for name, large in {"rows": cost(100, 10_000), "environments": cost(1000, 1000)}.items():
            yield Ratio(
                f"time, 10 times the {name} / 100 × 1,000 rows", large[0] - floor[0], base[0] - floor[0], at_most=12
            )
            yield Ratio(
                "peak memory, the same", large[1], base[1], "GB", at_most=10, remark=f"{floor[1]:.2f} GB with no data"
            )
