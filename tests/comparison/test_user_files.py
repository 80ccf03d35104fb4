"""What training settled holds for new files, names are text, advice can be run, and no file of the user's is lost."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood.core import Model, OodError, Task
from ood.core.ownership import LEDGER
from ood.harness.config.overrides import parse
from ood.models.references import Constant, Linear
from ood.models.trees.xgboost import XGBoost
from ood.tables.conventions import Convention
from tests.comparison.test_compare import ROLES, compare, predict
from tests.samples import SMALL, clinics, molecule_lines, sites, write_images, write_lines

TABLE = ["data=table", "data.path=t.csv", "data.target=cured", "data.environment=clinic"]
ONE = ["--methods", "linear"]


def german(ood, name="t.csv"):
    rng = np.random.default_rng(0)
    seen = pd.Timestamp("2020-01-01") + pd.to_timedelta(days := rng.integers(300, size=240), "D")
    frame = pd.DataFrame({"clinic": np.arange(240) % 6, "x": (x := rng.integers(100, 5000, 240)), "seen": seen})
    frame.assign(cured=(x / 1000 + days).round(2)).to_csv(
        name, index=False, sep=";", decimal=",", date_format="%d/%m/%Y"
    )
    ood("compare", name, *ROLES, *ONE)


def test_a_new_file_is_read_as_training_was_unless_it_shows_otherwise(ood):
    german(ood)

    def value(x, seen, *more):
        return predict(ood, pd.DataFrame({"x": x, "seen": seen}), *more)[0]["prediction"].astype(float)[0]

    right = value(["2500"], ["2020-02-01"])
    assert value(["2.500"], ["01/02/2020"]) == value(["2.500"], ["01/02/20"]) == right == pytest.approx(33.5, abs=1)
    assert value(["2,500", "0.5"], ["02/01/2020", "01/31/2020"]) == right
    assert value(["2500"], ["02/01/2020"], "--dates", "mdy") == right


def test_the_century_follows_the_calendar_but_never_moves_a_date_of_training(monkeypatch):
    this_year = pd.Timestamp.today().year
    assert Convention(years=(2019, 2024)).last_year() == this_year
    assert Convention(years=(1925, 2005)).last_year() == 2024
    assert Convention(years=(2020, this_year + 5)).last_year() == this_year + 5


@pytest.mark.parametrize(
    ("names", "typed", "held"),
    [
        (["1.1", "1.10"], "[1.10]", ["1.10"]),
        (["12", "1_2"], "[1_2]", ["1_2"]),
        (["1000.0", "1e3"], "1e3", ["1e3"]),
        (["Zürich", "St. Mary's (north)"], "[Zürich, St. Mary's (north)]", ["St. Mary's (north)", "Zürich"]),
        (["a,b", "true"], '["a,b",true]', ["a,b", "true"]),
    ],
)
def test_a_test_site_is_the_one_that_is_named(ood, names, typed, held):
    clinics(sites=[*names, "Oslo", "Lyon"]).to_csv("t.csv", index=False)
    ood(*TABLE, "model=constant", f"data.test_sites={typed}", "out=out")
    scores = pd.read_csv("out/metrics.csv", dtype=str).query("split == 'test_ood'")
    assert sorted(set(scores["environment"]) - {"all", "mean", "worst"}) == held


def test_a_number_in_a_yaml_file_that_could_be_two_sites_is_refused(ood):
    clinics(sites=["1.1", "1.10", "2", "3"]).to_csv("t.csv", index=False)
    Path("mine/data").mkdir(parents=True)
    Path("mine/data/own.yaml").write_text("defaults: [table, _self_]\ntest_sites: [1.10]\n")
    assert "1.1 or 1.10" in ood("--config-dir", "mine", "data=own", *TABLE[1:], "model=constant", status=1).err


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("data.target=1.50", "1.50"),
        ("data.drop=[größe (cm),2024,a b]", ["größe (cm)", 2024, "a b"]),
        ("data.missing=[x=-9,?]", ["x=-9", "?"]),
        ("data.environment=null", None),
        ("data.drop=[]", []),
        ("data.positive=true", True),
    ],
)
def test_names_in_overrides(text, value):
    assert parse(text).value() == value


@pytest.mark.parametrize("command", ["compare", "run"])
@pytest.mark.parametrize("name", ["größe (cm)", 'it\'s, "so"', "-x ${y}", "1.10"])
def test_advice_can_be_run(ood, command, name):
    frame = clinics().assign(**{name: [name + "?", *np.arange(239) % 20]})
    frame.to_csv("t.csv", index=False)
    words = ["compare", "t.csv", *ROLES, *ONE] if command == "compare" else [*TABLE, "model=constant"]
    advice = re.search(r"missing, add (.*)\. If the column holds codes, add (.*)\.$", ood(*words, status=1).err.strip())
    if command == "run" or name.startswith("-"):  # a comparison takes seconds
        assert re.search(f"Categories: .*{re.escape(name)}", ood(*words, *shlex.split(advice[2])).err)
        assert re.search(f"missing values.*{re.escape(name)}", ood(*words, *shlex.split(advice[1])).err)
    else:
        assert shlex.split(advice[1]) == ["--missing", name + "?"]


def test_the_quoting_that_an_error_advises_works(ood):
    advice = ood("profile.name=[é,b]", "--cfg", "job", status=1).err.rpartition("twice: ")[2]
    assert parse(*shlex.split(advice)).value() == ["é", "b"]


def test_ja_is_class_1_for_molecules_and_images_too(ood):
    write_lines(Path("m.csv"), [re.sub(",0$", ",nein", re.sub(",1$", ",ja", line)) for line in molecule_lines()])
    write_images(Path("scans"))
    index = next(Path("scans").glob("*.csv"))
    listed = pd.read_csv(index, dtype=str, keep_default_na=False)
    listed.assign(label=np.where(listed["label"] == listed["label"][0], "ja", "nein")).to_csv(index, index=False)
    for data in (["data=molecules", "data.path=m.csv"], ["data=images", "data.path=scans", "data.size=8"]):
        ood(*data, "model=constant", "out=out")
        assert "Classes, from 0: nein, ja." in json.loads(Path("out/run.json").read_text())["notes"]


def test_predict_copies_cells_as_they_are_but_for_formulas_and_overwrites_only_scores(ood):
    compare(ood, *ONE)
    same, formulas = (
        ["-1,5", "-.5", "-12%", "-1.234,5 €", "+41 79 123", "-", "'t Hof"],
        ["=1+1", "-1+A1", "@x", "+cmd|x"],
    )
    frame = clinics()[:11].assign(memo=same + formulas)
    predict(ood, pd.concat([frame, frame[["age"]].set_axis(["memo"], axis=1)], axis=1))
    copied = pd.read_csv("scores.csv", dtype=str)
    assert copied["memo"].tolist() == same + [f"'{text}" for text in formulas] and "memo (column 9)" in copied
    Path("link.csv").symlink_to("new.csv")
    for out in ("new.csv", "./link.csv", "my table.csv", "result/ranking.csv"):
        before = Path(out).read_bytes()
        assert "would overwrite" in ood("predict", "result/model", "new.csv", "--out", out, status=1).err
        assert Path(out).read_bytes() == before
    ood("predict", "result/model", "my table.csv", "--out", "scores.csv")
    assert len(pd.read_csv("scores.csv")) == 240


def test_a_new_result_replaces_ours_and_keeps_the_users(ood):
    compare(ood, "--methods", "xgboost")
    own = [Path("result", name) for name in ("NOTES.txt", "model/NOTES.txt", "model/data/table/fitted/chosen/a.json")]
    for path in own:
        path.write_text("mine")
    compare(ood, *ONE)
    assert [path.read_text() for path in own] == ["mine"] * 3 and not list(Path("result").rglob("*.ubj"))
    assert pd.read_csv("result/ranking.csv")["method"].tolist() == ["linear"] and len(predict(ood, clinics())[0]) == 240
    with Path("result/report.html").open("a") as page:
        page.write("<p>My remarks</p>")
    assert "report.html is not an earlier result, or has been changed" in compare(ood, *ONE, status=1).err


@pytest.mark.parametrize(
    ("names", "command"),
    [
        (["comparison.json", "report.html"], ["compare", "t.csv", *ROLES]),
        (["model/requirements.txt", "model/data/table/x"], ["compare", "t.csv", *ROLES]),
        (["model"], ["compare", "t.csv", *ROLES]),
        (["metrics.csv"], [*SMALL, "model=constant", "out=result"]),
        (["runs.csv"], [*SMALL, "-m", "model=constant,linear", "out=result"]),
        (["figure1.png"], ["experiment=environment_diagrams", "out=result"]),
    ],
)
def test_a_users_file_with_one_of_our_names_is_never_overwritten(ood, names, command):
    clinics().to_csv("t.csv", index=False)
    for path in (paths := [Path("result", name) for name in names]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"format": 1}')
    assert "will not overwrite" in ood(*command, status=1).err and not ood.folders
    assert {path: path.read_text() for path in Path("result").rglob("*") if path.is_file()} == dict.fromkeys(
        paths, '{"format": 1}'
    )


def test_saving_a_model_keeps_the_other_files_of_its_folder():
    train = sites(Task("regression"))
    XGBoost(n_estimators=2).fit(train).save("model")
    Path("model/NOTES.txt").write_text("mine")
    Linear().fit(train).save("model")
    assert {path.name for path in Path("model").iterdir()} == {LEDGER, "NOTES.txt", "arrays.npz", "model.json"}
    assert isinstance(Model.load("model"), Linear)
    Path("other").mkdir()
    Path("other/model.json").write_text("{}")
    with pytest.raises(OodError, match="will not overwrite"):
        Constant().fit(train).save("other")


@pytest.mark.parametrize("model", ["linear", "xgboost", "ngmm"])
@pytest.mark.parametrize("others", [["no", "yes"], ["no"]])
def test_a_class_that_only_the_test_site_has(ood, model, others):
    frame = clinics().assign(cured=np.resize(np.repeat(others, 6), 240))
    frame.loc[(frame["clinic"] == "Oslo") & (frame["age"] > 60), "cured"] = "relapsed"
    frame.to_csv("t.csv", index=False)
    result = ood(*TABLE, f"model={model}", "data.test_sites=[Oslo]", "out=out")
    assert "No training row has the class relapsed" in result.out
    assert np.isfinite(pd.read_csv("out/metrics.csv").query("metric == 'nll'")["value"]).all()
    fitted = Model.load(ood.folders[0] / "model")
    rows = json.loads(Path("out/run.json").read_text())["rows"]["train"]
    assert fitted.predict(np.zeros((1, 7))).probabilities[0, 1] == pytest.approx(0.5 / (rows + 0.5))
