"""The accuracy, speed and memory of ``ood.info``, as the tables of docs/metrics.md.

Usage: python scripts/information_benchmark.py [accuracy] [speed] [memory]
"""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import digamma

from ood.info import mutual_information, sufficiency
from scripts import information_cases as known

Estimator = Callable[..., float]


def ours(*sample: np.ndarray) -> float:
    return mutual_information(*sample) if len(sample) == 2 else sufficiency(*sample)


def scikit_learn(y: np.ndarray, prediction: np.ndarray) -> float:
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

    function = mutual_info_regression if y.dtype.kind == "f" else mutual_info_classif
    return float(function(prediction[:, None], y, n_neighbors=5, random_state=0)[0])


def plain_ksg(y: np.ndarray, prediction: np.ndarray, environment: np.ndarray, k: int = 5) -> float:
    """Apply Frenzel and Pompe's formula with a KD-tree for each space. Classes lie too far apart to be neighbours."""
    a, z, b = (v / v.std() if v.dtype.kind == "f" else 1000.0 * v for v in (y, prediction, environment))
    joint = np.column_stack([a, b, z])
    radius = cKDTree(joint).query(joint, k + 1, p=np.inf)[0][:, k] * (1 - 1e-9)

    def term(*columns: np.ndarray) -> float:
        points = np.column_stack(columns)
        return float(digamma(cKDTree(points).query_ball_point(points, radius, p=np.inf, return_length=True)).mean())

    return float(digamma(k) - term(a, z) - term(b, z) + term(z))


def measure(estimator: Estimator, case: known.Case, rows: int, repeats: int) -> tuple[float, float]:
    """Return the RMSE, and the median seconds."""
    errors, seconds = [], []
    for seed in range(repeats):
        sample, started = case.draw(np.random.default_rng(seed), rows), time.perf_counter()
        errors.append(estimator(*sample) - case.truth)
        seconds.append(time.perf_counter() - started)
    return float(np.sqrt(np.mean(np.square(errors)))), float(np.median(seconds))


def accuracy() -> None:
    print("| case | truth | RMSE, 2,000 rows | RMSE, 20,000 rows |\n|---|---|---|---|")
    for name, case in (known.cases() | known.conditional_cases({False: (1.3,), True: (3.0,)})).items():
        small, large = measure(ours, case, 2000, 200)[0], measure(ours, case, 20_000, 30)[0]
        print(f"| {name} | {abs(case.truth):.3f} | {small:.3f} | {large:.3f} |", flush=True)


TIMED: dict[str, tuple[known.Case, Estimator]] = {
    "mutual_information, continuous target": (known.gaussians(0.8), scikit_learn),
    "mutual_information, binary target": (known.binary(tied=False), scikit_learn),
    "sufficiency, continuous target": (known.conditional(False, False, 4, 0.47), plain_ksg),
    "sufficiency, binary target": (known.conditional(True, False, 4, 1.1), plain_ksg),
}


def speed() -> None:
    print("| 200,000 rows | baseline | its seconds | ours | ratio | its RMSE | ours |\n" + "|---" * 7 + "|")
    for name, (case, baseline) in TIMED.items():
        repeats = 3 if baseline is plain_ksg else 10
        (their_error, theirs), (error, seconds) = (measure(f, case, 200_000, repeats) for f in (baseline, ours))
        speeds = f"{theirs:.2f} | {seconds:.3f} | {theirs / seconds:.1f}×"
        print(f"| {name} | {baseline.__name__} | {speeds} | {their_error:.4f} | {error:.4f} |", flush=True)


def _peak_megabytes(name: str) -> float:
    measure(ours, TIMED[name][0], 1_000_000, 1)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def memory() -> None:
    for name in TIMED:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(f"{name}, 1,000,000 rows: the process peaks at {pool.submit(_peak_megabytes, name).result():.0f} MB")


if __name__ == "__main__":
    for part in (memory, accuracy, speed):  # memory first, since a child inherits its parent's peak
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
