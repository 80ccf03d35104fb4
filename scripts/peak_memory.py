"""Peak memory of a whole run (decoding, a short fit, scoring, logging) on generated data of official size.

Usage: python scripts/peak_memory.py {molpcba,camelyon,tableshift} [--share 0.1] [--scratch DIR]
Camelyon17 at full size needs 13 GB in the scratch folder. Linux only.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from ood.data.graphs import molpcba
from ood.data.tableshift.census import STATES
from ood.data.tableshift.tasks import SPECS
from ood.data.vision import camelyon
from scripts.official_layouts import ASSAY_COUNTS, camelyon_metadata, write_camelyon, write_molpcba
from scripts.survey_layouts import write_acs

ROWS = {"molpcba": molpcba.ROWS, "camelyon": camelyon.ROWS, "tableshift": sum(SPECS["unemployment"].sizes)}
TREES = ["data.task=unemployment", "model=xgboost", "model.n_estimators=10"]


def generate(name: str, folder: Path, rows: int) -> None:
    if name == "molpcba":
        write_molpcba(folder, rows, other_assays=128 - len(ASSAY_COUNTS))
    elif name == "tableshift":
        write_acs(folder, list(STATES), round(rows / len(STATES) * 61 / 44))  # 44 of the 61 generated ages count
    else:
        write_camelyon(folder, camelyon_metadata(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=list(ROWS))
    parser.add_argument("--share", type=float, default=1.0, help="of the official number of rows")
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    rows = round(args.share * ROWS[args.data])
    with TemporaryDirectory(dir=args.scratch) as scratch:
        with ProcessPoolExecutor(1) as pool:  # elsewhere, since the run would inherit this process's peak
            pool.submit(generate, args.data, Path(scratch), rows).result()
        run = [sys.executable, str(Path(__file__).parents[1] / "run.py"), f"data={args.data}"]
        run += TREES if args.data == "tableshift" else ["model=ngmm", "model.epochs=1"]
        run += ["device=cpu", f"data_dir={scratch}", f"store={scratch}/store"]
        local = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        started = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(run, stdout=subprocess.DEVNULL, env=local).pid, 0)
    if status:
        sys.exit("The run failed.")
    minutes = (time.monotonic() - started) / 60
    print(f"{args.data}, {rows:,} generated rows: peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB, {minutes:.1f} minutes")


if __name__ == "__main__":
    main()
