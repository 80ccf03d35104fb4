"""The boosting paper's experiments, from the command line to their files."""

import json
from pathlib import Path

import pandas as pd
import pytest

from ood.reports.verdicts.comparisons import Claim
from ood.reports.verdicts.rule import judge
from tests.samples import results_of


@pytest.mark.parametrize(
    ("experiment", "methods", "overrides", "files", "text"),
    [
        ("confounding_graph", [], [], ["figure"], ""),
        (
            "confounded_embeddings",
            ["Linear"],
            ["eval.max_rows=10"],
            ["figure", "checks_figure", "figureC1", "figureC4"],
            "",
        ),
        ("proxy_clusters", ["Linear"], ["eval.max_rows=20"], ["figure"], "| X and S | Linear |"),
        ("confounded_shift", ["Linear"], ["data.shift=0,90"], ["figure"], "| Linear | 90 |"),
        ("boosting_rounds", ["XGBoost", "Linear"], ["model.n_estimators=3"], ["figure"], "Corollary B.1"),
        ("california_embedding", ["Linear"], [], ["figure", "clusters_figure"], ""),
        ("california_information", ["Linear"], [], ["figure"], "| Linear |"),
        (
            "tableshift_readmission",
            ["XGBoost", "Linear"],
            ["model.n_estimators=3"],
            ["figure"],
            "undefined on test_ood",
        ),
    ],
)
def test_an_experiment_writes_its_report(ood, generated_data, experiment, methods, overrides, files, text):
    known = {"Linear": ["model=linear"], "XGBoost": ["model=xgboost"]}
    chosen = {name: known[name] for name in methods}
    if experiment == "confounded_embeddings":
        chosen |= {"CatBoost": ["model=catboost", "model.max_depth=1,2"], "XGBoost": ["model=xgboost"]}
    methods_override = (
        "experiment.methods={" + ",".join(f"{name}:{json.dumps(values)}" for name, values in chosen.items()) + "}"
    )
    ood(
        f"experiment={experiment}",
        methods_override,
        "profile=quick",
        "seed=0",
        f"data_dir={generated_data}",
        "out=report",
        *overrides,
    )
    assert all(Path("report", f"{name}.png").stat().st_size > 3_000 for name in files)
    assert not text or text in Path("report/table.md").read_text(encoding="utf-8")
    if experiment == "tableshift_readmission":
        assert "best of 100" not in Path("report/table.md").read_text(encoding="utf-8")  # these files are a subset
        run = next(run for run in ood.logged(experiment) if run.data.tags.get("method") == "XGBoost")
        history = ood.client.get_metric_history(run.info.run_id, "curve/test_id/sufficiency")
        assert sorted(point.step for point in history) == [0, 2, 3] and "undefined" in run.data.tags["notes"]


def test_selection_sees_val_and_not_the_test_split():
    runs = pd.DataFrame(
        {
            "method": ["A", "A", "A", "A", "B"],
            "seed": [0, 0, 1, 1, 0],
            "model.depth": [1, 2, 1, 2, None],
            "val/mse": [1, 2, 4, 3, 9],
            "test_ood/mse": [20, 10, 30, 40, 50],
        }
    )
    assert list(results_of(runs).selected(["model.depth"], "mse").values("test_ood", "mse")["value"]) == [20, 40, 50]


@pytest.mark.parametrize(("value", "verdict"), [(0.06, "reproduced"), (0.2, "not reproduced")])
def test_a_claim_of_zero_is_judged_against_the_null(value, verdict):
    scores = {"test_ood/sufficiency": [value - 0.001, value, value + 0.001], "test_ood/sufficiency_null": 0.05}
    results = results_of(pd.DataFrame({"method": "A", "seed": range(3), **scores}))
    claim = Claim(
        id="zero",
        text="",
        reported="",
        experiment="",
        metrics=["sufficiency"],
        subject="A",
        rivals=["Null"],
        relation="level",
        margins={"sufficiency": {"size": 0.02}},
    )
    assert judge(claim.comparisons(results))[0] == verdict


def test_a_claim_can_vary_a_switch():
    runs = pd.DataFrame({"method": "A", "seed": [0, 1, 2] * 2, "data.proxy": [False] * 3 + [True] * 3})
    results = results_of(runs.assign(**{"test_ood/mse": [9, 8, 7, 1, 1, 1]}))
    claim = Claim(
        id="a", text="", reported="", experiment="", metrics=["mse"], vary="data.proxy", subject=True, rivals=[False]
    )
    assert list(claim.comparisons(results)[0].advantage) == [8, 7, 6]
