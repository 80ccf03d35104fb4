"""Models that commit 978e5be saved, and estimators that it pickled, predict as they did."""

import pickle
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood.comparison.saved import TableModel
from ood.core import Model, OodError
from tests.formats.build_models import COMPARISONS
from tests.samples import ROOT


@pytest.fixture(autouse=True)
def stored():
    with tarfile.open(ROOT / "tests" / "formats" / "models-978e5be.tar.xz") as tar:
        tar.extractall(filter="data")


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_saved_model_scores_as_it_did_and_can_be_saved_again_and_adapted(ood, name):
    expected = pd.read_csv(f"{name}.csv")[["prediction", "lower", "upper"]]
    TableModel.load(name).save(Path("again"))
    for folder in (name, "again"):
        said = ood("predict", folder, "new.csv", "--out", "now.csv").err
        pd.testing.assert_frame_equal(pd.read_csv("now.csv")[expected.columns], expected, rtol=1e-5, check_dtype=False)
        assert ("fitted with context=true" in said) == (name != "score")
    new = pd.read_csv("new.csv")
    new.assign(**{name: (3 * expected["prediction"].abs() + 5).round()}).to_csv("labels.csv", index=False)
    ood("predict", name, "new.csv", "--adapt", "labels.csv", "--out", "now.csv")
    assert (pd.read_csv("now.csv")["prediction"] > expected["prediction"]).mean() > 0.9


def test_pickled_estimators_predict_as_they_did():
    fits = pickle.loads(Path("estimators.pickle").read_bytes())
    assert len(fits) == 4
    for estimator, X, groups, expected in fits:
        arrays = estimator.predict_distribution(X, groups).arrays()
        assert all(arrays[name] == pytest.approx(values, abs=1e-5) for name, values in expected.items())
    assert [fit[0].get_params()["context"] for fit in fits] == [True, False, True, True]


def test_an_ensemble_of_a_later_format_is_refused():
    path = Path("cost/data/table/fitted/chosen/arrays.npz")
    np.savez(path, **dict(np.load(path)), format=99)
    with pytest.raises(OodError, match="later release"):
        Model.load(path.parent)
