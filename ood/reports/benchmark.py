"""The benchmark's tables and its figure: each method's loss as a ratio to tuned CatBoost's."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.reports.leaderboard import BASELINE, Lines
from ood.reports.rows import read_facts
from ood.reports.style import figure, series_style
from ood.reports.tables import write_shown, write_table
from ood.reports.verdicts.claims import t_interval

if TYPE_CHECKING:
    import pandas as pd

TABLES, OTHERS = "site tables", "leaderboard sets"
_NOTES = (
    "The loss is the MSE or the log loss at held-out sites. Below 1 is better than CatBoost, tuned in the same run.",
    "† Also reads each new site's unlabelled rows. Seconds are the CPU time of all folds, as a mean over data sets.",
    "A data set marked as a subset is a sample of the published rows.",
)
_ENSEMBLE = "site_ensemble"


def redraw_benchmark(report: Path, folder: Path) -> None:
    facts = read_facts(report)
    write_benchmark(facts["lines"], facts["notes"], folder)


def write_benchmark(lines: Lines, notes: list[str], folder: Path) -> None:
    import pandas as pd

    table, notes = pd.DataFrame(lines).astype({"reference": float, "coverage": float}), [*_NOTES, *notes]
    table["label"] = table["method"] + table["reads_context"].map({True: " †", False: ""})
    table["ratio"] = table["loss"] / table["data"].map(table[table["method"] == BASELINE].set_index("data")["loss"])
    groups = dict(iter(table.groupby("group", sort=False)))
    if len(shared := table[table["data"].isin(table.loc[table["method"] == "autogluon", "data"])]):
        groups = {TABLES: groups.pop(TABLES), "those with AutoGluon": shared, **groups}
    summary = pd.DataFrame(
        _summary(name, own)
        for name, group in groups.items()
        for _, own in sorted(group.groupby("label"), key=lambda pair: np.log(pair[1]["ratio"]).mean())
        if len(own) == group["data"].nunique() or own["method"].iloc[0] != "autogluon"
    )
    shown = summary.drop(columns=["mean", "low", "high"]).assign(seconds=summary["seconds"].map("{:.1f}".format))
    reference = "The reference is tuned CatBoost at commit ae42d0b, on the same folds."
    write_shown(folder / "headline", "Loss at new sites, over tuned CatBoost's", [*notes, reference], shown)
    table["data"] += table["provenance"].map(lambda kind: f" ({kind})" * (kind != "real"))
    wide = table.pivot_table(index=["group", "data", "rows", "sites"], columns="label", values="ratio").map(
        "{:.3f}".format
    )
    covered = table[table["method"] == _ENSEMBLE].set_index(["group", "data", "rows", "sites"])["coverage"]
    wide = (
        wide.assign(**{"ensemble's 90% coverage": covered.dropna().map("{:.0%}".format)})
        .astype(object)
        .fillna("")
        .replace("nan", "")
    )
    write_table(folder / "table", "Each loss over CatBoost's", notes, wide.reset_index(), table.drop(columns="label"))
    if table["ratio"].notna().any():
        _figure(summary, table, notes[:2], folder / "figure")


def _summary(group: str, own: pd.DataFrame) -> dict[str, Any]:
    logs, worst = np.log(own["ratio"].dropna().to_numpy()), own.sort_values("ratio").iloc[-1]
    mean, (low, high) = np.exp(logs.mean()) if len(logs) else np.nan, np.exp(t_interval(logs))
    against = np.log(own["loss"] / own["reference"]).mean(skipna=False)
    compared = {
        "geometric mean (95% interval)": f"{mean:.3f}" + f" ({low:.3f} to {high:.3f})" * (len(logs) > 1),
        "ahead": int((logs < 0).sum()),
        "behind": int((logs > 0).sum()),
        "worst": f"{worst['ratio']:.2f} ({worst['data']})",
    }
    return {
        "data": f"{group} ({len(own)})",
        "method": worst["label"],
        **{key: value if len(logs) and worst["method"] != BASELINE else "" for key, value in compared.items()},
        "over the reference": "" if np.isnan(against) else f"{np.exp(against):.3f}",
        "90% coverage": f"{own['coverage'].mean():.1%}" if own["coverage"].notna().any() else "",
        **{"seconds": own["seconds"].mean(), "mean": mean, "low": low, "high": high},
    }


def _figure(summary: pd.DataFrame, table: pd.DataFrame, notes: list[str], path: Path) -> None:
    labels, groups = list(summary["method"].unique()), list(summary.groupby("data", sort=False))
    each = table[table["method"] == _ENSEMBLE].sort_values("ratio")["data"].tolist() or table["data"].unique().tolist()
    with figure(
        path, "Loss at new sites, over that of tuned CatBoost", notes, (11, max(7.5, 0.2 * len(each)))
    ) as canvas:
        grid = canvas.add_gridspec(len(groups), 2, width_ratios=(1, 1))
        for place, (name, own) in enumerate(groups):
            axes = canvas.add_subplot(grid[place, 0])
            for row in own.itertuples():
                errors = np.nan_to_num([[row.mean - row.low], [row.high - row.mean]])
                axes.errorbar(
                    row.seconds, row.mean, errors, linestyle="", markersize=6, **series_style(labels.index(row.method))
                )
            axes.axhline(1, color="black", linewidth=0.8)
            axes.set(xscale="log", title=name, xlabel="CPU seconds per data set", ylabel="geometric mean, 95% interval")
        axes = canvas.add_subplot(grid[:, 1])
        for index, label in enumerate(labels):
            own = table[(table["label"] == label) & table["method"].isin([_ENSEMBLE, "autogluon", "gpboost"])]
            own = own[own["data"].isin(each)]
            axes.plot(own["ratio"], own["data"].map(each.index), linestyle="", label=label, **series_style(index))
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(each)), each, fontsize=7)
        axes.set(ylim=(len(each) - 0.5, -0.5), xlabel="loss over CatBoost's")
        axes.legend(loc="lower right", frameon=True)
