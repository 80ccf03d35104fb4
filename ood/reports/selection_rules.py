"""DomainBed's rules of model selection (Gulrajani and Lopez-Paz 2021, §3.1), as pure functions of stored scores.

Each takes the scores of one method in one trial, and the test environment. It returns a score per setting, or none for
a setting whose runs are missing. The scores have the columns ``setting``, ``held_out`` (the environments that the run
did not train on), ``split``, ``environment`` and ``value``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

RuleName = Literal["training_domain", "leave_one_domain_out", "oracle"]


def training_domain(scores: pd.DataFrame, test: str) -> pd.Series:
    """The mean over the training environments, on their validation rows."""
    return _of_final_runs(scores, test, "val")


def leave_one_domain_out(scores: pd.DataFrame, test: str) -> pd.Series:
    """The mean over the training environments, each scored by the run that left it out as well."""
    pairs = scores[scores["held_out"].map(lambda names: len(names) == 2 and test in names)]
    left_out = pairs[(pairs["split"] == "test_ood") & (pairs["environment"] != test)]
    return left_out.pivot(index="setting", columns="environment", values="value").dropna().mean(axis=1)


def oracle(scores: pd.DataFrame, test: str) -> pd.Series:
    """The score on a part of the test environment itself. Nobody has that at a new site, so it flatters."""
    return _of_final_runs(scores, test, "val_ood")


def final_scores(scores: pd.DataFrame, test: str) -> pd.Series:
    """What a table reports of the chosen setting: the score on the rest of the test environment."""
    return _of_final_runs(scores, test, "test_ood")


def _of_final_runs(scores: pd.DataFrame, test: str, split: str) -> pd.Series:
    own = scores[(scores["held_out"] == frozenset([test])) & (scores["split"] == split)]
    return own.set_index("setting")["value"]


@dataclass(frozen=True)
class Rule:
    label: str
    score: Callable[[pd.DataFrame, str], pd.Series]

    def choose(self, scores: pd.DataFrame, test: str, higher_is_better: bool) -> int | None:
        """The best setting that has a final run, the first among equals; None if there is none."""
        ran = scores.loc[scores["held_out"] == frozenset([test]), "setting"]
        found = self.score(scores, test).sort_index()
        found = found[found.index.isin(ran)]
        return int((found if higher_is_better else -found).idxmax()) if len(found) else None


RULES: dict[str, Rule] = {
    "training_domain": Rule("training-domain validation", training_domain),
    "leave_one_domain_out": Rule("leave-one-domain-out", leave_one_domain_out),
    "oracle": Rule("oracle (reads the test environment)", oracle),
}
