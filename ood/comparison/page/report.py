"""``report.html``, and its tables as files of their own."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ood.comparison.page import wording
from ood.comparison.page.charts import pictures
from ood.comparison.page.wording import Found, error, label, number, span
from ood.core.tables import write_csv
from ood.reports.tables import write_shown

if TYPE_CHECKING:
    import pandas as pd

FILES = ("report.html", "ranking.csv", "ranking.md", "ranking.tex", "sites.csv")
_SHOWN_SITES = 15


def ranking_table(found: Found) -> pd.DataFrame:
    import pandas as pd

    reads_context = [found["methods"][line["method"]]["reads_context"] for line in found["ranking"]]
    return pd.DataFrame(found["ranking"]).assign(reads_context=reads_context, provenance=found["provenance"])


def write_report(found: Found, folder: Path) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    title, sites, ranking = f"Predicting {found['target']} at a new site", _sites(found), ranking_table(found)
    write_csv(ranking, folder / "ranking.csv")
    write_csv(sites, folder / "sites.csv")
    shown = _ranking(found)
    notes = [f"The {wording.METRICS[found['metric']]} at new sites, with 95% intervals over sites."]
    notes += ["† Also reads the new site's unlabelled rows."] * bool(ranking["reads_context"].any())
    notes += filter(None, [wording.PROVENANCE.get(found["provenance"])])
    write_shown(folder / "ranking", title, notes, shown)

    worst_first = sites.iloc[found["sites"]["large"]].sort_values(f"error of {found['chosen']}", ascending=False)
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.globals.update({each.__name__: partial(each, found) for each in (error, span, label)}, number=number)
    page = pages.get_template("report.html").render(
        found,
        title=title,
        answer=wording.answer(found),
        line=wording.chosen_line(found),
        metric_name=wording.METRICS[found["metric"]],
        shifts=wording.SHIFTS,
        pictures=pictures(found),
        shown=shown,
        worst_sites=worst_first.head(_SHOWN_SITES).to_dict("records"),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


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


def _sites(found: Found) -> pd.DataFrame:
    import pandas as pd

    sites, intercepts = found["sites"], found["intercepts"]
    columns = {"site": sites["names"], "rows": sites["rows"]} | (
        {"mean target": sites["target"]} if sites["target"] else {}
    )
    columns |= {"intercept": intercepts["means"], "intercept sd": intercepts["sds"]}
    return pd.DataFrame(
        columns | {f"error of {line['method']}": sites["errors"][line["method"]] for line in found["ranking"]}
    )
