"""DomainBed's rules of model selection (Gulrajani and Lopez-Paz 2021, §3.1) are functions of stored scores.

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
    """Return each setting's mean score on the validation rows of the training environments."""
    return _of_final_runs(scores, test, "val")


def leave_one_domain_out(scores: pd.DataFrame, test: str) -> pd.Series:
    """Return each setting's mean over the training environments, each scored by a run that also left it out."""
    pairs = scores[scores["held_out"].map(lambda names: len(names) == 2 and test in names)]
    left_out = pairs[(pairs["split"] == "test_ood") & (pairs["environment"] != test)]
    return left_out.pivot(index="setting", columns="environment", values="value").dropna().mean(axis=1)


def oracle(scores: pd.DataFrame, test: str) -> pd.Series:
    """Return each setting's score on a part of the test environment, whose labels a new site would not have."""
    return _of_final_runs(scores, test, "val_ood")


def final_scores(scores: pd.DataFrame, test: str) -> pd.Series:
    """Return each setting's score on the rest of the test environment, which the table reports."""
    return _of_final_runs(scores, test, "test_ood")


def _of_final_runs(scores: pd.DataFrame, test: str, split: str) -> pd.Series:
    final = scores[(scores["held_out"] == frozenset([test])) & (scores["split"] == split)]
    return final.set_index("setting")["value"]


@dataclass(frozen=True)
class Rule:
    """A rule scores each setting, and chooses the best."""

    label: str
    score: Callable[[pd.DataFrame, str], pd.Series]

    def choose(self, scores: pd.DataFrame, test: str, higher_is_better: bool) -> int | None:
        """Return the best setting that has a final run, or None if none has. Of equal settings the first wins."""
        ran = scores.loc[scores["held_out"] == frozenset([test]), "setting"]
        by_setting = self.score(scores, test).sort_index()
        by_setting = by_setting[by_setting.index.isin(ran)]
        return int((by_setting if higher_is_better else -by_setting).idxmax()) if len(by_setting) else None


RULES: dict[str, Rule] = {
    "training_domain": Rule("training-domain validation", training_domain),
    "leave_one_domain_out": Rule("leave-one-domain-out", leave_one_domain_out),
    "oracle": Rule("oracle (reads the test environment)", oracle),
}
