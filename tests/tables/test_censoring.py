"""A follow-up time and its status are not taken for an ordinary target and a feature."""

import numpy as np
import pandas as pd
import pytest

from ood.core import DataError
from ood.tables.options import Keys
from ood.tables.schema import read_table
from ood.tables.typed_files import frame_sheet
from tests.tables.test_tables import read, saved

RNG = np.random.default_rng(0)
EVENT, END = RNG.exponential(900, 300), RNG.uniform(200, 1500, 300)
TIME, STATUS = np.ceil(np.minimum(EVENT, END)), (EVENT <= END).astype(int)
COHORT = pd.DataFrame({"clinic": np.arange(300) % 5, "x": RNG.normal(size=300)})


@pytest.mark.parametrize(
    "columns",
    [
        {"time": TIME, "status": STATUS},
        {"futime": TIME, "fustat": 1 + STATUS},
        {"time": TIME, "DEATH_EVENT": STATUS == 1},
        {"OS_MONTHS": TIME / 30, "OS_STATUS": np.array(["0:LIVING", "1:DECEASED"])[STATUS]},
        {"Follow-up (days)": TIME, "outcome": STATUS},
        {"days_to_stroke": TIME, "stroke": STATUS},
        {"days": TIME, "state": np.array(["censored", "transplant", "dead"])[STATUS * (1 + np.arange(300) % 2)]},
        {"tenure": TIME, "Churn": np.array(["No", "Yes"])[STATUS]},
        {"week": np.minimum(EVENT // 20, 52), "arrest": EVENT // 20 < 52},
    ],
)
def test_a_time_and_its_status_stop_the_reading_either_way(columns):
    name = saved(COHORT.assign(**columns))
    for target in columns:
        with pytest.raises(DataError, match=r"censored.*--uncensored"):
            read(name, target=target)
        assert len(read(name, target=target, uncensored=True).schema.features) == 2


@pytest.mark.parametrize(
    "columns",
    [
        {"time": TIME, "marital_status": STATUS},
        {"time": TIME, "outcome": STATUS},
        {"age_years": TIME, "death": STATUS},
        {"time_in_hospital": TIME, "death": STATUS},
        {"year": 1990 + np.arange(300) % 30, "status": STATUS},
        {"smoking_years": TIME * STATUS, "smoking": STATUS},
        {"time": np.arange(300) % 7, "event": STATUS},
    ],
)
def test_other_times_and_states_are_features(columns):
    name = saved(COHORT.assign(**columns))
    assert all(len(read(name, target=target).schema.features) == 2 for target in columns)


def test_dropping_the_time_is_a_way_out_and_dropping_the_status_is_not():
    frame = COHORT.assign(time=TIME, status=STATUS)
    assert read(saved(frame), target="status", drop=["time"]).warnings == []
    assert "censored" in read(saved(frame), target="time", drop=["status"]).warnings[0]
    with pytest.raises(DataError, match=r"data\.uncensored=true"):
        read_table([frame_sheet(frame)], Keys(target="time", environment="clinic"))
