"""A paper's empirical claims, each judged on stored runs by one rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from ood._moved import stored_name
from ood.core import Component
from ood.core.scores import HIGHER_IS_BETTER, SUMMARIES
from ood.reports.report import Results, half_width

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["reproduced", "not reproduced", "inconclusive", "not run"]
Value = bool | int | float | str

FEWEST_SEEDS = 3
BAYES = "Bayes"
"""A method that needs no run: its scores are the ``bayes_`` metrics of the others."""
NULL = "Null"
"""Another: its scores are the means of the subject's permutation nulls."""
RULE = (
    "A claim is a set of comparisons between a subject and its rivals. The advantage is how much better the subject "
    "scores, paired by seed, with a 95% t interval. Each claim sets a margin that the advantage must exceed; a "
    "negative margin lets the subject be that much worse.",
    "reproduced: every comparison's interval lies above the margin.",
    "not reproduced: some comparison's interval lies below the margin, even when widened for the number of "
    "comparisons (Bonferroni).",
    f"inconclusive: neither, or fewer than {FEWEST_SEEDS} seeds.",
    "not run: some of the runs are missing, or exist only on a subset or a stand-in.",
)


@dataclass(frozen=True)
class Comparison:
    """The subject against one rival, in one cell."""

    where: str
    rival: str
    ours: np.ndarray
    theirs: np.ndarray
    advantage: np.ndarray

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return t_interval(self.advantage, level)


class Claim(Component):
    """That runs with ``vary`` equal to ``subject`` beat each of ``rivals``, in every metric, split and cell."""

    text: str
    reported: str
    experiment: str
    metrics: tuple[str, ...] = Field(min_length=1)
    splits: tuple[str, ...] = ("test_ood",)
    each_environment: bool = False
    vary: str = "method"
    subject: Value = "NGMM"
    rivals: tuple[Value, ...] = ()
    """Empty: every other value of ``vary``."""
    controls: tuple[str, ...] = ("Constant", "Linear")
    """Methods shown beside the subject, which play no part in the verdict."""
    where: dict[str, Value | list[Value]] = Field(default_factory=dict)
    cells: tuple[str, ...] = ()
    """Keys whose every value is judged on its own."""
    margin: float = 0.0
    spread: bool = False
    """Judge each seed's distance from its method's mean, for a claim about variability."""
    subset: bool = False
    """The claim is about a subset, so runs on one count."""

    def comparisons(self, results: Results) -> list[Comparison]:
        found = []
        for where, metric, runs in self._cells(results):
            by_seed = runs.pivot(index="seed", columns=self.vary, values="value")
            if self.spread:
                by_seed = (by_seed - by_seed.mean()).abs()
            sign = 1 if metric in HIGHER_IS_BETTER and not self.spread else -1
            for rival in self.rivals or [name for name in by_seed if name != self.subject]:
                # By position, since pandas would take [True, False] for a mask.
                pair = [list(by_seed).index(value) for value in (self.subject, rival)]
                ours, theirs = by_seed.iloc[:, pair].dropna().to_numpy().T
                found.append(Comparison(where, self._name(rival), ours, theirs, sign * (ours - theirs)))
        return found

    def judge(self, comparisons: list[Comparison]) -> tuple[Verdict, Comparison]:
        """The verdict, and the comparison that is least in the claim's favour."""
        if len((fewest := min(comparisons, key=lambda c: len(c.advantage))).advantage) < FEWEST_SEEDS:
            return "inconclusive", fewest
        wide = 1 - 0.05 / len(comparisons)
        if (worst := min(comparisons, key=lambda c: c.interval(wide)[1])).interval(wide)[1] < self.margin:
            return "not reproduced", worst
        weakest = min(comparisons, key=lambda c: c.interval()[0])
        return "reproduced" if weakest.interval()[0] > self.margin else "inconclusive", weakest

    def levels(self, results: Results) -> dict[str, dict[str, np.ndarray]]:
        """By metric, the per-seed means over all cells of the subject, its named rivals and the controls."""
        import pandas as pd

        scores: dict[str, list[pd.DataFrame]] = {}
        for _, metric, runs in self._cells(results):
            named = runs[runs[self.vary].isin([self.subject, *self.rivals])]
            scores.setdefault(metric, []).append(named.assign(name=named[self.vary].map(self._name)))
        for _, metric, runs in self._cells(results, controls=True):
            scores[metric].append(runs.assign(name="control: " + runs["method"]))
        means = {
            m: pd.concat(parts).groupby(["name", "seed"], sort=False)["value"].mean() for m, parts in scores.items()
        }
        return {
            metric: {name: seeds.to_numpy() for name, seeds in values.groupby("name", sort=False)}
            for metric, values in means.items()
        }

    def _name(self, value: Value) -> str:
        return str(value) if self.vary == "method" else f"{self.vary}={_text(value)}"

    def _cells(self, results: Results, controls: bool = False) -> list[tuple[str, str, pd.DataFrame]]:
        """Each cell's description, its metric and its runs, or else the runs of the controls there."""
        import pandas as pd

        where = {key: value if isinstance(value, list) else [value] for key, value in self.where.items()}
        where |= {
            key: [stored_name(str(v)) for v in values] for key, values in where.items() if key.endswith("_target_")
        }
        if controls:
            where = {key: values for key, values in where.items() if key.startswith("data.")}
            where["method"] = list(self.controls)
        cells = []
        for metric in self.metrics:
            for split, environment in self._places(results):
                runs = results.values(split, metric, environment, optional=True)
                if BAYES in (self.subject, *self.rivals):
                    bayes = results.values(split, f"bayes_{metric}", environment)
                    runs = pd.concat([runs, bayes[bayes["method"] == bayes["method"].iloc[0]].assign(method=BAYES)])
                if NULL in self.rivals:
                    null = results.values(split, f"{metric}_null", environment)
                    runs = pd.concat([runs, null[null["method"] == self.subject].assign(method=NULL)])
                for key, values in where.items():  # a rival that lacks a key stays
                    runs = runs[runs[key].isin(values) | (runs[key].isna() & runs["method"].isin(self.rivals))]
                runs = runs.dropna(subset="value")
                for cell, part in runs.groupby(list(self.cells)) if self.cells else [((), runs)] * bool(len(runs)):
                    settings = (f"{key}={_text(value)}" for key, value in zip(self.cells, cell, strict=True))
                    place = environment if self.each_environment else split
                    cells.append((", ".join([metric, place, *settings]), metric, part))
        return cells

    def _places(self, results: Results) -> list[tuple[str, str]]:
        if not self.each_environment:
            return [(split, "all") for split in self.splits]
        scores = results.scores[results.scores["split"].isin(self.splits)]
        own = scores.loc[~scores["environment"].isin(SUMMARIES), ["split", "environment"]]
        return list(own.drop_duplicates().itertuples(index=False, name=None))


class Item(Component):
    """A paper's table or figure, and the file of an experiment's report that shows it."""

    name: str
    experiment: str
    picture: str = "figure.png"
    judged_on: str | None = None
    """The experiment of its claims, if that is another."""


class Paper(Component):
    """A file in ``conf/claims/``."""

    title: str
    items: list[Item] = Field(default_factory=list)
    claims: list[Claim]


def t_interval(values: np.ndarray, level: float = 0.95) -> tuple[float, float]:
    """The t interval of the mean; NaN for fewer than two values."""
    if len(values) < 2:
        return np.nan, np.nan
    half = half_width(values.std(ddof=1), len(values), level)
    return float(values.mean() - half), float(values.mean() + half)


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
