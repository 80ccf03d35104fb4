"""Readmission: diabetic patients of 130 US hospitals (Strack et al., 2014), by their source of admission."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ood.data.dataset import Origin
from ood.data.download import Locations, Remote
from ood.data.tableshift.columns import TaskRows
from ood.data.tableshift.files import read_survey

ARCHIVE = Remote(
    "diabetes_readmission/dataset_diabetes.zip",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/00296/dataset_diabetes.zip",
    None,
    3_300_000,
    also=("diabetes_readmission/diabetic_data.csv", "diabetes_readmission/dataset_diabetes/diabetic_data.csv"),
)
NUMBERS = """admission_type_id discharge_disposition_id time_in_hospital num_lab_procedures num_procedures
num_medications number_outpatient number_emergency number_inpatient number_diagnoses""".split()
LEVELS = """age weight payer_code medical_specialty diag_1 diag_2 diag_3 max_glu_serum A1Cresult change diabetesMed
metformin repaglinide nateglinide chlorpropamide glimepiride acetohexamide glipizide glyburide tolbutamide pioglitazone
rosiglitazone acarbose miglitol troglitazone tolazamide examide citoglipton insulin glyburide-metformin
glipizide-metformin glimepiride-pioglitazone metformin-rosiglitazone metformin-pioglitazone""".split()


def origin(task: str) -> Origin:
    """Return where the file comes from."""
    return Origin.of(ARCHIVE)


def find(locations: Locations, task: str) -> list[Path]:
    return locations.obtain("Readmission", [ARCHIVE])


def read(paths: Sequence[Path], task: str, stand_in: bool) -> TaskRows:
    """Rows without a race are dropped. The target is any readmission, also one after 30 days."""
    import pandas as pd

    others = ["race", "gender", "admission_source_id", "readmitted"]
    table = read_survey(paths[0], [*NUMBERS, *LEVELS, *others])
    race = table.label("race", ["Caucasian", "AfricanAmerican", "Asian", "Hispanic", "Other", "?", ""])
    gender = table.label("gender", ["Female", "Male", "Unknown/Invalid"])
    outcome = table.label("readmitted", ["NO", "<30", ">30"])
    numbers = {name: table.numbers(name) for name in [*NUMBERS, "admission_source_id"]}
    keep = ~np.isin(race, ["?", ""]) & ~np.isnan(list(numbers.values())).any(axis=0)
    source = numbers.pop("admission_source_id")
    return TaskRows.of(
        {
            "number": {name: values[keep] for name, values in numbers.items()},
            "plain": {"race": race[keep] == "caucasian", "gender": gender[keep] == "male"},
            "level": {name: pd.factorize(table.text(name)[keep], sort=True)[0] for name in LEVELS},
        },
        outcome[keep] != "no",
        source[keep],
    )
