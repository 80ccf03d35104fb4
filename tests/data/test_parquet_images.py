import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ood.core import DataError, MissingDataError
from ood.data import Locations
from ood.data.vision import domains
from ood.data.vision.domains import CLASSES, DOMAINS, PACS
from ood.data.vision.images import ImageFolder
from scripts.official_layouts import write_parquet
from tests.samples import load, write_domains, write_images

HELD_OUT = {"size": 2, "test_sites": ["b"]}


def grey(level, kind="PNG"):
    file = io.BytesIO()
    Image.new("L", (3, 3), level).save(file, kind)
    return file.getvalue()


def columns(rows=20):
    """The brightness of an image is its row's number. Odd rows have the code 1."""
    images = [{"bytes": grey(row), "path": f"{row}.png"} for row in range(rows)]
    return {"scan": images, "label": [row % 2 for row in range(rows)], "site": ["a"] * (rows - 6) + ["b"] * 6}


def brightness(split):
    return np.asarray(split.inputs)[:, 0, 0, 0].tolist()


def pack(folder, file):
    """The images of a folder of domains, in another order than the folder's."""
    files = sorted(folder.glob("*/*/*"), reverse=True)
    rows = {
        "image": [{"bytes": path.read_bytes(), "path": path.name} for path in files],
        "domain": [path.parts[-3] for path in files],
        "label": [CLASSES.index(path.parent.name) for path in files],
    }
    return write_parquet(file, rows, {"label": CLASSES})


def test_a_file_a_folder_of_shards_and_plain_bytes_give_the_same_rows():
    whole = columns()
    source, benchmark = load(ImageFolder(path=str(write_parquet(Path("one.parquet"), whole, {})), **HELD_OUT))
    assert brightness(benchmark["test_ood"]) == list(range(14, 20)) and list(benchmark["test_ood"].target) == [0, 1] * 3
    for number, rows in enumerate((slice(7), slice(7, None))):
        part = {name: cells[rows] for name, cells in whole.items()}
        part["scan"] = [cell["bytes"] for cell in part["scan"]]
        write_parquet(Path(f"two/data/train-0000{number}-of-00002.parquet"), part, {})
    assert load(ImageFolder(path="two", **HELD_OUT))[0].checksum == source.checksum
    for site, rows in (("a", slice(14)), ("b", slice(14, None))):
        write_parquet(Path(f"parts/site={site}/0.parquet"), {name: whole[name][rows] for name in ("scan", "label")}, {})
    assert load(ImageFolder(path="parts", **HELD_OUT))[0].checksum == source.checksum


def test_class_names_keep_the_order_of_their_codes_and_rows_without_a_label_are_dropped():
    rows = columns()
    rows["label"][0] = -1
    write_parquet(Path("t.parquet"), rows, {"label": ["normal", "cancer"]})
    source, benchmark = load(ImageFolder(path="t.parquet", **HELD_OUT))
    assert source.classes == ("normal", "cancer") and list(benchmark["test_ood"].target) == [0, 1] * 3
    assert "Dropped 1 of 20 rows: no label." in source.notes
    for positive in ("Normal", "0"):
        assert (
            list(load(ImageFolder(path="t.parquet", positive=positive, **HELD_OUT))[1]["test_ood"].target) == [1, 0] * 3
        )


def test_cells_without_bytes_and_wrong_columns():
    rows = columns()
    Path("15.png").write_bytes(grey(200))
    rows["scan"][15]["bytes"], rows["scan"][3] = None, None
    write_parquet(Path("t.parquet"), rows, {})
    with pytest.raises(DataError, match=r"t\.parquet, row 4: its image does not exist"):
        load(ImageFolder(path="t.parquet", **HELD_OUT))
    assert brightness(load(ImageFolder(path="t.parquet", max_invalid=0.1, **HELD_OUT))[1]["test_ood"])[1] == 200
    with pytest.raises(DataError, match=r"no column clinic.* data\.environment=COLUMN"):
        load(ImageFolder(path="t.parquet", environment="clinic"))
    write_parquet(Path("t.parquet"), rows | {"mask": rows["scan"]}, {})
    with pytest.raises(DataError, match=r"scan and mask\. Name one with data\.image"):
        load(ImageFolder(path="t.parquet"))


def test_a_data_set_on_the_hub(server, tmp_path):
    write_parquet(server.root / "data/train-00000-of-00001.parquet", columns(), {})
    dataset = ImageFolder(path="hf://datasets/owner/scans", **HELD_OUT)
    source = dataset.prepare(Locations(tmp_path / "cache"))
    assert brightness(dataset.build(source, 0)["test_ood"]) == list(range(14, 20))
    write_parquet(server.root / "data/train-00000-of-00001.parquet", columns(30), {})
    assert dataset.prepare(Locations(tmp_path / "cache")) == source
    assert dataset.prepare(Locations(tmp_path / "cache", force=True)).checksum != source.checksum


def test_pacs_is_downloaded_and_equals_its_folder(server, tmp_path):
    write_domains(Path("mine"), DOMAINS, CLASSES)
    pack(Path("mine"), server.root / "data/train-00000-of-00001.parquet")
    source = PACS(size=4).prepare(Locations(tmp_path / "cache"))
    assert all(domains.ON_HUB.revision in path for method, path, start in server.requests)
    assert (source.checksum, source.classes) == (load(PACS(size=4, path="mine"))[0].checksum, CLASSES)
    assert source.provenance == "subset" and any("community copy" in note for note in source.notes)


def test_images_that_change_with_the_same_size_and_time_are_decoded_again(monkeypatch):
    write_images(Path("mine"), sites=("a", "b"), each=10)

    def first_test_image(level, force=False):
        Path("mine/img/10.png").write_bytes(grey(level, "BMP"))
        os.utime("mine/img/10.png", (1e9, 1e9))
        dataset = ImageFolder(path="mine", **HELD_OUT)
        return brightness(dataset.build(dataset.prepare(Locations(Path("cache"), force=force)), 0)["test_ood"])[0]

    assert (first_test_image(10), first_test_image(20)) == (10, 20)
    monkeypatch.setattr("ood.data.vision.pixels.stamp", lambda paths: "a file system that keeps no times")
    assert (first_test_image(30), first_test_image(40, force=True), first_test_image(40)) == (30, 40, 40)


def test_own_images_may_go_once_decoded_but_not_with_an_edited_table():
    table = write_images(Path("mine"))
    source = load(ImageFolder(path="mine"))[0]
    shutil.rmtree("mine/img")
    assert load(ImageFolder(path="mine", test_sites=["north"]))[0].checksum == source.checksum
    with pytest.raises(MissingDataError, match="None of the 60 images exists"):
        load(ImageFolder(path="mine", size=8))
    table.write_text(table.read_text().replace(",1,", ",0,", 1))
    with pytest.raises(MissingDataError, match="None of the 60 images exists"):
        load(ImageFolder(path="mine"))


def test_a_deleted_copy_below_data_dir_is_known_from_any_working_folder(tmp_path, monkeypatch):
    write_parquet(tmp_path / "data/t.parquet", columns(), {})
    dataset, locations = ImageFolder(path="t.parquet", **HELD_OUT), Locations(tmp_path / "cache", tmp_path / "data")
    source = dataset.prepare(locations)
    (tmp_path / "data/t.parquet").unlink()
    monkeypatch.chdir(tmp_path / "cache")
    assert dataset.prepare(locations) == source
