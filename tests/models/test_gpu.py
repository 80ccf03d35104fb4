"""What only a GPU can show. ``make test-gpu`` runs these, and every other test with cuda in its name."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from ood.core import Task
from ood.data.graphs.molpcba import MolPCBA
from ood.data.vision.camelyon import Camelyon
from ood.models.neural import feeds, training
from ood.models.neural.baselines import ERM, IRM, CLoVE, GroupDRO, VaREx
from ood.models.neural.methods.arm import ARM
from ood.models.neural.methods.fishr import Fishr
from ood.models.neural.ngmm import NGMM
from ood.models.trees.xgboost import XGBoost
from tests.samples import DEVICES, ROOT, load, sites

CNN, GINE = "ood.models.neural.backbones.CNN", "ood.models.neural.gine.GINE"


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.parametrize(
    ("kind", "data", "settings"),
    [
        *((kind, Task("binary"), {}) for kind in (ERM, IRM, VaREx, CLoVE, GroupDRO, NGMM)),
        (NGMM, Task("regression"), {}),
        (NGMM, Task("multiclass", 3), {}),
        (NGMM, Task("binary"), {"slopes": 1}),
        (NGMM, Task("count"), {"likelihood": "environment"}),
        (NGMM, Task("binary"), {"integration": "ode"}),
        (NGMM, Camelyon(), {"backbone": CNN, "precision": "mixed"}),
        (NGMM, MolPCBA(), {"backbone": GINE}),
    ],
)
def test_the_host_never_waits_inside_a_step(kind, data, settings, device, generated_data, monkeypatch):
    """After the first epoch, in which memory is allocated and the step is recorded."""
    if settings.get("precision") == "mixed" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bfloat16")
    train = sites(data) if isinstance(data, Task) else load(data, generated_data)[1]["train"]
    bar, watched = training.progress, []

    def strictly(items, label, **options):
        if label == "steps":
            torch.cuda.set_sync_debug_mode("error" if watched else "default")
            watched.append(label)
        try:
            yield from bar(items, label, **options)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(training, "progress", strictly)
    try:
        kind(**settings, epochs=3, batch_size=4, device=device).fit(train)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(watched) == 3


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_stays_close_and_gives_the_likelihood_full_precision(device, generated_data, monkeypatch):
    benchmark, seen, objective = load(Camelyon(), generated_data)[1], set(), NGMM.objective
    if device == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bfloat16")
    monkeypatch.setattr(NGMM, "objective", lambda self, batch: seen.add(batch.outputs.dtype) or objective(self, batch))
    settings = {"backbone": CNN, "hidden": (4,), "epochs": 2, "batch_size": 8}
    full, mixed = (
        NGMM(**settings, precision=precision, device=where).fit(benchmark["train"]).outputs(benchmark["val"].inputs)
        for precision, where in (("float32", "cpu"), ("mixed", device))
    )
    assert 0 < np.abs(full - mixed).max() < 0.02 and seen == {torch.float32}


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.filterwarnings("error:.*deterministic")
@pytest.mark.parametrize(
    ("kind", "data", "settings"),
    [
        *((kind, Task("binary"), {}) for kind in (IRM, GroupDRO, Fishr, ARM, NGMM)),
        (NGMM, Task("multiclass", 3), {}),
        (NGMM, Camelyon(), {"backbone": CNN, "augment": ("crop", "flip", "colour")}),
        (NGMM, Camelyon(), {"backbone": "pretrained"}),
        (NGMM, MolPCBA(), {"backbone": GINE}),
        (XGBoost, Task("binary"), {"subsample": 0.5}),
    ],
)
def test_a_second_fit_gives_the_same_bits(kind, data, settings, device, generated_data, tiny_resnet):
    train = sites(data, sizes=(500,) * 8) if isinstance(data, Task) else load(data, generated_data)[1]["train"]
    if settings.get("backbone") == "pretrained":
        settings = {"backbone": str(tiny_resnet)}
    first, second = (kind(**settings, device=device).fit(train) for _ in range(2))
    assert first.device_used == "cuda" and first.curves == second.curves
    assert np.array_equal(*(model.predict_split(train).log_prob(train.target) for model in (first, second)))


@pytest.mark.parametrize("device", DEVICES[1:])
def test_float32_is_not_rounded_to_tf32(device, generated_data):
    """TF32 would leave a relative error near 10⁻³."""
    train = load(Camelyon(), generated_data)[1]["train"]
    settings = {"backbone": CNN, "hidden": (64, 64), "epochs": 1, "learning_rate": 1e-12}
    exact, single = (
        ERM(**settings, precision=precision, device=where).fit(train).embed(train.inputs)
        for precision, where in (("float64", "cpu"), ("float32", device))
    )
    assert np.abs(single - exact).max() < 2e-5 * np.abs(exact).max()


@pytest.mark.parametrize("device", DEVICES[1:])
def test_images_stay_on_the_gpu_and_give_the_numbers_of_a_stream(device, generated_data, monkeypatch):
    train, model = load(Camelyon(), generated_data)[1]["train"], ERM(backbone=CNN, epochs=2, device=device)
    with monkeypatch.context() as patch:
        patch.setattr(feeds.Stream, "_read", None)
        resident = model.changed().fit(train, train).curves
    monkeypatch.setattr(feeds, "free_memory", lambda device: 0)
    assert model.fit(train, train).curves == resident


@pytest.mark.parametrize("device", DEVICES[1:])
def test_training_needs_no_compiler(device, tmp_path):
    program = (
        "from ood.core import Task; from ood.models.neural.baselines import VaREx; from tests.samples import sites;"
        f"VaREx(epochs=1, device={device!r}).fit(sites(Task('binary')))"
    )
    without_compiler = os.environ | {"CC": "false", "PATH": "", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=without_compiler, check=True)
