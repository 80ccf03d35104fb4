"""Reading a table to learn from, and the schema by which later files are read in the same way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from ood.core import DataError, Split, Task
from ood.tables import screening, values
from ood.tables.cells import Cells
from ood.tables.conventions import Convention
from ood.tables.delimited import fold
from ood.tables.features import Feature, numbered_columns, read_column
from ood.tables.layout import Sheet
from ood.tables.options import Options, Study
from ood.tables.selection import choose_features
from ood.tables.study import looks_like_counts, read_role, repeat_by_frequency, role_keys
from ood.tables.support import Support
from ood.tables.target import Target

MOST_INPUTS = 200 * 10**6  # numbers, once categories are columns
_FEWEST_ROWS = 20
_SITE_CODES = ("na",)  # Namibia, North America; never a missing site


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    target: Target
    environment: str | None
    """The site column. None: a file is a site."""
    conventions: dict[str, Convention] = field(default_factory=dict)
    exposure: str | None = None
    supports: dict[str, Support] = field(default_factory=dict)
    """Only a comparison's schema has them."""

    def record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def of(cls, record: dict[str, Any]) -> Schema:
        target = record["target"]
        members = tuple(map(tuple, target["members"]))
        return cls(
            tuple(
                Feature(**each | {key: tuple(each.get(key, ())) for key in ("levels", "numbered")})
                for each in record["features"]
            ),
            Target(target["name"], Task(**target["task"]), tuple(target["classes"]), members),
            record["environment"],
            {
                key: Convention(tuple(each["styles"]), tuple(each["years"]))
                for key, each in record["conventions"].items()
            },
            record.get("exposure"),
            {
                key: Support(each["most_gaps"], *(tuple(each[name]) for name in ("ends", "medians", "spreads")))
                for key, each in record.get("supports", {}).items()
            },
        )

    @property
    def columns(self) -> list[str]:
        return [name for feature in self.features for name in feature.columns]

    def inputs(self, cells: Cells, notes: list[str]) -> np.ndarray:
        """Of a new file, whose columns may stand in any order."""
        parts = []
        for feature in self.features:
            column = read_column(cells, cells.key(feature.name), feature.kind)
            parts.append(feature.encode(column))
            if feature.kind == "category" and (other := ~parts[-1].any(axis=1) & (column != "")).any():
                notes.append(
                    f"{feature.name} has a rare or unseen value, such as {cells.text(feature.key)[other][0]!r}, in "
                    f"{other.sum():,} of {len(other):,} rows; it counts as none of the known ones."
                )
        notes += [f"warning: {warning}" for warning in cells.warnings.values()]
        return np.hstack(parts)

    def outside(self, cells: Cells, site: np.ndarray, notes: list[str]) -> np.ndarray:
        """For each row of a new file, the names of the features in which it lies outside what training showed."""
        names = np.full(len(cells), "", object)
        for feature in (feature for feature in self.features if feature.key in self.supports):
            rows, clauses = self.supports[feature.key].outside(read_column(cells, feature.key, feature.kind), site)
            names[rows] = [f"{before}; {feature.name}" if before else feature.name for before in names[rows]]
            notes += [f"warning: {feature.name} is unlike in training: {'; '.join(clauses)}."] * bool(clauses)
        return names

    def offset(self, cells: Cells) -> np.ndarray:
        """The logarithm of a new file's exposures, (rows, 1); zeros if the model has none."""
        if self.exposure is None:
            return np.zeros((len(cells), 1))
        if np.isnan(exposure := read_role(cells, cells.key(self.exposure), "exposure")).any():
            place = cells.place(int(np.isnan(exposure).argmax()))
            raise DataError(f"{place}: the exposure {self.exposure} is missing or 0. Give each row one above 0.")
        return np.log(exposure)[:, None]


@dataclass
class Table:
    """``rows`` names each site by its comparable label, and ``sites`` as the file does."""

    rows: Split
    schema: Schema
    sites: tuple[str, ...]
    notes: list[str] = field(default_factory=list)
    """What was inferred and what was dropped."""
    warnings: list[str] = field(default_factory=list)
    used: np.ndarray | None = None
    """Which of the files' rows are in ``rows``."""
    places: dict[str, np.ndarray] = field(default_factory=dict)
    """The file and the line of each of those."""
    time: np.ndarray | None = None


def site_labels(cells: Cells, key: str | None) -> tuple[np.ndarray, dict[str, str]]:
    """Each row's site, empty if it has none, and how each site is written. Without a column, its file names it."""
    if key is not None:
        labels = cells.labels(key, keep=_SITE_CODES)
        return labels, cells.spellings(key, labels)
    paths = [sheet.path.resolve() for sheet in cells.sheets]
    names = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for longer in (
        [f"{path.parent.name}/{name}" for path, name in zip(paths, names, strict=True)],
        list(map(str, paths)),
    ):
        names = names if len(set(map(values.label, names))) == len(names) else longer
    labels = np.array(list(map(values.label, names)), object)
    return labels[cells.file], dict(zip(labels, names, strict=True))


def read_table(paths: Sequence[Path | Sheet], options: Options, score: str | None = None) -> Table:
    """With ``score``, that column is the one input, and the others are not read."""
    import pandas as pd

    cells = Cells(paths, [options.target_column, options.environment or options.target_column], options)
    cells = repeat_by_frequency(cells, options)
    target_key, site_key = cells.key(options.target_column), _site_key(cells, options)
    if target_key == site_key:
        raise DataError(f"{cells.names[target_key]} is both the target and the environment. Name two columns.")
    for sheet in cells.sheets:
        if absent := [cells.names[key] for key in (target_key, site_key) if key and key not in sheet.columns]:
            raise DataError(f"{sheet.path} has no column {absent[0]}, unlike the other files. Add or rename it.")
    notes, (labels, spellings) = list(cells.notes), site_labels(cells, site_key)
    roles = role_keys(cells, options)
    if len({target_key, site_key, *roles.values()}) < 2 + len(roles):
        raise DataError(
            "One column is given two roles among target, environment, weight, frequency, exposure, time and person."
        )
    if "exposure" in roles and (options.positive or options.task not in (None, "count")):
        raise DataError(f"An exposure is for counts. Leave it out, or set {options.flag('task', 'count')}.")
    if isinstance(options, Study) and not (options.task or options.positive):
        if "exposure" not in roles and looks_like_counts(cells, target_key):
            notes.append(f"{cells.names[target_key]} looks like a count. Or set {options.flag('task', 'regression')}.")
            options = options.model_copy(update={"task": "count"})
        options = options.model_copy(update={"task": "count"} if "exposure" in roles else {})
    target = Target.infer(cells, target_key, options, has_site := labels != "", notes)
    y = target.read(cells, target_key, has_site)
    used = has_site & ~np.isnan(y)
    notes += filter(None, [dropped(np.isnan(y).sum(), len(y), f"no {target.name}")])
    notes += filter(None, [dropped((~has_site & ~np.isnan(y)).sum(), len(y), "no site")])
    design = {role: read_role(cells, key, role) for role, key in roles.items()}
    design |= {"score": read_column(cells, cells.key(score), "number")} if score else {}
    for role, own in design.items():
        notes += filter(None, [dropped((used & np.isnan(own)).sum(), len(y), f"no {role}")])
        used &= ~np.isnan(own)
    if not used.any():
        raise DataError(" ".join(["No row can be used. Check the columns that you named.", *notes]))
    design = {role: own[used] for role, own in design.items()}
    site, found = pd.factorize(labels[used])
    order = sorted(found, key=_naturally)
    _check_rows(order, spellings, used, cells, site_key)
    site, y = pd.Index(order, object).get_indexer(found)[site], y[used].astype(int if target.task.classes else float)

    extras: dict[str, Any] = {
        "weights": design["weight"] / design["weight"].mean() if "weight" in design else None,
        "offset": np.log(design["exposure"]) if "exposure" in design else None,
        "person": pd.factorize(design["person"])[0] if "person" in design else None,
    }
    notes += [f"The {role} is {cells.names[key]}, which is no feature." for role, key in roles.items()]
    shown = tuple(map(spellings.__getitem__, order))
    if score:
        rows = Split(design["score"][:, None], y, site, target.task, tuple(order), **extras)
        schema = Schema((), target, cells.names[site_key] if site_key else None)
        return Table(
            rows,
            schema,
            shown,
            [*_inferred(schema, rows), *notes],
            list(filter(None, [screening.stray_sites(shown, site)])),
            used,
            cells.places(used),
        )
    columns = choose_features(cells, options, used, site, {target_key, site_key, *roles.values()}, notes)
    warnings = [cells.warnings[feature.key] for feature in columns if feature.key in cells.warnings]
    warnings += filter(None, [screening.stray_sites(shown, site)])
    screen = screening.Screen(site, y, target.task)
    for feature, column in columns.items():
        warnings += filter(None, [screen.warning(feature.name, feature.kind, column)])
        if lacking := [sheet.path.name for sheet in cells.sheets if feature.key not in sheet.columns]:
            warnings.append(f"{feature.name} is not in {', '.join(lacking)}, and counts as missing there.")
    if "na" in order:
        warnings.append(
            f"{spellings['na']} is read as the name of a site. If it means missing, leave those cells blank."
        )
    kept = {target_key, *(feature.key for feature in columns)}
    conventions = {key: convention for key, convention in cells.conventions.items() if key in kept}
    schema = Schema(tuple(columns), target, cells.names[site_key] if site_key else None, conventions)
    if isinstance(options, Study):
        supports = {feature.key: Support.of(column, site) for feature, column in columns.items()}
        schema = replace(schema, exposure=cells.names.get(roles.get("exposure", "")), supports=supports)
    if len(y) * len(schema.columns) > MOST_INPUTS:
        raise DataError(
            f"{len(y):,} rows of {len(schema.columns):,} inputs are beyond the limit of {MOST_INPUTS:,} numbers. "
            f"Give fewer rows, or leave out columns of categories with {options.flag('drop', 'COLUMN')}."
        )
    inputs = np.hstack([feature.encode(column) for feature, column in columns.items()])
    rows = Split(inputs, y, site, target.task, tuple(order), categorical=numbered_columns(columns), **extras)
    return Table(
        rows, schema, shown, [*_inferred(schema, rows), *notes], warnings, used, cells.places(used), design.get("time")
    )


def dropped(count: int, total: int, reason: str) -> str:
    """The note on rows that are left out; empty if there are none."""
    return f"Dropped {count:,} of {total:,} rows: {reason}." if count else ""


def _site_key(cells: Cells, options: Options) -> str | None:
    """With several files, a name that is like none of their columns is only what the user calls the sites."""
    name, several = options.environment, len(cells.sheets) > 1
    if name is None and not several:
        raise DataError(f"Name the site column with {options.flag('environment', 'COLUMN')}, or give a file per site.")
    if name is None or (several and not get_close_matches(fold(name), cells.names, cutoff=0.8)):
        return None
    return cells.key(name)


def _naturally(label: str) -> tuple[list[Any], str]:
    return [(0, int(part)) if part.isdecimal() else (1, part) for part in re.findall(r"\d{1,18}|\D+", label)], label


def _check_rows(sites: list[str], spellings: dict[str, str], used: np.ndarray, cells: Cells, key: str | None) -> None:
    where, rows = f"The column {cells.names[key]}" if key else "These files", int(used.sum())
    if len(sites) == rows < len(used) / 2:
        raise DataError(
            f"{where} names each site in only one of {len(used):,} rows. Fill it down to the site's others."
        )
    if len(sites) < 2:
        raise DataError(
            f"{where} gives a single environment, {spellings[sites[0]]}. Holding one out takes two or more: name "
            "another column, or add other sites' rows."
        )
    if rows < _FEWEST_ROWS:
        raise DataError(f"Only {rows} rows have a target and a site. Give {_FEWEST_ROWS} or more.")
    if len(sites) == rows:
        raise DataError(f"{where} gives each row an environment of its own. Name the column that groups the rows.")


def _inferred(schema: Schema, rows: Split) -> list[str]:
    target, sites = schema.target, len(rows.environment_names)
    classes = f", with the classes {'; '.join(target.classes)}" if target.classes else ""
    source = f"the column {schema.environment}" if schema.environment else "a file each"
    lines = [
        f"{len(rows):,} rows from {sites:,} sites ({source}). The target {target.name} is {rows.task.kind}{classes}."
    ]
    for kind, title in (
        ("number", "Numbers"),
        ("date", "Dates"),
        ("category", "Categories"),
        ("text", "Free text, by its words"),
    ):
        if names := [feature.name for feature in schema.features if feature.kind == kind]:
            lines.append(f"{title}: {', '.join(names)}.")
    if gaps := [feature.name for feature in schema.features if feature.flags_missing or "" in feature.levels]:
        lines.append(f"With missing values, which every model is told of: {', '.join(gaps)}.")
    return lines
