"""A label names a code, and does not replace it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from ood.core import DataError
from ood.tables.cells import Cells
from ood.tables.options import Format, Study
from ood.tables.schema import Schema, read_table, site_labels
from tests.tables.test_other_programs import feature
from tests.tables.test_tables import read, saved

ROW = np.arange(240)
CODES = pd.DataFrame({"clinic": 1 + ROW % 6, "cured": ROW // 7 % 2, "x": np.sin(ROW)})
HOSPITALS = {1: "St Mary", 2: "General", 3: "St Mary", 4: "North", 5: "General", 6: "South"}


def labelled(frame, name="t.dta", **labels):
    getattr(pyreadstat, f"write_{name[-3:]}")(frame, name, variable_value_labels=labels)
    return name


def scored(table, name):
    """Return the inputs, targets and sites of a new file, as a saved model would read them."""
    schema = Schema.of(json.loads(json.dumps(table.schema.record())))
    assert schema == table.schema
    cells = Cells([Path(name)], ["x"], Format(), schema.conventions)
    sites = site_labels(cells, "clinic")[0]
    return schema.inputs(cells, []), schema.target.read(cells, "cured", sites != ""), sites


@pytest.mark.parametrize("name", ["t.dta", "t.sav"])
@pytest.mark.parametrize(
    ("labels", "event"),
    [
        ({0: "Survived", 1: "Died"}, 1),
        ({1: "Control", 2: "Case"}, 2),
        ({0: "Active", 1: "Inactive"}, 1),
        ({1: "Yes", 2: "No"}, 1),
        ({1: "No", 2: "Yes"}, 2),
    ],
)
def test_the_event_is_the_higher_code_or_the_yes(name, labels, event):
    frame = CODES.assign(cured=CODES["cured"] + min(labels))
    table = read(labelled(frame, name, cured=labels | {9: "Refused"}))
    assert np.array_equal(table.rows.target, frame["cured"] == event)
    assert f"The event is cured = {labels[event]}." in table.notes[0]
    for code, label in labels.items():
        for positive in (str(code), label):
            assert np.array_equal(read(name, positive=[positive]).rows.target, frame["cured"] == code)


@pytest.mark.parametrize("classes", [("control", "case"), (0, 1), ("no", "yes")])
def test_the_notes_always_name_the_event(classes):
    frame = CODES.assign(cured=np.array(classes)[CODES["cured"]])
    table = read(saved(frame))
    assert f"The event is cured = {frame['cured'][table.rows.target == 1].iloc[0]}." in table.notes[0]


def test_named_classes_are_no_count_and_keep_the_order_of_their_codes():
    name = labelled(CODES.assign(events=ROW % 3), events={0: "Well", 1: "Ill", 2: "Dead"})
    table = read_table([Path(name)], Study(target="events", environment="clinic"))
    assert table.schema.target.classes == ("Well", "Ill", "Dead") and np.array_equal(table.rows.target, ROW % 3)
    assert np.array_equal(read(name, target="events", task="regression").rows.target, ROW % 3)
    assert np.array_equal(read(name, target="events", positive=["1", "dead"]).rows.target, ROW % 3 > 0)


def test_codes_that_share_a_label_stay_apart():
    frame = CODES.assign(ward=ROW // 5 % 3)
    table = read(labelled(frame, "t.sav", clinic=HOSPITALS, ward={0: "Other", 1: "Other", 2: "Heart"}))
    assert table.sites == ("General (2)", "General (5)", "North", "South", "St Mary (1)", "St Mary (3)")
    assert np.array_equal(feature(table, "ward = other (1)"), frame["ward"] == 1)


@pytest.mark.parametrize(
    ("numbers", "labels"),
    [
        (np.minimum(20 + ROW // 3, 90), {90: "90 or older"}),
        (np.minimum(20 + ROW // 3, 89), {89: "Top-coded"}),
        (ROW % 11, {0: "No pain", 10: "Worst pain"}),
        (ROW % 7 - 3, {-3: "Disagree", 3: "Agree"}),
        (ROW % 13, {0: "None"}),
        (1 + ROW % 5, {1: "1 not at all", 2: "2", 3: "3", 4: "4", 5: "5 very"}),
    ],
)
def test_a_number_with_some_labels_is_a_number(numbers, labels):
    name = labelled(CODES.assign(amount=numbers), amount=labels)
    table = read(name)
    assert np.array_equal(feature(table, "amount"), numbers)
    assert np.array_equal(read(name, target="amount", task="regression").rows.target, numbers)
    only_the_end = labelled(CODES.assign(amount=max(labels))[:1], "new.dta", amount=labels)
    assert scored(table, only_the_end)[0][0, 0] == max(labels)


@pytest.mark.parametrize(("code", "label"), [(999, "Refused"), (61, "Don't know"), (99, "weiss nicht"), (-1, "k. A.")])
def test_a_code_for_no_answer_is_never_a_number(code, label):
    name = labelled(CODES.assign(age=np.where(ROW < 9, code, 20 + ROW % 41)), age={code: label})
    with pytest.raises(DataError, match=r"column age is not a number.*--missing"):
        read(name)
    for missing in (label, f"age={code}"):
        assert np.array_equal(np.isnan(feature(read(name, missing=[missing]), "age")), ROW < 9)


def test_labels_that_are_numbers_or_answers_are_the_values():
    frame = CODES.assign(dose=1 + ROW // 2 % 3, smokes=1 + ROW // 5 % 2)
    table = read(labelled(frame, dose={1: "10", 2: "25", 3: "100"}, smokes={1: "Yes", 2: "No", 9: "Refused"}))
    assert np.array_equal(feature(table, "dose"), np.array([0, 10, 25, 100])[frame["dose"]])
    assert np.array_equal(feature(table, "smokes"), frame["smokes"] == 1)


@pytest.mark.parametrize("trained_on", ["t.dta", "codes.csv"])
@pytest.mark.parametrize("new", ["t.dta", "codes.csv"])
def test_a_model_reads_codes_and_their_labels_alike(trained_on, new):
    frame = CODES.assign(ward=ROW // 5 % 3, smokes=1 + ROW // 5 % 2)
    wards, outcomes = {0: "Other", 1: "Other", 2: "Heart"}, {0: "Survived", 1: "Died"}
    labelled(frame, clinic=HOSPITALS, cured=outcomes, ward=wards, smokes={1: "Yes", 2: "No"})
    saved(frame, "codes.csv")
    table = read(trained_on, categorical=["ward"])
    inputs, target, sites = scored(table, new)
    assert np.array_equal(inputs, table.rows.inputs) and np.array_equal(target, frame["cured"])
    assert np.array_equal(sites, np.array(table.rows.environment_names)[table.rows.environment])


def test_files_are_joined_by_their_labels_and_bare_codes_borrow_them():
    frame = CODES.assign(ward=ROW // 5 % 2)
    first = labelled(frame[:120], "a.dta", ward={0: "Heart", 1: "Lung"})
    recoded = labelled(frame[120:].assign(ward=1 - frame["ward"]), "b.dta", ward={0: "Lung", 1: "Heart"})
    for second in (recoded, saved(frame[120:])):
        assert np.array_equal(feature(read(first, second), "ward = lung"), frame["ward"])


def test_a_schema_that_knows_only_labels_reads_them_as_it_did():
    labels = {
        "cured": {0: "Survived", 1: "Died"},
        "ward": {0: "Other", 1: "Other", 2: "Heart"},
        "smokes": {1: "Yes", 2: "No"},
        "pain": {0: "No pain"},
    }
    frame = CODES.assign(ward=ROW // 5 % 3, smokes=1 + ROW // 5 % 2, pain=ROW // 3 % 4)
    as_words = frame.astype(dict.fromkeys(labels, object)).replace(labels)
    table = read(saved(as_words))
    record = json.loads(json.dumps(table.schema.record())) | {"conventions": {}}
    schema = Schema.of(record)
    cells = Cells([Path(labelled(frame, **labels))], ["x"], Format(), schema.conventions)
    assert np.array_equal(schema.inputs(cells, []), table.rows.inputs)
    assert np.array_equal(schema.target.read(cells, "cured", ROW >= 0), as_words["cured"] == "Survived")
