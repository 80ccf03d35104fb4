import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image

from ood.core import DataError, MissingDataError, OodError
from ood.data import Locations
from ood.data.layouts import unpacked
from ood.data.vision import camelyon, pixels
from ood.data.vision.camelyon import Camelyon, official_splits
from ood.data.vision.camelyon_copies import read_metadata
from scripts.official_layouts import camelyon_metadata, patch, write_camelyon_shards, write_parquet
from tests.samples import ROOT, load


@pytest.fixture
def root(generated_data, tmp_path):
    return shutil.copytree(generated_data / "camelyon17_v1.0", tmp_path / "camelyon17_v1.0")


def pack(root, target):
    """As the publisher does: the archive has no top folder."""
    target.parent.mkdir(exist_ok=True)
    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        archive.add(root, ".")
    return target


def test_splits_hospitals_and_pixels(root, tmp_path):
    benchmark, table = load(Camelyon(), tmp_path)[1], pd.read_csv(root / "metadata.csv", dtype={"patient": str})
    queries = {
        "train": "center in (0, 3, 4) and split == 0",
        "val": "center in (0, 3, 4) and split == 1",
        "val_ood": "center == 1",
        "test_ood": "center == 2",
    }
    assert list(benchmark.splits) == list(queries) and benchmark.provenance == "subset"
    for name, query in queries.items():
        rows, split = table.query(query), benchmark[name]
        assert list(split.target) == list(rows["tumor"])
        assert [split.environment_names[i] for i in split.environment] == [f"hospital_{c}" for c in rows["center"]]
        files = [next(root.glob(f"patches/*/*_x_{x}_y_32.png")) for x in rows["x_coord"]]
        expected = [np.asarray(Image.open(file))[..., :3].transpose(2, 0, 1) for file in files]
        assert np.array_equal(np.asarray(split.inputs), expected)


def test_the_real_metadata_has_the_published_hospitals(real_data):
    metadata = read_metadata(real_data / "camelyon17" / "metadata_sample10k.csv.gz")
    sizes = {name: mask.sum() for name, mask in official_splits(metadata["center"], metadata["split"]).items()}
    assert (sizes["train"] + sizes["val"], sizes["val_ood"], sizes["test_ood"]) == (1278 + 2885 + 3222, 803, 1812)


def test_the_splits_equal_those_of_the_real_wilds_class(real_data, tmp_path):
    python = os.getenv("WILDS_PYTHON") or pytest.skip("set WILDS_PYTHON to an interpreter that has wilds")
    file = real_data / "camelyon17" / "metadata_sample10k.csv.gz"
    (tmp_path / "camelyon17_v1.0").mkdir()
    (tmp_path / "camelyon17_v1.0" / "RELEASE_v1.0.txt").touch()
    pd.read_csv(file, index_col=0).to_csv(tmp_path / "camelyon17_v1.0" / "metadata.csv")
    code = (
        "import numpy, runpy\n"
        f"module = runpy.run_path({str(ROOT / 'ood/core/offline.py')!r})['import_offline']('wilds')\n"
        "data = module.get_dataset('camelyon17', root_dir='.')\n"
        "numpy.savez('theirs', **{name: data.get_subset(name).indices for name in data.split_dict})"
    )
    subprocess.run([python, "-c", code], check=True)
    theirs = np.load("theirs.npz")
    metadata = read_metadata(file)
    for name, mask in official_splits(metadata["center"], metadata["split"]).items():
        assert np.array_equal(np.flatnonzero(mask), theirs[camelyon.WILDS_NAMES[name]])


def test_an_installed_wilds_that_disagrees_stops_the_run(root, tmp_path, monkeypatch):
    def by_the_split_column_alone(root_dir, **options):
        column = pd.read_csv(Path(root_dir, "camelyon17_v1.0", "metadata.csv"))["split"].to_numpy()
        return SimpleNamespace(split_array=column, split_dict={"train": 0, "id_val": 1, "test": 2, "val": 3})

    monkeypatch.setattr(camelyon, "find_spec", lambda name: SimpleNamespace(origin="wilds"))
    monkeypatch.setattr(camelyon, "_wilds_class", lambda: by_the_split_column_alone)
    with pytest.raises(DataError, match="wilds and ood disagree on the train split"):
        load(Camelyon(), tmp_path)


def test_an_archive_a_mirror_and_resaved_metadata_give_the_same_data(root, tmp_path, mirror):
    checksum = load(Camelyon(), tmp_path)[0].checksum
    pack(root, tmp_path / "left by wilds" / "archive.tar.gz")
    (tmp_path / "other").mkdir()
    (tmp_path / "left by wilds").rename(tmp_path / "other" / "camelyon17_v1.0")
    assert load(Camelyon(), tmp_path / "other")[0].checksum == checksum
    archive = pack(root, tmp_path / "served" / "camelyon17_v1.0.tar.gz")
    assert load(Camelyon(path=str(archive)))[0].checksum == checksum
    assert Camelyon().prepare(Locations(tmp_path / "fresh", mirror=mirror)).checksum == checksum
    with pytest.raises(MissingDataError, match="starts only when"):
        Camelyon().prepare(Locations(tmp_path / "unasked", mirror=mirror, largest_download=10**9))
    archive.write_text("<html>Down for maintenance</html>")
    with pytest.raises(MissingDataError, match="error page"):
        Camelyon().prepare(Locations(tmp_path / "page", mirror=mirror))
    assert not (tmp_path / "page" / archive.name).exists()
    pd.read_csv(root / "metadata.csv").to_csv(root / "metadata.csv", sep=";", index=False)  # 004 becomes 4
    assert load(Camelyon(), tmp_path)[0].checksum == checksum


@pytest.mark.parametrize("kept", [0, 0.5, 0.999999])
def test_a_partial_archive_is_named_and_leaves_nothing(root, tmp_path, kept):
    archive = pack(root, tmp_path / "mine" / "part.tar.gz")
    archive.write_bytes(archive.read_bytes()[: int(kept * archive.stat().st_size)])
    with pytest.raises(DataError, match=r"part\.tar\.gz .* partial download"):
        load(Camelyon(path=str(archive)))
    assert not list(Path("cache/cache").glob("*camelyon*"))


def test_an_archive_cannot_write_outside_the_cache(root):
    with tarfile.open("odd.tar", "w") as archive:
        archive.add(root / "metadata.csv", "../../../../escaped.csv")
    with pytest.raises(DataError, match="points outside"):
        unpacked(Path("odd.tar"), Locations(Path("cache")))
    assert not list(Path().rglob("escaped.csv"))


def test_an_unreadable_patch_is_refused_or_dropped_and_used_once_restored(root, tmp_path):
    checksum = Camelyon().prepare(Locations(tmp_path / "other cache", tmp_path)).checksum
    file = next(root.glob("patches/*/*_x_3_y_32.png"))
    whole = file.read_bytes()
    file.write_bytes(whole[:500])
    with pytest.raises(DataError, match=rf"(?s)line 5: .*{file.name} cannot be read.*data.max_invalid=0.016"):
        load(Camelyon(), tmp_path)
    source, benchmark = load(Camelyon(max_invalid=0.016), tmp_path)
    assert source.notes == ("Dropped 1 of 65 rows: an unreadable image.",)
    assert sum(map(len, benchmark.splits.values())) == 64
    file.write_bytes(whole)
    assert load(Camelyon(), tmp_path)[0].checksum == checksum


def test_wrong_metadata_a_wrong_layout_and_a_full_disk(root, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(OodError, match=r"needs 1\.8 MB .* store=DIR"):
        load(Camelyon(), tmp_path)
    (root / "metadata.csv").write_text((root / "metadata.csv").read_text()[:-8])
    with pytest.raises(DataError, match=r"metadata\.csv, line 66: .* cut short"):
        load(Camelyon(), tmp_path)
    shutil.rmtree(root / "patches")
    with pytest.raises(DataError, match="lacks patches"):
        load(Camelyon(), tmp_path)


def test_without_the_data_the_first_command_says_what_to_get_and_where_to_put_it(ood, tmp_path):
    message = ood("model=ngmm", "data=camelyon", f"data_dir={tmp_path}", status=1).err
    assert (
        f"hf download wltjr1007/Camelyon17-WILDS --repo-type dataset --revision {camelyon.ON_HUB.revision}" in message
    )
    assert "10.7 GB" in message and "data.path=DIR" in message


@pytest.fixture
def shards(tmp_path):
    return write_camelyon_shards(tmp_path / "shards", camelyon_metadata(65), counts=(3, 2, 2))


def rewrite(file, class_names, **changes):
    columns = pq.read_table(file).to_pydict()
    write_parquet(
        file, columns | {name: list(map(change, columns[name])) for name, change in changes.items()}, class_names
    )


@pytest.mark.parametrize("max_rows", [None, 40])
def test_the_shards_and_the_official_folder_give_equal_splits(root, shards, tmp_path, max_rows):
    official_source, official = load(Camelyon(max_rows=max_rows), tmp_path)
    source, copy = load(Camelyon(path=str(shards), max_rows=max_rows))
    assert list(copy.splits) == list(official.splits) == ["train", "val", "val_ood", "test_ood"]
    for name, split in official.splits.items():
        assert np.array_equal(np.asarray(copy[name].inputs), np.asarray(split.inputs))
        assert np.array_equal(copy[name].target, split.target)
        assert np.array_equal(copy[name].environment, split.environment)
        assert copy[name].environment_names == split.environment_names
    assert source.checksum == official_source.checksum
    assert "community copy" in source.notes[0] and not official_source.notes


def test_hospitals_may_be_class_names_that_each_file_numbers_in_its_own_way(shards):
    checksum = load(Camelyon(path=str(shards)))[0].checksum
    names = {0: "train-center1", 1: "validation-center", 2: "test-center", 3: "train-center2", 4: "train-center3"}
    for file in shards.glob("data/*"):
        present = sorted(set(pq.read_table(file)["center"].to_pylist()), reverse=True)
        rewrite(file, {"center": [names[number] for number in present]}, center=present.index)
    assert load(Camelyon(path=str(shards)))[0].checksum == checksum


def test_only_the_four_published_split_sizes_count_as_real(shards, monkeypatch, capsys):
    source, benchmark = load(Camelyon(path=str(shards)))
    assert source.provenance == "subset" and "WILDS' have 302,436 / 33,560 / 34,904 / 85,054" in capsys.readouterr().err
    sizes = {name: len(split) for name, split in benchmark.splits.items()}
    monkeypatch.setattr(camelyon, "SPLIT_SIZES", sizes)
    assert load(Camelyon(path=str(shards)))[0].provenance == "real"
    monkeypatch.setattr(camelyon, "SPLIT_SIZES", sizes | {"train": sizes["train"] + 1, "val": sizes["val"] - 1})
    with pytest.raises(DataError, match="WILDS' have"):
        load(Camelyon(path=str(shards), max_rows=60))


def test_faults_of_the_shards_are_named(shards):
    first, second = sorted(shards.glob("data/train-*"))[:2]
    whole = second.read_bytes()
    for changes, message in (
        ({"center": lambda center: 2}, "its center is not one of this split's hospitals"),
        ({"image_id": lambda number: 0}, "its image_id"),
        ({"label": lambda label: None}, "its label"),
    ):
        rewrite(second, {}, **changes)
        with pytest.raises(DataError, match=f"{second.name}, row 1: {message}"):
            load(Camelyon(path=str(shards)))
        second.write_bytes(whole)
    second.write_bytes(whole[:-100])
    with pytest.raises(DataError, match="partial download"):
        load(Camelyon(path=str(shards)))
    second.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(DataError, match="git lfs pull"):
        load(Camelyon(path=str(shards)))
    first.unlink()
    with pytest.raises(MissingDataError, match="has 2 of the 3 files train-"):
        load(Camelyon(path=str(shards)))


def test_a_later_run_looks_at_no_patch_and_force_reads_them_all(root, tmp_path, monkeypatch):
    checksum = load(Camelyon(), tmp_path)[0].checksum
    with monkeypatch.context() as later:
        later.setattr(pixels, "PictureFiles", None)
        later.setattr(camelyon.FolderCopy, "patches", None)
        assert load(Camelyon(), tmp_path)[0].checksum == checksum
    forced = Locations(tmp_path / "cache", tmp_path, force=True)
    assert Camelyon().prepare(forced).checksum == checksum
    next(root.glob("patches/*/*")).write_bytes(patch(0, 99))
    assert Camelyon().prepare(forced).checksum != checksum


def test_the_raw_files_may_go_once_they_are_decoded(root, tmp_path):
    sample = Camelyon(max_rows=30).prepare(Locations(tmp_path / "other cache", tmp_path))
    source = load(Camelyon(), tmp_path)[0]
    assert source.raw == (root / "metadata.csv", root / "patches")
    shutil.rmtree(root / "patches")
    assert load(Camelyon(), tmp_path)[0] == source
    assert load(Camelyon(max_rows=30), tmp_path)[0].checksum == sample.checksum
    with pytest.raises(MissingDataError):  # another folder's data is never served from this one's
        load(Camelyon(), tmp_path / "elsewhere")
    (root / "metadata.csv").write_text((root / "metadata.csv").read_text().replace(",32,1,", ",32,0,"))
    with pytest.raises(MissingDataError, match="lacks patches"):  # nor are labels that have changed since
        load(Camelyon(), tmp_path)


def test_the_main_command_downloads_resumes_trains_and_logs(ood, server):
    write_camelyon_shards(server.root, camelyon_metadata(65))
    server.faults = [None, "break", None, 503]
    assert re.search(r"camelyon +10\.7 GB +huggingface.co/datasets/wltjr1007/\S+ +no\n", ood("data").out)
    result = ood("model=ngmm", "data=camelyon", "download=true", "model.epochs=1", "model.hidden=[2]")
    assert any(start for method, path, start in server.requests)
    assert all(camelyon.ON_HUB.revision in path for method, path, start in server.requests)
    (run,) = ood.logged()
    assert run.info.status == "FINISHED" and "test_ood/accuracy" in run.data.metrics
    assert "community copy" in run.data.tags["notes"] and "community copy" in result.out
    assert sum(path.is_file() for path in (ood.store / "data").rglob("*")) < 100
    listing = ood("data").out
    assert "a subset, decoded" in listing and "camelyon: You may delete the download" in listing
    shutil.rmtree(ood.store / "data" / "hub")
    server.requests.clear()
    assert "camelyon is ready (subset)" in ood("data", "camelyon", "download=true", "profile=quick").out
    assert not server.requests
