"""What a release stored keeps opening. Never regenerate tests/formats/: add a folder for each new format."""

import shutil

import numpy as np
import pytest

from ood.core import Model
from ood.data import Source
from ood.data.simulated.confounded import Confounded
from tests.samples import ROOT

STORED = ROOT / "tests" / "formats" / "1"
RUNS = {
    "linear": [],
    "ngmm": ["model.hidden=[2]", "model.epochs=1"],
    "xgboost": ["model.n_estimators=2"],
    "catboost": ["model.n_estimators=2"],
}
DATA = ["data=confounded", "data.environments=2", "data.rows_per_environment=5"]


def test_stored_models_predict_what_they_predicted():
    inputs = Confounded(environments=2, rows_per_environment=5).build(Source(), seed=0)["test_ood"].inputs
    folders = sorted(STORED.iterdir())
    assert len(folders) == len(RUNS)
    for folder in folders:
        with np.load(folder / "predictions" / "test_ood.npz") as stored:
            prediction = Model.load(folder / "model").predict(inputs)
            assert prediction.mean == pytest.approx(stored["mean"], rel=1e-4)
            assert prediction.variance == pytest.approx(stored["variance"], rel=1e-4)


@pytest.mark.parametrize("model", RUNS)
def test_stored_runs_are_reused_and_mirrored(ood, model):
    shutil.copytree(STORED, ood.store / "runs")
    assert "Reusing 1" in ood(*DATA, f"model={model}", *RUNS[model]).err
    assert ood.logged()[0].data.tags["version.ood"] == "0.1.0"
