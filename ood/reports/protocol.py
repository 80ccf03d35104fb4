"""The table of DomainBed's protocol: each method in each held-out environment, under each rule of selection."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.core.scores import HIGHER_IS_BETTER, environment_label
from ood.reports.report import Results, ScaledReport, half_width
from ood.reports.selection_rules import RULES, RuleName, final_scores
from ood.reports.style import figure
from ood.reports.tables import mean_and_sd, setting_text, write_table

if TYPE_CHECKING:
    import pandas as pd

_MEAN = "mean"


class ProtocolTable(ScaledReport):
    """``table`` has the scores and ``selection`` the chosen settings. Differences are from the first method.

    ``published`` gives, by rule and method, the published score in each of ``environments`` and then their mean.
    """

    long_tables = ("selection",)

    rules: tuple[RuleName, ...] = Field(min_length=1)
    environments: tuple[str, ...] = ()
    published: dict[RuleName, dict[str, list[float]]] = Field(default_factory=dict)

    def draw(self, results: Results, folder: Path) -> None:
        import pandas as pd

        metric, runs = str(results.scores["metric"].iloc[0]), results.runs
        runs = runs.assign(held_out=[frozenset(map(environment_label, sites)) for sites in runs["data.test_sites"]])
        chosen, scale = self.chosen(runs, results.scores, metric), 100 if metric == "accuracy" else 1
        by_trial = chosen.pivot(index=["rule", "method", "trial"], columns="environment", values="value") * scale
        by_trial = by_trial.reindex(chosen.set_index(["rule", "method", "trial"]).index.unique())
        by_trial = by_trial[list(chosen["environment"].unique())]
        worst = by_trial.min if metric in HIGHER_IS_BETTER else by_trial.max
        by_trial = by_trial.assign(mean=by_trial.mean(axis=1, skipna=False), worst=worst(axis=1, skipna=False))
        published = self.published if results.comparable else {}
        rows = [
            self._rows(by_trial, rule, method, published, scale)
            for rule, method in by_trial.index.droplevel(2).unique()
        ]
        shown, numbers = (
            pd.DataFrame([row for row, _ in rows]),
            pd.DataFrame([n for _, selected in rows for n in selected]),
        )

        name, counts = metric + " in %" * (scale == 100), {"setting": runs["setting"], "trial": runs["seed"]}
        size = " and ".join(f"{(n := values.nunique())} {word}{'s' * (n > 1)}" for word, values in counts.items())
        key = (
            f"Test {name}: mean ± standard error over trials. The difference is that of the mean over environments, "
            "paired by trial, with its 95% t interval." + " In brackets: published." * bool(published)
        )
        notes = [key, f"The search has {size}, in {len(runs):,} runs; DomainBed's has 20 and 3.", *results.notes]
        write_table(folder / "table", results.title, notes, shown, numbers)
        listed = chosen.assign(rule=[RULES[rule].label for rule in chosen["rule"]])
        columns = ["rule", "method", "environment", "trial", "settings"]
        write_table(folder / "selection", f"{results.title}: the chosen settings", notes[1:], listed[columns], listed)
        notes[0] = f"Test {name}, as the mean over held-out environments, with its 95% t interval over trials."
        notes[0] += self.off_scale_note()
        drawn = numbers[(numbers["environment"] == _MEAN) & ~numbers["method"].isin(self.off_scale)]
        self._figure(folder / "figure", results.title, notes, drawn, name)

    def chosen(self, runs: pd.DataFrame, scores: pd.DataFrame, metric: str) -> pd.DataFrame:
        """A row per rule, method, trial and test environment, with the chosen run, its settings and its test score."""
        import pandas as pd

        tests = [min(names) for names in runs["held_out"].unique() if len(names) == 1]
        rows = []
        for method, selected in runs.groupby("method", sort=False):
            drawn = [key for key in selected if key.startswith("model.") and selected[key].nunique() > 1]
            for trial, planned in selected.groupby("seed"):
                known = planned[["run", "setting", "held_out"]].merge(scores, on="run")
                for test in tests:
                    finals = planned[planned["held_out"] == frozenset([test])].set_index("setting")
                    for rule in self.rules:
                        row = {
                            "rule": rule,
                            "method": method,
                            "trial": trial,
                            "environment": test,
                            "settings": "missing",
                        }
                        if (setting := RULES[rule].choose(known, test, metric in HIGHER_IS_BETTER)) is not None:
                            run, value = finals.loc[setting], final_scores(known, test).get(setting, np.nan)
                            words = " ".join(f"{key.removeprefix('model.')}={setting_text(run[key])}" for key in drawn)
                            row |= {"settings": words, "setting": setting, "run": run["run"], "value": value}
                        rows.append({"value": np.nan} | row)
        return pd.DataFrame(rows).sort_values("rule", key=lambda rules: rules.map(self.rules.index), kind="stable")

    def _rows(
        self, by_trial: pd.DataFrame, rule: Any, method: str, published: dict[Any, dict[str, list[float]]], scale: int
    ) -> tuple[dict[str, str], list[dict[str, Any]]]:
        """A row of the table, and its numbers."""
        first, digits = by_trial.index[0][1], 1 if scale == 100 else 3
        selected, base = (by_trial.xs((rule, name), level=[0, 1]) for name in (method, first))
        theirs = dict(zip([*self.environments, _MEAN], published.get(rule, {}).get(method, []), strict=False))
        if not set(self.environments) <= set(selected.columns):
            theirs.pop(_MEAN, None)
        shown, numbers = {"selected by": RULES[rule].label, "method": method}, []
        for column, values in selected.assign(
            **{(gap := f"difference from {first}"): selected[_MEAN] - base[_MEAN]}
        ).items():
            mean, error = values.mean(skipna=False), values.sem(skipna=False)
            interval = half_width(values.std(skipna=False), len(values))
            shown[column] = mean_and_sd(mean, error, digits) + (f" ({theirs[column]:.1f})" if column in theirs else "")
            if column == gap and not np.isnan(mean):
                ends = f" ({mean - interval:+.{digits}f} to {mean + interval:+.{digits}f})" * (len(values) > 1)
                shown[column] = f"{mean:+.{digits}f}{ends}" * (method != first)
            cell = {
                "mean": mean,
                "standard_error": error,
                "interval": interval,
                "published": theirs.get(column, np.nan),
            }
            numbers.append({"rule": rule, "method": method, "environment": column, **cell, "trials": len(values)})
        return shown, numbers

    def _figure(self, path: Path, title: str, notes: list[str], means: pd.DataFrame, name: str) -> None:
        methods = list(means["method"].unique())
        with figure(path, title, notes, (max(7.0, 2.5 + 2.7 * len(self.rules)), 1.3 + 0.24 * len(methods))) as canvas:
            panels = canvas.subplots(1, len(self.rules), sharex=True, sharey=True, squeeze=False)[0]
            for axes, rule in zip(panels, self.rules, strict=True):
                selected, places = means[means["rule"] == rule], range(len(methods))
                axes.errorbar(
                    selected["mean"], places, xerr=selected["interval"], fmt="o", color="#0072B2", label="ours"
                )
                if selected["published"].notna().any():
                    axes.plot(selected["published"], places, "kd", markerfacecolor="white", label="published")
                axes.set_yticks(places, methods)
                axes.set(title=RULES[rule].label, xlabel=name, ylim=(len(methods) - 0.5, -0.5))
            if means["published"].notna().any():
                canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
