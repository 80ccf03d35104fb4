"""This module writes the leaderboard's tables and its figure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.reports.rows import PARTIAL, Basis, read_facts, write_basis
from ood.reports.style import TEXT_WIDTH, figure, series_style
from ood.reports.tables import write_shown, write_table

if TYPE_CHECKING:
    import pandas as pd

BASELINE = "catboost"
_CONTEXT = "† Also reads each new site's unlabelled rows."
_CLEARLY = "Clearly: the paired 95% interval over sites excludes zero."
_COLUMNS = 3

Lines = Sequence[Mapping[str, Any]]


def basis_of_lines(lines: Lines, changed: bool) -> Basis:
    """Return what the lines rest on. Each method on each data set counts as a run."""
    kinds = sorted({line["provenance"] for line in lines})
    rows = sum(int(line["rows"]) for line in lines)
    return Basis(False, changed, [kind for kind in PARTIAL if kind in kinds], kinds, len(lines), rows)


def write_rows(lines: Lines, criteria: Lines, notes: list[str], basis: Basis, folder: Path) -> None:
    write_basis(folder, basis, notes=notes, lines=list(lines), criteria=list(criteria))


def redraw_leaderboard(report: Path, folder: Path) -> None:
    """Draw into ``folder`` from the rows of ``report``."""
    facts = read_facts(report)
    write_leaderboard(facts["lines"], facts["criteria"], facts["notes"], folder)


def write_leaderboard(lines: Lines, criteria: Lines, notes: list[str], folder: Path) -> None:
    import pandas as pd

    table = with_provenance(pd.DataFrame(lines))
    table["label"] = method_labels(table)
    table["rank"] = table.groupby("data")["nll"].rank(method="min")
    if table["reads_context"].any():
        notes = [*notes, _CONTEXT]
    headline = _headline(table)
    write_shown(folder / "headline", "Against tuned CatBoost, by NLL at new sites", [_CLEARLY, *notes], headline)
    rows = table.sort_values("nll", kind="stable").sort_values(
        "data", key=lambda names: names.map(_order(table["data"])), kind="stable"
    )
    shown = (
        rows[["data", "label"]]
        .set_axis(["data", "method"], axis=1)
        .assign(
            NLL=rows["nll"].map("{:.4f}".format),
            **{"less CatBoost's (95% interval)": [_difference(row) for row in rows.itertuples()]},
            seconds=rows["seconds"].map("{:.0f}".format),
        )
    )
    timing = "Seconds are those of tuning and fitting on all folds, on one core."
    write_table(folder / "table", "NLL at new sites", [timing, *notes], shown, rows.drop(columns="label"), keys=2)
    if table["difference"].notna().any():
        _figure(table[table["difference"].notna()], list(headline["method"]), notes, folder / "figure")
    if criteria:
        _selection(with_provenance(pd.DataFrame(criteria)), folder / "selection")


def with_provenance(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with a mark on the name of each data set that is not real and whole."""
    marks = table["provenance"].map(lambda kind: "" if kind == "real" else f" ({kind})")
    return table.assign(data=table["data"] + marks)


def method_labels(table: pd.DataFrame) -> pd.Series:
    """Return each line's method, with a dagger if it reads a context."""
    return table["method"] + table["reads_context"].map({True: " †", False: ""})


def _order(names: pd.Series) -> dict[str, int]:
    return {name: place for place, name in enumerate(names.unique())}


def _difference(row: Any) -> str:
    if row.method == BASELINE or math.isnan(row.difference):
        return ""
    interval = "" if math.isnan(row.low) else f" ({row.low:+.4f} to {row.high:+.4f})"  # two sites give none
    return f"{row.difference:+.4f}{interval}".replace("-", "−")


def _headline(table: pd.DataFrame) -> pd.DataFrame:
    import pandas as pd

    def counts(label: str, lines: pd.DataFrame) -> dict[str, Any]:
        sides = {"ahead": lines["difference"] < 0, "clearly ahead": lines["high"] < 0}
        sides |= {"behind": lines["difference"] > 0, "clearly behind": lines["low"] > 0}
        against = {name: "" if label == BASELINE else int(side.sum()) for name, side in sides.items()}
        median = "" if label == BASELINE else f"{lines['difference'].median():+.4f}".replace("-", "−")
        rest = {
            "median difference": median,
            "best on": int((lines["rank"] == 1).sum()),
            "mean rank": round(lines["rank"].mean(), 1),
        }
        return {"method": label, "data sets": len(lines), **against, **rest, "seconds": round(lines["seconds"].sum())}

    return pd.DataFrame(counts(str(label), lines) for label, lines in table.groupby("label")).sort_values("mean rank")


def _figure(table: pd.DataFrame, methods: list[str], notes: list[str], path: Path) -> None:
    methods, titles = [name for name in methods if name not in (BASELINE, "constant")], table["data"].unique()
    columns, rows = min(_COLUMNS, len(titles)), -(-len(titles) // _COLUMNS)
    first = "Paired 95% intervals over sites; left of zero is better than CatBoost. The constant is in the table."
    size = (TEXT_WIDTH, 0.3 + rows * (0.6 + 0.1 * len(methods)))
    with figure(path, "NLL at new sites, less that of tuned CatBoost", [first, *notes], size) as canvas:
        panels = canvas.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, title in zip(panels, titles, strict=False):
            lines = table[(table["data"] == title) & table["label"].isin(methods)]
            for row in lines.itertuples():
                color = series_style(1 if row.high < 0 else 0 if row.low > 0 else 6)["color"]
                errors = [[row.difference - row.low], [row.high - row.difference]]
                axes.errorbar(row.difference, methods.index(row.label), xerr=errors, fmt="o", color=color, ms=2.5)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_title(f"{title}\n{table.loc[table['data'] == title, 'sites'].iloc[0]:,} sites", fontsize=7)
            axes.locator_params(axis="x", nbins=3)
        panels[0].set_yticks(range(len(methods)), methods)
        for axes in panels:
            axes.tick_params(labelsize=6.5)
        canvas.supxlabel("NLL less CatBoost's, in nats", fontsize=8.5)
        panels[0].set_ylim(max(len(methods), 1) - 0.5, -0.5)
        for axes in panels[len(titles) :]:
            axes.remove()


def _selection(table: pd.DataFrame, path: Path) -> None:
    wide = table.pivot_table(index="data", columns="criterion", values=["correlation", "regret"], sort=False)
    wide.loc["mean"] = wide.mean()
    shown = wide.apply(lambda column: column.map(("{:.2f}" if column.name[0] == "correlation" else "{:.4f}").format))
    shown.columns = [f"{measure}: {criterion}" for measure, criterion in wide.columns]
    notes = [
        "Each fold's trials of all methods but the constant were judged on the same held-out training sites.",
        "Correlation is Spearman's, with the trials' NLL on the fold's own sites. Regret is the nats by which the "
        "trial that a criterion picks is behind the best there. Both are means over folds.",
    ]
    write_table(path, "Which criterion foresees the NLL at new sites", notes, shown.reset_index(), table)
