"""``report.html``, and its tables as files of their own."""

from __future__ import annotations

from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from ood.comparison.page import wording
from ood.comparison.page.charts import pictures
from ood.comparison.page.site_charts import site_pictures
from ood.comparison.page.wording import Found, error, label, number, span
from ood.core.tables import write_csv
from ood.reports.tables import write_shown

if TYPE_CHECKING:
    import pandas as pd

VALIDATION_FILES = ("report.html", "sites.csv", "pooled.csv", "predictions.csv")
FILES = (*VALIDATION_FILES, "ranking.csv", "ranking.md", "ranking.tex")
_SHOWN_SITES = 15


class Reported:
    """A result that shows its ``findings`` as tables by site and over sites, and as a page in a notebook."""

    findings: Found

    @property
    def sites(self) -> pd.DataFrame:
        return site_table(self.findings)

    @property
    def pooled(self) -> pd.DataFrame:
        return pooled_table(self.findings)

    def _repr_html_(self) -> str:
        return in_a_notebook(self.findings)


def ranking_table(found: Found) -> pd.DataFrame:
    import pandas as pd

    reads_context = [found["methods"][line["method"]]["reads_context"] for line in found["ranking"]]
    return pd.DataFrame(found["ranking"]).assign(reads_context=reads_context, provenance=found["provenance"])


def pooled_table(found: Found) -> pd.DataFrame:
    import pandas as pd

    columns = ["estimate", "lower", "upper", "new_site_lower", "new_site_upper"]
    measures = found["performance"]["measures"]
    return pd.DataFrame(
        {"measure": name} | {key: each["pooled"][key] for key in columns} for name, each in measures.items()
    )


def write_report(found: Found, predictions: pd.DataFrame, folder: Path) -> None:
    """That of a comparison; or of a validation, whose findings have no ranking."""
    write_csv(site_table(found), folder / "sites.csv")
    write_csv(pooled_table(found), folder / "pooled.csv")
    write_csv(predictions, folder / "predictions.csv", read_back=False)
    if "ranking" in found:
        write_csv(ranking := ranking_table(found), folder / "ranking.csv")
        notes = [f"The {wording.METRICS[found['metric']]} at new sites, with 95% intervals over sites."]
        notes += ["† Also reads the new site's unlabelled rows."] * bool(ranking["reads_context"].any())
        notes += filter(None, [wording.PROVENANCE.get(found["provenance"])])
        write_shown(folder / "ranking", _title(found), notes, _ranking(found))
    (folder / "report.html").write_text(page_of(found), encoding="utf-8")


def in_a_notebook(found: Found) -> str:
    """The page in a frame, so that its style stays its own."""
    return f'<iframe srcdoc="{escape(page_of(found))}" sandbox style="width: 100%; height: 700px; border: 0"></iframe>'


def page_of(found: Found) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.globals.update(
        {each.__name__: partial(each, found) for each in (error, span, label)}, number=number, pair=wording.pair
    )
    sites, facts = (
        site_table(found),
        ["site", "rows", *["mean target"] * bool(found["sites"]["target"]), *found["described"]],
    )
    largest = sites.nlargest(_SHOWN_SITES, "rows").sort_index()[facts]
    shared = {"title": _title(found), "described_sites": largest}
    if "ranking" not in found:
        own = {"answer": wording.validation(found), "pictures": site_pictures(found), "record": "validation.json"}
        return pages.get_template("validation.html").render(found, **shared, **own)
    worst_first = sites.iloc[found["sites"]["large"]].sort_values(f"error of {found['chosen']}", ascending=False)
    return pages.get_template("report.html").render(
        found,
        **shared,
        record="comparison.json",
        answer=wording.answer(found),
        line=wording.chosen_line(found),
        metric_name=wording.METRICS[found["metric"]],
        shifts=wording.SHIFTS,
        pictures=pictures(found) | site_pictures(found),
        shown=_ranking(found),
        worst_sites=worst_first.head(_SHOWN_SITES).to_dict("records"),
    )


def _title(found: Found) -> str:
    if "ranking" in found:
        return f"Predicting {found['target']} at a new site"
    return f"How {found['chosen']} predicts {found['target']}, site by site"


def _ranking(found: Found) -> pd.DataFrame:
    import pandas as pd

    def behind(line: Found) -> str:
        return f"{error(found, line['behind_best'], True)} ({span(found, line, 'behind_best', True)})"

    return pd.DataFrame(
        {
            "method": label(found, line["method"]),
            "new sites": error(found, line["new_site"]),
            "95% interval": span(found, line, "new_site"),
            "behind the best": behind(line) * (line["rank"] > 1),
            "clearly": "" if line["rank"] == 1 else "no" if line["tied_with_best"] else "yes",
            "worst site": f"{error(found, line['worst'])} ({line['worst_site']})",
        }
        for line in found["ranking"]
    )


def site_table(found: Found) -> pd.DataFrame:
    import pandas as pd

    sites = found["sites"]
    columns = {"site": sites["names"], "rows": sites["rows"]} | (
        {"mean target": sites["target"]} if sites["target"] else {}
    )
    if "ranking" in found:
        columns |= {"intercept": found["intercepts"]["means"], "intercept sd": found["intercepts"]["sds"]}
        columns |= {f"error of {line['method']}": sites["errors"][line["method"]] for line in found["ranking"]}
    for name, each in found["performance"]["measures"].items():
        columns |= {name: each["sites"], f"{name}_lower": each["lower"], f"{name}_upper": each["upper"]}
    return pd.DataFrame(columns | {name: own for name, own in found["described"].items() if name not in columns})
