"""Generated data in the official layouts of TableShift's raw files, for tests and for measuring memory."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ood.data.tableshift import acs, brfss, readmission
from ood.data.tableshift.census import STATES

DIVISIONS = {"al": 6, "ky": 6, "ct": 1, "me": 1, "pr": 0}
# The least and the greatest code of each column. None of them is ever blank where TableShift would refuse that.
_PERSON = (
    dict.fromkeys(["SEX", "HINS1", "HINS2", "HINS3", "HINS4", "DIS", "NATIVITY", "DEAR", "DEYE", "DREM"], (1, 2))
    | dict.fromkeys(["DPHY", "PUBCOV", "FER", "WRK"], (1, 2))
    | dict.fromkeys(["NWLA", "NWLK", "MIG"], (1, 3))
    | dict.fromkeys(["ENG", "MIL", "ANC"], (1, 4))
    | {"AGEP": (10, 70), "RAC1P": (1, 9), "MAR": (1, 5), "CIT": (1, 5), "SCHL": (8, 24), "RELP": (0, 17)}
    | {"WKHP": (1, 60), "WKW": (1, 6), "COW": (1, 8), "ESP": (1, 8), "ESR": (1, 6), "PWGTP": (1, 300)}
)
_OCCUPATIONS = (10, 500, 800, 1005, 1305, 1555, 1600, 2001, 2100, 2205, 2600, 3000, 3601, 3700, 4000, 4200, 4330, 4700)
_BIRTHPLACES = (*map(int, STATES.values()), 60, 100, 200, 207, 243, 301, 303, 310, 321, 360, 400, 501)


def write_readmission(folder: Path, rows: int = 600) -> Path:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(1, 9, rows) for name in readmission.NUMBERS})
    for name in readmission.LEVELS:
        table[name] = rng.choice(["No", "None", "?", "Up"], rows, p=[0.6, 0.3, 0.095, 0.005])
    table["race"] = rng.choice(["Caucasian", "Asian", "?"], rows, p=[0.6, 0.35, 0.05])
    table["gender"] = rng.choice(["Male", "Female"], rows)
    table["admission_source_id"] = rng.choice([1, 4, 7], rows)
    table["readmitted"] = np.where(rng.normal(table["number_inpatient"]) > 4.5, rng.choice(["<30", ">30"], rows), "NO")
    return _zip(folder / readmission.ARCHIVE.path, "dataset_diabetes/diabetic_data.csv", table.to_csv(index=False))


def write_acs(folder: Path, states: Sequence[str] = ("al", "ct", "tx", "pr"), rows: int = 300) -> None:
    for index, state in enumerate(states):
        rng, code = np.random.default_rng(index), STATES[state]
        people = pd.DataFrame({name: rng.integers(low, high + 1, rows) for name, (low, high) in _PERSON.items()})
        people = people.assign(
            SERIALNO=[f"2018HU{code}{row // 2:06d}" for row in range(rows)],
            ST=code,
            DIVISION=DIVISIONS.get(state, (2, 3, 4, 5, 7, 8, 9)[index % 7]),
            OCCP=[f"{job:04d}" for job in rng.choice(_OCCUPATIONS, rows)],
            POBP=[f"{place:03d}" for place in rng.choice(_BIRTHPLACES, rows)],
            PINCP=(people["WKHP"] * rng.integers(0, 2000, rows)),
        )
        for name in ("WKHP", "OCCP", "ENG", "FER"):
            people[name] = people[name].astype(object).mask(rng.random(rows) < 0.1)
        homes = people[["SERIALNO"]].drop_duplicates().sample(frac=1, random_state=0)
        for name, (low, high) in {"FS": (1, 2), "HUPAC": (1, 4), "WIF": (0, 3)}.items():
            homes[name] = pd.Series(rng.integers(low, high + 1, len(homes)), homes.index, object)
        homes.iloc[::10, 2:] = None  # group quarters
        for kind, table in (("p", people), ("h", homes)):
            table = table.assign(RT=kind.upper()).set_index(["RT", "SERIALNO"]).reset_index()
            _zip(folder / acs.FOLDER / f"csv_{kind}{state}.zip", f"psam_{kind}{code}.csv", table.to_csv(index=False))


def write_brfss(folder: Path, rows: int = 200, extra: Sequence[str] = ()) -> None:
    """Write BRFSS files, the later years with the later names. ``extra`` adds columns that no task reads."""
    for index, year in enumerate(brfss.YEARS):
        rng, table = np.random.default_rng(year), {}
        for ours, (names, unknown) in (brfss.COLUMNS | {name: (name, ()) for name in extra}).items():
            codes = {
                "PRACE1": [1, 1, 1, 1, 2, 3, 6],
                "PHYSHLTH": [88, 88, 5, 30],
                "SEX": [1, 2],
                "DRNK_PER_WEEK": [0, 700],
            }
            blank = [] if ours == "SEX" else [np.nan]
            values = rng.choice(codes.get(ours, [1, 2, 3, 4]) * 8 + [*unknown, *blank], rows)
            table[names.split()[min(index, len(names.split()) - 1)]] = values
        table["IYEAR"] = np.full(rows, str(year))
        _zip(folder / f"brfss/LLCP{year}XPT.zip", f"LLCP{year}.XPT ", _transport(table))


def _zip(path: Path, member: str, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(member, content)
    return path


def _transport(table: dict[str, np.ndarray]) -> bytes:
    """Return a SAS transport file (version 5) of text and of whole numbers from 0 up, eight bytes each."""

    def header(kind: str, digits: str = "0" * 30) -> bytes:
        return f"HEADER RECORD*******{kind:<8}HEADER RECORD!!!!!!!{digits}  ".encode()

    def padded(content: bytes) -> bytes:
        return content + b" " * (-len(content) % 80)

    when, fields, cells = "01JAN20:00:00:00", b"", []
    for number, (name, values) in enumerate(table.items()):
        is_text = values.dtype.kind == "U"
        layout = (2 if is_text else 1, 0, 8, number + 1, f"{name:<56}".encode(), b" " * 8, 8 * number)
        fields += struct.pack(">4h56s8x8s4xi52x", *layout)
        cells.append(np.char.ljust(values, 8).astype("S8").view(">u8") if is_text else _ibm(values))
    return b"".join(
        [
            header("LIBRARY") + f"{'SAS     SAS     SASLIB  9.4':<64}{when}{when:<80}".encode(),
            header("MEMBER", "000000000000000001600000000140") + header("DSCRPTR"),
            f"{'SAS     LLCP    SASDATA 9.4':<64}{when}{when:<80}".encode(),
            header("NAMESTR", f"{len(table):010d}" + "0" * 20) + padded(fields),
            header("OBS") + padded(np.column_stack(cells).astype(">u8").tobytes()),
        ]
    )


def _ibm(values: np.ndarray) -> np.ndarray:
    whole = np.nan_to_num(values).astype(np.uint64)
    digits = np.searchsorted(16 ** np.arange(8), whole, "right").astype(np.uint64)
    bits = (digits + np.uint64(64)) << np.uint64(56) | whole << (np.uint64(56) - 4 * digits)
    return np.where(np.isnan(values), np.uint64(ord(".") << 56), np.where(whole > 0, bits, np.uint64(0)))
