import shutil
from pathlib import Path

import pytest

from ood.core import ConfigError, DataError, MissingDataError, Task
from ood.data.vision.domains import DOMAINS, PACS
from tests.samples import load, write_domains


def test_any_folder_of_domains_and_classes_also_packed_and_with_strays():
    write_domains(Path("own/inner"), ["Zürich", "007", "7"], ["no", "yes"])
    source, benchmark = load(PACS(path="own", size=4, test_sites=["007"]))
    assert (benchmark.task, benchmark.provenance) == (Task("binary"), "stand-in")
    test = benchmark["test_ood"]
    assert test.environments() == ["007"] and benchmark["train"].environments() == ["7", "Zürich"]
    assert list(test.inputs.__array__().mean(axis=(1, 2, 3)) > 60) == list(test.target == 1) and len(test) == 8
    for stray in ("own/inner/7/no/.DS_Store", "own/inner/7/no/Thumbs.db", "own/inner/README.txt", "own/__MACOSX/a/b/c"):
        Path(stray).parent.mkdir(parents=True, exist_ok=True)
        Path(stray).write_text("x")
    shutil.make_archive("packed/own", "zip", "own")
    packed, _ = load(PACS(path="packed", size=4, provenance="real"))
    assert (packed.checksum, packed.provenance) == (source.checksum, "real")
    assert "Dropped 1 of 25 rows: not named like an image." in packed.notes


def test_each_fault_names_its_fix(tmp_path):
    with pytest.raises(MissingDataError, match="DOMAIN/CLASS/FILE"):
        load(PACS(), tmp_path)
    write_domains(Path("one"), ["a"], ["x", "y"])
    with pytest.raises(DataError, match="two or more of each"):
        load(PACS(path="one"))
    with pytest.raises(DataError, match="no images laid out"):
        load(PACS(path="one/a"))
    write_domains(Path("pacs"), ["photo", "sketch"], ["dog", "horse"])
    with pytest.raises(ConfigError, match="Did you mean sketch"):
        load(PACS(test_sites=["skech"]), tmp_path)
    assert load(PACS(size=4), tmp_path)[1].provenance == "subset"
    Path("pacs/photo/dog/0.png").write_text("<html>")
    with pytest.raises(DataError, match=r"0\.png is not an image"):
        load(PACS(size=4), tmp_path)


def test_the_real_images_have_the_published_counts(real_data):
    source, benchmark = load(PACS(size=4, max_rows=200, test_sites=["sketch"]), real_data)
    assert source.provenance == "real" and benchmark.task == Task("multiclass", 7)
    assert benchmark["train"].environments() == list(DOMAINS)[:3]
