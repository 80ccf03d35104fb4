"""Small generated inputs that several test modules share."""

import gzip
import io
import struct
import tarfile
from pathlib import Path

import numpy as np
from scipy.special import expit

from ood.core import Split, Task

ROOT = Path(__file__).resolve().parents[1]
TASKS = [Task("regression"), Task("binary"), Task("multiclass", 3), Task("count")]
SMALL = ["data=confounded", "data.rows_per_environment=10"]
USER = ["--config-dir", ROOT / "tests" / "user"]


def sites(task, sizes=(60,) * 8, seed=0, sigma=0.5):
    """Rows from a random-intercept model in which the first of three features carries the signal."""
    rng = np.random.default_rng(seed)
    environment = np.repeat(np.arange(len(sizes)), sizes)
    inputs = rng.normal(size=(len(environment), 3))
    eta = 1.5 * inputs[:, 0] + rng.normal(0, sigma, len(sizes))[environment]
    target = {
        "regression": rng.normal(eta, 0.5),
        "binary": rng.random(len(eta)) < expit(2 * eta),
        "multiclass": np.digitize(rng.normal(eta, 0.5), [-0.7, 0.7]),
        "count": rng.poisson(np.exp(eta / 2)),
    }[task.kind]
    return Split(inputs, target, environment, task)


def california_text(rows=600):
    low, high = [-121, 35, 1, 500, 100, 300, 100, 1, 50_000], [-119, 37, 52, 3000, 500, 2000, 600, 9, 100_000]
    table = np.random.default_rng(0).uniform(low, high, (rows, 9))
    table[:, 8] += 40_000 * table[:, 7]
    return "".join(",".join(f"{value:.6f}" for value in row) + "\n" for row in table)


def write_california(folder, text=None, member="CaliforniaHousing/cal_housing.data"):
    path = folder / "california_housing" / "cal_housing.tgz"
    path.parent.mkdir(parents=True, exist_ok=True)
    content = (california_text() if text is None else text).encode()
    with tarfile.open(path, "w:gz") as archive:
        info = tarfile.TarInfo(member)
        info.size = len(content)
        archive.addfile(info, io.BytesIO(content))
    return path


def write_mnist(folder, train=300, test=60):
    """Each image is one bright row, whose position is the digit."""
    (folder / "mnist").mkdir(parents=True, exist_ok=True)
    for part, rows in (("train", train), ("t10k", test)):
        digits = (np.arange(rows) % 10).astype(np.uint8)
        images = np.zeros((rows, 28, 28), dtype=np.uint8)
        images[np.arange(rows), digits] = 255
        files = {
            "images-idx3": struct.pack(">4I", 0x803, rows, 28, 28) + images.tobytes(),
            "labels-idx1": struct.pack(">2I", 0x801, rows) + digits.tobytes(),
        }
        for name, content in files.items():
            (folder / "mnist" / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
