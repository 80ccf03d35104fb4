"""The GPU's path through training, on a pretend device. The CPU's path is the oracle."""

import numpy as np
import pytest
import torch

from ood.core import Graphs, Images, Model, Split, Task
from ood.mixed import integrals, vectors
from ood.mixed.segments import Segments
from ood.models.neural.baselines import ERM, IRM, CLoVE, GroupDRO, Sufficient, VaREx
from ood.models.neural.context import NGMMContext
from ood.models.neural.methods.arm import ARM
from ood.models.neural.methods.coral import CORAL
from ood.models.neural.methods.dann import DANN
from ood.models.neural.methods.eqrm import EQRM
from ood.models.neural.methods.fishr import Fishr
from ood.models.neural.methods.mixup import Mixup
from ood.models.neural.methods.mmd import MMD
from ood.models.neural.ngmm import NGMM
from scripts.bench import cases, operations
from scripts.bench.pretend import DEVICE, counted_steps, pretend_device
from tests.samples import TASKS, sites

OBJECTIVES = [ERM, IRM, VaREx, CLoVE, GroupDRO, Sufficient, NGMM, NGMMContext]
SMALL = {"epochs": 1, "batch_size": 8, "precision": "float64"}


def assert_trains_as_on_the_cpu(model, train):
    expected = model.changed().fit(train).predict_split(train).log_prob(train.target)
    with counted_steps() as steps:
        found = model.fit(train, train).predict_split(train).log_prob(train.target)
        assert model._network.offset.device == DEVICE and len(model.embed(train.inputs)) == len(train)
        model.save("model")
    assert steps and [step.waits for step in steps if step.waits] == []
    assert not (steps[0].unrepeatable or steps[0].rounded or steps[0].compiled)
    assert found == pytest.approx(expected, abs=1e-4)
    assert Model.load("model", "cpu").predict_split(train).log_prob(train.target) == pytest.approx(found, abs=1e-5)


def test_the_device_refuses_and_counts_what_a_gpu_would():
    with pretend_device() as counts:
        there = torch.ones(3, device=DEVICE)
        with pytest.raises(RuntimeError, match="of the host and of the device"):
            there + torch.ones(3)
        with pytest.raises(TypeError):
            there.numpy()
        doubled = (there * 2).view(1, 3)
        assert (counts.operations.total(), counts.waits.total()) == (2, 0)
        assert doubled.sum().item() == 6 and doubled.tolist() == [[2, 2, 2]] and len(there[there > 0]) == 3
        torch.tensor([1.0], device=DEVICE)
        assert counts.waits.total() == 4


@pytest.mark.parametrize("kind", OBJECTIVES)
@pytest.mark.parametrize("backbone", ["MLP", "CNN", "GINE", "fine-tuned", "frozen"])
def test_every_backbone_with_every_objective(backbone, kind, request, tmp_path):
    train, settings = sites(Task("binary"), sizes=(8,) * 3), {}
    if backbone == "GINE":
        train, settings = cases.molecules(24), {"backbone": cases.GINE["backbone"], "hidden": (4,)}
    elif backbone != "MLP":
        np.save("pixels.npy", np.random.default_rng(0).integers(0, 256, (24, 3, 8, 8), np.uint8))
        train = Split(Images.open(tmp_path / "pixels.npy"), train.target, train.environment, train.task)
        settings = {"backbone": cases.CNN["backbone"], "hidden": (4,), "standardize_images": True}
    if backbone in ("fine-tuned", "frozen"):
        folder = request.getfixturevalue("tiny_resnet")
        settings = {"backbone": str(folder), "backbone_settings": {"frozen": backbone == "frozen"}}
    assert isinstance(train.inputs, Graphs) == (backbone == "GINE")
    assert_trains_as_on_the_cpu(kind(**SMALL, **settings), train)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
@pytest.mark.parametrize("settings", [{}, {"slopes": 2}, {"likelihood": "environment", "chunk_size": 5}], ids=str)
def test_ngmm_with_every_outcome(task, settings):
    assert_trains_as_on_the_cpu(NGMM(**SMALL, **settings), sites(task, sizes=(8,) * 3))


@pytest.mark.parametrize("kind", [CORAL, MMD, DANN, Mixup, Fishr, EQRM, ARM])
@pytest.mark.parametrize("settings", [{}, {"environment_rows": 4}], ids=["shuffled", "blocks"])
def test_domainbeds_methods(kind, settings):
    assert_trains_as_on_the_cpu(kind(**SMALL, **settings), sites(Task("binary"), sizes=(8,) * 3))


def test_the_ode_and_a_fit_that_uses_the_context():
    assert_trains_as_on_the_cpu(NGMM(**SMALL, integration="ode"), sites(Task("binary"), sizes=(8,) * 3))
    rows = sites(Task("regression"), sizes=(10,) * 30)
    level = np.linspace(-3, 3, 30)[rows.environment]
    rows = Split(rows.inputs + level[:, None] * [0, 1, 0], rows.target + 3 * level, rows.environment, rows.task)
    assert_trains_as_on_the_cpu(model := NGMMContext(**SMALL | {"batch_size": 100}), rows)
    assert model.summary["context"] == 1


@pytest.mark.parametrize("kind", OBJECTIVES[:-1])
def test_stacks(kind):
    def outputs():
        splits = [(sites(Task("binary"), sizes=(8,) * 3, seed=seed), None) for seed in range(3)]
        fitted = kind.fit_together([kind(**SMALL, seed=seed) for seed in range(3)], splits)
        return np.array([model.outputs(splits[0][0].inputs) for model in fitted])

    expected = outputs()
    with counted_steps() as steps:
        assert outputs() == pytest.approx(expected, abs=1e-6)
    assert len(steps) == 2 and not any(step.waits for step in steps)


def test_the_budget_of_operations():
    assert [ratio.cells() for ratio in operations.operations() if not ratio.is_met] == []


def random_groups(rng, replicas, rows):
    return Segments(torch.tensor(np.minimum(rng.geometric(0.5, (replicas, rows)), 6) - 1), 7)


@pytest.mark.parametrize(
    ("family", "rows", "steps"),
    [
        ("bernoulli", 4, integrals.EASY_MODE_STEPS),
        ("bernoulli", 256, integrals.EASY_MODE_STEPS),
        ("bernoulli", 20_000, integrals.HARD_MODE_STEPS),
        ("poisson", 256, integrals.HARD_MODE_STEPS),
    ],
)
def test_the_fused_integral_and_its_gradient_are_the_converged_ones(family, rows, steps):
    rng, replicas = np.random.default_rng(0), min(25_000 // rows * 2, 400)
    sigma, groups = 10 ** rng.uniform(-2, 0.7, (replicas, 1)), random_groups(rng, replicas, rows)
    eta = rng.normal(rng.normal(0, 3, (replicas, 1)), rng.uniform(0, 4, (replicas, 1)), (replicas, rows))
    truth = eta + np.take_along_axis(rng.normal(0, 3, (replicas, 6)), groups.ids.numpy(), 1)
    y = torch.tensor(rng.logistic(truth) > 0 if family == "bernoulli" else rng.poisson(np.exp(truth.clip(max=9))))
    weights, found = torch.tensor(rng.uniform(size=(replicas, 7))), []
    for count in (steps, None):
        leaves = [torch.tensor(array, requires_grad=True) for array in (eta, sigma)]
        values = integrals.adaptive(leaves[0], y.double(), groups, leaves[1], Task.of_distribution(family), 64, count)
        found.append([values.detach(), *torch.autograd.grad((weights * values).sum(), leaves)])
    for fused, converged in zip(*found, strict=True):
        assert fused.numpy() == pytest.approx(converged.numpy(), abs=2e-6, rel=1e-6)


@pytest.mark.parametrize("rows", [16, 1000])
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
def test_a_fixed_number_of_newton_steps_places_the_hosts_nodes(task, rows):
    rng, replicas = np.random.default_rng(0), 8
    groups, shape = random_groups(rng, replicas, rows), (replicas, rows, task.outputs)
    values = torch.tensor(np.concatenate([rng.normal(0, 2, shape), rng.normal(0, 1, shape)], axis=2))
    loadings = vectors.loadings_of(values, task.outputs) * torch.tensor(10 ** rng.uniform(-1, 0.5, (replicas, 1, 1, 1)))
    eta = values[..., : task.outputs]
    truth = (eta + groups.spread(torch.tensor(rng.normal(0, 2, (replicas, 7, task.outputs))))).numpy()
    y = {
        "regression": lambda: rng.normal(truth[..., 0]),
        "binary": lambda: 1.0 * (rng.logistic(truth[..., 0]) > 0),
        "count": lambda: 1.0 * rng.poisson(np.exp(truth[..., 0].clip(max=8))),
        "multiclass": lambda: rng.gumbel(truth).argmax(axis=2),
    }[task.kind]()
    terms = (task, eta, loadings, torch.tensor(y), groups, 32)
    for device, host in zip(vectors.place_on_device(*terms), vectors.place_on_host(*terms), strict=True):
        assert device.numpy() == pytest.approx(host.numpy(), abs=0.05)  # the host stops within 0.014 deviations
