import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from ood.harness.experiments import claims as command
from ood.reports.verdicts.claims import Claim, Paper
from ood.reports.verdicts.page import Evidence, claims_page
from tests.samples import USER, results_of

SEEDS = np.array([1.0, 5.0, 3.0, 9.0])  # seeds differ far more than methods do
NOISE = np.array([0.01, -0.01, 0.02, -0.02])


def claim(**settings):
    defaults = {"text": "A | B", "reported": "1", "experiment": "tiny", "metrics": ["nll"], "rivals": ["ERM"]}
    return Claim(**defaults | settings)


def results(metric="nll", **methods):
    rows = [(name, seed, value) for name, values in methods.items() for seed, value in enumerate(values)]
    return results_of(pd.DataFrame(rows, columns=["method", "seed", f"test_ood/{metric}"]))


def verdict(chosen, scores):
    return chosen.judge(chosen.comparisons(scores))[0]


def test_the_interval_is_that_of_the_paired_t_test():
    (comparison,) = claim().comparisons(results(NGMM=SEEDS, ERM=SEEDS + 0.1 + NOISE))
    assert comparison.interval() == pytest.approx(ttest_rel(SEEDS + 0.1 + NOISE, SEEDS).confidence_interval())


@pytest.mark.parametrize(
    ("gap", "settings", "expected"),
    [
        (0.1, {}, "reproduced"),
        (-0.1, {}, "not reproduced"),
        (0.01, {}, "inconclusive"),
        (0.1, {"metrics": ["accuracy"]}, "not reproduced"),
        (0.1, {"margin": 0.2}, "not reproduced"),
        (-0.1, {"margin": -0.2}, "reproduced"),
    ],
)
def test_verdicts(gap, settings, expected):
    chosen = claim(**settings)
    assert verdict(chosen, results(chosen.metrics[0], NGMM=SEEDS, ERM=SEEDS + gap + NOISE)) == expected


def test_two_seeds_settle_nothing_one_loss_refutes_and_many_comparisons_need_a_clearer_loss():
    assert verdict(claim(), results(NGMM=SEEDS[:2], ERM=SEEDS[:2] + 1)) == "inconclusive"
    wins = dict.fromkeys("ABCDEFGH", SEEDS + 1 + NOISE)
    assert verdict(claim(rivals=[]), results(NGMM=SEEDS, ERM=SEEDS - 1 + NOISE, **wins)) == "not reproduced"
    narrow = results(NGMM=SEEDS, ERM=SEEDS - 0.035 + NOISE, **wins)
    assert (verdict(claim(), narrow), verdict(claim(rivals=[]), narrow)) == ("not reproduced", "inconclusive")


def test_a_claim_about_spread_ignores_the_level():
    scores = results(NGMM=10 + NOISE, ERM=[1, -1, 1.1, -1.1])
    assert (verdict(claim(spread=True), scores), verdict(claim(), scores)) == ("reproduced", "not reproduced")


def test_runs_on_part_of_the_data_never_settle_the_papers_claim():
    scores = results(NGMM=SEEDS, ERM=SEEDS + 1 + NOISE, Constant=SEEDS + 2)
    paper = Paper(title="T", claims=[claim(), claim(subset=True)])
    page = claims_page([paper], {"tiny": Evidence(scores, False, True, "", "make tiny")})
    assert "| 1 | A \\| B | 1 |  | not run |" in page and "Run `make tiny`" in page
    assert "| reproduced (subset) |" in page and "| control: Constant | 6.5000" in page


def test_a_claim_that_selects_no_run_says_so():
    evidence = Evidence(results(NGMM=SEEDS, ERM=SEEDS + 1), False, False, "", "make tiny")
    assert "Check its `where`" in claims_page(
        [Paper(title="T", claims=[claim(where={"seed": 99})])], {"tiny": evidence}
    )


def test_the_page_follows_the_store(ood, monkeypatch):
    chosen = claim(
        metrics=["risk"],
        subject="Bayes",
        rivals=["Linear"],
        where={"data._target_": "ood.data.simulated.confounded.Confounded"},
    )
    monkeypatch.setattr(command, "read_papers", lambda: [Paper(title="T", claims=[chosen])])

    def page():
        shutil.rmtree("results", ignore_errors=True)
        ood(*USER, "claims", "out=page")
        return Path("page/claims.md").read_text(encoding="utf-8")

    assert "| not run |" in page() and "There are no runs" in page() and not ood.folders
    ood(*USER, "experiment=tiny", "profile=quick")
    assert "| inconclusive (reduced size) |" in page()
    ood(*USER, "experiment=tiny")
    runs = [run.data for run in ood.logged("tiny") if run.data.tags.get("method") == "Linear"]
    gaps = [r.metrics["test_ood/risk"] - r.metrics["test_ood/bayes_risk"] for r in runs if r.tags["profile"] == "paper"]
    assert f"advantage {np.mean(gaps):+.4f}" in page() and "| inconclusive |" in page()
    assert "would have no effect" in ood("claims", "seed=1", status=1).err
