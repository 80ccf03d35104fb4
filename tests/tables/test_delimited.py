"""Delimited text is split as Python's csv module splits it, and no number is guessed."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood.core import DataError
from ood.tables.cells import Cells
from ood.tables.delimited import as_utf8, parse
from ood.tables.options import Format
from tests.samples import clinics
from tests.tables.test_other_programs import feature
from tests.tables.test_tables import assert_same, read, saved, text_of, written


@pytest.mark.parametrize("seed", range(40))
def test_ragged_and_quoted_rows_are_split_as_the_csv_module_does(seed):
    rng = np.random.default_rng(seed)
    delimiter, end = str(rng.choice(list(",;\t| "))), str(rng.choice(["\n", "\r\n"]))
    cells = ["a", "é", "1.5", '"x, y;z"', '"say, ""so"""', f'"two{end}lines"', ' "padded|\t"', '""', "", "  b"]
    lines = [delimiter.join(rng.choice(cells, rng.choice([0, 1, 3, 3, 3, 5]))) for _ in range(30)]
    text = end.join(lines) + end * int(rng.integers(2))
    reader, expected, number = csv.reader(io.StringIO(text, ""), delimiter=delimiter, skipinitialspace=True), [], 1
    for row in reader:
        if any(stripped := [cell.strip() for cell in row]):
            expected.append((number, stripped))
        number = reader.line_num + 1
    grid = parse(Path("t.csv"), text.encode(), delimiter, 3)
    assert grid.lines(grid.filled_rows()) == expected


@pytest.mark.parametrize("text", ['a,b\n1,2\n3,"4\n5,6\n', 'a,b\n1,2\n"3,4\n5,6\n', 'a,b\n1,2\n"3,4'])
def test_a_quote_that_is_never_closed_is_named(text):
    with pytest.raises(DataError, match="line 3: a quotation mark is never closed"):
        parse(Path("t.csv"), text.encode(), ",", 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_text_comes_back_from_each_encoding(encoding):
    rng, letters = np.random.default_rng(0), list('ab1 ,;\n"éüßñ€–“µ°±Š')
    for length in rng.choice([1, 3, 30, 3000], 60):
        text = "".join(rng.choice(letters, length)) + "é,"
        assert as_utf8(Path("t.csv"), text.encode(encoding)) == text.encode()
    assert as_utf8(Path("t.csv"), b"a\x81\xe9") == "a\x81é".encode()  # Latin-1 that is no Windows-1252


@pytest.mark.parametrize(("sep", "quoting"), [(" ", 2), ("\t", 0), (";", 2), (",", 2)])
@pytest.mark.parametrize("row_names", [np.arange(1, 241), [f"case{number}" for number in range(240)]])
def test_the_header_of_write_table_is_one_name_short(sep, quoting, row_names):
    frame = clinics()
    named = frame.set_axis(list(map(str, row_names)))
    table = read(written(named.to_csv(sep=sep, quoting=quoting, index_label=False, na_rep="NA")))
    assert_same(table, read(saved(frame)))
    assert any("row names" in note for note in table.notes)


def test_a_spare_cell_in_each_row_is_not_always_a_row_name():
    lines = text_of(clinics().drop(columns="dose, mg")).splitlines()
    with pytest.raises(DataError, match="line 2: 7 cells under 6 column names"):
        read(written("\n".join([lines[0], *(f"{line},5" for line in lines[1:])])))
    lines = text_of(clinics().drop(columns="patient"), sep="\t").splitlines()
    with pytest.raises(DataError, match="line 2: 7 cells under 6 column names"):
        read(written("\n".join([lines[0], *(f"{line}\tx" for line in lines[1:])])))


@pytest.mark.parametrize(
    ("form", "texts"),
    [
        *((form, ["1.496", "570"]) for form in [";", "\t", "|", ",", "xlsx", "parquet"]),
        *((form, ["1.496", "2.125"]) for form in [";", "\t", "xlsx"]),
        (";", ["1.496 €", "570 €"]),
    ],
)
def test_a_point_that_may_set_off_thousands_stops_the_reading(form, texts):
    frame = clinics().drop(columns="dose, mg").assign(x=texts * 120)
    if form in ("xlsx", "parquet"):
        getattr(frame, "to_excel" if form == "xlsx" else "to_parquet")(name := f"t.{form}", index=False)
    else:
        name = saved(frame, sep=form)
    with pytest.raises(DataError, match=r"1\.496.*--decimal point or --decimal comma"):
        read(name)
    assert feature(read(name, decimal="comma"), "x")[0] == 1496
    assert feature(read(name, decimal="point"), "x")[0] == pytest.approx(1.496)


def test_the_file_settles_a_point():
    frame = clinics().assign(x=["1.496", "570"] * 120)
    assert feature(read(saved(frame, sep=";", decimal=",")), "x")[0] == 1496
    assert feature(read(saved(frame, sep=";")), "x")[0] == pytest.approx(1.496)
    assert feature(read(saved(frame.assign(x=["1.496", "2"] * 120)[["clinic", "cured", "x"]])), "x")[0] < 2


@pytest.mark.parametrize(
    ("decimal", "scale", "sep", "texts", "expected"),
    [
        (",", 1, ",", ["-1.528", "0.332"], -1.528),
        (",", 1, ",", ["-1.528"], None),
        (",", 1, ";", ["-1,528"], -1.528),
        (",", 1000, ";", ["1.528"], 1528),
        (".", 1, ";", ["1.528"], 1.528),
        (".", 1, ";", ["-1,528", "0,332"], -1.528),
        (".", 1000, ";", ["1.496", "570"], None),
        (".", 1000, ",", ["1.496", "570"], 1.496),
    ],
)
def test_a_new_file_is_read_by_its_own_cells_and_else_by_training(decimal, scale, sep, texts, expected):
    frame = clinics().assign(x=np.linspace(-3, 3, 240) * scale)
    trained = read(saved(frame, sep=";", decimal=decimal)).schema.conventions
    new = saved(pd.DataFrame({"age": 50, "x": texts}), "new.csv", sep=sep)
    cells = Cells([Path(new)], ["age", "x"], Format(), trained)
    if expected is None:
        with pytest.raises(DataError, match="--decimal"):
            cells.numbers("x")
    else:
        assert cells.numbers("x")[0] == expected
