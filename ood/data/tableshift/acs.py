"""Income, Foodstamps and Unemployment: the 2018 American Community Survey, read state by state."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ood.core import DataError, MissingDataError
from ood.core.progress import progress
from ood.data.dataset import Origin
from ood.data.download import Locations, Remote
from ood.data.tableshift.census import STATES, birthplace_group, occupation_group
from ood.data.tableshift.columns import TaskRows
from ood.data.tableshift.files import Survey, read_survey

FOLDER = "acs_pums/2018/1-Year"
_URL = "https://www2.census.gov/programs-surveys/acs/data/pums/2018/1-Year"
_SHARED = "AGEP SEX RAC1P ST MAR CIT SCHL DIVISION ENG FER OCCP POBP RELP WKHP WKW WRK"
FEATURES = {
    "income": f"{_SHARED} COW HINS1 HINS2 HINS3 HINS4 NWLA NWLK".split(),
    "foodstamps": f"{_SHARED} HUPAC WIF NWLA NWLK DIS MIL ANC NATIVITY DEAR DEYE DREM PUBCOV".split(),
    "unemployment": f"{_SHARED} DIS ESP MIG MIL ANC NATIVITY DEAR DEYE DREM DPHY".split(),
}
_ALSO_READ = {"income": ["PINCP", "PWGTP"], "foodstamps": ["PINCP", "SERIALNO"], "unemployment": ["ESR"]}
_HOUSEHOLD = ("FS", "HUPAC", "WIF")
_NUMBERS = ("AGEP", "WKHP", "WKW", "HUPAC", "WIF")
_FLAGS = ("SEX", "RAC1P")


def origin(task: str) -> Origin:
    """Return where the task's files come from. Their total size is approximate."""
    files = [_remote(kind, state) for kind in _kinds(task) for state in STATES]
    places = tuple(path for file in files[-len(STATES) :] for path in (file.path, *file.also))
    return Origin(Origin.of(files[0]).source, sum(file.size for file in files), places)


def _kinds(task: str) -> str:
    """Return the Census Bureau's letters for the files that a task reads: p for persons, h for housing."""
    return "ph" if task == "foodstamps" else "p"


def find(locations: Locations, task: str) -> list[Path]:
    """Return each state's person file, and for Foodstamps then its housing file. ``data_dir`` may lack some states."""
    kinds = _kinds(task)
    remotes = {state: [_remote(kind, state) for kind in kinds] for state in STATES}
    states_at_hand = [state for state, files in remotes.items() if locations.in_data_dir(files[0])]
    try:
        wanted = [remote for state in states_at_hand or STATES for remote in remotes[state]]
        return locations.only_when_named().obtain("The 2018 ACS", wanted)
    except MissingDataError as error:
        if states_at_hand:
            raise
        files = " and ".join(f"csv_{kind}XX.zip" for kind in kinds)
        message = (
            f"{str(error).splitlines()[0]}\nTo get it:\n  download {files} for the 50 states and pr (under 1 GB) "
            f"from {_URL}/ into {(locations.data_dir or Path('DIR')) / FOLDER}"
        )
        if locations.data_dir is None:
            message += "\n  then pass data_dir=DIR, or set OOD_DATA_DIR=DIR."
        raise MissingDataError(message) from None


def read(paths: Sequence[Path], task: str, stand_in: bool) -> TaskRows:
    if task == "foodstamps" and stand_in:
        raise DataError("Foodstamps needs a person file and a housing file, so it takes no data.stand_in.")
    step = 2 if task == "foodstamps" else 1
    return TaskRows.joined([_state(paths[i : i + step], task) for i in progress(range(0, len(paths), step), "states")])


def _remote(kind: str, state: str) -> Remote:
    name, unpacked = f"csv_{kind}{state}.zip", f"{FOLDER}/psam_{kind}{STATES[state]}.csv"
    return Remote(f"{FOLDER}/{name}", f"{_URL}/{name}", None, 12_000_000, also=(unpacked, f"{unpacked}.gz"))


def _state(paths: Sequence[Path], task: str) -> TaskRows:
    names = [name for name in FEATURES[task] + _ALSO_READ[task] if name not in _HOUSEHOLD]
    people = read_survey(paths[0], names)
    raw = {name: people.numbers(name) for name in names if name != "SERIALNO"}
    working_age = (raw["AGEP"] >= 18) & (raw["AGEP"] < 62)
    if task == "income":
        keep = (raw["AGEP"] > 16) & (raw["PINCP"] > 100) & (raw["WKHP"] > 0) & (raw["PWGTP"] >= 1)
        target = raw["PINCP"] > 56_000
    elif task == "foodstamps":
        raw |= _households(people, paths[1])
        keep, target = working_age & (raw["HUPAC"] >= 1) & (raw["PINCP"] <= 30_000), raw["FS"] == 1
    else:
        keep, target = working_age, raw["ESR"] == 3
    columns = {name: np.nan_to_num(raw[name][keep]) for name in FEATURES[task]}
    columns |= {"OCCP": occupation_group(columns["OCCP"]), "POBP": birthplace_group(columns["POBP"])}
    domain = columns.pop("SCHL" if task == "unemployment" else "DIVISION")
    numbers = {name: columns.pop(name) for name in _NUMBERS if name in columns}
    numbers["ACS_YEAR"] = np.full(len(domain), 2018)
    flags = {name: columns.pop(name) == 1 for name in _FLAGS}
    return TaskRows.of({"number": numbers, "plain": flags, "level": columns}, target[keep], domain)


def _households(people: Survey, path: Path) -> dict[str, np.ndarray]:
    """Return the household's columns, for each person."""
    import pandas as pd

    homes = read_survey(path, ["SERIALNO", *_HOUSEHOLD])
    serials, household_of_person = pd.Index(homes.text("SERIALNO")), people.text("SERIALNO")
    if not serials.is_unique:
        raise DataError(f"{path} lists a household twice. Restore the official file.")
    if ((home := serials.get_indexer(household_of_person)) < 0).any():
        serial = household_of_person[home.argmin()].upper()
        raise DataError(f"{path} lacks household {serial} of {people.path}. Use files of one state and year.")
    return {name: homes.numbers(name)[home] for name in _HOUSEHOLD}
