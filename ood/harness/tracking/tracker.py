"""MLflow as a mirror of the run folders. Only the process that the user started writes to it."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from ood.core import OodError
from ood.core.errors import first_line
from ood.core.scores import round_of
from ood.core.signals import uninterrupted
from ood.core.tables import read_csv
from ood.evaluation.evaluator import SUMMARIES
from ood.harness.config.schema import Profile
from ood.harness.runs.identity import short_hash
from ood.harness.runs.jobs import Job
from ood.harness.runs.journal import Curves
from ood.harness.runs.store import RunFolder
from ood.harness.runs.store import flatten as flatten
from ood.harness.runs.versions import versions
from ood.harness.tracking import sql
from ood.harness.tracking.database import artifact_root, open_database, quiet_mlflow, store_lock
from ood.harness.tracking.sql import Point

_MAX_ENVIRONMENTS = 100  # per split; beyond it their scores are in the attached metrics.csv only


class TrackingError(OodError):
    """MLflow could not be reached or written."""


@dataclass
class _Live:
    """An MLflow run that is open while its fit goes on."""

    run: str
    curves: Curves = field(default_factory=dict)
    """What has been logged."""

    def is_start_of(self, curves: Curves) -> bool:
        """Not so if the fit has begun again, as a booster's does once it has chosen its rounds."""
        return all(np.array_equal(own, curves.get(name, [])[: len(own)], True) for name, own in self.curves.items())


class Tracker:
    """One MLflow experiment, in the store's database or on the server that MLFLOW_TRACKING_URI names."""

    def __init__(self, store: Path, experiment: str) -> None:
        server = os.environ.get("MLFLOW_TRACKING_URI")
        self.store, self.name, self.embedded = store, experiment, not server
        self.place = re.sub(r"//[^/@]*@", "//", server) if server else str(store / "mlflow.db")
        quiet_mlflow()
        with self._errors():
            from mlflow import MlflowClient

            uri = server or open_database(store)
            with store_lock(store):
                self.client = MlflowClient(uri)
                self.experiment_id = self._experiment(local=uri.startswith("sqlite:"))
                self._artifacts = self.client.get_experiment(self.experiment_id).artifact_location
                self._known = sql.finished_runs(store / "mlflow.db", self.experiment_id) if self.embedded else set()
        self._live: dict[Job, _Live] = {}
        self._left_open: dict[str, str] | None = None

    def follow(self, job: Job, curves: Curves) -> None:
        """Show a job that is being fitted as a running one, and add the points that its curves have gained."""
        live = self._live.get(job)
        if live and all(len(curve) <= len(live.curves.get(name, [])) for name, curve in curves.items()):
            return
        with self._errors(), store_lock(self.store):
            live, params = self._continued(job, curves), {}
            if live is None:
                self._end_left_open(job)
                tags = {**_job_tags(job), "command": job.command, "ood.live": RunFolder.of(job).key}
                run = self.client.create_run(self.experiment_id, None, tags, job.label or job.title).info.run_id
                live = self._live[job] = _Live(run)
                params = _params(job, job.resolved())
            self._log_by_client(live.run, params, _curve_points(curves, live.curves))
            live.curves = curves

    def abandon(self) -> None:
        """Mark the runs that are still open as killed."""
        for job in list(self._live):
            self.log_failure(job, "The command ended before this run did.", "KILLED")

    def _continued(self, job: Job, curves: Curves) -> _Live | None:
        """The job's open run, if these curves go on from its own. MLflow cannot take points back, so else it goes."""
        if job in self._live and not self._live[job].is_start_of(curves):
            self._delete(self._live.pop(job).run)
        return self._live.get(job)

    def _delete(self, run: str, is_running: bool = True) -> None:
        if is_running:
            self.client.set_terminated(run, "KILLED")
        self.client.delete_run(run)

    def _end_left_open(self, job: Job) -> None:
        """A command that was killed outright could not end its runs."""
        if self._left_open is None:
            query = "attributes.status = 'RUNNING' AND tags.kind = 'run'"
            runs = self.client.search_runs([self.experiment_id], query)
            self._left_open = {run.data.tags.get("ood.live"): run.info.run_id for run in runs}
        if run := self._left_open.pop(RunFolder.of(job).key, None):
            self.client.set_terminated(run, "KILLED")

    def mirror(self, job: Job) -> None:
        """Log a finished run folder, unless this experiment has it already."""
        folder = RunFolder.of(job)
        evaluation = folder.evaluation()
        if (folder.key, evaluation["attempt"]) in self._known:
            return
        record, curves = folder.record(), _stored_curves(folder)
        with self._errors(), store_lock(self.store):
            live = self._continued(job, curves)
            self._live.pop(job, None)
            if self._is_logged(folder.key, evaluation["attempt"]):
                if live:
                    self._delete(live.run)
                return
            self._end_left_open(job)
            config = {**record["config"], "eval": evaluation["config"]}
            notes = [*record.get("notes", []), *evaluation.get("notes", [])]
            tags = {
                **_job_tags(job),
                "ood.run": folder.key,
                "ood.attempt": evaluation["attempt"],
                **{name: record[name] for name in ("provenance", "checksum", "device", "command")},
                **flatten({"version": record["versions"], "rows": record["rows"]}),
                **({"notes": " ".join(notes)[:5000]} if notes else {}),
            }
            started = int(datetime.fromisoformat(record["started"]).timestamp() * 1000)
            ended = started + int(1000 * record["summary"]["seconds"])
            params, points = _params(job, config), _points(folder, record)
            points += [] if live else _curve_points(curves, {})
            if not live and self._insert(folder, job.label or job.title, started, ended, tags, params, points):
                return
            with self._run(job.label or job.title, tags, "FINISHED", started, ended, live) as run:
                for name in ("model", "predictions"):
                    self.client.log_artifacts(run, str(folder.path / name), name)
                for path in (folder.path / "run.json", folder.path / "curves.csv"):
                    self.client.log_artifact(run, str(path))
                self.client.log_artifacts(run, str(folder.scores))
                # Last, since each call above reads the run. The bulk insert is for keys that the run does not have yet.
                if live:
                    self._log_by_client(run, {}, _curve_points(curves, live.curves))
                self._log(run, {} if live else params, points)

    def _insert(
        self,
        folder: RunFolder,
        name: str,
        started: int,
        ended: int,
        tags: Mapping[str, Any],
        params: Mapping[str, str],
        points: Sequence[Point],
    ) -> bool:
        """Write a finished run straight into the store's database, in a tenth of the client's time, if that can be."""
        if not (self.embedded and self._artifacts.startswith(f"{artifact_root(self.store)}/")):
            return False
        from mlflow.utils.file_utils import local_file_uri_to_path

        run, inserted = uuid4().hex, False
        place = Path(local_file_uri_to_path(uri := f"{self._artifacts}/{run}/artifacts"))
        row = {"run_uuid": run, "name": name[:250], "start_time": started, "end_time": ended, "artifact_uri": uri}
        try:
            shutil.copytree(folder.path, place, ignore=shutil.ignore_patterns("scores"), copy_function=shutil.copyfile)
            shutil.copytree(folder.scores, place, copy_function=shutil.copyfile, dirs_exist_ok=True)
            texts = {key: str(value)[:8000] for key, value in tags.items()}
            safe = {safe_key(key): value[:6000] for key, value in params.items()}
            with uninterrupted():
                row["experiment_id"] = int(self.experiment_id)
                inserted = sql.insert_run(self.store / "mlflow.db", row, texts, safe, points)
        finally:
            if not inserted:
                shutil.rmtree(place.parent, ignore_errors=True)
        return inserted

    def log_failure(self, job: Job, error: str, status: str = "FAILED") -> None:
        tags = {**_job_tags(job), "command": job.command, "error": error[:5000]}
        name, live = job.label or job.title, self._live.pop(job, None)
        with self._errors(), store_lock(self.store), self._run(name, tags, status, live=live) as run:
            self._log(run, _params(job, job.resolved()), [])

    def log_report(self, folder: Path, profile: Profile) -> None:
        """Log a report's files in place of that report's last version."""
        key, files = f"report/{folder.name}", filter(Path.is_file, folder.rglob("*"))
        content = short_hash(
            {path.relative_to(folder).as_posix(): sha256(path.read_bytes()).hexdigest() for path in files}
        )
        with self._errors(), store_lock(self.store):
            if not self._is_logged(key, content):
                tags = {**_profile_tags(profile), "kind": "report", "ood.run": key, "ood.attempt": content}
                with self._run(f"report ({folder.name})", tags, "FINISHED") as run:
                    self.client.log_artifacts(run, str(folder))

    def log_comparison(
        self, name: str, folder: Path, files: Sequence[str], params: Mapping[str, Any], scores: Mapping[str, float]
    ) -> None:
        """Log the named files and folders that ``ood compare`` or the leaderboard wrote, as one run."""
        points = [("/".join(map(safe_key, key.split("/", 1))), value, 0) for key, value in scores.items()]
        tags = {"kind": "comparison", **flatten({"version": versions()})}
        with self._errors(), store_lock(self.store), self._run(name, tags, "FINISHED") as run:
            for path in (folder / file for file in files):
                if path.is_dir():
                    self.client.log_artifacts(run, str(path), path.name)
                else:
                    self.client.log_artifact(run, str(path))
            self._log(run, {key: str(value) for key, value in params.items()}, points)

    def _experiment(self, local: bool) -> str:
        found = self.client.get_experiment_by_name(self.name)
        if found is None:
            # MLflow's default is ./mlruns of whichever process came first, not a place beside the database.
            location = f"{artifact_root(self.store)}/{safe_key(self.name)}" if local else None
            kind = {"mlflow.experimentKind": "custom_model_development"}  # the viewer then opens on the runs
            return str(self.client.create_experiment(self.name, location, kind))
        if found.lifecycle_stage == "deleted":  # its name stays taken
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _is_logged(self, key: str, attempt: str) -> bool:
        """Whether this attempt is there. Replaced or half-logged copies go to MLflow's deleted runs."""
        logged = False
        if self.embedded and not sql.has_run(self.store / "mlflow.db", self.experiment_id, key):
            return False
        for run in self.client.search_runs([self.experiment_id], f"tags.`ood.run` = '{key}'"):
            if not logged and run.info.status == "FINISHED" and run.data.tags["ood.attempt"] == attempt:
                logged = True
            else:
                self._delete(run.info.run_id, run.info.status == "RUNNING")
        return logged

    @contextmanager
    def _run(
        self,
        name: str,
        tags: Mapping[str, str],
        status: str,
        started: int | None = None,
        ended: int | None = None,
        live: _Live | None = None,
    ) -> Iterator[str]:
        """A new MLflow run, or the ``live`` one, which no signal or exception can leave marked as running."""
        from mlflow.entities import RunTag

        with uninterrupted():
            texts = {key: str(value) for key, value in tags.items()}
            run = live.run if live else self.client.create_run(self.experiment_id, started, texts, name).info.run_id
            try:
                if live:
                    self.client.log_batch(run, tags=[RunTag(*tag) for tag in texts.items()])
                yield run
            except BaseException:
                self.client.set_terminated(run, "FAILED")
                raise
            self.client.set_terminated(run, status, None if live else ended)

    def _log(self, run: str, params: Mapping[str, str], points: Sequence[Point]) -> None:
        inserted = self.embedded and sql.insert_metrics(self.store / "mlflow.db", run, points, int(time.time() * 1000))
        self._log_by_client(run, params, [] if inserted else points)

    def _log_by_client(self, run: str, params: Mapping[str, str], points: Sequence[Point]) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        self.client.log_batch(
            run,
            [Metric(key, float(value), now, int(step)) for key, value, step in points],
            [Param(safe_key(key), value[:6000]) for key, value in params.items()],
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OodError:
            raise
        except Exception as error:  # MLflow lets errors of SQLAlchemy, requests and the file system through
            cause = first_line(error)[:240]
            fix = (
                "Check that the disk has room; if the file is damaged, move it away"
                if self.embedded
                else "Start the server, or correct or unset MLFLOW_TRACKING_URI"
            )
            raise TrackingError(
                f"Cannot use MLflow at {self.place}: {cause}\n{fix}. Finished runs are kept, and the same "
                "command will log them."
            ) from error


@lru_cache(maxsize=4096)
def safe_key(text: str) -> str:
    """Text that MLflow accepts in a key. Altered text gains a hash, so that two names never merge."""
    safe = re.sub(r"[^\w\-. ]|^\.|\.$", "_", text)[:100]
    return text if text and safe == text else f"{safe}_{short_hash(text, length=4)}"


def _profile_tags(profile: Profile) -> dict[str, str]:
    return {"profile": profile.name, "reduced": str(profile.reduced).lower()}


def _job_tags(job: Job) -> dict[str, str]:
    tags = {"kind": "run", **job.chosen, **_profile_tags(job.config.profile)}
    return tags | ({"method": job.method} if job.method else {})


def _params(job: Job, config: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in flatten(config).items()} | job.chosen


def _stored_curves(folder: RunFolder) -> Curves:
    curves: Curves = {}
    for name, _, value in read_csv(folder.path / "curves.csv", numeric=["step", "value"]).itertuples(index=False):
        curves.setdefault(name, []).append(value)
    return curves


def _curve_points(curves: Curves, logged: Curves) -> list[Point]:
    return [
        (f"curve/{safe_key(name)}", value, step)
        for name, curve in curves.items()
        for step, value in enumerate(curve, 1)
        if step > len(logged.get(name, []))
    ]


def _points(folder: RunFolder, record: Mapping[str, Any]) -> list[Point]:
    points = [(f"fit/{safe_key(name)}", value, 0) for name, value in record["summary"].items()]
    metrics = folder.metrics()
    rows = list(zip(*(metrics[name].tolist() for name in metrics), strict=True))
    sizes = Counter(split for split, environment in {row[:2] for row in rows} if environment not in SUMMARIES)
    for split, environment, metric, value in rows:
        metric, rounds = round_of(metric)
        key = f"{safe_key(split)}/{safe_key(metric)}"
        if rounds is not None:
            points.append((f"curve/{key}", value, rounds))
        elif environment in SUMMARIES:
            points.append((key if environment == "all" else f"{key}/{environment}", value, 0))
        elif sizes[split] <= _MAX_ENVIRONMENTS:
            points.append((f"environments/{key}/{safe_key(environment)}", value, 0))
    return points
