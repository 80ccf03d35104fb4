"""Everything that a comparison's report says, as plain values. ``docs/compare.md`` gives each one's method."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ood.comparison import shifts
from ood.comparison.folds import Scored
from ood.comparison.intervals import BySite, Mean
from ood.comparison.performance.record import performance
from ood.core import Categorical, DataError, Prediction, Split, metrics
from ood.core.prediction import summarize
from ood.core.scores import Loss, row_losses
from ood.core.seeds import stream
from ood.info import estimate
from ood.mixed import Response, Sites, Spread, Terms

OPTIMISM = "flattery"
"""By how much a random split understates the loss at new sites, under its name in stored results."""
ALARM_LEVEL = 0.005
"""Five tests share 5%. Each gets half its share, since that of sufficiency rejects about twice too often."""

PREFERRED = "site_ensemble"
"""The method that is saved unless another is clearly better."""

_SIMPLEST_FIRST = ("linear", "glmm", "xgboost", "catboost", "mixed_xgboost", "erm", "ngmm", "ngmm_context")
_SUFFICIENCY_ROWS = 4000
_BINS = 10
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)

Record = dict[str, Any]


def ranking(rows: Split, scored: Mapping[str, Scored], loss: Loss, sites: BySite) -> list[Record]:
    """The methods from the best down, by their loss at new sites."""
    losses = {name: _losses(loss, each.new_site, rows) for name, each in scored.items()}
    order = sorted(losses, key=lambda name: sites.weights @ sites.means(losses[name]))
    found = []
    for rank, name in enumerate(order, 1):
        own, means = losses[name], sites.means(losses[name])
        worst = sites.large[means[sites.large].argmax()]
        line: Record = {"rank": rank, "method": name, "metric": loss}
        line |= _with_interval("new_site", sites.mean(own)) | _with_interval(
            "behind_best", sites.mean(own - losses[order[0]])
        )
        line["new_site_low"] = max(line["new_site_low"], 0.0 if (own >= 0).all() else -np.inf)
        line["tied_with_best"] = bool(line["behind_best_low"] <= 0)
        line["next_site_low"], line["next_site_high"] = sites.next_site(own)
        if loss in ("error", "auroc"):
            line |= {key: min(line[key], 1.0) for key in ("new_site_high", "next_site_high")}
        line |= {"pooled": float(np.average(own, weights=rows.weights)), "worst": float(means[worst])}
        line["worst_site"] = rows.environment_names[sites.present[worst]]
        if (random := scored[name].random) is not None:
            at_random = _losses(loss, random, rows)
            line |= {"random_split": sites.mean(at_random).value} | _with_interval(OPTIMISM, sites.gap(own, at_random))
        found.append(line | _other_scores(scored[name].new_site, rows, sites))
    return found


def findings(
    rows: Split,
    scored: Mapping[str, Scored],
    loss: Loss,
    blind: Sequence[str],
    columns: Sequence[str],
    seed: int = 0,
    chosen: str | None = None,
    unsaved: Collection[str] = (),
) -> Record:
    """``blind`` names the methods that never see a site, and ``unsaved`` those that cannot be chosen.

    The details are of ``chosen``. By default that is, of those that tie with the best, ``PREFERRED`` or the simplest.
    """
    sites = BySite(rows.environment, seed, rows.weights)
    lines = ranking(rows, scored, loss, sites)
    ours = [line for line in lines if line["method"] not in unsaved]
    tied = [line["method"] for line in lines if line["tied_with_best"] and line["method"] != "constant"]
    simplest = min(tied, key=lambda name: [*_SIMPLEST_FIRST, name].index(name), default=lines[0]["method"])
    candidates = [name for name in (PREFERRED, simplest, *tied) if name in tied and name not in unsaved]
    asked, chosen = bool(chosen), chosen or next(iter(candidates), ours[0]["method"])
    single = one_row_each(rows, seed)
    plain = next((line["method"] for line in lines if line["method"] in blind), chosen)
    own, random, reference = scored[chosen].new_site, scored[chosen].random, scored[plain].random
    assert random is not None and reference is not None
    for line in lines:
        line |= _sufficiency(
            scored[line["method"]].new_site[single], rows[single], 199 if line["method"] == chosen else 19, seed
        )
    tests = {
        "features": shifts.feature_shift(rows[single], seed),
        "target": shifts.label_shift(rows[single], seed),
        "relation": shifts.concept_shift(rows[single], reference[single], seed),
    }
    gap = sites.gap(_losses(loss, own, rows), _losses(loss, random, rows))
    p_values = {name: test.p_value for name, test in tests.items()} | {OPTIMISM: gap.p_value}
    p_values["sufficiency"] = next(line["sufficiency_p"] for line in lines if line["method"] == chosen)
    shares = tests["features"].shares
    return {
        "ranking": lines,
        "chosen": chosen,
        "chosen_by_user": asked,
        "simplest": simplest,
        "performance": performance(rows, own),
        "reference": plain,
        "clear_winner": len(lines) > 1 and not any(line["tied_with_best"] for line in lines[1:]),
        "p_values": p_values,
        "alarms": [name for name, p_value in p_values.items() if p_value <= ALARM_LEVEL],
        "shares": {name: float(test.shares.max()) for name, test in tests.items()},
        "shifted_features": [
            [columns[i], float(shares[i])] for i in np.argsort(-shares, kind="stable")[:5] if shares[i]
        ],
        "sites": site_facts(rows, sites)
        | {
            "errors": {name: sites.means(_losses(loss, s.new_site, rows)).tolist() for name, s in scored.items()},
        },
        "calibration": {"new sites": _calibration(own, rows), "random split": _calibration(random, rows)},
        "intercepts": _intercepts(scored[plain].new_site, rows, sites),
    }


def site_facts(rows: Split, sites: BySite) -> Record:
    return {
        "names": [rows.environment_names[index] for index in sites.present],
        "rows": sites.rows.tolist(),
        "large": sites.large.tolist(),
        "target": sites.means(rows.target).tolist() if rows.task.classes <= 2 else [],
    }


def one_row_each(rows: Split, seed: int) -> np.ndarray | slice:
    """A random row of each person, for the tests that take rows as independent."""
    if rows.person is None:
        return slice(None)
    order = stream(seed, "scoring", 6).permutation(len(rows))
    chosen = np.sort(order[np.unique(rows.person[order], return_index=True)[1]])
    if len(chosen) < 20 or len(np.unique(rows.environment[chosen])) in (1, len(chosen)):
        raise DataError(
            f"There are {len(chosen)} persons, which is too few, or one per site. Name another --person column."
        )
    return chosen


def _losses(name: str, prediction: Prediction, rows: Split) -> np.ndarray:
    return row_losses(name, prediction, rows.target, rows.environment, rows.weights)


def _with_interval(name: str, mean: Mean) -> Record:
    return dict(zip((name, f"{name}_low", f"{name}_high"), (mean.value, *mean.interval()), strict=True))


def _other_scores(prediction: Prediction, rows: Split, sites: BySite) -> Record:
    def over_sites(name: Loss) -> float:
        return float(sites.weights @ sites.means(_losses(name, prediction, rows)))

    if isinstance(prediction, Categorical):
        found = {"accuracy": 1 - over_sites("error"), "auroc": 1 - over_sites("auroc")}
        found["ece"] = sites.weights @ metrics.ece(prediction, rows.target, sites.index)
    else:
        low, high = prediction.interval(0.9)
        inside = (low <= rows.target) & (rows.target <= high)
        found = {"rmse": np.sqrt(over_sites("mse")), "coverage_90": sites.weights @ sites.means(inside)}
    return {name: float(value) for name, value in ({"nll": over_sites("nll")} | found).items()}


def _sufficiency(prediction: Prediction, rows: Split, permutations: int, seed: int) -> Record:
    sample = np.sort(stream(seed, "scoring").permutation(len(rows))[:_SUFFICIENCY_ROWS])
    y = rows.target[sample]
    found = estimate(y, rows.environment[sample], summarize(prediction[sample]), permutations=permutations, seed=seed)
    limit = float(np.quantile(found.null, 0.95, method="higher"))
    return {"sufficiency": found.value, "sufficiency_null": limit, "sufficiency_p": found.p_value}


def _calibration(prediction: Prediction, rows: Split) -> Record:
    """What was promised and what came true: of class 1, of the likeliest class, or of central intervals."""
    if not isinstance(prediction, Categorical):
        inside = [
            np.mean((low <= rows.target) & (rows.target <= high)) for low, high in map(prediction.interval, _LEVELS)
        ]
        return {"promised": list(_LEVELS), "observed": list(map(float, inside))}
    if rows.task.classes == 2:
        promised, happened = prediction.probabilities[:, 1], rows.target
    else:
        promised, happened = prediction.probabilities.max(axis=1), prediction.point() == rows.target
    edges = np.unique(np.quantile(promised, np.linspace(0, 1, min(_BINS, max(2, len(rows) // 30)) + 1)[1:-1]))
    bins = np.unique(np.searchsorted(edges, promised), return_inverse=True)[1]
    return {"promised": metrics.mean(promised, bins).tolist(), "observed": metrics.mean(happened, bins).tolist()}


def _intercepts(prediction: Prediction, rows: Split, sites: BySite) -> Record:
    """A random intercept on top of what the other sites' model predicts. Of several classes, the most varied one."""
    fixed = rows.task.family.linear_predictor(prediction)
    noise = float(rows.target.std()) if rows.task.family.is_gaussian else 1.0
    spread, found = Spread.fit(
        Response(rows.task, noise), Terms(fixed), rows.target, Sites(sites.index, len(sites.sizes), rows.weights)
    )
    means = found.mean - spread.mean
    output = int(means.var(axis=0).argmax())
    return {
        "sd": float(np.sqrt(spread.variance[output])),
        "noise": spread.response.noise,
        "class": output,
        "means": means[:, output].tolist(),
        "sds": np.sqrt(found.variance[:, output]).tolist(),
    }
