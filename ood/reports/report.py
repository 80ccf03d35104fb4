"""This module defines a report, and the stored results that it reads."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ood.core import Component, ConfigError
from ood.core.errors import choices
from ood.core.scores import HIGHER_IS_BETTER, round_of

if TYPE_CHECKING:
    import pandas as pd


def _no_arrays(run: str, name: str) -> dict[str, np.ndarray]:
    raise ConfigError(f"These results have no stored arrays, and the report asks for {name}.")


@dataclass
class Results:
    """This holds the runs that an experiment planned, and the scores of those that exist."""

    title: str
    runs: pd.DataFrame
    """Each planned run has a row with ``run``, ``method``, ``seed``, and each setting under its dotted key."""
    scores: pd.DataFrame
    """The columns are ``run``, ``split``, ``environment``, ``metric`` and ``value``. A missing run has no rows."""
    notes: list[str]
    """Every caption repeats these sentences, which tell of a reduced size, partial data or missing runs."""
    comparable: bool = True
    """This is false if a run is on a subset or a stand-in. A paper's numbers must then not stand beside ours."""
    arrays: Callable[[str, str], dict[str, np.ndarray]] = _no_arrays
    """``arrays(run, name)`` returns what a run's evaluator stored under that name."""

    def values(self, split: str, metric: str, environment: str = "all", optional: bool = False) -> pd.DataFrame:
        """Return ``runs`` with one score as the column ``value``, which is NaN for a missing run.

        A score that no run has is an error, unless it is ``optional``.
        """
        scores = self.scores
        for column, wanted in (("split", split), ("metric", metric), ("environment", environment)):
            if not optional and len(scores) and wanted not in (known := set(scores[column])):
                raise ConfigError(f"The report asks for the {column} {wanted}. {choices(wanted, known)}")
            scores = scores[scores[column] == wanted]
        return self.runs.merge(scores[["run", "value"]], on="run", how="left")

    def table(self, scores: Mapping[str, tuple[str, str]], optional: bool = False) -> pd.DataFrame:
        """Return ``runs`` with a column for each labelled pair of a split and a metric, pooled over rows."""
        columns = {label: self.values(*place, optional=optional)["value"].to_numpy() for label, place in scores.items()}
        return self.runs.assign(**columns)

    def curve(self, split: str, metric: str) -> pd.DataFrame:
        """Return a row of ``runs`` for each ``round`` at which a run has this score, with its ``value``."""
        scores = self.scores[(self.scores["split"] == split) & self.scores["metric"].str.startswith(f"{metric}@round")]
        return self.runs.merge(
            scores[["run", "value"]].assign(round=[round_of(m)[1] for m in scores["metric"]]), on="run"
        )

    def selected(self, keys: Sequence[str], metric: str) -> Results:
        """Keep the run with the best ``metric`` on ``val`` from each set of runs that differ only in ``keys``."""
        runs = self.values("val", metric)
        shared_keys = [column for column in self.runs if column not in ("run", *keys)]
        runs["setting"] = runs.groupby(shared_keys, sort=False, dropna=False).ngroup()
        runs["order"] = runs.groupby("method", sort=False).ngroup()
        ranked = runs.sort_values(["order", "setting", "value"], ascending=[True, True, metric not in HIGHER_IS_BETTER])
        return replace(self, runs=ranked.drop_duplicates("setting")[list(self.runs)].reset_index(drop=True))


class Report(Component):
    """A report draws an experiment's figures and tables."""

    long_tables: ClassVar[tuple[str, ...]] = ()
    """The tables with these names are not printed when the experiment ends."""

    @abstractmethod
    def draw(self, results: Results, folder: Path) -> None:
        """Write the files into ``folder``."""


class ScaledReport(Report):
    """This kind of report draws all methods on one scale."""

    off_scale: tuple[str, ...] = ()
    """These methods would flatten the others in a figure, so only the table has them."""

    def off_scale_note(self) -> str:
        """Return a sentence for the caption that names the methods left out, or nothing if all are drawn."""
        return f" Off the scale, and in the table: {', '.join(self.off_scale)}." if self.off_scale else ""


def half_width(sd: Any, seeds: Any, level: float = 0.95) -> Any:
    """Return half the width of the t interval of a mean over seeds. It takes numbers or columns of them."""
    from scipy.stats import t

    return t.ppf((1 + level) / 2, seeds - 1) * sd / np.sqrt(seeds)


def over_seeds(values: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return each group's mean, standard deviation and 95% t half-width. With one seed the last two are NaN."""
    for key in by:
        if key not in values:
            raise ConfigError(f"The report groups by {key}, which no run has. {choices(key, values.columns)}")
    if values.duplicated([*by, "seed"]).any():
        raise ConfigError(
            f"The sweep varies a key that the report does not show (it shows {', '.join(by)}), so unlike runs "
            "would be averaged. Give that key one value, or add it to the report."
        )
    grouped = values.groupby(list(by), sort=False, dropna=False)["value"]
    summary = grouped.agg(mean="mean", sd="std", seeds="count").reset_index()
    return summary.assign(interval=half_width(summary["sd"], summary["seeds"]))
