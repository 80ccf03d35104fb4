"""The papers' numbered items, their make targets and the PDF."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from ood.core import OodError
from ood.harness.experiments.claims import read_papers
from ood.harness.experiments.items import numbered_items
from ood.harness.experiments.results import standing
from ood.reports.metrics_table import MetricsTable
from ood.reports.style import COLUMN_WIDTH, TEXT_WIDTH
from ood.reports.verdicts.claims import Item, Paper
from ood.reports.verdicts.document import compile_latex, write_document
from ood.reports.verdicts.items import find_items, join_tables
from scripts import papers
from tests.samples import ROOT, results_of

NUMBERS = {
    "environment": [*(f"figure{n}" for n in range(1, 7)), "table1"],
    "boosting": [*(f"figure{n}" for n in range(1, 6)), *(f"figurec{n}" for n in range(1, 9)), "table1", "theorem5.1"],
}


@pytest.fixture
def committed(monkeypatch):
    monkeypatch.chdir(ROOT)
    return {item.target: item for item in numbered_items()}


def test_every_numbered_item_is_listed_with_its_experiments(committed, capsys):
    assert set(committed) == {f"{paper}-{number}" for paper, numbers in NUMBERS.items() for number in numbers}
    assert papers.main(["items"]) == 0
    listing = capsys.readouterr().out
    for target, item in committed.items():
        assert f"make {target} " in listing and item.time in listing and item.data in listing
        for exhibit in (*item.exhibits, *item.checks):
            assert (ROOT / "experiments" / f"{exhibit.experiment}.yaml").is_file()
            assert bool(exhibit.path) == bool(standing(exhibit.experiment)), (target, exhibit.experiment)
    assert sum(len(item.verdicts) for item in committed.values()) == sum(len(paper.claims) for paper in read_papers())


def test_an_item_has_its_files_caption_and_headline_numbers(committed):
    figure3, missing = committed["environment-figure3"], committed["environment-figure5"]
    table = pd.read_csv(ROOT / "results/tradeoff_risk/paper/table.csv")
    risk = table.query("not `data.misspecified` and `data.alpha` == 1 and method == 'NGMM'")["mean"].item()
    assert figure3.name.startswith("Figure 3: ") and figure3.headline["risk at alpha 1/NGMM"] == risk
    assert figure3.files[0] == ROOT / "results/tradeoff_risk/paper/figure.png" and "KL divergence" in figure3.caption
    assert (missing.files, missing.caption, missing.headline) == ([], "", {})
    for item in committed.values():
        (spec,) = (spec for spec in item.paper.items if spec.name == item.name)
        assert bool(item.headline) == bool(item.files and spec.headline), item.target
        for picture in (file for file in item.files if file.suffix == ".png"):
            with Image.open(picture) as image:
                assert image.width / 160 in (TEXT_WIDTH, COLUMN_WIDTH)


def test_a_target_runs_each_of_its_experiments_and_reports_a_failure(committed, monkeypatch, capsys):
    commands = []

    def run(command, check):
        commands.append(command[2:])
        return subprocess.CompletedProcess(command, int(len(commands) == 1))

    monkeypatch.setattr(subprocess, "run", run)
    assert papers.main(["boosting-figureC5", "--profile", "quick", "store=mine"]) == 1
    names = ("confounded_shift", "proxy_methods")
    assert commands == [[f"experiment={name}", "profile=quick", "store=mine"] for name in names]
    assert papers.main(["environment-figure3", "--redraw"]) == 0
    assert commands[-1] == ["redraw", "experiment=tradeoff_risk"] and "paper/figure.png" in capsys.readouterr().out
    assert papers.main(["environment-figure9"]) == papers.main(["environment-figure5", "--redraw"]) == 1
    said = capsys.readouterr().err
    assert "no item environment-figure9" in said and "has not been run" in said and len(commands) == 3


@pytest.mark.skipif(not shutil.which("make"), reason="It needs make.")
@pytest.mark.parametrize("target", ["environment-figure3", "boosting-table1"])
def test_make_knows_the_targets(target):
    command = ["make", "-n", "-o", "setup", target, "PROFILE=quick"]
    assert f"papers {target} --profile quick" in subprocess.check_output(command, cwd=ROOT, text=True)


def test_a_joined_table_sets_like_profiles_side_by_side_with_the_published_rows():
    for folder, values in {"a/paper": (1, 2), "b/paper": (4, 3), "b/quick": (8, 9)}.items():
        Path("results", folder).mkdir(parents=True)
        runs = pd.DataFrame({"method": ["X", "Y"], "seed": 0, "test_ood/mse": values})
        reported = {"test_ood": {"Y": {"mse": (0.5, 0.1)}}} if folder == "b/paper" else {}
        report = MetricsTable(metrics={"mse": "MSE"}, paper_methods=["X", "Y"], paper_digits=1, reported=reported)
        report.draw(results_of(runs), Path("results", folder))
    item = Item(name="Table 1: Both", shows=["a/table1"], joins={"A": "a", "B": "b"})
    join_tables([Paper(title="T", items=[item], claims=[])], standing)
    assert [line for line in Path("results/a/paper/table1.md").read_text("utf-8").splitlines() if "| " in line] == [
        "| method | source | A: MSE | B: MSE |",
        "| X | ours | **1.0** | 4.0 |",
        "| Y | ours | 2.0 | **3.0** |",
        "|  | published |  | 0.5 ± 0.1 |",
    ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_a_table_and_a_figure_that_are_taller_than_a_page_fit_the_report():
    Path("results/a/paper").mkdir(parents=True)
    runs = pd.DataFrame([{"method": f"M{m}", "data.assay": a, "seed": 0} for a in "ABCDEFGH" for m in range(9)])
    report = MetricsTable(metrics={"mse": "MSE"}, by="data.assay")
    report.draw(results_of(runs.assign(**{"test_ood/mse": 1.0})), Path("results/a/paper"))
    items = [Item(name="Table 1: Tall", shows=["a/table"], checks=["a/figure"])]
    assert write_document(find_items([Paper(title="T", items=items, claims=[])], standing, {}), Path("a.pdf")) == []


def test_without_latex_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OodError, match="texlive-latex-recommended"):
        compile_latex("", tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_every_table_and_figure_fits_the_page_and_the_report_compiles(ood, capsys):
    shutil.copytree(ROOT / "results", "results", ignore=shutil.ignore_patterns("*.tex", "*.pdf"))
    ood("redraw")
    files = sorted(Path("results").glob("*/*/*.tex"))
    body = "".join(f"\\graphicspath{{{{{file.parent}/}}}}\\input{{{file}}}\\clearpage\n" for file in files)
    assert len(files) > 90 and compile_latex(body, Path()) == []
    for report in Path("results").glob("*/*"):
        labels = [re.findall(r"\\label\{(.*?)\}", file.read_text("utf-8")) for file in report.glob("*.tex")]
        assert all(len(label) == 1 for label in labels) and len({label[0] for label in labels}) == len(labels)
    assert papers.main(["report"]) == 0 and "warning" not in capsys.readouterr().err
    assert Path("results/report.pdf").read_bytes().startswith(b"%PDF")
