"""Our builders against TableShift itself. TABLESHIFT_PYTHON names the Python of an installation of it."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ood.data.tableshift import acs, readmission
from ood.data.tableshift.census import STATES
from ood.data.tableshift.dataset import TableShift
from ood.data.tableshift.tasks import SPECS
from scripts import survey_layouts
from tests.samples import ROOT, load

PYTHON = os.environ.get("TABLESHIFT_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="set TABLESHIFT_PYTHON to compare with TableShift")


def canonical(benchmark):
    """Each split's labelled rows, free of the order of rows and columns."""
    splits = benchmark.splits.values()
    inputs = np.vstack([split.inputs for split in splits]).astype(float)
    part = np.concatenate([np.full(len(split), index) for index, split in enumerate(splits)])
    labels = [part, *(np.concatenate([getattr(s, name) for s in splits]) for name in ("target", "environment"))]
    weights = np.sin(1 + labels[0] + 7 * labels[1] + 17 * labels[2])
    is_binary = np.isin(inputs, [0, 1]).all(axis=0)
    columns = np.sort(weights @ inputs)  # a column's sum over rows, weighted by each row's split, target and domain
    rarity = inputs[:, is_binary] @ np.sqrt(inputs[:, is_binary].sum(axis=0))  # tells a row's levels apart
    return columns, np.sort(rarity + inputs[:, ~is_binary].sum(axis=1) + 1000 * weights)


@pytest.mark.parametrize("task", SPECS)
def test_the_builder_gives_the_rows_features_and_splits_of_tableshifts_export(task, request):
    raw, theirs = Path("raw").resolve(), Path("theirs").resolve()
    theirs.mkdir()
    if task == "readmission":
        raw = request.getfixturevalue("real_data")
        shutil.copy(raw / readmission.ARCHIVE.path, theirs)
    elif task == "diabetes":
        survey_layouts.write_brfss(raw, 500, extra=["CHCOCNCR", "CHCSCNCR", "EMPLOY1", "_AGEG5YR"])
        shutil.copytree(raw / "brfss", theirs, dirs_exist_ok=True)
    else:
        survey_layouts.write_acs(raw, list(STATES), 100)
        for archive in (raw / acs.FOLDER).iterdir():
            zipfile.ZipFile(archive).extractall(theirs / "2018" / "1-Year")
    subprocess.run([PYTHON, ROOT / "scripts" / "export_tableshift.py", SPECS[task].official_name, theirs], check=True)
    ours, exported = load(TableShift(task=task), raw)[1], load(TableShift(task=task, cache=str(theirs)))[1]
    assert [s.inputs.shape for s in ours.splits.values()] == [s.inputs.shape for s in exported.splits.values()]
    for one, other in zip(canonical(ours), canonical(exported), strict=True):
        assert one == pytest.approx(other, rel=1e-6, abs=0.02)
