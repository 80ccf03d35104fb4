"""Units change no fit, a damaged file gets a message, and a run's id decides its result."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from ood.core import DataError, Model, OodError, Split, Task
from ood.harness.config.compose import CONF, Composer
from ood.harness.runs.jobs import plan
from ood.models.neural import training
from ood.models.neural.backbones import Backbone
from ood.models.neural.baselines import ERM
from tests.samples import SMALL, sites

MODELS = sorted({path.stem for path in (CONF / "model").glob("*.yaml")} - {"clove", "gpboost"})  # classes only; a peer
BACKBONE = """
from torch import nn

import own_widths
from ood.models.neural.backbones import Backbone


class Own(Backbone):
    def __init__(self, row_shape, hidden, outputs, rngs):
        super().__init__(row_shape, hidden, outputs, rngs)
        self.body = nn.Sequential(nn.Linear(row_shape[0], own_widths.WIDTH), nn.ReLU(), nn.Dropout(0.3))
        self.head = nn.Linear(own_widths.WIDTH, outputs)

    def embed(self, inputs):
        return self.body(inputs)
"""


def model_named(name):
    with Composer.open() as composer:
        model = plan(composer, [*SMALL, f"model={name}", "device=cpu"]).model
    small = {"epochs": 4, "n_estimators": 25, "max_depth": 3}
    return model.changed(**{key: value for key, value in small.items() if key in model.settings()})


def regression(seed):
    rng, site = np.random.default_rng(seed), np.arange(240) % 6
    x = rng.normal(size=(240, 2))
    return Split(x, x[:, 0] + rng.normal(0, 0.3, 6)[site] + rng.normal(0, 0.2, 240), site, Task("regression"))


@pytest.mark.parametrize("name", MODELS)
def test_units_change_no_fit(name):
    train, val, test = map(regression, range(3))

    def fit(origin=0.0, unit=1.0, features=(1.0, 1.0)):
        own = [
            replace(rows, inputs=rows.inputs * features, target=origin + unit * rows.target)
            for rows in (train, val, test)
        ]
        found = model_named(name).fit(*own[:2]).predict_split(own[2], new=True)
        return (found.point() - origin) / unit, found.log_prob(own[2].target).mean() + np.log(unit)

    expected, score = fit()
    for units in [(0, 1e-6), (0, 1e-25), (0, 1e25), (1e9, 1), (0, 1, (1e-6, 1e9)), (0, 1, (1e-25, 1e25))]:
        found, own_score = fit(*units)
        assert np.sqrt(np.mean((found - expected) ** 2)) < 0.02 and own_score == pytest.approx(score, abs=0.03), units


@pytest.mark.parametrize("name", ["xgboost", "catboost"])
def test_a_rescaled_booster_keeps_its_curves_in_the_targets_unit_and_is_saved_whole(name):
    train = replace(regression(0), target=1e-6 * regression(0).target)
    model = model_named(name).fit(train, train)
    model.save("model")
    errors = Model.load("model").predict(train.inputs).point() - train.target
    assert model.curves["val_rmse"][-1] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)


@pytest.mark.parametrize("name", ["linear", "xgboost", "erm"])
def test_a_number_beyond_single_precision_is_refused_wherever_it_stands(name):
    rows = regression(0)
    with pytest.raises(DataError, match=r"target in row 0 .* up to 1e38"):
        replace(rows, target=rows.target * 1e300)
    with pytest.raises(DataError, match="Feature 0 is beyond 1e38 in row 0"):
        model_named(name).fit(replace(rows, inputs=rows.inputs * 1e300))


@pytest.mark.parametrize("name", ["xgboost", "mixed_xgboost", "catboost", "erm"])
def test_each_empty_or_cut_file_of_a_model_gets_a_message(name):
    model_named(name).fit(regression(0)).save("model")
    for path in Path("model").glob("[a-z]*"):
        whole = path.read_bytes()
        for part in (b"", whole[: len(whole) // 2], bytes(len(whole))):
            path.write_bytes(part)
            with pytest.raises(OodError, match="Restore"):
                Model.load("model")
        path.write_bytes(whole)


def test_a_users_backbone_follows_the_seed_and_its_source_is_part_of_the_id(ood, monkeypatch):
    Path("mine").mkdir()
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def error(*more, width=8, source=BACKBONE):
        Path("mine/own_backbone.py").write_text(source)
        Path("mine/own_widths.py").write_text(f"WIDTH = {width}\n")
        for name in ("own_backbone", "own_widths"):
            sys.modules.pop(name, None)
        torch.rand(1)
        ood("--config-dir", "mine", *SMALL, "model.backbone=own_backbone.Own", "model.epochs=2", "out=out", *more)
        return pd.read_csv("out/metrics.csv")["value"][0]

    assert (first := error()) == error("force=true") and len(ood.folders) == 1
    assert len({first, error(width=9), error(source=BACKBONE.replace("0.3", "0.5")), error("seed=1")}) == 4


class Dropping(Backbone):
    def __init__(self, row_shape, hidden, outputs, rngs):
        super().__init__(row_shape, hidden, outputs, rngs)
        self.body, self.head = torch.nn.Linear(row_shape[0], 8), torch.nn.Linear(8, outputs)

    def embed(self, inputs):
        # A mask that is drawn row by row is the same in chunks as at once.
        masks = torch.stack([torch.rand(8) > 0.5 for _ in inputs[0]]) if self.training else 0.5
        return self.body(inputs) * masks


class OnFeatures(ERM):
    def objective(self, batch):
        return super().objective(batch) + batch.features.var(dim=1).mean(dim=1)


@pytest.fixture
def dropping(monkeypatch):
    monkeypatch.setitem(sys.modules, "dropping", type(sys)("dropping"))
    sys.modules["dropping"].Dropping = Dropping
    return {
        "backbone": "dropping.Dropping",
        "epochs": 3,
        "learning_rate": 0.05,
        "precision": "float64",
        "device": "cpu",
    }


@pytest.mark.parametrize("kind", [ERM, OnFeatures])
def test_dropout_in_chunks_is_exact(kind, dropping):
    train = sites(Task("regression"))
    whole, chunked = (kind(**dropping, chunk_size=size).fit(train).outputs(train.inputs) for size in (8192, 17))
    assert chunked == pytest.approx(whole, abs=1e-9)


def test_dropout_goes_on_from_a_checkpoint_as_it_would_have(dropping, monkeypatch):
    train, record = sites(Task("regression")), training.Trainer._record_each

    def or_stop(self, *point):
        if len(self.model.curves.get("train_objective", [])) == 2:
            raise KeyboardInterrupt
        record(self, *point)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(training.Trainer, "_record_each", or_stop)
        ERM(**dropping).with_checkpoint("state.npz").fit(train)
    assert Path("state.npz").exists()
    resumed = ERM(**dropping).with_checkpoint("state.npz").fit(train)
    assert np.array_equal(resumed.outputs(train.inputs), ERM(**dropping).fit(train).outputs(train.inputs))
