import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd

from tests.samples import ROOT, clinics

SCRIPT = """
import ood
from ood.cli.parser import main

assert "unpacked" in ood.__file__
for line in (
    "compare t.csv --target cured --environment clinic --out result --methods linear --trials 1",
    "predict result/model t.csv --out scores.csv",
    "status experiment=tradeoff_risk profile=quick",
):
    assert main(line.split()) == 0
"""


def test_the_wheel_works_outside_the_checkout(ood):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT, check=True)
    zipfile.ZipFile(next(Path().glob("*.whl"))).extractall("unpacked")
    clinics().to_csv("t.csv", index=False)
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | {"PYTHONPATH": "unpacked"}, check=True)
    assert (pd.read_csv("scores.csv")["prediction"] == clinics()["cured"]).mean() > 0.7
