"""This module writes one table as CSV, Markdown and LaTeX. Text in a cell stays text in each."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.core.scores import HIGHER_IS_BETTER, SCORES
from ood.core.tables import write_csv
from ood.reports.latex import Bold, Cell, table_float
from ood.reports.markdown import table_page
from ood.reports.report import counted, over_seeds

if TYPE_CHECKING:
    import pandas as pd

MEAN_AND_SD = "Each cell is the mean ± the standard deviation over seeds, and the best mean is bold."
_LOWER_IS_BETTER = {"risk", "sufficiency", "cluster_sufficiency", "authors_sufficiency"}
_NO_BEST = {"confounder_support", "bayes_accuracy"}  # these describe the data, and not a method
_WORDS = {
    "train": "training rows",
    "val": "validation rows",
    "test_id": "test rows without the shift",
    "val_ood": "validation environments",
    "test_ood": "test environments",
    "nll": "NLL",
    "mse": "MSE",
    "ece": "ECE",
    "ari": "ARI",
    "ari_best": "ARI in the best view",
    "ari_pca": "ARI of the PCA plane",
    "ari_tsne": "ARI of the t-SNE plane",
    "authors_information": "the authors' information",
    "authors_sufficiency": "the authors' sufficiency",
    "cluster_sufficiency": "sufficiency over leaf clusters",
    "predictive_information": "predictive information",
    "data.alpha": "α",
    "data.sigma_noise": "noise",
    "model.penalty_weight": "λ",
    "model.n_estimators": "trees",
    "model.max_depth": "depth",
    "round": "trees",
    "alpha_gamma": "γ",
    "alpha_rounds": "rounds until sufficiency ≤ α",
    "beta_rounds": "rounds until H(U | Ŷ) ≤ β",
    "alpha_bound_5_b2": "Theorem 5.1",
    "alpha_bound_b_b2": "Theorem B.3",
    "beta_bound_5_b2": "Corollary 5.1",
    "beta_bound_b_b2": "Corollary B.1",
}


def in_words(name: str) -> str:
    """Return the name of a split, a metric or a setting as a label for readers."""
    return _WORDS.get(name, name.removeprefix("data.").removeprefix("model."))


def setting_text(value: Any) -> str:
    """Return a setting's value as text, without a float's trailing zeros."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def mean_and_sd(mean: float, sd: float, digits: int = 3) -> str:
    """Return a cell such as ``0.284 ± 0.004``. One seed has no spread, and no seed gives ``missing``."""
    if math.isnan(mean):
        return "missing"
    return f"{mean:.{digits}f}" + ("" if math.isnan(sd) else f" ± {sd:.{digits}f}")


def score_cells(summary: pd.DataFrame, metric: str, within: Sequence[str] = (), digits: int = 3) -> list[Cell]:
    """Return a cell for each row's ``mean`` and ``sd``. The best among rows that agree in ``within`` is bold.

    Means that round to the same digits share the mark. Nothing is marked if the metric has no better side.
    """
    cells = [mean_and_sd(mean, sd, digits) for mean, sd in zip(summary["mean"], summary["sd"], strict=True)]
    metric = metric.partition("@")[0]
    if metric in _NO_BEST or metric not in {*SCORES, *HIGHER_IS_BETTER, *_LOWER_IS_BETTER}:
        return list(cells)
    merit = summary["mean"].map(lambda mean: float(f"{mean:.{digits}f}")) * (1 if metric in HIGHER_IS_BETTER else -1)
    rivals = merit.groupby([summary[key] for key in within] or (lambda _: 0), dropna=False)
    is_best = (merit == rivals.transform("max")) & (rivals.transform("count") > 1)
    return [Bold(cell) if best else cell for cell, best in zip(cells, is_best, strict=True)]


def write_numbers(path: Path, notes: Sequence[str], numbers: pd.DataFrame) -> None:
    """Write a table's numbers as CSV, with its notes in each row."""
    write_csv(numbers.round(6).assign(notes=" ".join(notes)), path.with_suffix(".csv"))


def write_shown(
    path: Path, title: str, notes: Sequence[str], shown: pd.DataFrame, keys: int = 1, grouped: bool = False
) -> None:
    """Write a table as Markdown and LaTeX. A column named by a pair shares the pair's first name with its neighbours.

    The first ``keys`` columns name a row. If ``grouped``, LaTeX makes the first of them a subheading.
    """
    head = [(str(name[0]), str(name[1])) if isinstance(name, tuple) else ("", str(name)) for name in shown.columns]
    rows = [[cell if isinstance(cell, Bold) else str(cell) for cell in row] for row in shown.to_numpy(dtype=object)]
    names: list[Cell] = [f"{shared}: {name}" if shared else name for shared, name in head]
    path.with_suffix(".md").write_text(table_page(title, notes, [names, *rows]), encoding="utf-8")
    path.with_suffix(".tex").write_text(table_float(title, notes, head, rows, keys, grouped), encoding="utf-8")


def write_table(
    path: Path,
    title: str,
    notes: Sequence[str],
    shown: pd.DataFrame,
    numbers: pd.DataFrame,
    keys: int = 1,
    grouped: bool = False,
) -> None:
    """Write ``shown`` as ``write_shown`` does, and ``numbers`` as CSV."""
    write_numbers(path, notes, numbers)
    write_shown(path, title, notes, shown, keys, grouped)


def write_scores(
    path: Path,
    title: str,
    notes: Sequence[str],
    runs: pd.DataFrame,
    keys: list[str],
    metrics: Mapping[str, str],
    digits: int = 3,
    within: Sequence[str] = (),
) -> None:
    """Write columns of ``runs`` as means over seeds, with a row per value of ``keys``.

    ``metrics`` maps each column to its metric, which says whether the highest or the lowest mean is the best.
    Rows compete for that mark if they agree in the keys ``within``.
    """
    import pandas as pd

    summaries = {column: over_seeds(runs.assign(value=runs[column]), keys) for column in metrics}
    first = next(iter(summaries.values()))
    shown = first[keys].map(lambda value: "" if pd.isna(value) else setting_text(value)).rename(columns=in_words)
    for column, summary in summaries.items():
        shown[column] = score_cells(summary, metrics[column], within, digits)
    if first["seeds"].nunique() == 1:
        notes = [f"We ran {counted(first['seeds'].iloc[0], 'seed')}.", *notes]
    else:
        shown["seeds"] = first["seeds"]
    if within:
        shown = shown.loc[first.sort_values(list(within), kind="stable").index]
    numbers = pd.concat(summary.assign(score=column) for column, summary in summaries.items())
    write_table(path, title, [MEAN_AND_SD, *notes], shown, numbers, len(keys))
