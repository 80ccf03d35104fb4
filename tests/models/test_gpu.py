"""What only a GPU can show. ``make test-gpu`` runs these, and every other test with cuda in its name."""

import numpy as np
import pytest
import torch

from ood.core import Task
from ood.data.graphs.molpcba import MolPCBA
from ood.data.vision.camelyon import Camelyon
from ood.models.neural import training
from ood.models.neural.baselines import ERM, IRM, CLoVE, GroupDRO, VaREx
from ood.models.neural.ngmm import NGMM
from tests.samples import DEVICES, load, sites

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
    monkeypatch.setattr(NGMM, "objective", lambda self, batch: seen.add(batch.outputs.dtype) or objective(self, batch))
    settings = {"backbone": CNN, "hidden": (4,), "epochs": 2, "batch_size": 8}
    full, mixed = (
        NGMM(**settings, precision=precision, device=where).fit(benchmark["train"]).outputs(benchmark["val"].inputs)
        for precision, where in (("float32", "cpu"), ("mixed", device))
    )
    assert 0 < np.abs(full - mixed).max() < 0.02 and seen == {torch.float32}
