"""How often the 95% prediction interval holds a new site's true AUROC, as in docs/validation.md.

python -m scripts.auroc_intervals [REPETITIONS]
"""

import sys

import numpy as np
from scipy.special import expit, logit, ndtri

from ood.comparison.performance.measures import Site, auroc
from ood.comparison.performance.pooling import pool
from ood.core import Task


def is_covered(sites: int, seed: int, spread: float = 0.3) -> bool:
    """Sites have 100 to 400 rows, 30% events, and a logit AUROC that is normal around that of 0.75."""
    rng, found = np.random.default_rng(seed), []
    *truths, new = rng.normal(logit(0.75), spread, sites + 1)
    for truth in truths:
        y = 1.0 * (rng.random((rng.integers(100, 401), 1)) < 0.3)
        score = rng.normal(y * 2**0.5 * ndtri(expit(truth)))
        found.append(auroc(Site(Task("binary").family, y, score, np.ones(len(y)), None, None))[1:])
    pooled = pool(*np.transpose(found))
    return bool(pooled.new_site_lower <= new <= pooled.new_site_upper)


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 2000)
    for spread in (0.15, 0.3, 0.5):
        shares = (np.mean([is_covered(sites, seed, spread) for seed in seeds]) for sites in (4, 12, 40))
        print(f"| {spread} |", *(f"{share:.1%} |" for share in shares))
