import numpy as np
import pytest
import torch

from ood.core import ConfigError, DataError, Images, Model, Split, Task
from ood.core.offline import import_offline
from ood.data.graphs.molpcba import MolPCBA
from ood.data.graphs.smiles import featurize
from ood.data.vision.camelyon import Camelyon
from ood.models.neural.baselines import ERM
from ood.models.neural.ngmm import NGMM
from ood.models.preprocessing import flatten
from tests.samples import DEVICES, load

GINE = {"backbone": "ood.models.neural.gine.GINE", "batch_size": 16}
CNN = {"backbone": "ood.models.neural.backbones.CNN", "hidden": (32, 64), "batch_size": 8, "standardize_images": True}
SMILES = ["CC(=O)O", "[Na+]", "c1ccccc1N", "F/C=C/F"]


@pytest.fixture
def graphs(generated_data):
    return load(MolPCBA(), generated_data)[1]


@pytest.fixture
def patches(generated_data):
    return load(Camelyon(), generated_data)[1]


def test_a_batch_equals_torch_geometrics():
    from torch_geometric.data import Batch, Data

    order, singles = np.array([2, 1, 3, 2]), map(import_offline("ogb.utils").smiles2graph, SMILES)
    names = {"x": "node_feat", "edge_index": "edge_index", "edge_attr": "edge_feat"}
    data = [Data(**{ours: torch.tensor(graph[name]) for ours, name in names.items()}) for graph in singles]
    theirs = Batch.from_data_list([data[row] for row in order])
    for name, array in featurize(SMILES)[0][order].collate().items():
        assert np.array_equal(array, theirs[name])


def test_counts_of_acetic_acid():
    counts = featurize(SMILES)[0].counts()[0]
    assert (counts[5], counts[7], counts[:119].sum()) == (2, 2, 4)  # carbon, oxygen, all atoms
    assert list(counts[174:179]) == [2, 1, 0, 0, 0]  # single, double, triple, aromatic and other bonds


@pytest.mark.parametrize("device", DEVICES)
def test_gine_learns_and_scores_a_molecule_the_same_in_any_batch(graphs, device):
    model, test = NGMM(**GINE, epochs=15, learning_rate=0.01, device=device).fit(graphs["train"]), graphs["test_ood"]
    assert np.mean(model.predict(test.inputs).point() == test.target) > 0.9
    alone = np.vstack([model.outputs(test.inputs[row : row + 1]) for row in range(len(test))])
    assert alone == pytest.approx(model.outputs(test.inputs), abs=1e-3)


def test_gine_computes_what_the_layers_of_ogb_and_torch_geometric_do(graphs):
    from torch_geometric.nn import global_add_pool

    model = ERM(**GINE, epochs=1, precision="float64", device="cpu").fit(graphs["train"])
    gine, inputs = model._network.backbone.eval(), graphs["val"].inputs
    batch = {name: torch.tensor(array) for name, array in inputs.collate().items()}
    atoms, bonds = gine.atoms(batch["x"]), gine.bonds(batch["edge_attr"])
    for layer, norm in zip(gine.layers, gine.norms, strict=True):
        atoms = norm(layer(atoms, batch["edge_index"], bonds)).relu()
    assert model.embed(inputs) == pytest.approx(global_add_pool(atoms, batch["batch"]).detach().numpy(), abs=1e-10)


def test_a_batch_of_one_atom_trains():
    rows = Split(featurize(SMILES)[0], [0, 1, 0, 1], [0, 0, 1, 1], Task("binary"))
    assert np.isfinite(ERM(**GINE | {"batch_size": 1}, epochs=1).fit(rows).outputs(rows.inputs)).all()


def test_a_step_in_chunks_counts_each_chunk_once_in_batch_normalisation(graphs):
    rows = graphs["train"][np.arange(40)]
    model = ERM(**GINE | {"batch_size": 40}, chunk_size=10, epochs=1).fit(rows)
    assert model._network.backbone.norms[0].module.num_batches_tracked == 4


@pytest.mark.parametrize("device", DEVICES)
def test_the_cnn_is_that_of_appendix_c4_on_standardised_pixels(patches, device):
    train, test = patches["train"], patches["test_ood"]
    model = ERM(**CNN, epochs=4, device=device).fit(train)
    assert np.array_equal(model.predict(test.inputs).point(), test.target)
    nn = torch.nn
    plain = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU(), nn.Conv2d(32, 64, 3, 2, 1), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 1)),
    )
    plain.load_state_dict(dict(zip(plain.state_dict(), model._network.backbone.state_dict().values(), strict=True)))
    seen, axes = np.asarray(train.inputs) / 255, {"axis": (0, 2, 3), "keepdims": True}
    scaled = (np.asarray(test.inputs) / 255 - seen.mean(**axes)) / seen.std(**axes)
    expected = plain(torch.tensor(scaled).float()).detach().numpy()
    model.save("model")
    for inputs in (test.inputs, np.asarray(test.inputs)):
        assert Model.load("model", "cpu").outputs(inputs) == pytest.approx(expected, abs=1e-4)


def test_a_backbone_for_other_inputs_is_refused(graphs, patches):
    with pytest.raises(ConfigError, match=r"these are graphs\. Use model\.backbone=ood\.models\.neural\.gine\.GINE"):
        ERM().fit(graphs["train"])
    with pytest.raises(ConfigError, match="takes graphs as inputs, and these are images"):
        ERM(**GINE).fit(patches["train"])


def test_a_table_model_refuses_images_that_would_not_fit_in_memory(tmp_path):
    with pytest.raises(DataError, match=r"33\.4 GB"):
        flatten(Images(tmp_path / "unread.npy", np.arange(302_436), (3, 96, 96)))
