"""Compare ``mixed_xgboost`` with XGBoost and GPBoost at new sites: ``python -m scripts.bench.boosting``."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ood.core import Categorical, Split, Task
from ood.core.errors import require
from ood.core.threads import available_threads
from ood.models.trees.boosting import Booster
from ood.models.trees.mixed_xgboost import MixedXGBoost
from ood.models.trees.xgboost import XGBoost

SETTINGS = ("independent of the site", "three constant within a site", "one a proxy of the intercept")
SEEDS, MOST_ROUNDS, PATIENCE = 5, 2000, 30

Predictor = Callable[[Split], np.ndarray]


def draw(setting: str, task: Task, sites: int, rows: int, rng: np.random.Generator, name: str = "") -> Split:
    """Draw sites whose linear predictor is x₁ + sin 2x₂ + x₃x₄/2 plus an intercept of variance 1."""
    site, intercept = np.repeat(np.arange(sites), rows), rng.normal(size=sites)
    x = rng.normal(size=(len(site), 6))
    if setting == SETTINGS[1]:
        x[:, 3:] = rng.normal(size=(sites, 3))[site]
    if setting == SETTINGS[2]:
        x[:, 0] += intercept[site]
    eta = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] / 2 + intercept[site]
    y = rng.logistic(eta) > 0 if task.classes else rng.normal(eta)
    return Split(x, y, site, task, tuple(f"{name}{index}" for index in range(sites)))


def ours(kind: type[Booster], train: Split, val: Split, **more: Any) -> Predictor:
    settings = {"n_estimators": MOST_ROUNDS, "max_depth": 4, "learning_rate": 0.05, "patience": PATIENCE}
    model = kind.model_validate(settings | more | {"stopping": "loss", "device": "cpu"}).fit(train, val)

    def predict(rows: Split) -> np.ndarray:
        prediction = model.predict_split(rows)
        return prediction.probabilities[:, 1] if isinstance(prediction, Categorical) else prediction.point()

    return predict


def theirs(train: Split, val: Split) -> Predictor:
    import gpboost

    binary, threads = bool(train.task.classes), available_threads()
    likelihood = "bernoulli_logit" if binary else "gaussian"
    effects = gpboost.GPModel(group_data=train.environment, likelihood=likelihood, num_parallel_threads=threads)
    effects.set_prediction_data(group_data_pred=val.environment + 10**6)
    rows = gpboost.Dataset(train.inputs, train.target)
    booster = gpboost.train(
        {"learning_rate": 0.2 if binary else 0.05, "max_depth": 4, "verbose": -1, "num_threads": threads}
        | {"metric": "binary_logloss" if binary else "mse"},
        rows,
        MOST_ROUNDS,
        gp_model=effects,
        valid_sets=[gpboost.Dataset(val.inputs, val.target, reference=rows)],
        early_stopping_rounds=PATIENCE,
        verbose_eval=False,
    )
    return lambda new: booster.predict(new.inputs, group_data_pred=new.environment + 10**6)["response_mean"]


METHODS: dict[str, Callable[[Split, Split], Predictor]] = {
    "XGBoost": partial(ours, XGBoost),
    "GPBoost": theirs,
    "`mixed_xgboost`": partial(ours, MixedXGBoost),
    "`mixed_xgboost` †": partial(ours, MixedXGBoost, context=True),
}


def measure(setting: str, task: Task, seed: int) -> np.ndarray:
    """Return each method's loss on 2,000 new sites of 10 rows, and the seconds of its fit."""
    rng = np.random.default_rng(seed)
    sizes = {"train": (100, 50), "val": (200, 10), "test": (2000, 10)}
    train, val, test = (draw(setting, task, sites, rows, rng, name) for name, (sites, rows) in sizes.items())
    results = []
    for fit in METHODS.values():
        start = time.perf_counter()
        predict = fit(train, val)
        seconds, p, y = time.perf_counter() - start, predict(test), test.target
        results.append([np.mean(-np.log(np.where(y, p, 1 - p)) if task.classes else (y - p) ** 2), seconds])
    return np.array(results)


def main() -> None:
    require("gpboost", extra="bench")
    measure(SETTINGS[2], Task("regression"), 0)  # imports
    print("| features | loss |", " | ".join(METHODS), "| loss over the better peer's | time over GPBoost's |")
    print("|---" * (len(METHODS) + 4) + "|")
    for task, name in ((Task("regression"), "MSE"), (Task("binary"), "log loss")):
        for setting in SETTINGS:
            loss, seconds = np.mean([measure(setting, task, seed) for seed in range(SEEDS)], axis=0).T
            time_ratio = f"{seconds[3] / seconds[1]:.2f} ({seconds[3]:.2f} / {seconds[1]:.2f} s)"
            ratios = f"{loss[3] / loss[:2].min():.3f} | {time_ratio}"
            print(f"| {setting} | {name} |", " | ".join(f"{value:.3f}" for value in loss), f"| {ratios} |", flush=True)


if __name__ == "__main__":
    main()
