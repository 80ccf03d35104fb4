from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood.reports.metrics_table import MetricsTable
from ood.reports.protocol import ProtocolTable
from ood.reports.search import GridSearch
from ood.reports.style import TEXT_WIDTH, figure, method_styles
from tests.samples import results_of

METHODS = ["NGMM, ODE", "NGMM, quadrature", "ERM", "IRM", "VaREx", "CLoVE"]


def test_each_seed_selects_on_val_and_never_on_test_rows(tmp_path):
    rows = [("IRM", 0, 1, 0.2, 0.5), ("IRM", 0, 10, 0.3, 0.9), ("IRM", 1, 1, 0.4, 0.9), ("IRM", 1, 10, 0.1, 0.7)]
    rows += [("ERM", 0, None, 0.5, 0.4), ("ERM", 1, None, 0.5, 0.6)]
    runs = pd.DataFrame(rows, columns=["method", "seed", "model.penalty_weight", "val/nll", "test_ood/accuracy"])
    GridSearch(metric="accuracy", reported={"IRM": 10}).draw(results_of(runs), tmp_path)
    table = pd.read_csv("table.csv").set_index("method")
    assert table.loc["IRM", ["selected", "mean", "mean_at_paper_value"]].tolist() == ["1 10", 0.6, 0.8]
    assert table.loc["ERM", "mean"] == 0.5


@pytest.mark.parametrize("comparable", [True, False])
def test_the_papers_numbers_stand_beside_official_data_only(comparable, tmp_path):
    runs = pd.DataFrame({"method": "ERM", "seed": [0, 1], "data.assay": "A", "test_ood/nll": [1.0, 2.0]})
    report = MetricsTable(metrics={"nll": "NLL"}, by="data.assay", reported={"A": {"ERM": {"nll": (0.947, 1.151)}}})
    report.draw(results_of(runs, comparable), tmp_path)
    table = Path("table.md").read_text(encoding="utf-8")
    assert "1.500 ± 0.707" in table and ("| published | 0.947 ± 1.151 |" in table) == comparable


def run(ood, name, data_dir, *overrides):
    ood(f"experiment={name}", "profile=quick", "seed=0", "model.epochs=1", f"data_dir={data_dir}", "out=o", *overrides)
    assert Path("o/figure.png").stat().st_size > 3_000
    return pd.read_csv("o/table.csv")


@pytest.mark.slow
def test_table_1_and_figure_5_on_the_official_layouts(ood, generated_data):
    table = run(ood, "molpcba_assays", generated_data, "data.assay=PCBA-588342")
    assert list(table["method"].unique()) == [*METHODS, "Linear", "Constant"] and table["metric"].nunique() == 6
    assert table["mean"].notna().all() and table["paper"].isna().all() and "Subset" in table["notes"][0]
    table = run(ood, "camelyon_hospitals", generated_data)
    (ode,) = [run.data for run in ood.logged("camelyon_hospitals") if run.data.tags.get("method") == METHODS[0]]
    assert [ode.params[f"model.{key}"] for key in ("ode_limit", "ode_steps", "hidden")] == ["3.0", "64", "[32, 64]"]
    shown = table.query("method == @METHODS[0] and metric == 'nll'").set_index("group")["mean"]
    logged = [ode.metrics[f"environments/{s}/nll/hospital_{h}"] for s, h in (("val_ood", 1), ("test_ood", 2))]
    assert shown[["hospital 1", "hospital 2"]].tolist() == pytest.approx(logged, abs=1e-6)
    assert list(table["method"].unique()) == [*METHODS, "Constant"] and table["mean"].notna().all()


@pytest.mark.slow
def test_figure_4(ood, generated_data):
    table = run(ood, "colored_mnist_gap", generated_data)
    assert len(table) == 2 * 5 * 9 and table["mean"].notna().all()
    runs = [run.data for run in ood.logged("colored_mnist_gap") if run.data.tags.get("method") == "IRM"]
    (irm,) = [run.metrics for run in runs if run.params["data.regime"] == "causal"]
    gap = irm["environments/test_ood/bayes_accuracy/r-0.20"] - irm["environments/test_ood/accuracy/r-0.20"]
    assert table.query("method == 'IRM' and environment == 'r-0.20'")["mean"].item() == pytest.approx(gap, abs=1e-6)


@pytest.mark.slow
def test_delta_is_positive_where_the_other_representation_loses_more(ood, tmp_path):
    table = run(ood, "tradeoff_decomposition", tmp_path, "data.rows_per_environment=40", "data.misspecified=false")
    terms = table.pivot(index="method", columns="metric", values="mean")
    lost = terms["environment_information"] + terms["lost_information"]
    assert np.allclose(terms["delta"], lost - lost["NGMM"], atol=1e-5) and terms["delta"]["Constant"] > 0.3


def test_the_diagrams_need_no_run(ood):
    ood("experiment=environment_diagrams", "seed=3")
    (report,) = ood.logged("environment_diagrams")
    names = [f"figure{number}.{kind}" for number in (1, 2, 6) for kind in ("pdf", "png", "tex", "txt")]
    assert sorted(item.path for item in ood.client.list_artifacts(report.info.run_id)) == names
    assert sorted(path.name for path in Path("results/environment_diagrams/paper").iterdir()) == names


def test_the_papers_form_has_its_methods_and_columns_and_the_checks_have_the_rest(tmp_path):
    methods = ["NGMM, ODE", "NGMM, quadrature", "ERM", "Constant"]
    runs = pd.DataFrame({"method": methods, "seed": 0, "test_ood/accuracy": [0.6, 0.9, 0.7, 0.5], "test_ood/nll": 1})
    paper = {"paper_methods": ["ERM", "NGMM, ODE"], "paper_metrics": {"accuracy": "Acc"}, "paper_percent": ["accuracy"]}
    MetricsTable(metrics={"accuracy": "a", "nll": "b"}, paper_digits=1, **paper).draw(results_of(runs), tmp_path)
    assert "| method | Acc |\n|---|---|\n| ERM | **70.0** |\n| NGMM | 60.0 |\n\n" in Path("table.md").read_text("utf-8")
    assert "| NGMM, quadrature | **0.900** |" in Path("checks_table.md").read_text("utf-8")
    assert len(pd.read_csv("table.csv")) == 8 and Path("checks_figure.pdf").exists()


def test_a_caption_loses_only_the_sentences_about_methods_that_are_not_drawn():
    results = results_of(pd.DataFrame({"method": ["ERM", "Stump"], "test_ood/nll": 1}))
    results.notes[:] = ["Reduced size.", "ERM beats a stump. The stump is small. Rows are few.", "Stump is a control."]
    assert results.notes_on(["ERM"]) == ["Reduced size.", "ERM beats a stump. Rows are few."]


def test_a_method_looks_the_same_everywhere_and_unlike_its_neighbours():
    methods = [*METHODS, "IRM, unbiased", "XGBoost", "CatBoost", "Linear", "Constant", "mine", "mine, too", "ERM, odd"]
    styles = method_styles(methods)
    assert len({str(sorted(style.items())) for style in styles.values()}) == len(methods)
    assert all(method_styles(["other", name])[name] == styles[name] for name in methods[:-3])
    assert method_styles(["erm †"])["erm †"] == styles["ERM"]


@pytest.mark.parametrize(("note", "is_stamped"), [("A remark.", False), ("Reduced size (profile=quick).", True)])
def test_the_caption_is_beside_the_picture_which_only_warns_of_lesser_evidence(note, is_stamped, tmp_path):
    with figure(tmp_path / "f", "Title", [note], (TEXT_WIDTH, 1)) as canvas:
        assert [text.get_text() for text in canvas.texts] == (["Reduced size"] if is_stamped else [])
    assert (
        Path("f.txt").read_text() == f"Title.\n{note}\n" and b"/MediaBox [ 0 0 396 72 ]" in Path("f.pdf").read_bytes()
    )
    assert r"\includegraphics{f.pdf}" in Path("f.tex").read_text() and note in Path("f.tex").read_text()


def test_the_protocols_caption_gives_the_settings_that_the_runs_had(tmp_path):
    network = {"model.backbone": "timm/vit", "model.backbone_settings.frozen": True, "model.hidden": (9,)}
    network |= {"model.epochs": 3, "model.steps_per_epoch": 7, "data.size": 48}
    shared = {"seed": 0, "setting": 0, "data.test_sites": ("x",), "val/accuracy": 0.5, "test_ood/accuracy": 0.5}
    runs = pd.DataFrame([{"method": "ERM", **network, **shared}, {"method": "Constant", **shared}])
    ProtocolTable(rules=["training_domain"]).draw(results_of(runs), tmp_path)
    caption = "The backbone is timm/vit (frozen). Images are 48 pixels wide. A network trains for 21 steps."
    assert caption in Path("table.tex").read_text()
