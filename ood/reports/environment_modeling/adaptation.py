"""This report shows the risk against the number of labels from the new environment."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ood.core.scores import after_labels
from ood.reports.environment_modeling.tradeoff import REGIMES
from ood.reports.report import MethodsReport, Results, over_seeds
from ood.reports.style import TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import in_words, write_scores


class AdaptationCurves(MethodsReport):
    """Each method has a curve, and each value of the key ``by`` a panel. The runs need ``eval=adaptation``."""

    metric: str = "risk"
    by: str

    def draw(self, results: Results, folder: Path) -> None:
        split, counts = results.runs["eval.split"].iloc[0], sorted(results.runs["eval.labels"].iloc[0])
        scores = {f"k = {count}": (split, after_labels(self.metric, count)) for count in counts}
        runs, keys = results.table(scores), [self.by, "method"]
        notes = [f"This is the {in_words(self.metric)} after k labels from each new environment.", *results.notes]
        write_scores(
            folder / "table", results.title, notes, runs, keys, dict.fromkeys(scores, self.metric), 4, keys[:1]
        )
        means = [over_seeds(runs.assign(value=runs[column]), keys).set_index(keys)["mean"] for column in scores]
        values = runs[self.by].unique()
        for view in self.views(results):
            notes = [f"Values are means over seeds.{view.note}", *view.notes]
            with figure(folder / view.name, view.title, notes, (TEXT_WIDTH, 2.7)) as canvas:
                panels = canvas.subplots(1, len(values), sharey=True, squeeze=False)[0]
                for axes, value in zip(panels, values, strict=True):
                    for method, style in method_styles(view.methods).items():
                        axes.plot([mean.get((value, method)) for mean in means], label=method, **style)
                    axes.set_xticks(range(len(counts)), list(map(str, counts)))
                    axes.set(title=self._heading(value), xlabel="labels per new environment")
                panels[0].set_ylabel("risk (nats)" if self.metric == "risk" else in_words(self.metric))
                if self.metric == "risk":
                    panels[0].set_yscale("log")
                    panels[0].yaxis.get_major_locator().set_params(subs=(1, 2, 5))
                legend_below(canvas, panels, columns=3)

    def _heading(self, value: Any) -> str:
        return REGIMES[value] if self.by == "data.misspecified" else f"{in_words(self.by)}: {value}"
