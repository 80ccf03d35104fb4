import csv
import gzip
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import OneHotEncoder

from ood.core import DataError, MissingDataError
from ood.data import Locations
from ood.data.tableshift import acs, brfss, readmission
from ood.data.tableshift.census import birthplace_group, occupation_group
from ood.data.tableshift.columns import encode
from ood.data.tableshift.dataset import TableShift
from ood.data.tableshift.tasks import SPECS, SPLITS
from ood.models.trees.xgboost import XGBoost
from scripts import survey_layouts
from tests.samples import load

ALABAMA = "acs_pums/psam_p01_2017_sample5000.csv.gz"


def test_readmission_has_the_published_splits_and_accuracy(real_data):
    source, benchmark = load(TableShift(), real_data)
    assert [len(split) for split in benchmark.splits.values()] == [34_288, 4_286, 4_287, 5_664, 50_968]
    assert (source.provenance, benchmark["test_ood"].environments()) == ("real", ["source_7"])
    model = XGBoost(n_estimators=60).fit(benchmark["train"])
    for name, published in (("test_id", 0.651), ("test_ood", 0.605)):
        assert np.mean(model.predict(benchmark[name].inputs).point() == benchmark[name].target) > published - 0.015
    assert TableShift(max_rows=100).build(source, 0).provenance == "subset"


@pytest.mark.parametrize("task", SPECS)
def test_the_split_rule_gives_the_published_sizes(task):
    sizes = SPECS[task].sizes
    domain = np.repeat([99, SPECS[task].held_out[0]], [sum(sizes[:3]), sum(sizes[3:])])
    assert tuple(map(len, SPECS[task].split(domain).values())) == sizes
    assert TableShift(task=task)._judge(list(sizes)) == ("real", [])
    assert TableShift(task=task)._judge([sizes[0] + 5, *sizes[1:]])[0] == "stand-in"


@pytest.mark.parametrize(
    ("task", "columns", "rows", "positive"),
    [
        ("income", 23, "AGEP > 16 and PINCP > 100 and WKHP > 0 and PWGTP >= 1", "PINCP > 56000"),
        ("foodstamps", 28, "HUPAC >= 1 and 18 <= AGEP < 62 and PINCP <= 30000", "FS == 1"),
        ("unemployment", 26, "18 <= AGEP < 62", "ESR == 3"),
    ],
)
def test_an_acs_task_keeps_the_rows_of_its_definition(task, columns, rows, positive, generated_data, capsys):
    people, homes = (
        pd.concat(
            pd.read_csv(generated_data / acs.FOLDER / f"csv_{kind}{state}.zip") for state in ("al", "ct", "tx", "pr")
        )
        for kind in "ph"
    )
    expected = people.merge(homes, on="SERIALNO").query(rows)
    found = acs.read(acs.find(Locations(Path("cache"), generated_data), task), task, False)
    assert len(found.names) == columns and np.array_equal(found.target, expected.eval(positive))
    assert np.array_equal(found.values[:, found.names.index("WKHP")], expected["WKHP"].fillna(0))
    source, benchmark = load(TableShift(task=task), generated_data)
    assert source.provenance == "subset" and f"{SPECS[task].sizes[0]:,}" in source.notes[0] in capsys.readouterr().err
    codes = {int(name.split("_")[1]) for name in benchmark["test_ood"].environments()}
    assert codes == set(SPECS[task].held_out) & set(found.domain)


def test_the_real_alabama_sample(real_data):
    raw = pd.read_csv(real_data / ALABAMA)
    source, benchmark = load(TableShift(task="unemployment", stand_in=ALABAMA), real_data)
    assert source.provenance == benchmark.provenance == "stand-in"
    assert sum(split.target.sum() for split in benchmark.splits.values()) == len(
        raw.query("18 <= AGEP < 62 and ESR == 3")
    )
    with pytest.raises(DataError, match=r"holds out division 1\. .* 0 lie there"):
        load(TableShift(task="income", stand_in=ALABAMA), real_data)


def test_the_groups_of_occupations_and_birthplaces_follow_the_census_dictionary(real_data):
    with gzip.open(real_data / "acs_pums/PUMS_Data_Dictionary_2018.csv.gz", "rt") as file:
        records = [row for row in csv.reader(file) if row[0] == "VAL" and row[4].isdigit()]
    jobs, places = ({int(r[4]): r[6] for r in records if r[1] == name} for name in ("OCCP", "POBP"))
    groups = occupation_group(np.array([0, *jobs]))
    pairs = set(zip(groups, ["N/A", *(label[:3] for label in jobs.values())], strict=True))
    assert len(pairs) == len(set(groups)) == len({prefix for _, prefix in pairs}) == 29
    region = dict(zip(places.values(), birthplace_group(np.array(list(places))), strict=True))
    assert len(set(region.values())) == 63
    assert region["Turkey"] == region["France"] != region["Iran"] == region["Iraq"] != region["India"]


def test_brfss_reads_the_same_from_sas_and_from_csv(real_data):
    sas = brfss.read([real_data / "brfss/LLCP2016XPT_AK_DC_subset.zip"], "diabetes", stand_in=True)
    text = brfss.read([real_data / "brfss/brfss2016_extract.csv.gz"], "diabetes", stand_in=True)
    own = np.isin(text.values[:, text.names.index("STATE")], [2, 11])
    assert np.array_equal(sas.values, text.values[own]) and np.array_equal(sas.target, text.target[own])
    assert "lacks 5 of the 25" in text.notes[0] and set(text.domain) == {1, 2, 3, 4, 5, 6}
    with pytest.raises(DataError, match="no column _RFHYPE5 or _RFHYPE6"):
        brfss.read([real_data / "brfss/LLCP2016XPT_AK_DC_subset.zip"], "diabetes", stand_in=False)


def test_brfss_joins_the_years_and_recodes(generated_data):
    rows = brfss.read(brfss.find(Locations(Path("cache"), generated_data), "diabetes"), "diabetes", False)
    table = pd.DataFrame(rows.values, columns=rows.names)
    assert len(rows.names) == 25 and set(table["PHYSHLTH"]) == {0, 5, 30} and set(table["DRNK_PER_WEEK"]) == {0, 700}
    assert table.groupby("IYEAR")["CHOL_CHK_PAST_5_YEARS"].max().to_dict() == {2015: 5, 2017: 4, 2019: 4, 2021: 4}
    assert load(TableShift(task="diabetes"), generated_data)[1]["train"].environments() == ["race_1"]


def test_encoding_equals_scikit_learns():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.geometric(0.4, 600), rng.normal(5, 3, 600)]).astype(np.float32)
    train, test = np.arange(400), np.arange(400, 600)
    ours = encode(values, ["level", "number"], {"train": train, "test": test}, 0.02)["test"]
    peer = OneHotEncoder(categories=[np.unique(values[:, 0])], min_frequency=0.02).fit(values[train, :1])
    assert np.array_equal(ours[:, :-1], peer.transform(values[test, :1]).toarray())
    assert ours[:, -1] == pytest.approx((values[test, 1] - values[train, 1].mean()) / values[train, 1].std(), abs=1e-5)


@pytest.fixture
def readmission_text(generated_data):
    return (
        zipfile.ZipFile(generated_data / readmission.ARCHIVE.path).read("dataset_diabetes/diabetic_data.csv").decode()
    )


def read_as(content):
    path = Path("own/diabetes_readmission/diabetic_data.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return load(TableShift(), Path("own"))[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: ("Exported table\n\n" + text.replace(",", " ; ").upper() + "\n;;\n").encode(),
    ],
)
def test_a_resaved_file_reads_like_the_official_one(save, readmission_text, generated_data):
    assert read_as(save(readmission_text)).checksum == load(TableShift(), generated_data)[0].checksum


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace("num_procedures", "procedures").encode(), "no column num_procedures"),
        (lambda text: text.replace("\n3,", "\nthree,").encode(), "admission_type_id is 'three'"),
        (lambda text: text.replace(",NO\n", ",maybe\n").encode(), "readmitted is 'maybe'"),
        (lambda text: text.replace("Caucasian", "White").encode(), "race is 'white'"),
        (lambda text: text.partition("\n")[0].encode(), "no rows|cut short"),
        (lambda text: gzip.compress(text.encode())[:-99], "cut short"),
    ],
)
def test_a_damaged_file_names_its_fault(damage, message, readmission_text):
    with pytest.raises(DataError, match=message):
        read_as(damage(readmission_text))


def test_missing_files_name_their_address():
    for task, address in {"readmission": "uci.edu", "income": "census.gov", "diabetes": "cdc.gov"}.items():
        with pytest.raises(MissingDataError, match=address):
            load(TableShift(task=task))
    survey_layouts.write_acs(Path("own"), ["al", "ct"], 50)
    folder = Path("own", acs.FOLDER)
    (folder / "csv_hct.zip").unlink()
    with pytest.raises(MissingDataError, match=r"csv_hct\.zip"):
        load(TableShift(task="foodstamps"), Path("own"))
    shutil.copy(folder / "csv_hal.zip", folder / "csv_hct.zip")
    with pytest.raises(DataError, match="lacks household 2018HU09"):
        load(TableShift(task="foodstamps"), Path("own"))


def test_an_export_is_read_whole_or_refused():
    root, rng = Path("export/acsincomedomain_split_varname_DIVISIONdomain_split_ood_value_01"), np.random.default_rng(0)
    for split in SPLITS.values():
        for domain in (1,) if "ood" in split else (0, 2):
            (root / split / str(domain)).mkdir(parents=True)
            shard = pd.DataFrame({"b": rng.random(20), "DIVISION": domain, "a": domain + 0.5, "PINCP": [0.0, 1.0] * 10})
            shard.to_csv(last := root / split / str(domain) / f"{split}_00000.csv", index=False)
    info = {"target": "PINCP", "domain_label_colname": "DIVISION", "feature_names": ["b", "a"]}
    (root / "info.json").write_text(json.dumps(info | {f"n_{s}": 20 if "ood" in s else 40 for s in SPLITS.values()}))
    test = load(TableShift(task="income", cache="export"))[1]["test_ood"]
    assert test.inputs == pytest.approx(shard[["a", "b"]].to_numpy()) and test.environments() == ["domain_1"]
    with pytest.raises(MissingDataError, match="no exports of acsfoodstamps"):
        load(TableShift(task="foodstamps", cache="export"))
    with pytest.raises(DataError, match="export of another task"):
        load(TableShift(task="foodstamps", cache=str(root)))
    last.unlink()
    with pytest.raises(DataError, match=r"0 rows, and info\.json says 20"):
        load(TableShift(task="income", cache="export"))
