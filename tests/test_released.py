"""What a released commit stored, and the programs written for it, work with this one."""

import pickle
import shlex
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import yaml

from ood.core import Component, Model
from ood.core.component import locate
from ood.harness.config.compose import CONF
from tests.formats import build
from tests.samples import ROOT


@pytest.fixture(params=["as stored", pytest.param("built anew", marks=pytest.mark.slow)])
def released(request, ood, monkeypatch, tmp_path_factory):
    archive = ROOT / "tests" / "formats" / "ae42d0b.tar.xz"
    if request.param == "built anew" and not (archive := tmp_path_factory.getbasetemp() / archive.name).exists():
        build.build("ae42d0b", archive)
    with tarfile.open(archive) as tar:
        tar.extractall(filter="data")
    monkeypatch.setenv("OOD_STORE", str(store := Path("store").resolve()))
    ood.store = store
    return ood


def test_runs_and_searches_are_reused(released, monkeypatch):
    before, logged, fits, fit = released.folders, len(released.logged()), [], Model.fit
    monkeypatch.setattr(Model, "fit", lambda self, *rows: fits.append(self) or fit(self, *rows))
    for line in [*build.RUNS, build.SEARCH]:
        assert "Reusing" in released(*shlex.split(line)).err
    assert not fits and released.folders == before and len(released.logged()) == logged
    released(*shlex.split(build.SEARCH), "model.patience=5", "model.stopping=loss")
    assert len(fits) == 1  # a new run, none of whose trials is new


@pytest.mark.parametrize("name", build.COMPARISONS)
def test_a_comparison_predicts_as_it_did(released, name):
    from mlflow import pyfunc

    expected = pd.read_csv(f"{name}.csv")
    released("predict", f"{name}/model", "visits.csv", "--out", "now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), expected, rtol=0, atol=1e-5)
    served = pyfunc.load_model(f"{name}/model").predict(pd.read_csv("visits.csv"))
    pd.testing.assert_frame_equal(served, expected[served.columns], rtol=0, atol=1e-5, check_dtype=False)


def test_pickled_estimators_predict_as_they_did(released):
    fits = pickle.loads(Path("estimators.pickle").read_bytes())
    assert len(fits) == len(build.ESTIMATORS)
    for fit, X, groups, expected in fits:
        for name, values in fit.predict_distribution(X, groups).arrays().items():
            assert values == pytest.approx(expected[name], abs=1e-5)


def test_every_configured_class_keeps_its_stored_name():
    targets = {(yaml.safe_load(path.read_bytes()) or {}).get("_target_") for path in CONF.glob("[dm]*/*.yaml")}
    targets |= {yaml.safe_load(path.read_bytes()).get("_target_") for path in CONF.glob("eval/*.yaml")}
    stored = {locate(target, Component).target() for target in targets - {None}}
    frozen = set((ROOT / "tests" / "formats" / "names.txt").read_text().split())
    assert stored == frozen, "add a moved class to ood/migrations/names.py, and a new one to names.txt"
