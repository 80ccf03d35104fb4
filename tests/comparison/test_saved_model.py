"""What a saved model holds, and how ``ood predict`` and MLflow score with it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood.comparison.saved import TableModel
from ood.core import Split, Task
from ood.models.ensemble.model import SiteEnsemble
from ood.models.glmm import GLMM
from ood.models.references import Linear
from ood.models.trees.mixed_xgboost import MixedXGBoost
from ood.models.tuned import Tuned
from ood.tables.options import Format, Study
from ood.tables.schema import read_table
from ood.tables.typed_files import frame_sheet


def patients(seed, count=20):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(count), 30)
    level = rng.normal(size=count)[site]
    x = level + rng.normal(size=len(site))
    return pd.DataFrame({"site": site + 100 * seed, "x": x, "y": x + 2 * level + rng.normal(size=len(site))})


def save(kind, frame, **settings):
    table = read_table([frame_sheet(frame)], Study(target="y", environment="site"))
    model = TableModel(Tuned(method=kind.target(), base=settings).fit(table.rows), table.schema, "method", Format())
    model.save(Path("model"))
    return model


def predict(ood, frame, *more, status=0):
    frame.to_csv("new.csv", index=False)
    said = ood("predict", "model", "new.csv", "--out", "scores.csv", *more, status=status).err
    return said if status else pd.read_csv("scores.csv")


def test_a_subset_is_scored_as_within_its_file_unless_the_context_differs(ood):
    model, new = save(SiteEnsemble, patients(0), folds=3), patients(1, 40)
    sickest, columns = new["x"] > new.groupby("site")["x"].transform("quantile", 0.75), ["prediction", "lower", "upper"]
    new.drop(columns="y").to_csv("all.csv", index=False)
    errors = []
    for more in ([], ["--context", "all.csv"]):
        whole, subset = (predict(ood, rows.drop(columns="y"), *more)[columns] for rows in (new, new[sickest]))
        assert subset.to_numpy() == pytest.approx(whole[sickest].to_numpy())
        assert new["y"].between(whole["lower"], whole["upper"]).mean() == pytest.approx(0.9, abs=0.06)
        errors.append(((whole["prediction"] - new["y"]) ** 2).mean())
    assert errors[1] < 0.6 * errors[0]
    assert model.predict(new[sickest], context=new)[columns].to_numpy() == pytest.approx(subset.to_numpy())
    assert "--site" in predict(ood, patients(2), "--context", "all.csv", status=1)
    assert (
        "would overwrite"
        in ood("predict", "model", "new.csv", "--context", "scores.csv", "--out", "scores.csv", status=1).err
    )


def test_a_model_without_site_effects_adapts_beyond_its_training_sites_and_says_that_it_has_no_context(ood):
    train, new = (patients(seed).assign(y=lambda rows: rows["x"] + np.sin(np.arange(600) ** 2)) for seed in (0, 1))
    model, new = save(Linear, train), new.assign(site=7000, y=new["y"] + 5)
    new[:20].to_csv("first.csv", index=False)
    scores = predict(ood, new.drop(columns="y"), "--adapt", "first.csv")
    assert abs((scores["prediction"] - new["y"]).mean()) < 0.4 and (scores["upper"] - scores["lower"]).max() < 3
    with pytest.warns(UserWarning, match="context changes nothing"):
        model.predict(new, context=new)


def test_mlflow_reads_the_site_column_in_another_case_and_warns_without_one():
    from mlflow import pyfunc

    frame = patients(0).drop(columns="y")
    expected, served = save(GLMM, patients(0)).predict(frame)["prediction"], pyfunc.load_model("model")
    for name in ("Site", "SITE"):
        assert served.predict(frame.rename(columns={"site": name}))["prediction"].equals(expected)
    with pytest.warns(UserWarning, match="no column site"):
        assert not np.allclose(served.predict(frame.drop(columns="site"))["prediction"], expected)


@pytest.mark.parametrize("visits", [1, 6])
@pytest.mark.parametrize("kind", [Linear, GLMM, MixedXGBoost, SiteEnsemble])
def test_no_stored_number_is_a_persons_value_and_no_tiny_site_is_named(kind, visits):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(121), visits)
    site = np.minimum(np.arange(121) // 10, 12)  # the last site has one person
    x = np.column_stack([rng.normal(50, 10, 121) + 9 * rng.normal(size=13)[site], rng.lognormal(3, 1, 121)])
    y = np.exp(x[:, 0] / 15 + rng.normal(0, 0.2, 121))
    rows = Split(
        x[person], y[person], np.char.add("site ", site.astype(str))[person], Task("regression"), person=person
    )
    settings = {"folds": 2} if kind is SiteEnsemble else {"n_estimators": 20} if kind is MixedXGBoost else {}
    model = Tuned(method=kind.target(), base=settings).fit(rows)
    model.save("model")

    arrays = [array for path in Path("model").rglob("*.npz") for array in np.load(path).values()]
    stored = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    summaries = [
        value
        for path in Path("model").rglob("model.json")
        for value in json.loads(path.read_text())["summary"].values()
    ]
    private = np.concatenate([x.ravel(), x.ravel() / 2, np.ptp(x, axis=0), y, np.log(y)])
    assert not np.isclose(np.append(stored, summaries)[:, None], private, rtol=1e-9, atol=0).any()
    names = {name for array in arrays if array.dtype.kind == "U" for name in array}
    assert names == (set() if kind is Linear else {f"site {index}" for index in range(12)})
    if kind is SiteEnsemble:
        design = model.inner._members.design
        points = design.standard(x)[:, :2] * design.relevance
        assert len(design.centres) and np.linalg.norm(points[:, None] - design.centres, axis=2).min() > 1e-5
