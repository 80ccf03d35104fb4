"""This script fits one fold in AutoGluon's own environment, and so imports nothing of ood.

    python autogluon_fold.py TABLE.csv FOLD OUT.npz

The table has the features as published, and the columns ``_target``, ``_site`` and ``_fold``.
"""

import os
import sys
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

_INNER_FOLDS, _FULL_WEIGHT = 4, 30


def main(path: str, fold: int, out: str) -> None:
    from autogluon.tabular import TabularPredictor, __version__

    table = pd.read_csv(path, dtype={"_site": str}, keep_default_na=False, na_values=[""])
    train, test = (table[(table["_fold"] == fold) == held].drop(columns="_fold") for held in (False, True))
    sizes = train["_site"].value_counts()
    filled, inner = np.zeros(min(_INNER_FOLDS, len(sizes))), {}
    for site, size in sizes.items():
        inner[site] = filled.argmin()
        filled[inner[site]] += size
    rows = train["_site"].map(sizes)
    train = train.assign(_group=train["_site"].map(inner), _weight=rows.clip(upper=_FULL_WEIGHT) / rows)
    is_binary, started = table["_target"].nunique() == 2, sum(os.times()[:4])
    with TemporaryDirectory() as folder:
        predictor = TabularPredictor(
            "_target",
            problem_type="binary" if is_binary else "regression",
            eval_metric="log_loss" if is_binary else "mean_squared_error",
            path=os.fspath(folder) + "/fit",
            verbosity=0,
            sample_weight="_weight",
            weight_evaluation=True,
            groups="_group",
        ).fit(
            train.drop(columns="_site"),
            excluded_model_types=["FASTAI"],
            num_cpus=1,
            num_gpus=0,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        features = test.drop(columns=["_site", "_target"])
        means = predictor.predict_proba(features)[1] if is_binary else predictor.predict(features)
        models = predictor.model_names()
    seconds = sum(os.times()[:4]) - started
    np.savez(out, format=1, prediction=means.to_numpy(float), seconds=seconds, version=__version__, models=models)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
