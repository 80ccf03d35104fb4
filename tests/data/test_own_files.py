"""data=molecules and data=images: the user's own CSV file."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ood.core import ConfigError, DataError, MissingDataError
from ood.data.graphs.molecules import Molecules
from ood.data.vision.images import ImageFolder
from tests.samples import load, molecule_lines, write_images, write_lines

LINES = molecule_lines()
CLEAN = "\n".join(LINES) + "\n"


def molecules(lines, **settings):
    return load(Molecules(path=str(write_lines(Path("m.csv"), lines)), **settings))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Résumé; été\n\n" + CLEAN.replace(",", ";").replace(";1", ";1,0").replace("\nO", "\n;\nO")).encode("cp1252"),
        CLEAN.replace("smiles,label", ' SMILES , "Label"')
        .replace(",1\n", ", Yes \n")
        .replace(",0\n", ",no\n")
        .encode(),
        gzip.compress(CLEAN.replace(",0\n", ",-1\n").replace("\n", ",\r").encode()),
    ],
    ids=["bom-crlf", "utf16-tabs", "title-semicolons", "padded-words", "gzip-signs"],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(content):
    Path("saved.csv").write_bytes(content)
    assert load(Molecules(path="saved.csv"))[0].checksum == molecules(LINES)[0].checksum


def test_a_folder_of_files_is_pooled():
    write_lines(Path("parts/a.csv"), LINES[:50])
    write_lines(Path("parts/b.tsv"), [line.replace(",", "\t") for line in [LINES[0], *LINES[50:]]])
    assert load(Molecules(path="parts"))[0].checksum == molecules(LINES)[0].checksum


def test_the_rarest_scaffolds_are_held_out_whatever_the_order_of_the_file():
    benchmark, backwards = molecules(LINES)[1], molecules([LINES[0], *LINES[:0:-1]])[1]
    assert [len(split) for split in benchmark.splits.values()] == [96, 12, 12]
    assert len(benchmark["test_ood"].environments()) == 12 and "acyclic" in benchmark["train"].environments()
    assert benchmark["test_ood"].environments() == backwards["test_ood"].environments()
    other = load(Molecules(path="m.csv"), seed=1)[1]
    assert other["test_ood"].environments() != benchmark["test_ood"].environments()


def test_blank_labels_and_a_few_invalid_smiles_are_dropped_and_counted(capsys):
    source, benchmark = molecules([*LINES, "CCO,", "CCN,NA", "C1CC,1"])
    assert source.notes == ("Dropped 2 of 123 rows: no label.", "Dropped 1 of 121 rows: an invalid SMILES.")
    assert "m.csv, line 124: RDKit cannot read 'C1CC'" in capsys.readouterr().err
    assert sum(map(len, benchmark.splits.values())) == 120


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*LINES, "C1CC,1", "CC O,0", ",1", "CCé,1"], r"(?s)4 of 124 .*line 122.*line 125.*data.max_invalid=0.033"),
        ([line.replace(",0", ",1") for line in LINES], "target label has the one value 1"),
        ([*LINES, "CC,11"], r"The rarest is '11' \(.*line 122\).*data.task=multiclass"),
        (["smile,label", *LINES[1:]], "no column smiles.*data.smiles=COLUMN. Did you mean smile"),
        (["smiles,label,Label", *LINES[1:]], "more than one column named Label"),
        ([*LINES[:3], "CC,1,2"], "line 4: 3 cells"),
        ([*LINES[:3], '"CC,1', *LINES[3:]], "line 4: a quotation mark"),
        (LINES[:1], "no rows"),
        ([""], "is empty"),
        (["\x03\x04\x00\x00"], "not a text file"),
        (["smiles,label", "CC,1", "CCC,0"], "1 scaffolds, and none is left"),
    ],
)
def test_a_bad_file_gets_its_place_and_the_fix(lines, message):
    with pytest.raises(DataError, match=message):
        molecules(lines)


def test_a_missing_file(ood):
    with pytest.raises(MissingDataError, match=r"nothing at .*absent\.csv"):
        load(Molecules(path="absent.csv"))
    assert "Set it with data.path=VALUE" in ood("data=molecules", status=1).err


def target(cells, kind, positive=None):
    path = write_lines(Path("t.csv"), ["id;y", *(f"a;{cell}" for cell in cells)])
    table, _, notes = Molecules(path="t.csv", target="y", task=kind, positive=positive).read([path])
    return list(table["target"]), list(filter(None, notes))


def test_targets():
    assert target(["1,5", "-2", "1,250"], "regression")[0] == [1.5, -2, 1.25]
    assert target(["10", "9", "2.0", "2"], "multiclass")[0] == [2, 1, 0, 0]
    found = target(["Cancer", "healthy", "cancer"], "binary", positive="CANCER")
    assert found == ([1, 0, 1], ["Classes, from 0: healthy, cancer.", "The event is y = Cancer."])
    for cells, message in ((["1,250", "7"], "decimals or thousands"), (["1", ">5"], "line 3: '>5'")):
        with pytest.raises(DataError, match=message):
            target(cells, "regression")


def test_molecules_are_read_as_any_table_is():
    assert target(["1.250", "2.000,5", "#DIV/0!", "—", "12 %"], "regression")[0] == [1250, 2000.5, 0.12]
    assert target(["yes", "no", "missing", "Yes"], "binary") == (
        [1, 0, 1],
        ["Dropped 1 of 4 rows: no label.", "Classes, from 0: no, yes.", "The event is y = yes."],
    )
    pd.DataFrame([line.split(",") for line in LINES[1:]], columns=["smiles", "label"]).to_excel("m.xlsx", index=False)
    assert load(Molecules(path="m.xlsx"))[0].checksum == molecules(LINES)[0].checksum


def test_real_molecules(real_data):
    source, benchmark = load(
        Molecules(path="molecules/moleculenet/tox21.csv.gz", target="NR-AR", max_rows=500), real_data
    )
    assert source.notes[0] == "Dropped 566 of 7,831 rows: no label."  # 7,265 are tested, as MoleculeNet reports
    assert (source.provenance, benchmark.provenance) == ("real", "subset")


def test_sites_stay_text_and_a_wrong_one_is_refused_before_decoding():
    file = write_images(Path("mine"))
    with pytest.raises(ConfigError, match="Choose from: 007, 7, east, north, south"):
        load(ImageFolder(path="mine", test_sites=["west"]))
    assert not list(Path().rglob("pixels.npy"))
    source, benchmark = load(ImageFolder(path="mine", test_sites=["007", "North"]))
    assert benchmark["test_ood"].environments() == ["007", "north"]
    assert benchmark["train"].environments() == ["7", "east", "south"]
    assert np.array_equal(np.asarray(benchmark["train"].inputs).mean(axis=(1, 2, 3)) > 110, benchmark["train"].target)
    file.write_text(file.read_text().replace("img/", "img\\").replace("south", " SOUTH", 1))
    assert load(ImageFolder(path=str(file)))[0].checksum == source.checksum


def test_grey_16_bit_and_rotated_images_keep_their_values():
    write_images(Path("mine"), sites=("a", "b"), each=4)
    Image.new("L", (5, 5), 77).save("mine/img/0.png")
    Image.fromarray(np.full((5, 5), 77 * 257, np.uint16)).save("mine/img/1.png")
    upside_down, exif = np.array([[0, 0], [200, 200]], np.uint8), Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(upside_down).save("mine/img/2.png", exif=exif)
    pixels = np.asarray(
        load(ImageFolder(path="mine", size=2, test_sites="a", test_id_fraction=0, val_fraction=0))[1]["test_ood"].inputs
    )
    assert (pixels[:2] == 77).all() and (pixels[2] == upside_down[::-1]).all()


def test_real_patches_lose_only_their_alpha_channel(real_data):
    write_images(Path("mine"), sites=("a", "b"), each=10)
    patch = shutil.copy(real_data / "camelyon17" / "example_patches" / "tumor.png", "mine/img/0.png")
    pixels = np.asarray(load(ImageFolder(path="mine", test_sites="a"))[1]["test_ood"].inputs)
    assert np.array_equal(pixels[0].transpose(1, 2, 0), np.asarray(Image.open(patch))[..., :3])


def test_missing_and_unreadable_images_are_named():
    write_images(Path("mine"))
    Path("mine/img/4.png").write_text("<html>")
    with pytest.raises(DataError, match=r"line 6: .*4\.png is not an image"):
        load(ImageFolder(path="mine"))
    Path("mine/img/7.png").unlink()
    assert load(ImageFolder(path="mine", max_invalid=0.05))[0].notes == ("Dropped 2 of 60 rows: an unreadable image.",)


def test_a_stand_in_and_its_dropped_rows_are_marked_in_every_output(ood):
    path = write_lines(Path("données, 2026.csv"), [*LINES, "CC,"])
    result = ood("data=molecules", f"data.path={path}", "data.provenance=stand-in", "model=linear", "out=o")
    (run,) = ood.logged()
    for text in (result.out, Path("o/run.json").read_text(), str(run.data.tags)):
        assert "stand-in" in text and "Dropped 1 of 121 rows" in text
    assert run.data.params["data.target"] == "label" and run.data.metrics["test_ood/average_precision"] == 1
