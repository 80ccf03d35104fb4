"""This module turns a paper's empirical claim into comparisons of stored runs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.core import Component
from ood.core.scores import HIGHER_IS_BETTER, SUMMARIES
from ood.migrations.names import stored_name
from ood.reports.report import Results
from ood.reports.tables import in_words, setting_text
from ood.reports.verdicts.rule import Contrast, Relation
from ood.reports.verdicts.rule import t_interval as t_interval

if TYPE_CHECKING:
    import pandas as pd

Value = bool | int | float | str

BAYES = "Bayes"
"""This method needs no run. Its scores are the ``bayes_`` metrics of the others."""
NULL = "Null"
"""This method needs no run either. Its scores are the means of the subject's permutation nulls."""
ROUND = "round"
"""A claim with this as ``vary`` follows the number of trees along one fit."""
CORRELATION = "correlation"
"""The margin of a rank correlation has this name."""


class _NoRunsError(Exception):
    """A cell lacks the subject or a rival."""


class Margin(Component):
    """Two scores within a margin count as equal. A ``relative`` margin applies to the logarithm of their ratio."""

    size: float = Field(default=0.0, ge=0)
    relative: bool = False
    reason: str = ""


class Claim(Component):
    """A claim says that runs with ``vary`` equal to ``subject`` stand in a ``relation`` to each of ``rivals``.

    It must hold in every metric, split and cell. One of ``trend``, ``values``, ``bounds``, ``goes_with`` and
    ``finding`` may take the place of the rivals.
    """

    id: str = Field(pattern=r"^[a-z0-9-]+$")
    """No other claim of either paper has this name."""
    item: str = ""
    """This is the number of the paper's item that the claim belongs to, such as "Figure 3"."""
    text: str
    reported: str
    experiment: str
    metrics: tuple[str, ...] = Field(min_length=1)
    relation: Relation = "better"
    splits: tuple[str, ...] = ("test_ood",)
    each_environment: bool = False
    vary: str = "method"
    subject: Value = "NGMM"
    rivals: tuple[Value, ...] = ()
    """If none is named, every other value of ``vary`` is a rival."""
    trend: bool = False
    """As ``vary`` grows, no score is worse than an earlier one, and the last stands in the relation to the first."""
    values: dict[str, float] = Field(default_factory=dict)
    """This gives a metric a fixed rival, such as the paper's number."""
    bounds: tuple[str, ...] = ()
    """These metrics of the subject's runs are its rivals."""
    goes_with: str | None = None
    """The advantage is the rank correlation, over a seed's runs, of ``metrics`` with this metric on ``test_ood``."""
    finding: str = ""
    """A fact about the data needs no seeds. It holds if the runs' notes contain these words."""
    also: tuple[dict[str, Any], ...] = ()
    """Each entry is a further part of the claim, given as the fields in which it differs."""
    controls: tuple[str, ...] = ("Constant", "Linear")
    """These methods are shown beside the subject, and play no part in the verdict."""
    where: dict[str, Value | list[Value]] = Field(default_factory=dict)
    cells: tuple[str, ...] = ()
    """Each value of these keys is judged separately."""
    margins: dict[str, Margin] = Field(default_factory=dict)
    """Each metric has one margin, which a paper gives to all its claims."""
    spread: bool = False
    """A claim about variability compares each seed's distance from its method's mean."""
    subset: bool = False
    """The claim is about a subset, so runs on one count."""

    @property
    def parts(self) -> list[Claim]:
        fields: dict[str, Any] = self.model_dump() | {"also": ()}
        return [Claim(**fields | changes) for changes in ({}, *self.also)]

    def comparisons(self, results: Results) -> list[Contrast]:
        """Return the comparisons of all parts, or none if a part has no runs: half a claim settles nothing."""
        try:
            by_part = [list(part._comparisons(results)) for part in self.parts]
        except _NoRunsError:
            return []
        return [comparison for part in by_part for comparison in part] if all(by_part) else []

    def _comparisons(self, results: Results) -> Iterator[Contrast]:
        for where, metric, runs in self._cells(results):
            if self.goes_with:
                yield self._correlation(results, where, metric, runs)
                continue
            by_seed = runs.pivot(index="seed", columns=self.vary, values="value")
            if self.spread:
                by_seed = (by_seed - by_seed.mean()).abs()
            scores = {
                value: by_seed.iloc[:, index] for index, value in enumerate(by_seed)
            }  # by_seed[True] would be a mask
            if self.trend:
                for earlier, later in combinations(steps := sorted(scores), 2):
                    relation = self.relation if (earlier, later) == (steps[0], steps[-1]) else "no worse"
                    names = self._name(later), self._name(earlier)
                    yield self._compare(names, where, metric, scores[later], scores[earlier], relation)
                continue
            if not {self.subject, *(() if self.values or self.bounds else self.rivals)} <= scores.keys():
                raise _NoRunsError
            ours = scores[self.subject]
            if self.values:
                rivals = {f"the value {self.values[metric]:g}": ours * 0 + self.values[metric]}
            elif self.bounds:
                rivals = {name: _of_same_runs(results, runs, self.splits[0], name, self.vary) for name in self.bounds}
                rivals = {in_words(name): values.get(self.subject, ours * np.nan) for name, values in rivals.items()}
            else:
                named = self.rivals or [value for value in scores if value != self.subject]
                rivals = {self._name(value): scores[value] for value in named}
            for name, theirs in rivals.items():
                yield self._compare((self._name(self.subject), name), where, metric, ours, theirs, self.relation)

    def _compare(
        self, names: tuple[str, str], where: str, metric: str, first: pd.Series, second: pd.Series, relation: Relation
    ) -> Contrast:
        ours, theirs = first.to_frame("ours").assign(theirs=second).dropna().to_numpy().T
        margin = self.margins.get(metric, Margin())
        sign = 1 if metric in HIGHER_IS_BETTER and not self.spread else -1
        gap = ours - theirs
        if margin.relative:
            gap, where = np.log(ours / theirs), f"{where}; as a log ratio"
        return Contrast(*names, where, ours, theirs, sign * gap, relation, margin.size)

    def _correlation(self, results: Results, where: str, metric: str, runs: pd.DataFrame) -> Contrast:
        """Return the rank correlation, signed to be positive if better in one metric goes with better in the other."""
        assert self.goes_with
        other = results.values("test_ood", self.goes_with).set_index("run")["value"]
        pairs = runs.assign(other=runs["run"].map(other))
        sign = 1 if (metric in HIGHER_IS_BETTER) == (self.goes_with in HIGHER_IS_BETTER) else -1
        by_seed = [seed_runs[["value", "other"]].corr("spearman").iloc[0, 1] for _, seed_runs in pairs.groupby("seed")]
        ours, margin = sign * np.nan_to_num(by_seed), self.margins.get(CORRELATION, Margin()).size
        subject = f"The rank correlation with {in_words(self.goes_with)}"
        return Contrast(subject, "none", where, ours, 0 * ours, ours, self.relation, margin)

    def levels(self, results: Results) -> dict[str, dict[str, np.ndarray]]:
        """Return, by metric, each seed's mean over the cells for the subject, its named rivals and the controls."""
        import pandas as pd

        scores: dict[str, list[pd.DataFrame]] = {}
        for _, metric, runs in self._cells(results):
            named = runs if self.trend else runs[runs[self.vary].isin([self.subject, *self.rivals])]
            scores.setdefault(metric, []).append(named.assign(name=named[self.vary].map(self._name)))
        for _, metric, runs in self._cells(results, controls=True):
            runs = runs[~runs["method"].isin([self.subject, *self.rivals] if self.vary == "method" else [])]
            scores[metric].append(runs.assign(name="control: " + runs["method"]))
        means = {
            m: pd.concat(parts).groupby(["name", "seed"], sort=False)["value"].mean() for m, parts in scores.items()
        }
        return {
            metric: {name: seeds.to_numpy() for name, seeds in values.groupby("name", sort=False)}
            for metric, values in means.items()
        }

    def _name(self, value: Value) -> str:
        if self.vary != "method":
            return _setting(self.vary, value)
        return "permuted environments" if value == NULL else str(value)

    def _cells(self, results: Results, controls: bool = False) -> list[tuple[str, str, pd.DataFrame]]:
        """Return each cell's description, metric and runs. With ``controls``, the runs are those of the controls."""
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
                if self.vary == ROUND and not controls:
                    runs = results.curve(split, metric)
                if BAYES in (self.subject, *self.rivals):
                    bayes = results.values(split, f"bayes_{metric}", environment)
                    runs = pd.concat([runs, bayes[bayes["method"] == bayes["method"].iloc[0]].assign(method=BAYES)])
                if NULL in self.rivals:
                    null = results.values(split, f"{metric}_null", environment, optional=True)
                    runs = pd.concat([runs, null[null["method"] == self.subject].assign(method=NULL)])
                for key, values in where.items():  # a rival that lacks a key stays
                    runs = runs[runs[key].isin(values) | (runs[key].isna() & runs["method"].isin(self.rivals))]
                runs = runs.dropna(subset="value")
                if runs.empty:
                    continue
                for cell, part in runs.groupby(list(self.cells)) if self.cells else [((), runs)]:
                    settings = map(_setting, self.cells, cell)
                    place = f"environment {environment}" if self.each_environment else in_words(split)
                    cells.append((", ".join([f"{in_words(metric)} on {place}", *settings]), metric, part))
        return cells

    def _places(self, results: Results) -> list[tuple[str, str]]:
        if not self.each_environment:
            return [(split, "all") for split in self.splits]
        scores = results.scores[results.scores["split"].isin(self.splits)]
        places = scores.loc[~scores["environment"].isin(SUMMARIES), ["split", "environment"]]
        return list(places.drop_duplicates().itertuples(index=False, name=None))


def _setting(key: str, value: Value) -> str:
    return str(value) if key == "method" else f"{in_words(key)} = {setting_text(value)}"


def _of_same_runs(results: Results, runs: pd.DataFrame, split: str, metric: str, vary: str) -> pd.DataFrame:
    """Return another metric of these runs, by seed and value of ``vary``."""
    values = results.values(split, metric, optional=True)
    return values[values["run"].isin(runs["run"])].pivot(index="seed", columns=vary, values="value")
