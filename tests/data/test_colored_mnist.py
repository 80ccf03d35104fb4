import gzip

import numpy as np
import pytest

from ood.core import DataError
from ood.data import Locations
from ood.data.vision.colored_mnist import ColoredMNIST
from tests.samples import write_mnist

# Eq 140: P(y = 1) for (even, red), (even, green), (odd, red), (odd, green).
RATES = {
    "r0.20": (0.95, 0.55, 0.45, 0.05),
    "r0.15": (0.90, 0.60, 0.40, 0.10),
    "r0.10": (0.85, 0.65, 0.35, 0.15),
    "r-0.20": (0.55, 0.95, 0.05, 0.45),
    "r-0.15": (0.60, 0.90, 0.10, 0.40),
    "r-0.10": (0.65, 0.85, 0.15, 0.35),
    "r0.00": (0.75, 0.75, 0.25, 0.25),
}


def prepare(folder):
    return ColoredMNIST().prepare(Locations(folder / "unused", folder, download=False))


@pytest.mark.parametrize("regime", ["causal", "spurious"])
def test_colours_and_labels_follow_the_paper(tmp_path, regime):
    write_mnist(tmp_path, train=18_000, test=6000)
    benchmark = ColoredMNIST(regime=regime, val_fraction=0).build(prepare(tmp_path), seed=0)
    assert [len(split.environments()) for split in benchmark.splits.values()] == [3, 1, 4]
    assert not set(benchmark["train"].environments()) & set(benchmark["test_ood"].environments())
    for split in benchmark.splits.values():
        ink = split.inputs[..., 0]
        red, odd = ink[:, 0].any(axis=1), ink.max(axis=1).argmax(axis=1) % 2
        assert [red[odd == 0].mean(), red[odd == 1].mean()] == pytest.approx([5 / 8, 3 / 8], abs=0.03)
        for index in np.unique(split.environment):
            rates = RATES[split.environment_names[index] if regime == "causal" else "r0.00"]
            for cell, rate in enumerate(rates):
                rows = (split.environment == index) & (2 * odd + ~red == cell)
                assert split.target[rows].mean() == pytest.approx(rate, abs=0.05)
                assert np.allclose(split.truth.conditional.probabilities[rows, 1], rate)


def test_the_real_files_are_recognised_and_a_part_of_them_says_so(real_data):
    source = prepare(real_data)
    assert source.provenance == "real"
    assert ColoredMNIST(train_digits=100, test_digits=10).build(source, 0).provenance == "subset"


def test_unpacked_files_are_the_same_data(tmp_path, generated_data):
    (tmp_path / "mnist").mkdir()
    for path in (generated_data / "mnist").iterdir():
        (tmp_path / "mnist" / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    assert prepare(tmp_path).checksum == prepare(generated_data).checksum


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: b"<html>403</html>" * 9,
        lambda raw: raw[:-40],
        lambda raw: gzip.decompress(raw)[:-1],
        lambda raw: b"",
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    write_mnist(tmp_path)
    path = tmp_path / "mnist" / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=r"t10k-images-idx3-ubyte\.gz is not a readable MNIST file"):
        prepare(tmp_path)
