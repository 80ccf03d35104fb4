"""Store fitted models for ``test_released_models.py``: ``python build_models.py OUT.tar.xz``.

Run it with the Python of a checkout of the release.
"""

import os
import pickle
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

COMPARISONS = {
    "cost": {"methods": ["site_ensemble"], "overrides": ["model.folds=2"]},
    "falls": {"methods": ["site_ensemble"], "overrides": ["model.folds=2"], "exposure": "days"},
    "score": {"methods": ["glmm"]},
}


def store_models():
    import ood

    rng, site = np.random.default_rng(0), np.arange(120) % 10
    level = rng.normal(size=10)[site]
    dose, days = level + rng.normal(size=120), rng.uniform(1, 30, 120).round(1)
    frame = pd.DataFrame(
        {"clinic": site, "dose": dose.round(2), "size": rng.lognormal(size=120).round(2), "days": days}
    )
    targets = {
        "cost": np.exp(rng.normal(dose / 3 + level / 2, 0.3)).round(3),
        "falls": rng.poisson(days * np.exp(dose / 4 + rng.normal(0, 0.5, 120)) / 5),
        "score": rng.normal(dose + level).round(2),
    }
    new = frame.assign(clinic=site + 5)
    new.to_csv("new.csv", index=False)
    for name, settings in COMPARISONS.items():
        table = frame.assign(**{name: targets[name]})
        result = ood.compare(table, name, "clinic", folds=2, trials=1, jobs=1, store="../store", **settings)
        result.model.save(Path(name))
        result.predict(new).to_csv(f"{name}.csv", index=False)

    X, y = frame[["dose", "size"]].to_numpy(), targets["score"]
    estimators = [
        ood.SiteEnsembleClassifier(folds=2).fit(X, np.digitize(y, [-1, 1]), site),
        ood.SiteEnsembleRegressor(folds=2, context=False).fit(X, y, site).adapt(X[:9], y[:9], [12] * 9),
        ood.MixedXGBoostRegressor(n_estimators=30, max_depth=2).fit(X, y, site),
        ood.NGMMContextRegressor(epochs=5, hidden=(2,)).fit(X, y, site),
    ]
    fits = [(each, X, site + 5, each.predict_distribution(X, site + 5).arrays()) for each in estimators]
    Path("estimators.pickle").write_bytes(pickle.dumps(fits))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch, tarfile.open(archive, "w:xz") as tar:
        Path(scratch, "stored").mkdir()
        os.chdir(Path(scratch, "stored"))
        store_models()
        for path in sorted(Path().iterdir()):
            tar.add(path)
