import shutil

import numpy as np
import pandas as pd
import pytest

from ood.core import ConfigError
from ood.reports.latex import Bold
from ood.reports.markdown import read_table_page, table_page
from ood.reports.report import over_seeds
from ood.reports.tables import mean_and_sd, score_cells, write_shown, write_table
from ood.reports.verdicts.document import compile_latex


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
    latex = r"=a$\mid$b\_c \& $<$i$>$ 5\% $\backslash$input"
    assert latex in (tmp_path / "t.tex").read_text()
    assert (tmp_path / "t.csv").read_text().splitlines()[1].startswith("'=a")
    assert all("Reduced." in path.read_text() for path in tmp_path.glob("t.*"))


@pytest.mark.parametrize(("metric", "best"), [("mse", [0, 1, 4]), ("accuracy", [2, 3]), ("label_shift", [])])
def test_the_best_of_each_group_is_marked_and_ties_share_the_mark(metric, best):
    summary = pd.DataFrame({"group": list("aaabbbc"), "mean": [1.0, 1.0004, 2, 4, 3, np.nan, 9], "sd": 0.1})
    cells = score_cells(summary, metric, ["group"])
    assert [row for row, cell in enumerate(cells) if isinstance(cell, Bold)] == best


def test_a_markdown_table_reads_back_whole():
    rows = [["a | b", "**c**", ""], [Bold("1 ± 2 *"), "\\", "- x"]]
    assert read_table_page(table_page("A_ | B", ["| one", "<two>"], rows)) == ("A_ | B", ["| one", "<two>"], rows)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_tables_of_any_shape_fit_the_text_width(tmp_path):
    rng, alphabets = np.random.default_rng(0), ["0123456789. ±-", "WM@%mw", "abc def_$&#~^<>|\\[]*{}αλ†§", "ABCGHOQ il"]

    def text(longest):
        return "".join(rng.choice(list(alphabets[rng.integers(4)]), rng.integers(longest)))

    for number in range(30):
        width, height, longest = rng.integers(2, 16), rng.choice([1, 8, 70]), rng.choice([8, 20, 90])
        cells = [[rng.choice([str, Bold])(text(longest)) for _ in range(width)] for _ in range(height)]
        shown = pd.DataFrame(cells, columns=[text(30) for _ in range(width)])
        write_shown(tmp_path / f"t{number}", f"T{number}", [text(200)], shown, 2, grouped=bool(number % 2))
    assert compile_latex("".join(f"\\input{{t{number}}}\\clearpage" for number in range(30)), tmp_path) == []
    assert compile_latex(r"\hbox to 1pt{too wide}", tmp_path)
