import pandas as pd
import pytest

from ood.core import ConfigError
from ood.reports.report import over_seeds
from ood.reports.tables import mean_and_sd, write_table


def test_spread_needs_two_seeds():
    values = pd.DataFrame({"method": list("aaabc"), "seed": [0, 1, 2, 0, 0], "value": [1, 2, 3, 5, float("nan")]})
    summary = over_seeds(values, ["method"])
    assert list(map(mean_and_sd, summary["mean"], summary["sd"])) == ["2.000 ± 1.000", "5.000", "missing"]
    assert summary["interval"][0] == pytest.approx(4.303 / 3**0.5, abs=1e-3)
    assert summary["interval"][1:].isna().all()


def test_unlike_runs_are_not_averaged():
    values = pd.DataFrame({"method": "a", "seed": 0, "data.alpha": [0, 1], "value": 1.0})
    with pytest.raises(ConfigError, match="does not show"):
        over_seeds(values, ["method"])


def test_text_stays_text_in_every_format(tmp_path):
    table = pd.DataFrame({"method": [r"=a|b_c & <i> 5% \input"]})
    write_table(tmp_path / "t", "Title", ["Reduced."], table, table)
    assert r"| =a\|b_c \& \<i\> 5% \\input |" in (tmp_path / "t.md").read_text()
    latex = r"=a\textbar{}b\_c \& \textless{}i\textgreater{} 5\% \textbackslash{}input"
    assert latex in (tmp_path / "t.tex").read_text()
    assert (tmp_path / "t.csv").read_text().splitlines()[1].startswith("'=a")
    assert all("Reduced." in path.read_text() for path in tmp_path.glob("t.*"))
