"""This module says which tags, parameters and metrics MLflow shows for a run."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.core.scores import SUMMARIES, round_of
from ood.core.tables import read_csv
from ood.harness.config.schema import Profile
from ood.harness.runs.identity import short_hash
from ood.harness.runs.jobs import Job
from ood.harness.runs.journal import Curves
from ood.harness.runs.store import RunFolder, flatten, hardest_split
from ood.harness.runs.user_logs import Point

if TYPE_CHECKING:
    import pandas as pd

_MOST_ENVIRONMENTS = 100  # in a split; with more, their scores are in the attached metrics.csv only
LONGEST_TAG = 5000


@dataclass(frozen=True)
class ReportEntry:
    """A report becomes an MLflow run with the files of ``folder``, in place of any earlier run with its ``key``."""

    key: str
    name: str
    folder: Path
    tags: Mapping[str, str]
    headline: Mapping[str, float] = field(default_factory=dict)


@lru_cache(maxsize=4096)
def safe_key(text: str) -> str:
    """Return text that MLflow accepts in a key. Altered text gains a hash, so that two names never merge."""
    safe = re.sub(r"[^\w\-. ]|^\.|\.$", "_", text)[:100]
    return text if text and safe == text else f"{safe}_{short_hash(text, length=4)}"


def profile_tags(profile: Profile) -> dict[str, str]:
    """Return the tags that say at which size something was run."""
    return {"profile": profile.name, "reduced": str(profile.reduced).lower()}


def job_tags(job: Job) -> dict[str, str]:
    """Return the tags that are known before a job runs."""
    tags = {"kind": "run", **job.chosen, **profile_tags(job.config.profile), "command": job.command}
    tags["ood.live"] = RunFolder.of(job).key
    optional = {"method": job.method, "sweep": job.sweep, "version.code": job.code_version}
    return users_tags(job) | tags | {key: value for key, value in optional.items() if value}


def users_tags(job: Job) -> dict[str, str]:
    """Return the tags that the user gave with ``tags``."""
    return {key: str(value)[:LONGEST_TAG] for key, value in job.config.tags.items()}


def dataset_input(job: Job, record: Mapping[str, Any]) -> Any:
    """Return the data set that MLflow shows for a run."""
    from mlflow.entities import Dataset, DatasetInput

    digest = short_hash(record["checksum"], record["config"]["data"], length=8)
    source = json.dumps({"uri": job.chosen["data"]})
    return DatasetInput(Dataset(job.chosen["data"], digest, "local", source, profile=json.dumps(record["rows"])))


def main_score(metrics: pd.DataFrame) -> tuple[str, float] | None:
    """Return the name and the value of the one score by which a data set's runs can be sorted."""
    scores = metrics[metrics["split"] == hardest_split(metrics)]
    if "all" in set(scores["environment"]):
        scores = scores[scores["environment"] == "all"]
    for metric in ("accuracy", "mse", "nll", *scores["metric"][:1]):
        if len(chosen := scores[scores["metric"] == metric]):
            return f"{chosen['split'].iloc[0]}/{metric}", float(chosen["value"].mean())
    return None


def stored_tags(record: Mapping[str, Any], evaluation: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tags that come from a finished run's records."""
    tags = {name: record[name] for name in ("provenance", "checksum", "device", "command")}
    if notes := [*record.get("notes", []), *evaluation.get("notes", [])]:
        tags["notes"] = " ".join(notes)[:LONGEST_TAG]
    return tags | flatten({"version": record["versions"], "rows": record["rows"]})


def params_of(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return nested settings as MLflow's parameters."""
    return {safe_key(key): str(value)[:6000] for key, value in flatten(settings).items()}


def stored_curves(folder: RunFolder) -> Curves:
    """Return the learning curves of a finished run."""
    curves: Curves = {}
    for name, _, value in read_csv(folder.path / "curves.csv", numeric=["step", "value"]).itertuples(index=False):
        curves.setdefault(name, []).append(value)
    return curves


def curve_points(curves: Curves, logged: Curves) -> list[Point]:
    """Return the points that the curves have beyond those already logged."""
    return [
        ("/".join(["curve", *map(safe_key, name.split("/", 1))]), value, step)
        for name, curve in curves.items()
        for step, value in enumerate(curve, 1)
        if step > len(logged.get(name, []))
    ]


def score_points(metrics: pd.DataFrame, summary: Mapping[str, float]) -> list[Point]:
    """Return a finished run's scores, and the numbers that sum up its fit."""
    points = [(f"fit/{safe_key(name)}", value, 0) for name, value in summary.items()]
    rows = list(zip(*(metrics[name].tolist() for name in metrics), strict=True))
    environments = Counter(split for split, environment in {row[:2] for row in rows} if environment not in SUMMARIES)
    for split, environment, metric, value in rows:
        metric, rounds = round_of(metric)
        key = f"{safe_key(split)}/{safe_key(metric)}"
        if rounds is not None:
            points.append((f"curve/{key}", value, rounds))
        elif environment in SUMMARIES:
            points.append((key if environment == "all" else f"{key}/{environment}", value, 0))
        elif environments[split] <= _MOST_ENVIRONMENTS:
            points.append((f"environments/{key}/{safe_key(environment)}", value, 0))
    return points
