"""MLflow mirrors the run folders. Only the process that the user started writes to it, through MLflow's client."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ood.core import OodError
from ood.core.errors import first_line
from ood.core.signals import uninterrupted
from ood.harness.runs.identity import short_hash
from ood.harness.runs.jobs import Job
from ood.harness.runs.journal import Curves
from ood.harness.runs.store import RunFolder, flatten
from ood.harness.runs.user_logs import FILES, RECORD, Point, UserLogs
from ood.harness.runs.versions import versions
from ood.harness.tracking import entries
from ood.harness.tracking.database import artifact_root, open_database, quiet_mlflow, store_lock


class TrackingError(OodError):
    """MLflow could not be reached or written."""


@dataclass
class _OpenRun:
    """This MLflow run is open while its fit goes on."""

    run_id: str
    logged_curves: Curves = field(default_factory=dict)

    def is_continued_by(self, curves: Curves) -> bool:
        """Return False if the fit has begun again, as a booster's does once it has chosen its rounds."""
        return all(
            np.array_equal(logged, curves.get(name, [])[: len(logged)], equal_nan=True)
            for name, logged in self.logged_curves.items()
        )


class Tracker:
    """A tracker writes to one MLflow experiment, in the store's database or where MLFLOW_TRACKING_URI points."""

    def __init__(self, store: Path, experiment: str) -> None:
        server = os.environ.get("MLFLOW_TRACKING_URI")
        self.store, self.name, self.server, self.embedded = store, experiment, server, not server
        self.place = re.sub(r"//[^/@]*@", "//", server) if server else str(store / "mlflow.db")
        self._open: dict[Job, _OpenRun] = {}
        self._unfinished: dict[str, list[str]] | None = None
        quiet_mlflow()
        with self._writing():
            from mlflow import MlflowClient

            uri = server or open_database(store)
            self.client = MlflowClient(uri)
            self.experiment_id = self._find_experiment(keeps_files_in_store=uri.startswith("sqlite:"))

    def follow(self, job: Job, curves: Curves) -> None:
        """Show a job that is being fitted as a running one, and add the points that its curves have gained."""
        if job in self._open and not entries.curve_points(curves, self._open[job].logged_curves):
            return
        with self._writing():
            run, params = self._continued_run(job, curves), {}
            if run is None:
                self._delete_unfinished_twins(job)
                created = self.client.create_run(self.experiment_id, None, entries.job_tags(job), job.name)
                run = self._open[job] = _OpenRun(created.info.run_id)
                params = entries.params_of(job.resolved()) | job.chosen
            self._log(run.run_id, params, entries.curve_points(curves, run.logged_curves))
            run.logged_curves = curves

    def abandon(self) -> None:
        """Mark the runs that are still open as killed."""
        for job in list(self._open):
            self.log_failure(job, "The command ended before this run did.", "KILLED")

    def mirror(self, job: Job) -> None:
        """Log a finished run folder, unless this experiment has it already."""
        folder = RunFolder.of(job)
        evaluation = folder.evaluation()
        with self._writing():
            if (run_id := self._logged_run(folder.key, evaluation["attempt"])) is None:
                return self._log_run(job, folder, evaluation)
            self._label(run_id, job)
            if job in self._open:
                self._delete(self._open.pop(job).run_id)

    def log_failure(self, job: Job, error: str, status: str = "FAILED") -> None:
        """Log a job that has no result."""
        tags = {**entries.job_tags(job), "error": error[: entries.LONGEST_TAG]}
        with self._writing(), self._run(job.name, tags, status, self._open.pop(job, None)) as run_id:
            self._log(run_id, entries.params_of(job.resolved()) | job.chosen, [])

    def log_report(self, report: entries.ReportEntry) -> None:
        """Log a report in place of its last version."""
        files = {
            path.relative_to(report.folder).as_posix(): path for path in report.folder.rglob("*") if path.is_file()
        }
        content = short_hash(
            {name: sha256(path.read_bytes()).hexdigest() for name, path in files.items()}, dict(report.tags)
        )
        with self._writing():
            if not self._logged_run(report.key, content):
                tags = {**report.tags, "kind": "report", "ood.run": report.key, "ood.attempt": content}
                with self._run(report.name[:250], tags, "FINISHED") as run_id:
                    self.client.log_artifacts(run_id, str(report.folder))
                    self._log(run_id, {}, [(name, value, 0) for name, value in report.headline.items()])

    def log_comparison(
        self, name: str, folder: Path, files: Sequence[str], params: Mapping[str, Any], scores: Mapping[str, float]
    ) -> None:
        """Log the named files and folders that ``ood compare`` or the leaderboard wrote, as one run."""
        points = [("/".join(map(entries.safe_key, key.split("/", 1))), value, 0) for key, value in scores.items()]
        tags = {"kind": "comparison", **flatten({"version": versions()})}
        with self._writing(), self._run(name, tags, "FINISHED") as run_id:
            self._attach(run_id, (folder / file for file in files))
            self._log(run_id, entries.params_of({key: str(value) for key, value in params.items()}), points)

    def _log_run(self, job: Job, folder: RunFolder, evaluation: Mapping[str, Any]) -> None:
        record, curves = folder.record(), entries.stored_curves(folder)
        user_logs = UserLogs.read(folder.path, folder.scores)
        open_run = self._continued_run(job, curves)
        self._open.pop(job, None)
        self._delete_unfinished_twins(job)
        tags = user_logs.tags | entries.job_tags(job) | entries.stored_tags(record, evaluation)
        tags |= {"ood.run": folder.key, "ood.attempt": evaluation["attempt"]}
        config = job.resolved() if open_run else {**record["config"], "eval": evaluation["config"]}
        params = user_logs.params | entries.params_of(config) | job.chosen
        points = entries.curve_points(curves, open_run.logged_curves if open_run else {})
        points += entries.score_points(metrics := folder.metrics(), record["summary"]) + user_logs.points
        if main_score := entries.main_score(metrics):
            tags["test_score"] = main_score[0]
            points.append(("test_score", main_score[1], 0))
        started = int(datetime.fromisoformat(record["started"]).timestamp() * 1000)
        ended = started + int(1000 * record["summary"]["seconds"])
        with self._run(job.name, tags, "FINISHED", open_run, started, ended) as run_id:
            files = [path for place in (folder.path, folder.scores) for path in place.iterdir()]
            files = [path for path in files if path.name not in ("scores", RECORD)]
            if not (self.embedded or job.config.log_rows):
                files = [path for path in files if path.name != "predictions" and path.suffix != ".npz"]
            self._attach(run_id, files)
            self.client.log_inputs(run_id, [entries.dataset_input(job, record)])
            self._log(run_id, params, points)  # last, since attaching a file reads all that the run has

    def _continued_run(self, job: Job, curves: Curves) -> _OpenRun | None:
        """Return the job's open run if these curves continue it. Otherwise delete it: MLflow takes no point back."""
        if job in self._open and not self._open[job].is_continued_by(curves):
            self._delete(self._open.pop(job).run_id)
        return self._open.get(job)

    def _delete(self, run_id: str) -> None:
        """Move a run to MLflow's deleted runs, unless another command has done that."""
        run = self.client.get_run(run_id).info
        if run.lifecycle_stage == "active":
            if run.status == "RUNNING":
                self.client.set_terminated(run_id, "KILLED")
            self.client.delete_run(run_id)

    def _delete_unfinished_twins(self, job: Job) -> None:
        """Delete the job's runs that earlier commands left killed, failed or open."""
        if self._unfinished is None:
            self._unfinished = {}
            query = "attributes.status != 'FINISHED' AND tags.kind = 'run'"
            for run in self.client.search_runs([self.experiment_id], query, max_results=50_000):
                self._unfinished.setdefault(run.data.tags.get("ood.live"), []).append(run.info.run_id)
        for run_id in self._unfinished.pop(RunFolder.of(job).key, []):
            self._delete(run_id)

    def _label(self, run_id: str, job: Job) -> None:
        """Give a run that is reused the name and the tags that the user has asked for now."""
        from mlflow.entities import RunTag

        if job.config.name is not None:
            self.client.update_run(run_id, name=job.name)
        if job.config.tags:
            tags = {key: value for key, value in entries.job_tags(job).items() if key in job.config.tags}
            self.client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items()])

    def _find_experiment(self, keeps_files_in_store: bool) -> str:
        experiment = self.client.get_experiment_by_name(self.name)
        if experiment is None:
            # MLflow's default is ./mlruns of whichever process came first, not a place beside the database.
            location = f"{artifact_root(self.store)}/{entries.safe_key(self.name)}" if keeps_files_in_store else None
            kind = {"mlflow.experimentKind": "custom_model_development"}  # the viewer then opens on the runs
            return str(self.client.create_experiment(self.name, location, kind))
        if experiment.lifecycle_stage == "deleted":  # its name stays taken
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _logged_run(self, key: str, attempt: str) -> str | None:
        """Return the id of this attempt's run, if it is there. Replaced or half-logged copies are deleted."""
        run_id = None
        for run in self.client.search_runs([self.experiment_id], f"tags.`ood.run` = '{key}'"):
            if run_id is None and run.info.status == "FINISHED" and run.data.tags["ood.attempt"] == attempt:
                run_id = run.info.run_id
            else:
                self._delete(run.info.run_id)
        return run_id

    @contextmanager
    def _run(
        self,
        name: str,
        tags: Mapping[str, Any],
        status: str,
        open_run: _OpenRun | None = None,
        started: int | None = None,
        ended: int | None = None,
    ) -> Iterator[str]:
        """Yield the id of a new run, or of the open one. No signal or exception can leave it marked as running."""
        from mlflow.entities import RunTag

        with uninterrupted():
            texts = {key: str(value) for key, value in tags.items()}
            if open_run:
                run_id = open_run.run_id
            else:
                run_id = self.client.create_run(self.experiment_id, started, texts, name).info.run_id
            try:
                if open_run:
                    self.client.log_batch(run_id, tags=[RunTag(*tag) for tag in texts.items()])
                yield run_id
            except BaseException:
                self.client.set_terminated(run_id, "FAILED")
                raise
            self.client.set_terminated(run_id, status, None if open_run else ended)

    def _attach(self, run_id: str, paths: Iterable[Path]) -> None:
        for path in paths:
            if path.is_dir():
                self.client.log_artifacts(run_id, str(path), None if path.name == FILES else path.name)
            else:
                self.client.log_artifact(run_id, str(path))

    def _log(self, run_id: str, params: Mapping[str, str], points: Sequence[Point]) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        metrics = [Metric(key, float(value), now, int(step)) for key, value, step in points]
        self.client.log_batch(run_id, metrics, [Param(*param) for param in params.items()])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Hold the store's lock, and explain any error."""
        try:
            with store_lock(self.store):
                yield
        except OodError:
            raise
        except Exception as error:  # MLflow lets errors of SQLAlchemy, requests and the file system through
            raise TrackingError(
                f"Cannot use MLflow at {self.place}: {first_line(error)[:240]}\n{self._fix(error)}. Finished runs are "
                "kept, and the same command will log them."
            ) from error

    def _fix(self, error: Exception) -> str:
        if self.embedded:
            return "Check that the disk has room; if the file is damaged, move it away"
        if isinstance(error, ImportError):
            return f"Install the database's driver ({error.name}), or unset MLFLOW_TRACKING_URI"
        if self.place.startswith("file:") or "://" not in self.place:
            return "Set MLFLOW_TRACKING_URI to sqlite:///FILE or a server in place of a folder, or unset it"
        if self.place.startswith("http"):
            return "Start the server, or correct or unset MLFLOW_TRACKING_URI"
        return "Check that the database can be reached, or correct or unset MLFLOW_TRACKING_URI"
