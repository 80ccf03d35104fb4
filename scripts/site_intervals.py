"""Check the report's statements on simulated sites: ``python -m scripts.site_intervals [REPETITIONS]``."""

from __future__ import annotations

import sys
from itertools import product

import numpy as np

from ood.comparison.findings import findings, ranking
from ood.comparison.folds import Folds, Scored
from ood.comparison.intervals import BySite
from ood.core import Split, Task
from ood.core.scores import row_losses
from ood.models.references import Linear
from ood.models.tuned import Tuned

ROWS = 40
TASKS = (Task("regression"), Task("binary"))


def draw(task: Task, sites: int, shift: float, rng: np.random.Generator) -> Split:
    """``shift`` scales the spread of the sites' intercepts, of one slope and of the features' means."""
    site = np.repeat(np.arange(sites), ROWS)
    x = rng.normal(size=(len(site), 3)) + rng.normal(0, shift / 2, (sites, 3))[site]
    eta = x @ [1, -0.5, 0] + rng.normal(0, shift, sites)[site] + x[:, 0] * rng.normal(0, shift / 3, sites)[site]
    return Split(x, rng.logistic(eta) > 0 if task.classes else rng.normal(eta), site, task)


def _crossed(rows: Split, seed: int, contrast: bool) -> tuple[Tuned, dict[str, Scored]]:
    model = Tuned(method=Linear.target(), loss="nll" if rows.task.classes else "mse", criterion="loss", seed=seed)
    folds = Folds.of(rows, seed)
    parts = []
    for fold in range(len(folds)):
        held, mixed = folds.by_site == fold, folds.random == fold
        fitted = model.changed().fit(rows[~held])
        at_random = fitted.refit(rows[~mixed]).predict_split(rows[mixed]) if contrast else None
        parts.append(Scored(fitted.predict_split(rows[held], new=True), at_random, 0.0))
    return model, {"linear": Scored.joined(parts, folds)}


def is_covered(task: Task, sites: int, seed: int) -> bool:
    """Whether the reported 90% range holds the saved model's error at one more site."""
    rng = np.random.default_rng(seed)
    rows, new = draw(task, sites, 1.0, rng), draw(task, 1, 1.0, rng)
    model, scored = _crossed(rows, seed, contrast=False)
    (line,) = ranking(rows, scored, model.loss, BySite(rows.environment, seed))
    error = row_losses(model.loss, model.fit(rows).predict(new.inputs), new.target).mean()
    return bool(line["next_site_low"] <= error <= line["next_site_high"])


def alarms(task: Task, sites: int, shift: float, seed: int) -> list[str]:
    rows = draw(task, sites, shift, np.random.default_rng(seed))
    model, scored = _crossed(rows, seed, contrast=True)
    return list(findings(rows, scored, model.loss, ["linear"], "abc", seed)["alarms"])


def main() -> None:
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 500)
    print("| target | sites | measure | share |\n|---|---|---|---|")
    for task, sites in product(TASKS, (4, 12, 40)):
        covered = np.mean([is_covered(task, sites, seed) for seed in seeds])
        print(f"| {task.kind} | {sites} | the 90% range covers the next site | {covered:.1%} |", flush=True)
    for task, sites in ((TASKS[0], 12), (TASKS[1], 12), (TASKS[0], 4)):
        false = np.mean([bool(alarms(task, sites, 0.0, seed)) for seed in seeds])
        print(f"| {task.kind} | {sites} | any alarm, without shift | {false:.1%} |", flush=True)


if __name__ == "__main__":
    main()
