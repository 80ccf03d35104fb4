"""An analyst's table, saved in the ways that people save one."""

import gzip
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood.core import DataError, Task
from ood.tables import layout, values
from ood.tables.options import Options
from ood.tables.schema import read_table
from tests.samples import clinics


def read(*paths, **options):
    return read_table([Path(path) for path in paths], Options(**{"target": "cured", "environment": "clinic"} | options))


def saved(frame, name="table.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


def written(text, encoding="utf-8", name="table.csv"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def text_of(frame, **options):
    return frame.to_csv(index=False, **options)


def workbook(frame):
    with pd.ExcelWriter("table.xlsx") as book:
        pd.DataFrame({"About": ["Nothing here"]}).to_excel(book, sheet_name="cover", index=False)
        frame.to_excel(book, sheet_name="rows", index=False, startrow=3, startcol=1)
        book.sheets["rows"]["A1"] = "Outcomes, by clinic"
    return "table.xlsx"


def parquet(frame):
    frame.astype(dict.fromkeys(frame.select_dtypes(["object", "string"]).columns[:1], "category")).to_parquet(
        "t.parquet"
    )
    return "t.parquet"


def zipped(frame):
    with zipfile.ZipFile("table.zip", "w") as archive:
        archive.writestr("in/rows.csv", text_of(frame))
        archive.writestr("in/codes.csv", "code,meaning\n1,x\n")
    return "table.zip"


def gzipped(frame):
    Path("table.csv.gz").write_bytes(gzip.compress(text_of(frame).encode()))
    return "table.csv.gz"


def shouted(frame):
    texts = frame.select_dtypes(["object", "string"])
    changed = {
        name: column.where(frame.index % 2 == 0, "  " + column.str.upper() + " ") for name, column in texts.items()
    }
    return saved(frame.assign(**changed).rename(columns=lambda name: f" {name.upper()} "))


FORMS = {
    "semicolons and decimal commas": lambda frame: saved(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: saved(frame, decimal=","),
    "tabs": lambda frame: saved(frame, "table.tsv", sep="\t"),
    "bars": lambda frame: saved(frame, sep="|"),
    "spaces": lambda frame: saved(frame, sep=" ", na_rep="NA"),
    "a BOM and CRLF": lambda frame: saved(frame, encoding="utf-8-sig", lineterminator="\r\n"),
    "Latin-1": lambda frame: saved(frame, encoding="latin-1"),
    "UTF-16": lambda frame: saved(frame, encoding="utf-16", sep="\t"),
    "loose accents": lambda frame: written(unicodedata.normalize("NFD", text_of(frame))),
    "titles, blank rows and a footer": lambda frame: written(
        "sep=,\nExport of 3 May, by clinic\n\n"
        + text_of(frame).replace("\n", "\n\n,,\n", 9)
        + "\nSource: the registry\n"
    ),
    "other case and padding": shouted,
    "reordered columns": lambda frame: saved(frame[frame.columns[::-1]]),
    "an index column": lambda frame: written(frame.to_csv()),
    **{
        f"missing as {text}": lambda frame, text=text: saved(frame, na_rep=text)
        for text in ("N/A", "?", "NULL", "None")
    },
    **{
        f"dates as {form}": lambda frame, form=form: saved(frame, date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ")
    },
    "a path with a comma": lambda frame: saved(frame, "données, final 2.csv"),
    "xlsx": workbook,
    "Parquet": parquet,
    "Stata's missing codes": lambda frame: saved(frame, na_rep=".c"),
    "a column twice": lambda frame: saved(pd.concat([frame, frame.iloc[:, :2]], axis=1)),
    "padded quotes": lambda frame: written(text_of(frame, quoting=1).replace('","', '", "')),
    "CR alone": lambda frame: saved(frame, lineterminator="\r"),
    "a repeated header": lambda frame: written(text_of(frame[:50]) + text_of(frame[50:])),
    "rows of commas": lambda frame: written(text_of(frame).replace("\n", "\n" + "," * (frame.shape[1] - 1) + "\n", 3)),
    "zip": zipped,
    "gzip": gzipped,
}


def assert_same(table, clean):
    assert np.array_equal(table.rows.inputs, clean.rows.inputs, equal_nan=True)
    assert table.rows.target == pytest.approx(clean.rows.target, rel=1e-14)
    assert np.array_equal(table.rows.environment, clean.rows.environment) and table.rows.task == clean.rows.task


def test_the_clean_file_has_the_right_values():
    frame = clinics()
    table = read(saved(frame))
    inputs = pd.DataFrame(table.rows.inputs, columns=table.schema.columns)
    assert set(table.sites) == {"007", "7", "NA", "Zürich", "Oslo", "Lyon"}
    assert np.array(table.sites)[table.rows.environment].tolist() == frame["clinic"].tolist()
    assert table.schema.target.classes == ("no", "yes") and np.array_equal(table.rows.target, frame["cured"] == "yes")
    assert inputs["dose, mg"].to_numpy() == pytest.approx(frame["dose, mg"].to_numpy(), nan_ok=True)
    assert np.array_equal(inputs["dose, mg missing"], frame["dose, mg"].isna())
    assert np.array_equal(inputs["seen"], (frame["seen"] - pd.Timestamp(0)).dt.days)
    assert np.array_equal(inputs["région = côte"], frame["région"] == "côte") and "patient" not in inputs
    assert any("Left out patient as an id" in note for note in table.notes) and "NA is read as" in table.warnings[-1]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_clean_file(form):
    assert_same(read(FORMS[form](clinics())), read(saved(clinics(), "clean.csv")))


@pytest.mark.parametrize(
    ("name", "target", "site"), [("radon", "log.radon", "county.name"), ("guImmun", "immun", "comm")]
)
def test_real_tables_read_alike_in_every_form(name, target, site, real_data):
    source, roles = real_data / "multisite_tables" / f"{name}.csv", {"target": target, "environment": site}
    frame, clean = pd.read_csv(source), read(source, **roles)
    for form in (form for form in FORMS if not form.startswith(("dates", "missing"))):
        assert_same(read(FORMS[form](frame), **roles), clean)


@pytest.mark.parametrize("labels", [("0", "1"), ("FALSE", "TRUE"), ("N", "y"), ("0.0", "1.0"), ("ill", "well")])
def test_each_spelling_of_a_switch_is_the_same_target(labels):
    frame = clinics()
    assert_same(read(saved(frame.replace({"cured": {"no": labels[0], "yes": labels[1]}}))), read(saved(frame)))


def test_a_file_per_site_without_headers():
    frame = clinics()
    Path("sites").mkdir()
    for site, rows in frame.groupby("clinic"):
        saved(rows.drop(columns="clinic"), f"sites/{site}.data", header=False, sep=";", decimal=",")
    with pytest.raises(DataError, match=r"no header.*--columns"):
        read("sites", environment=None)
    table = read("sites", columns=list(frame.drop(columns="clinic")))
    assert_same(table, read(saved(frame.sort_values("clinic", kind="stable"))))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1 234,5", "−7"], [1234.5, -7]),
        (["$1,200.50", "(3.00)"], [1200.5, -3]),
        (["12.5%", "1e-3"], [0.125, 0.001]),
    ],
)
def test_numbers_as_they_are_written(texts, expected):
    frame = pd.DataFrame({"clinic": list("abc") * 8, "cured": texts * 12, "x": [1, 2, 3, 4] * 6})
    assert read(saved(frame), task="regression").rows.target[:2] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("texts", "message", "option", "first"),
    [
        (["1,234", "5,678"], "line 2.*1,234.*--decimal", {"decimal": "comma"}, 1.234),
        (["01/02/1970", "03/04/1970"], "line 2.*01/02/1970.*--dates", {"dates": "dmy"}, 31),
    ],
)
def test_an_ambiguous_value_is_named_with_the_way_out(texts, message, option, first):
    name = saved(pd.DataFrame({"clinic": list("abc") * 8, "cured": [0, 0, 1, 1] * 6, "x": texts * 12}))
    with pytest.raises(DataError, match=message):
        read(name)
    assert read(name, **option).rows.inputs[0, 0] == pytest.approx(first)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame, {"target": "curde"}, "Did you mean cured"),
        (lambda frame: frame, {"drop": ["régions"]}, "Did you mean région"),
        (lambda frame: frame, {"environment": "cured"}, "both the target and"),
        (lambda frame: frame, {"environment": None}, "--environment COLUMN"),
        (lambda frame: frame, {"environment": "patient"}, "each row an environment"),
        (lambda frame: frame, {"positive": ["maybe"]}, "no value maybe"),
        (lambda frame: frame, {"target": "age", "task": "binary"}, "--positive"),
        (lambda frame: frame.assign(clinic="Oslo"), {}, "single environment, Oslo"),
        (lambda frame: frame.assign(cured="yes"), {}, "single class"),
        (lambda frame: frame[["clinic", "cured", "patient"]], {}, "No column is left"),
        (lambda frame: frame.assign(Age=1), {}, "more than one column named Age"),
        (lambda frame: frame.assign(age=["old", *frame["age"][1:]]), {}, "line 2: 'old' in the column age.*--missing"),
        (lambda frame: frame.assign(seen=["2021-02-30", *frame["seen"][1:]]), {}, "line 2: 2021-02-30.*calendar"),
        (lambda frame: frame.assign(age=frame["age"].astype(str) + " y"), {}, "line 2: .* a number with a unit"),
        (lambda frame: frame[:0], {}, "no rows"),
    ],
)
def test_a_refusal_names_its_cause(change, options, message):
    with pytest.raises(DataError, match=message):
        read(saved(change(clinics())), **options)


@pytest.mark.parametrize("form", ["tabs", "gzip", "xlsx", "Parquet"])
def test_a_file_that_is_too_large_or_cut_short_is_refused(form, monkeypatch):
    path = Path(FORMS[form](clinics()))
    with monkeypatch.context() as patched:
        patched.setattr(layout, "MOST_CELLS", 500)
        with pytest.raises(DataError, match="beyond the limit"):
            read(path)
    if form != "tabs":
        path.write_bytes(path.read_bytes()[:-200])
        with pytest.raises(DataError, match="damaged or cut short"):
            read(path)


def test_rows_without_a_target_or_a_site_are_counted():
    frame = clinics()
    frame.loc[:2, "cured"], frame.loc[3, "clinic"] = "?", ""
    notes = read(saved(frame)).notes
    assert "Dropped 3 of 240 rows: no cured." in notes and "Dropped 1 of 240 rows: no site." in notes


def test_ids_are_left_out_and_leaks_are_named():
    frame, rng = clinics(), np.random.default_rng(0)
    site = pd.factorize(frame["clinic"])[0]
    ids = {
        "visitID": rng.integers(10**6, size=240),
        "token": [f"x{n}" for n in rng.permutation(240)],
        "code": 11 * site,
    }
    kept = {"price": rng.integers(10**6, size=240), "bill": (frame["cured"] == "yes") * 99.5, "altitude": site + 0.5}
    name = saved(frame.assign(**ids, **kept))
    table = read(name)
    features = {feature.name for feature in table.schema.features}
    assert features >= set(kept) and features.isdisjoint(ids)
    assert [warning.split()[0] for warning in table.warnings] == ["altitude", "bill", "NA"]
    assert "gives the site away" in table.warnings[0] and "100% of the target" in table.warnings[1]
    overruled = {
        feature.name for feature in read(name, keep=["visitid"], drop=["bill,price", "dose, mg"]).schema.features
    }
    assert overruled == features - {"bill", "price", "dose, mg"} | {"visitID"}


@pytest.mark.parametrize(
    ("cured", "options", "kind"),
    [([0, 1, 2], {}, "multiclass"), ([0, 2, 4], {}, "regression"), (list("abc"), {"positive": ["A", "b"]}, "binary")],
)
def test_the_task_is_inferred(cured, options, kind):
    assert read(saved(clinics().assign(cured=cured * 80)), **options).rows.task.kind == kind


def test_leading_zeros_tell_labels_apart_and_a_spreadsheets_point_does_not():
    assert [values.label(text) for text in ("007", "7", "7.0", " New  York")] == ["007", "7", "7", "new york"]


@pytest.mark.parametrize("labels", [["T", "F", "N"], ["0", "1", "N"], ["yes", "no", "inactive"]])
def test_words_of_unlike_switches_are_not_merged(labels):
    table = read(saved(clinics().assign(cured=labels * 80, age=labels[::-1] * 80)))
    assert table.rows.task.classes == 3 == len(table.schema.features[0].levels)


def test_a_class_that_only_rows_without_a_site_have_is_dropped_with_them():
    frame = clinics()
    frame.loc[0, ["clinic", "cured"]] = "", "perhaps"
    assert read(saved(frame)).schema.target.classes == ("no", "yes")


@pytest.mark.parametrize(
    ("common", "said"), [("None", []), ("Unknown", []), ("5", ["numbers"]), ("2020-01-31", ["dates"])]
)
def test_a_column_is_said_to_mix_text_only_with_what_it_has(common, said):
    frame = clinics()
    frame["lab"] = np.resize([common] * 5 + [">7", "Norm"], len(frame))
    assert [note.split()[2] for note in read(saved(frame)).notes if note.startswith("lab has")] == said


@pytest.mark.parametrize("word", ["other", "unknown", "None"])
def test_only_numbers_count_towards_a_target_of_mostly_numbers(word):
    frame = clinics()
    frame["cured"] = np.resize([*map(str, range(12)), "high", word], len(frame))
    assert read(saved(frame)).schema.target.task == Task("multiclass", 14)


@pytest.mark.parametrize(("column", "numbers"), [("cured", 13), ("lab", 11)])
def test_a_slip_among_numbers_is_found_however_it_is_spelled(column, numbers):
    frame = clinics()
    frame[column] = np.resize([*map(str, range(numbers)), "high", "High"], len(frame))
    with pytest.raises(DataError, match=f"in the column {column} is not a number"):
        read(saved(frame))


def test_the_time_of_a_panel_is_no_id():
    count = np.arange(240) // 6
    table = read(saved(clinics().assign(year=60 + count, jahr=1980 + count, entry=1 + count)))
    assert {"year", "jahr"} <= set(table.schema.columns) and "entry" not in table.schema.columns
