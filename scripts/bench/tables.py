"""This benchmark times the table reader against the library that it is built on."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from pyarrow import csv

from ood.tables.options import Options
from ood.tables.schema import read_table

from .timing import Ratio, in_turn


def reading() -> Iterator[Ratio]:
    rng, rows = np.random.default_rng(0), 200_000
    frame = pd.DataFrame(rng.normal(size=(rows, 20)), columns=["y", *(f"x{number}" for number in range(19))])
    with TemporaryDirectory() as folder:
        frame.assign(site=rng.integers(20, size=rows)).to_csv(path := Path(folder, "table.csv"), index=False)
        options = Options(target="y", environment="site")
        ours, theirs = in_turn(lambda: read_table([path], options), lambda: csv.read_csv(path), repeats=7)
    yield Ratio(
        "a CSV of 200,000 rows of 20 numbers, read and screened: ours / pyarrow's read", ours, theirs, at_most=3
    )
