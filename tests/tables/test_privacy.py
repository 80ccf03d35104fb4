"""A schema, and what is said of it, gives no patient away."""

import json

import numpy as np
import pandas as pd
import pytest

from ood.tables.options import Study
from ood.tables.schema import read_table
from ood.tables.support import Support
from ood.tables.typed_files import frame_sheet
from tests.tables.test_tables import read, saved
from tests.tables.test_value_labels import labelled

PERSON = np.arange(600) // 6
NAMES = np.array([f"Quill{chr(97 + number % 26)} Zorn{chr(97 + number // 26)}" for number in range(100)])
VISITS = pd.DataFrame({"clinic": PERSON % 4, "cured": np.sin(np.arange(600)), "x": np.cos(np.arange(600))})


def study(frame, **options):
    return read_table([frame_sheet(frame)], Study(target="cured", environment="clinic", **options))


def said_and_saved(table):
    return json.dumps([table.schema.record(), table.notes, table.warnings]).lower()


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"case": PERSON, "alias": NAMES[PERSON]}, {"person": "case"}),
        ({"case": PERSON, "alias": np.char.add(NAMES[PERSON], " Jr")}, {"person": "case"}),
        ({"case": PERSON, "alias": NAMES[PERSON]}, {"person": "case", "keep": ["alias"]}),
        ({"case": PERSON, "alias": NAMES[PERSON]}, {"person": "case", "categorical": ["alias"]}),
        ({"patient_id": PERSON, "alias": NAMES[PERSON]}, {}),
        ({"patient_id": PERSON // 4, "alias": NAMES[PERSON]}, {"drop": ["patient_id"]}),
        ({"Patient Name": NAMES[PERSON]}, {}),
        ({"name": [f"{name} von {number}" for number, name in enumerate(NAMES[PERSON])]}, {}),
    ],
)
def test_a_column_that_renames_the_person_is_left_out(columns, options):
    table = study(VISITS.assign(**columns), **options)
    assert table.schema.columns == ["x"] and "quill" not in said_and_saved(table)


def test_what_is_constant_in_a_person_but_names_none_stays():
    rng = np.random.default_rng(0)
    traits = {"sex": np.array(["f", "m"])[PERSON // 4 % 2], "age": rng.integers(20, 80, 100)[PERSON]}
    table = study(VISITS.assign(case=PERSON, height=rng.normal(170, 9, 100)[PERSON], **traits), person="case")
    assert [feature.name for feature in table.schema.features] == ["age", "height", "sex", "x"]


@pytest.mark.parametrize(("rows", "person", "is_kept"), [(4, None, 0), (5, None, 1), (24, "case", 0), (25, "case", 1)])
def test_a_category_or_a_word_needs_five_rows_and_persons(rows, person, is_kept):
    is_rare, number = np.arange(600) < rows, np.arange(600)
    frame = VISITS.assign(
        few=np.where(is_rare, "kuru", np.array(["flu", "cold"])[number % 2]),
        many=np.where(is_rare, "scrapie", np.char.add("d", (number % 43).astype(str))),
        coded=np.where(is_rare, "pellagra", (number % 3).astype(str)),
        story=[f"seen with {'leprosy' if rare else 'cough'} on {row}" for row, rare in enumerate(is_rare)],
    )
    text = said_and_saved(study(frame.assign(case=PERSON), person=person, drop=[] if person else ["case"]))
    assert [word in text for word in ("kuru", "scrapie", "pellagra", "leprosy")] == [bool(is_kept)] * 4


def test_the_label_of_a_rare_code_is_not_saved():
    frame = VISITS.assign(illness=np.where(np.arange(600) < 3, 2, np.arange(600) % 2))
    text = said_and_saved(read(labelled(frame, illness={0: "Flu", 1: "Cold", 2: "Kuru", 3: "Scrapie"})))
    assert "flu" in text and "kuru" not in text and "scrapie" not in text


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("person", [None, PERSON[:597]])
def test_no_saved_number_is_a_persons_value_and_the_ends_hold_all(seed, person):
    rng = np.random.default_rng(seed)
    column = 1.7e9 + rng.lognormal(8, 1, 600)[np.arange(597) if person is None else person]
    support = Support.of(column, np.arange(597) % 3, person)
    origin = study(VISITS[:597].assign(x=column)).schema.features[0].origin
    assert support.ends[0] < column.min() and column.max() < support.ends[1] < column.max() + np.ptp(column)
    assert np.abs(column[:, None] - [*support.ends, *support.medians, origin]).min() > 1e-3
    assert abs(origin - np.median(column)) < np.ptp(column)


@pytest.mark.parametrize(
    ("slip", "rows", "shown"), [("former.", 1, "'former.'"), ("former.", 9, "'former.'"), ("fromer", 2, "a value")]
)
def test_a_misspelt_level_gets_a_warning(slip, rows, shown):
    smoker = np.resize(np.array(["never", "former", "current"], object), 600)
    smoker[10 : 10 + rows] = slip
    (warning,) = read(saved(VISITS.assign(smoker=smoker))).warnings
    assert f"smoker has {shown} in {rows} row(s)" in warning and "'former'" in warning and "line 12" in warning


@pytest.mark.parametrize("levels", [["A+", "A-", "A"], ["<5", ">5", "5"], ["type 1", "type 2", "type 3"]])
def test_levels_that_differ_in_meaning_get_no_warning(levels):
    column = np.array(levels)[np.where(np.arange(600) < 2, 2, np.arange(600) % 7 % 2)]
    assert read(saved(VISITS.assign(group=column))).warnings == []
