"""Diabetes: the CDC's Behavioral Risk Factor Surveillance System, by preferred race."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ood.core import DataError
from ood.core.progress import progress
from ood.data.dataset import Origin
from ood.data.download import Locations, Remote
from ood.data.tableshift.columns import TaskRows
from ood.data.tableshift.files import opened, read_survey

YEARS = (2015, 2017, 2019, 2021)
# Each column with its names over the years, and its codes for "don't know" and "refused".
ESSENTIAL = {
    "DIABETES": ("DIABETE3 DIABETE4", (7, 9)),
    "PRACE1": ("_PRACE1", (7, 8, 77, 99)),
    "IYEAR": ("IYEAR", ()),
    "SEX": ("SEX SEXVAR", ()),
}
NUMBERS = {
    "PHYSHLTH": ("PHYSHLTH", (77, 99)),
    "MENTHLTH": ("MENTHLTH", (77, 99)),
    "BMI5": ("_BMI5", ()),
    "DRNK_PER_WEEK": ("_DRNKWEK _DRNKWK1", (99900,)),
}
LEVELS = {
    "HIGH_BLOOD_PRESS": ("_RFHYPE5 _RFHYPE6", (9,)),
    "CHOL_CHK_PAST_5_YEARS": ("_CHOLCHK _CHOLCH1 _CHOLCH2 _CHOLCH3", (9,)),
    "FRUIT_ONCE_PER_DAY": ("_FRTLT1 _FRTLT1A", (9,)),
    "VEG_ONCE_PER_DAY": ("_VEGLT1 _VEGLT1A", (9,)),
    "RFBING5": ("_RFBING5", (9,)),
    "TOTINDA": ("_TOTINDA", (9,)),
    "MARITAL": ("MARITAL", (9,)),
    "EDUCA": ("EDUCA", (9,)),
    "SMOKE100": ("SMOKE100", (7, 9)),
    "CVDSTRK3": ("CVDSTRK3", (7, 9)),
    "CHECKUP1": ("CHECKUP1", (7, 9)),
    "MEDCOST": ("MEDCOST MEDCOST1", (7, 9)),
    "INCOME": ("INCOME2 INCOME3", (77, 99)),
    "BMI5CAT": ("_BMI5CAT", ()),
    "MICHD": ("_MICHD", ()),
    "HEALTH_COV": ("_HCVU651 _HCVU652", ()),
    "STATE": ("_STATE", ()),
    "SMOKDAY2": ("SMOKDAY2", ()),  # in these two, TableShift's 7 and 9 stay levels
    "TOLDHI": ("TOLDHI2 TOLDHI3", ()),
}
COLUMNS = ESSENTIAL | NUMBERS | LEVELS


def origin(task: str) -> Origin:
    """Return where the files come from. Their total size is approximate."""
    files = _remotes()
    places = tuple(path for file in files for path in (file.path, *file.also))
    return Origin(Origin.of(files[0]).source, sum(file.size for file in files), places)


def _remotes() -> list[Remote]:
    return [
        Remote(
            f"brfss/LLCP{year}XPT.zip",
            f"https://www.cdc.gov/brfss/annual_data/{year}/files/LLCP{year}XPT.zip",
            None,
            95_000_000,
            also=(f"brfss/LLCP{year}.XPT", f"brfss/LLCP{year}.XPT "),  # the archive's member ends in a space
        )
        for year in YEARS
    ]


def find(locations: Locations, task: str) -> list[Path]:
    """Return each year's file. ``data_dir`` may hold some years only."""
    remotes = _remotes()
    return locations.only_when_named().obtain("BRFSS", list(filter(locations.in_data_dir, remotes)) or remotes)


def read(paths: Sequence[Path], task: str, stand_in: bool) -> TaskRows:
    return TaskRows.joined([_year(path, stand_in) for path in progress(paths, "years")])


def _year(path: Path, stand_in: bool) -> TaskRows:
    answers = _columns(path, [name for names, _ in COLUMNS.values() for name in names.split()])
    raw = {
        ours: np.where(np.isin(answers[name], unknown), np.nan, answers[name])
        for ours, (names, unknown) in COLUMNS.items()
        for name in names.split()
        if name in answers
    }
    absent = [name for name in COLUMNS if name not in raw]
    if needed := [name for name in absent if not stand_in or name not in LEVELS]:
        raise DataError(f"{path} has no column {' or '.join(COLUMNS[needed[0]][0].split())}. Use the CDC's own file.")
    for name in ("PHYSHLTH", "MENTHLTH"):
        raw[name][raw[name] == 88] = 0  # no days
    if (check := raw.get("CHOL_CHK_PAST_5_YEARS")) is not None:
        check[(raw["IYEAR"] == 2015) & (check <= 4)] += 1
    keep = ~np.isnan([raw[name] for name in ESSENTIAL | NUMBERS]).any(axis=0) & (raw["PRACE1"] <= 6)
    rows = TaskRows.of(
        {
            "number": {name: raw[name][keep] for name in NUMBERS},
            "plain": {"IYEAR": raw["IYEAR"][keep], "SEX": raw["SEX"][keep] == 2},
            "level": {name: np.nan_to_num(raw[name][keep], nan=-1) for name in LEVELS if name in raw},
        },
        raw["DIABETES"][keep] == 1,
        raw["PRACE1"][keep],
    )
    if absent:
        rows.notes.append(f"The stand-in lacks {len(absent)} of the 25 features: {', '.join(absent)}.")
    return rows


def _columns(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return each named column that a SAS transport file or a CSV file has."""
    import pandas as pd

    with opened(path, "llcp*") as file:
        if file.read(13) == b"HEADER RECORD":
            file.seek(0)
            with pd.read_sas(file, format="xport", chunksize=20_000, encoding="latin-1") as chunks:
                frame = pd.concat([chunk.filter(items=names).apply(pd.to_numeric) for chunk in chunks])
            return {name: column.to_numpy(float).round(6) for name, column in frame.items()}  # 0 is read as 5e-79
    table = read_survey(path, names, optional=True)
    return {name: table.numbers(name) for name in names if name in table}
