"""Files as other programs write them, values that could be misread, and the limits."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from openpyxl import load_workbook

from ood.core import DataError
from ood.tables import column, files, layout
from ood.tables.options import Options
from ood.tables.schema import read_table
from ood.tables.typed_files import frame_sheet
from tests.samples import clinics
from tests.tables.test_tables import assert_same, read, saved, text_of, written

DOSE = "dose, mg"


def feature(table, name):
    return table.rows.inputs[:, table.schema.columns.index(name)]


def test_site_cells_that_are_merged_down_count_in_each_row():
    frame = clinics().sort_values("clinic", kind="stable")
    frame.to_excel("merged.xlsx", index=False)
    book = load_workbook("merged.xlsx")
    for top in range(2, 242, 40):
        book.active.merge_cells(f"B{top}:B{top + 39}")
    book.save("merged.xlsx")
    assert_same(read("merged.xlsx"), read(saved(frame)))
    with pytest.raises(DataError, match=r"only one of 240 rows\. Fill it down"):
        read(saved(frame.assign(clinic=frame["clinic"].mask(frame["clinic"].duplicated()))))


@pytest.mark.parametrize("by", [["clinic"], ["clinic", "région"]])
def test_a_parquet_folder_that_is_partitioned_by_site(by):
    frame = clinics().sort_values(by, kind="stable")
    frame.to_parquet("parts.parquet", partition_cols=by, index=False)
    Path("parts.parquet/_SUCCESS").touch()
    frame[:0].drop(columns=by).to_parquet(next(Path().rglob("*-0.parquet")).with_name("empty.parquet"))
    table, clean = read("parts.parquet"), read(saved(frame))
    assert table.sites == clean.sites and table.schema.columns == clean.schema.columns
    rows = [sorted(map(str, np.column_stack([t.rows.inputs, t.rows.environment]).tolist())) for t in (table, clean)]
    assert rows[0] == rows[1]


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_the_files_of_statistics_programs_with_their_value_labels(suffix):
    frame = clinics().rename(columns={DOSE: "dose", "région": "region"})
    coded, labels = frame.copy(), {}
    for name in ("clinic", "region", "cured") if suffix != "xpt" else ():
        coded[name], names = pd.factorize(frame[name])
        labels[name] = dict(enumerate(names))
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write(coded, name := f"table.{suffix}", **({"variable_value_labels": labels} if labels else {}))
    table, clean = read(name), read(saved(frame))
    assert_same(table, clean)
    assert (table.sites, table.schema.target.classes) == (clean.sites, ("no", "yes"))
    Path(name).write_bytes(Path(name).read_bytes()[:300])
    with pytest.raises(DataError, match="damaged or cut short"):
        read(name)


def test_a_folder_with_csv_files_is_read_without_their_copies_in_other_formats():
    Path("all").mkdir()
    saved(clinics(), "all/table.csv")
    clinics()[["clinic", "age", "cured"]].replace("Zürich", "Z").to_stata("all/table.dta")
    assert len(read("all").rows) == 240


@pytest.mark.parametrize("form", ["frame", "objects", "parquet", "float32", "decimals", "categories", "xlsx", "mixed"])
def test_typed_numbers_are_never_parsed_again(form):
    frame = clinics().assign(x=np.resize([2.125, 3.375, 1.625], 240))
    kinds = {"objects": object, "float32": "float32", "categories": "category", "mixed": object}
    frame["x"] = frame["x"].map(Decimal) if form == "decimals" else frame["x"].astype(kinds.get(form, float))
    if form == "mixed":
        frame.loc[3, "x"] = "1.250"
    if form in ("frame", "objects"):
        source = frame_sheet(frame)
    elif form in ("xlsx", "mixed"):
        frame.to_excel(source := Path("t.xlsx"), index=False)
    else:
        frame.to_parquet(source := Path("t.parquet"))
    table = read_table([source], Options(target="cured", environment="clinic", decimal="comma"))
    assert feature(table, "x")[:4].tolist() == [2.125, 3.375, 1.625, 1250 if form == "mixed" else 2.125]


def test_a_stated_mark_that_the_column_contradicts_stops_the_reading():
    with pytest.raises(DataError, match=r"1\.250.*the column has a decimal point"):
        read(saved(clinics().assign(x=["2.5", "1.250"] * 120)), decimal="comma")


def test_a_repeated_name_matters_only_if_the_column_is_used():
    frame = clinics()
    name = saved(pd.concat([frame.assign(note="a"), frame[["age"]].rename(columns={"age": "Note"})], axis=1))
    with pytest.raises(DataError, match=r"more than one column named Note.*--drop Note"):
        read(name)
    with pytest.raises(DataError, match="more than one column named Note"):
        read(name, target="note")
    assert_same(read(name, drop=["note"]), read(saved(frame)))


def test_statas_missing_codes_are_gaps_and_other_words_stop_the_reading():
    frame = clinics().assign(x=np.linspace(0.01, 9, 240).round(2).astype(object))
    frame.loc[:11, "x"] = [f".{letter}" for letter in "abcdef"] * 2
    assert np.isnan(feature(read(saved(frame)), "x")).sum() == 12
    frame.loc[:11, "x"] = words = ["refused", "<5", "n.d.", "lost", "?!", "skip"] * 2
    with pytest.raises(DataError, match=r"line 2: 'refused'.*5 other texts.*--missing refused --missing '<5'"):
        read(saved(frame))
    assert np.isnan(feature(read(saved(frame), missing=words), "x")).sum() == 12


def test_diagnosis_codes_stay_categories():
    codes = np.resize([*map(str, range(400, 420)), *(f"V{number}" for number in range(50, 58))], 240)
    assert "x = v57" in read(saved(clinics().assign(x=codes))).schema.columns


@pytest.mark.parametrize("code", ["-999", "-999.00", "-999,00"])
def test_a_missing_code_is_the_same_number_however_it_is_written(code):
    frame = clinics().assign(x=[code, *map(str, np.arange(239) % 50)])
    assert np.isnan(feature(read(saved(frame), missing=["x=-999"]), "x")).tolist() == [True] + [False] * 239


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y", "%d.%m.%y", "%d%b%y", "%b %d, %y %H:%M"])
def test_a_year_of_two_digits_is_never_in_the_future(form):
    born = pd.Series(pd.date_range("1955-12-31", "2015-01-01", 240).normalize())
    name, days, today = (
        saved(clinics().assign(born=born.dt.strftime(form))),
        (born - pd.Timestamp(0)).dt.days,
        date.today(),
    )
    table = read(name)
    assert np.array_equal(feature(table, "born"), days)
    assert f"century from {today.year - 99} to {today.year}: its dates run from 1955 to 2015" in table.warnings[0]
    later = read(name, last_year=2130)
    assert feature(later, "born")[0] == (pd.Timestamp("2055-12-31") - pd.Timestamp(0)).days
    assert "two digits" not in str(later.warnings)


@pytest.mark.parametrize("name", ["age", "cured"])
@pytest.mark.parametrize(
    ("factor", "message"), [(1e300, "line 2: the column {} has a number beyond"), (1e-60, "{} differ")]
)
def test_a_target_and_a_feature_get_the_same_refusal(name, factor, message):
    with pytest.raises(DataError, match=message.format(name)):
        read(saved(clinics().assign(**{name: factor * clinics()["age"]})))


@pytest.mark.parametrize("seed", range(20))
def test_a_cast_gives_what_reading_each_cell_does(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    frame = clinics(seed=seed).assign(
        x=rng.normal(0, 10.0 ** rng.integers(-6, 7), 240).round(rng.choice([1, 3, 12])),
        note=rng.choice(["a", 'b "c"', "d,e", "f\ng" if seed % 4 == 0 else "f", ""], 240),
    )
    frame.loc[rng.random(240) < 0.1, "x"] = np.nan
    form = {
        "sep": rng.choice(list(",;\t")),
        "decimal": rng.choice(list(".,")),
        "na_rep": rng.choice(["", "NA", "None"]),
    }
    name = written("Title\r\n" * (seed % 2) + text_of(frame, **form, lineterminator="\r\n") + "Source: us\r\n")
    quick = read(name)
    assert feature(quick, "x") == pytest.approx(frame["x"].to_numpy(), nan_ok=True, rel=1e-6)
    monkeypatch.setattr(column.Column, "plain", None)
    assert_same(slow := read(name), quick)
    assert (slow.notes, slow.schema) == (quick.notes, quick.schema)


@pytest.mark.parametrize("row", [30, 230])
def test_a_message_has_the_line_in_every_part_of_a_file(row):
    frame = clinics().astype({"age": object})
    frame.loc[row, "age"] = "old"
    with pytest.raises(DataError, match=f"line {row + 4}: 'old'"):
        read(written("Title\n\n" + text_of(frame)))


def test_a_table_beyond_the_limit_is_refused_with_its_size_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(layout, "MOST_CELLS", 1000)
    monkeypatch.setattr(files, "sheet_of_grid", lambda *arguments, **settings: pytest.fail("it was parsed"))
    with pytest.raises(DataError, match="has 1,680 cells, beyond the limit of 1,000 cells"):
        read(saved(clinics()))


def test_a_leak_is_found_in_a_long_table():
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, 60_000))
    frame = pd.DataFrame({"clinic": np.arange(60_000) % 7, "cured": y, "x": noise, "bill": y + noise / 20})
    table = read_table([frame_sheet(frame)], Options(target="cured", environment="clinic"))
    assert [warning.split()[:3] for warning in table.warnings] == [["bill", "alone", "explains"]]
