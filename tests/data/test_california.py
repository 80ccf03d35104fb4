import numpy as np
import pytest

from ood.core import ConfigError, DataError
from ood.data import Locations
from ood.data.tabular.california import California, read_houses
from tests.samples import california_text, write_california


def prepare(folder, data=None):
    return (data or California()).prepare(Locations(folder / "unused", folder, download=False))


def test_the_papers_split_on_the_real_file(real_data):
    data = California(val_fraction=0, test_id_fraction=0)
    benchmark = data.build(prepare(real_data), seed=0)
    train, test = benchmark["train"], benchmark["test_ood"]
    assert (benchmark.provenance, len(train), len(test)) == ("real", 16_927, 3_713)
    assert np.bincount(test.environment) / 4128 == pytest.approx([0.06, 0.12, 0.18, 0.24, 0.30], abs=1e-3)
    assert np.corrcoef(train.truth.confounder, train.target)[0, 1] == pytest.approx(0.89, abs=0.015)
    means = np.r_[train.inputs, test.inputs].mean(axis=0)
    assert means[[0, 2, 3, 5]] == pytest.approx([3.8707, 5.4290, 1.0967, 3.0707], abs=1e-4)


def test_a_reordered_copy_is_real_and_an_edited_one_is_refused(real_data, tmp_path):
    table = read_houses(real_data / "california_housing" / "cal_housing.tgz")[::-1].copy()
    path = tmp_path / "california_housing" / "cal_housing.data"
    path.parent.mkdir()
    np.savetxt(path, table, delimiter=",")
    assert prepare(tmp_path).provenance == "real"
    table[5, 8] += 100
    np.savetxt(path, table, delimiter=",")
    with pytest.raises(DataError, match="damaged or edited"):
        prepare(tmp_path)


def test_groups_made_from_the_target_never_reach_training(generated_data):
    benchmark = California().build(prepare(generated_data), seed=0)
    assert benchmark["train"].environments() == benchmark["val"].environments() == ["pooled"]
    assert benchmark["train"].inputs.shape[1] == 8
    assert len(benchmark["test_ood"].environments()) == 5


@pytest.mark.parametrize("seed", range(3))
def test_regions_are_held_out_whole(generated_data, seed):
    splits = California(split="region").build(prepare(generated_data), seed).splits
    held = set(splits.pop("test_ood").environments())
    assert held and not any(held & set(split.environments()) for split in splits.values())
    targets = np.concatenate([split.target for split in splits.values()])
    assert len(set(targets)) == len(targets)


def test_named_regions(generated_data):
    test = California(split="region", test_regions=["N36.5W120"]).build(prepare(generated_data), 0)["test_ood"]
    assert (np.abs(test.inputs[:, 6:] - [36.75, -119.75]) <= 0.25).all()
    with pytest.raises(ConfigError, match=r"names Atlantis.*N35\.5W120"):
        prepare(generated_data, California(split="region", test_regions=["Atlantis"]))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text + "\n,,,\n",
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",", ";").replace("\n", ";\n"),
        lambda text: text.replace(",", "\t"),
    ],
)
def test_a_repacked_or_resaved_copy_has_the_same_checksum(generated_data, tmp_path, resave, capsys):
    write_california(tmp_path, resave(california_text()), member="./cal_housing.data")
    source = prepare(tmp_path)
    assert "600 of the official 20,640 rows" in capsys.readouterr().err
    assert (source.provenance, source.checksum) == ("subset", prepare(generated_data).checksum)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("<html>Not found</html>"),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: write_california(path.parents[1], ""),
        lambda path: write_california(path.parents[1], "1,2,3\n"),
        lambda path: write_california(path.parents[1], "#VALUE!,36,1,1,1,1,1,1,1\n" + california_text()),
        lambda path: write_california(path.parents[1], "-120,36,1,1,1,1,0,1,1\n"),
        lambda path: write_california(path.parents[1], member="other.txt"),
    ],
)
def test_a_damaged_file_is_named_and_replacing_it_is_enough(tmp_path, damage):
    damage(write_california(tmp_path))
    with pytest.raises(DataError, match=r"cal_housing\.tgz is not the California Housing file.*Replace it"):
        prepare(tmp_path)
    write_california(tmp_path)
    assert prepare(tmp_path).provenance == "subset"
