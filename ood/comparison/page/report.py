"""This module writes ``report.html``, and its tables as files of their own."""

from __future__ import annotations

from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from ood.comparison.page import wording
from ood.comparison.page.charts import pictures
from ood.comparison.page.site_charts import site_pictures
from ood.comparison.page.wording import Findings, error, label, number, span
from ood.core.tables import write_csv
from ood.reports.tables import write_shown

if TYPE_CHECKING:
    import pandas as pd

VALIDATION_FILES = ("report.html", "sites.csv", "pooled.csv", "predictions.csv")
FILES = (*VALIDATION_FILES, "ranking.csv", "ranking.md", "ranking.tex")
_SHOWN_SITES = 15


class Reported:
    """This is a result that shows its ``findings`` as tables by site and over sites, and as a page in a notebook."""

    findings: Findings

    @property
    def sites(self) -> pd.DataFrame:
        return site_table(self.findings)

    @property
    def pooled(self) -> pd.DataFrame:
        return pooled_table(self.findings)

    def _repr_html_(self) -> str:
        return in_a_notebook(self.findings)


def ranking_table(findings: Findings) -> pd.DataFrame:
    import pandas as pd

    reads_context = [findings["methods"][line["method"]]["reads_context"] for line in findings["ranking"]]
    return pd.DataFrame(findings["ranking"]).assign(reads_context=reads_context, provenance=findings["provenance"])


def pooled_table(findings: Findings) -> pd.DataFrame:
    import pandas as pd

    columns = ["estimate", "lower", "upper", "new_site_lower", "new_site_upper"]
    measures = findings["performance"]["measures"]
    return pd.DataFrame(
        {"measure": name} | {key: each["pooled"][key] for key in columns} for name, each in measures.items()
    )


def write_report(findings: Findings, predictions: pd.DataFrame, folder: Path) -> None:
    """Write the report of a comparison, or that of a validation, whose findings have no ranking."""
    write_csv(site_table(findings), folder / "sites.csv")
    write_csv(pooled_table(findings), folder / "pooled.csv")
    write_csv(predictions, folder / "predictions.csv", read_back=False)
    if "ranking" in findings:
        write_csv(ranking := ranking_table(findings), folder / "ranking.csv")
        notes = [f"The {wording.METRICS[findings['metric']]} at new sites, with 95% intervals over sites."]
        if ranking["reads_context"].any():
            notes.append("† Also reads the new site's unlabelled rows.")
        notes += filter(None, [wording.PROVENANCE.get(findings["provenance"])])
        write_shown(folder / "ranking", _title(findings), notes, _ranking(findings))
    (folder / "report.html").write_text(page_of(findings), encoding="utf-8")


def in_a_notebook(findings: Findings) -> str:
    """Return the page in a frame, which keeps its style apart from the notebook's."""
    return (
        f'<iframe srcdoc="{escape(page_of(findings))}" sandbox style="width: 100%; height: 700px; border: 0"></iframe>'
    )


def page_of(findings: Findings) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.globals.update({each.__name__: partial(each, findings) for each in (error, span, label)})
    pages.globals.update(number=number, pair=wording.pair, formatted=wording.formatted)
    pages.tests["missing"] = wording.is_missing
    sites = site_table(findings)
    facts = [name for name in ("site", "rows", "mean target", *findings["described"]) if name in sites]
    shared = {"title": _title(findings), "described_sites": sites.nlargest(_SHOWN_SITES, "rows").sort_index()[facts]}
    if "ranking" not in findings:
        return pages.get_template("validation.html").render(
            findings,
            **shared,
            record="validation.json",
            answer=wording.validation(findings),
            pictures=site_pictures(findings),
        )
    worst_first = sites.iloc[findings["sites"]["large"]].sort_values(f"error of {findings['chosen']}", ascending=False)
    return pages.get_template("report.html").render(
        findings,
        **shared,
        record="comparison.json",
        answer=wording.answer(findings),
        line=wording.chosen_line(findings),
        metric_name=wording.METRICS[findings["metric"]],
        shifts=wording.SHIFTS,
        pictures=pictures(findings) | site_pictures(findings),
        shown=_ranking(findings),
        worst_sites=worst_first.head(_SHOWN_SITES).to_dict("records"),
    )


def _title(findings: Findings) -> str:
    if "ranking" in findings:
        return f"Predicting {findings['target']} at a new site"
    return f"How {findings['chosen']} predicts {findings['target']}, site by site"


def _ranking(findings: Findings) -> pd.DataFrame:
    """Return the ranking as a page shows it."""
    import pandas as pd

    table = []
    for line in findings["ranking"]:
        behind = clearly = worst = ""
        if line["rank"] > 1:
            behind = f"{error(findings, line['behind_best'], True)} ({span(findings, line, 'behind_best', True)})"
            clearly = "no" if line["tied_with_best"] else "yes"
        if line["worst_site"]:
            worst = f"{error(findings, line['worst'])} ({line['worst_site']})"
        table.append(
            {
                "method": label(findings, line["method"]),
                "new sites": error(findings, line["new_site"]),
                "95% interval": span(findings, line, "new_site"),
                "behind the best": behind,
                "clearly": clearly,
                "worst site": worst,
            }
        )
    return pd.DataFrame(table)


def site_table(findings: Findings) -> pd.DataFrame:
    """Return the content of ``sites.csv``."""
    import pandas as pd

    sites = findings["sites"]
    columns = {"site": sites["names"], "rows": sites["rows"]}
    if sites["target"]:
        columns["mean target"] = sites["target"]
    if "ranking" in findings:
        columns |= {"intercept": findings["intercepts"]["means"], "intercept sd": findings["intercepts"]["sds"]}
        columns |= {f"error of {line['method']}": sites["errors"][line["method"]] for line in findings["ranking"]}
    for name, measure in findings["performance"]["measures"].items():
        columns |= {name: measure["sites"], f"{name}_lower": measure["lower"], f"{name}_upper": measure["upper"]}
    return pd.DataFrame(columns | {name: means for name, means in findings["described"].items() if name not in columns})
