"""Workbooks keep their merged cells, and a file that cannot be read gets its real cause."""

import gzip
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import load_workbook

from ood.core import DataError
from tests.samples import clinics
from tests.tables.test_tables import assert_same, read, saved, text_of, written

FRAME = clinics()[["clinic", "age", "cured"]].sort_values("clinic", kind="stable")
SPACES = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))


def ods(content, manifest=""):
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:file-entry>{manifest}</manifest:file-entry>")
        archive.writestr("content.xml", content)
    return "t.ods"


def cell(text, attributes=""):
    return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'


def test_cells_of_an_ods_that_are_merged_down_count_in_each_row():
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [margin + "".join(map(cell, FRAME))]
    for row, (clinic, age, cured) in enumerate(FRAME.itertuples(index=False)):
        site = "<table:covered-table-cell/>" if row % 40 else cell(clinic, 'table:number-rows-spanned="40"')
        rows.append(margin + site + cell(age) + cell(cured))
    blank = '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>'
    table = blank + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    body = f'<office:spreadsheet><table:table table:name="a">{table}</table:table></office:spreadsheet>'
    name = ods(f"<office:document-content {SPACES}><office:body>{body}</office:body></office:document-content>")
    assert_same(read(name), read(saved(FRAME)))


def with_stray_cell(address, sheet="Sheet1"):
    FRAME.to_excel("t.xlsx", index=False)
    book = load_workbook("t.xlsx")
    page = book[sheet] if sheet in book else book.create_sheet(sheet)
    page["A1"], page[address] = page["A1"].value or "About", "x"
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize(
    ("address", "sheet"), [("ZZ5", "Sheet1"), ("F100000", "Sheet1"), ("XFD1048576", "Sheet1"), ("XFD1048576", "Cover")]
)
def test_a_stray_far_cell_does_not_hide_the_table(address, sheet):
    assert_same(read(with_stray_cell(address, sheet)), read(saved(FRAME)))


def test_a_sheet_that_spans_too_many_cells_is_refused_with_that_cause():
    book = load_workbook(with_stray_cell("XFD1048576"))
    for row in range(1, 30):
        book.active[f"XFD{row}"] = "x"
    book.save("t.xlsx")
    with pytest.raises(DataError, match=r"spans over 100 million cells.*Ctrl\+End"):
        read("t.xlsx")


def zip_with(offset, value):
    """Return an archive in which one byte of the member's entry in the directory is changed."""
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("t.csv", text_of(FRAME))
    raw = bytearray(Path("t.zip").read_bytes())
    raw[raw.rindex(b"PK\x01\x02") + offset] = value
    return as_bytes(raw, "t.zip")


def as_bytes(raw, name):
    Path(name).write_bytes(raw)
    return name


OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ods("secret", "<manifest:encryption-data></manifest:encryption-data>"), "has a password"),
        (lambda: as_bytes(OLE + "EncryptedPackage".encode("utf-16-le"), "t.xlsx"), "has a password"),
        (lambda: as_bytes(OLE, "letter.doc"), "cannot be read as a workbook"),
        (lambda: zip_with(8, 1), "has a password"),
        (lambda: zip_with(10, 9), "packed in a way"),
        (lambda: as_bytes(b"\x1c" + bytes(7) + b"ENCRYPTEDSAV\x15" + bytes(200), "t.sav"), "has a password"),
        (lambda: as_bytes(b"PARE" + bytes(50) + b"PARE", "t.parquet"), "encrypted"),
        (lambda: written(text_of(FRAME), name="t.dta"), "cannot be read as a Stata file"),
        (lambda: written("**COMPRESSED** " * 50, name="t.xpt"), "cannot be read as a SAS transport file"),
    ],
)
def test_a_sound_file_is_not_called_damaged(make, cause):
    with pytest.raises(DataError, match=cause) as error:
        read(make())
    assert "damaged" not in str(error.value)


def test_a_file_is_read_by_its_content_whatever_its_suffix():
    FRAME.to_excel("t.xlsx", index=False)
    FRAME.to_parquet("t.parquet", index=False)
    renamed = as_bytes(Path("t.xlsx").read_bytes(), "t.xls")
    packed = as_bytes(gzip.compress(Path("t.parquet").read_bytes()), "t.parquet.gz")
    for name in (renamed, packed):
        assert_same(read(name), read(saved(pd.read_parquet("t.parquet"))))
