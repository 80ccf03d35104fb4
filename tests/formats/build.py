"""Store things with a released commit, for ``test_released.py``: ``python tests/formats/build.py COMMIT OUT.tar.xz``.

It uses only what that commit's manual documents.
"""

import io
import os
import pickle
import re
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

SMALL = "data=confounded data.environments=3 data.rows_per_environment=20"
TABLE = "data=table data.path=visits.csv data.target=relapse data.environment=clinic"
RUNS = [
    "--config-dir mine -m data=clinics model=OWN,erm model.epochs=2",
    f"-m {SMALL} model=ngmm,ngmm_context,irm,groupdro model.epochs=1 model.hidden=[2]",
    f"-m {SMALL} model=mixed_xgboost,random_trees,catboost model.n_estimators=3",
    f"{TABLE} model=linear data.test_sites=[3,4]",
    "data=molecules data.path=assay.csv data.fingerprint=16 model=linear",
]
SEARCH = f"{SMALL} model=xgboost model.search_trials=2 model.search_space={{max_depth:[1,2],n_estimators:[2,3]}}"
COMPARISONS = {
    "classes": "--target relapse --methods linear,mixed_xgboost,erm --choose mixed_xgboost",
    "numbers": "--target age --methods constant,ngmm --choose ngmm",
}
COMPARE = "compare visits.csv --environment clinic --folds 2 --trials 1 --jobs 1"
ESTIMATORS = {
    "IRMClassifier": {"epochs": 2},
    "NGMMClassifier": {"epochs": 2, "slopes": 1},
    "NGMMContextRegressor": {"epochs": 2},
    "NGMMRegressor": {"hidden": (), "likelihood": "environment", "family": "poisson"},
    "MixedXGBoostClassifier": {"n_estimators": 3},
    "MixedXGBoostRegressor": {"n_estimators": 3},
}
LATER_RUNS = [f"-m {SMALL} model=coral,dann,arm model.epochs=1 model.hidden=[2]", f"-m {SMALL} model=glmm,constant"]
LATER_COMPARISONS = {"ensemble": "--target relapse --methods glmm,site_ensemble --choose site_ensemble"}
LATER_ESTIMATORS = {"SiteEnsembleRegressor": {}, "GroupDROClassifier": {"epochs": 2}, "SufficientRegressor": {}}


def build(commit, archive):
    with TemporaryDirectory() as scratch:
        code, folder = Path(scratch, "code"), Path(scratch, "user")
        packed = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
        with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
            tar.extractall(code, filter="data")
        folder.mkdir()
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("OOD_", "MLFLOW_"))}
        variables |= {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": "1"}
        subprocess.run([sys.executable, Path(__file__).resolve(), code], cwd=folder, env=variables, check=True)
        with tarfile.open(archive, "w:xz") as tar:
            for path in sorted(folder.iterdir()):
                tar.add(path, path.name)


def store_everything(code):
    from ood.harness.cli import main

    import ood

    assert Path(ood.__file__).is_relative_to(code)
    page = (code / "docs" / "extending.md").read_text("utf-8")
    for name, content in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    rng, site = np.random.default_rng(0), np.arange(160) % 8
    dose = rng.normal(size=160) + rng.normal(size=8)[site]
    age, relapse = 50 + 5 * dose + rng.normal(0, 3, 160), rng.logistic(dose) > 0
    columns = {"clinic": site, "age": age.round(1), "dose": dose.round(2), "ward": rng.choice(list("abc"), 160)}
    pd.DataFrame(columns | {"relapse": np.where(relapse, "yes", "no")}).to_csv("visits.csv", index=False)
    rings = [f"C1{'C' * size}1{tail}" for size in range(2, 14) for tail in ("O", "N", "CO")]
    pd.DataFrame({"smiles": rings, "label": ["Yes", "no", "no"] * 12}).to_csv("assay.csv", index=False)

    runs, comparisons, estimators = RUNS, COMPARISONS, ESTIMATORS
    if hasattr(ood, "SiteEnsembleRegressor"):
        runs, comparisons, estimators = (
            RUNS + LATER_RUNS,
            COMPARISONS | LATER_COMPARISONS,
            ESTIMATORS | LATER_ESTIMATORS,
        )
    lines = [*(line.replace("OWN", next(Path("mine/model").iterdir()).stem) for line in runs), SEARCH]
    for name, flags in comparisons.items():
        lines += [f"{COMPARE} {flags} --out {name}", f"predict {name}/model visits.csv --out {name}.csv"]
    for line in lines:
        assert main(shlex.split(line)) == 0
    X, fits = np.c_[dose, age], []
    for name, settings in estimators.items():
        fit = getattr(ood, name)(**settings).fit(X[:, :1], relapse if "Classifier" in name else age.round(), site)
        fits.append((fit, X[:, :1], site + 4, fit.predict_distribution(X[:, :1], site + 4).arrays()))
    Path("estimators.pickle").write_bytes(pickle.dumps(fits))


if __name__ == "__main__":
    build(*sys.argv[1:]) if len(sys.argv) == 3 else store_everything(Path(sys.argv[1]))
