"""With ``debug=true`` a job runs on a few batches, under a profiler. Nothing is stored or logged."""

from __future__ import annotations

import cProfile
import pstats
import traceback
from dataclasses import replace

import numpy as np

from ood.core import Benchmark, Model, OodError, Split
from ood.core.progress import say
from ood.harness.runs.jobs import Job
from ood.harness.runs.user_logs import capturing
from ood.models.wrapper import Prepared

_MOST_ROWS = 256  # of a split
_MOST = {"epochs": 2, "steps_per_epoch": 3, "n_estimators": 5, "search_trials": 1}
_LINES_SHOWN = 25


def debug(job: Job) -> int:
    """Fit, predict and score twice: once to meet any fault and load the packages, and once to profile.

    Return the exit status.
    """
    assert job.source is not None
    benchmark = job.dataset.build(job.source, job.config.seed)
    benchmark = replace(benchmark, splits={name: _few_rows(split) for name, split in benchmark.splits.items()})
    settings = job.model.settings()
    shortened = {key: most for key, most in _MOST.items() if (settings.get(key) or 0) > most}
    model, profile = job.model.changed(**shortened), cProfile.Profile()
    limits = [f"{len(benchmark['train'])} training rows", *(f"{key}={most}" for key, most in shortened.items())]
    say(f"Debugging {job.title}, with {', '.join(limits)}.")
    try:
        with capturing(start_a_run=False):
            _fit_and_score(job, model, benchmark)
            profile.runcall(_fit_and_score, job, model, benchmark)
    except OodError:
        raise
    except Exception:
        traceback.print_exc()
        return 1
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(_LINES_SHOWN)
    print("The method ran without a fault. Nothing was stored.")
    return 0


def _few_rows(split: Split) -> Split:
    return split[np.linspace(0, len(split) - 1, min(len(split), _MOST_ROWS)).astype(int)]


def _fit_and_score(job: Job, model: Model, benchmark: Benchmark) -> None:
    fitted = Prepared.around(model.changed(), benchmark["train"]).fit(benchmark["train"], benchmark.splits.get("val"))
    predictions = {name: fitted.predict_split(rows, name.endswith("_ood")) for name, rows in benchmark.splits.items()}
    list(job.evaluator.evaluate(benchmark, fitted, predictions))
