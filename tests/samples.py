"""Small generated inputs that several test modules share."""

import gzip
import io
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit

from ood.core import Split, Task
from ood.core.device import cuda_device_count
from ood.data import Locations
from ood.reports import Results
from scripts.official_layouts import molecule

ROOT = Path(__file__).resolve().parents[1]
TASKS = [Task("regression"), Task("binary"), Task("multiclass", 3), Task("count")]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not cuda_device_count(), reason="needs a GPU"))]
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


def write_newsgroups(folder, groups=20, posts=25):
    """Each group has a word of its own."""
    rng, path = np.random.default_rng(0), folder / "20newsgroups" / "20news-bydate.tar.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for number in range(groups * posts):
            words = [f"topic{number % groups}", *rng.choice(["file", "the", *(f"word{i}" for i in range(9))], 6)]
            content = f"From: someone\n\n> quoted\n{' '.join(words)}\n\n--\nsignature\n".encode()
            info = tarfile.TarInfo(
                f"20news-bydate-{'train' if number % 3 else 'test'}/group.{number % groups}/{number}"
            )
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


def molecule_lines(rows=120):
    """Lines of a CSV whose label says if the molecule has an amine. Scaffold sizes run from 1 to 10."""
    scaffolds = np.resize(np.repeat(np.arange(40), [10] * 6 + [4] * 6 + [1] * 28), rows)
    return ["smiles,label", *(f"{molecule(scaffold, row % 2)},{row % 2}" for row, scaffold in enumerate(scaffolds))]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_images(folder, sites=("north", "south", "east", "007", "7"), each=12):
    """Small images, lighter for label 1, and their CSV file."""
    rng, lines = np.random.default_rng(0), ["path,label,site"]
    (folder / "img").mkdir(parents=True)
    for row, site in enumerate(np.repeat(sites, each)):
        pixels = rng.integers(0, 100, (10, 12, 3)) + 120 * (row % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "img" / f"{row}.png")
        lines.append(f"img/{row}.png,{row % 2},{site}")
    return write_lines(folder / "labels.csv", lines)


def load(dataset, data_dir=None, seed=0):
    """A data set's source and benchmark, with the cache in the test's own folder."""
    source = dataset.prepare(Locations(Path("cache").resolve(), data_dir, download=False))
    return source, dataset.build(source, seed)


def results_of(runs, comparable=True):
    """Results from a table with a row per run, whose columns named SPLIT/METRIC hold the scores."""
    runs = runs.assign(run=range(len(runs)))
    scored = [name for name in runs if "/" in name]
    scores = runs.melt("run", scored, "name").assign(environment="all")
    scores[["split", "metric"]] = scores["name"].str.split("/", expand=True)
    return Results("Title", runs.drop(columns=scored), scores, [], comparable)


def clinics(rows=40, seed=0, sites=("007", "7", "NA", "Zürich", "Oslo", "Lyon")):
    """An analyst's table, with an id, a date, a category and a number with gaps."""
    import pandas as pd

    rng, site = np.random.default_rng(seed), np.tile(np.arange(len(sites)), rows)
    age, dose = rng.integers(20, 80, len(site)), rng.gamma(3, 4, len(site)).round(2)
    days = (age - 50) / 10 + rng.normal(0, 1, len(sites))[site] + rng.normal(size=len(site))
    return pd.DataFrame(
        {
            "patient": [f"P{number:04}" for number in range(len(site))],
            "clinic": np.array(sites)[site],
            "age": age,
            "dose, mg": np.where(rng.random(len(site)) < 0.1, np.nan, dose),
            "région": rng.choice(["côte", "plaine", "île"], len(site)),
            "seen": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(700, size=len(site)), "D"),
            "cured": np.where(days > 0, "yes", "no"),
        }
    )


def write_domains(folder, domains, classes, each=4):
    """Small images as domain/class/file, lighter for a later class."""
    rng = np.random.default_rng(0)
    for domain in domains:
        for shade, name in enumerate(classes):
            (folder / domain / name).mkdir(parents=True)
            for number in range(each):
                pixels = rng.integers(0, 60, (10, 10, 3)) + 180 * shade // (len(classes) - 1)
                Image.fromarray(pixels.astype(np.uint8)).save(folder / domain / name / f"{number}.png")


def contents(folder):
    """Every file below a folder but the hidden ones, by its path from there."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()
    }
