"""What the command line can do: a run, a sweep, experiments, the viewer. Each returns its exit status."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from omegaconf import OmegaConf

from ood.core import ConfigError, MissingDataError
from ood.core.errors import MissingPackageError, choices, require
from ood.core.progress import say
from ood.harness import output
from ood.harness.config.compose import Composer
from ood.harness.config.overrides import Sweep, key_of, parse, protect_path, without_glob
from ood.harness.config.schema import Config
from ood.harness.execution.launch import Launcher
from ood.harness.execution.optuna_sweep import PREFIX, OptunaSweep
from ood.harness.execution.sweep import Runner, check_devices
from ood.harness.experiments.planned import PlannedExperiment
from ood.harness.experiments.results import results_folder
from ood.harness.runs.jobs import Job, plan, prepare_data, refuse_idle_overrides, unless_unsuited
from ood.harness.tracking.database import serve
from ood.harness.tracking.tracker import Tracker

_LARGEST_UNASKED_DOWNLOAD = 10**9  # bytes; experiment=all takes what is at hand, which Camelyon17 is not


class Command:
    """One command line, with its overrides sorted into Hydra's own, the experiments named, and the rest."""

    def __init__(self, composer: Composer, arguments: Sequence[str], multirun: bool) -> None:
        texts = [protect_path(re.sub(r"^hydra\.(run|sweep)\.dir=", "out=", text)) for text in arguments]
        given, texts = texts, [without_glob(text, composer.options) for text in texts]
        self.composer, self.multirun = composer, multirun
        self.models_matched = any(key_of(text) == "model" and text not in given for text in texts)
        sweeper = [text for text in texts if key_of(text) == "hydra/sweeper" or key_of(text).startswith(PREFIX)]
        texts = [text for text in texts if text not in sweeper]
        self.hydra = [text for text in texts if key_of(text).startswith(("hydra.", "hydra/"))]
        named = [text for text in texts if key_of(text) == "experiment"]
        self.overrides = [text for text in texts if text not in self.hydra + named]
        values = [parse(text).value() for text in Sweep.of(named).axes.get("experiment", [])]
        self.experiments = [str(value) for value in values if value is not None]
        self.launcher, self.sweeper = Launcher.of(composer, self.hydra), OptunaSweep.of(sweeper, self.overrides)
        if self.sweeper and (self.experiments or not multirun):
            raise ConfigError("hydra/sweeper=optuna needs -m, and no experiment.")
        if self.hydra and not (multirun or self.experiments):
            raise ConfigError(f"{self.hydra[0]} needs -m or an experiment; a single run would ignore the launcher.")

    def run(self) -> int:
        if self.experiments:
            return self._run_experiments()
        if self.sweeper:
            return self._search(self.sweeper)
        jobs = self._plan()
        if jobs[0].config.report_only:
            raise ConfigError("report_only=true draws an experiment's report. Add experiment=NAME.")
        check_devices(self.launcher, jobs)
        output.check_out(jobs)
        prepare_data(jobs)
        runner = self._runner([job.config for job in jobs], _default_experiment())
        finished = runner.run(jobs)
        if finished and len(jobs) == 1:
            output.show_run(finished[0])
        elif finished:
            output.show_sweep(finished)
        output.write_out(jobs, finished)
        return _conclude(runner, len(jobs))

    def _search(self, sweeper: OptunaSweep) -> int:
        """Only the best trial's test scores are shown."""
        config = self.composer.resolve(Sweep.of(sweeper.others).points()[0]).config
        runner, planned = self._runner([config], _default_experiment()), list[Job]()

        def run(jobs: list[Job]) -> list[Job]:
            check_devices(self.launcher, jobs)
            prepare_data(jobs)
            planned.extend(jobs)
            return runner.run(jobs)

        if best := sweeper.search(self._plan, run):
            output.show_sweep(best)
            output.write_out(best, best)
            print(f"Command: {best[0].command}")
        return _conclude(runner, len(planned))

    def protocol(self) -> int:
        """Run DomainBed's protocol on the data and the models that the overrides name."""
        if self.experiments or self.sweeper:
            raise ConfigError("ood protocol has a search of its own. Leave out experiment= and hydra/sweeper=.")
        experiment = PlannedExperiment.of_protocol(self.composer, self.overrides, self.models_matched)
        check_devices(self.launcher, experiment.jobs)
        prepare_data(experiment.jobs)
        return self._run_experiment(experiment, among_others=False)

    def show_config(self, protocol: bool = False) -> int:
        """Print the resolved config of each job, and run nothing."""
        jobs = [job for name in self._experiment_names() for job in self._experiment(name).jobs]
        if protocol:
            jobs = PlannedExperiment.of_protocol(self.composer, self.overrides, self.models_matched).jobs
        jobs = jobs if self.experiments or protocol else self._plan()
        for index, job in enumerate(jobs):
            rest = job.config.model_dump(mode="json", exclude={"experiment"})
            print("---\n" * bool(index) + OmegaConf.to_yaml(rest | job.resolved()), end="")
        return 0

    def show_info(self, topic: str) -> int:
        """Hydra's own account of the config, for the first job."""
        named = [f"experiment={name}" for name in self.experiments[:1]]
        self.composer.show_info(topic, [*Sweep.of(self.overrides).points()[0], *named, *self.hydra])
        return 0

    def ui(self, port: int) -> int:
        for package in ("flask", "uvicorn"):
            require(package, extra="ui")
        serve(self.composer.resolve(self.overrides).config.store, port)
        return 0

    def claims(self) -> int:
        from ood.harness.experiments.claims import write_claims
        from ood.harness.experiments.redraw import write_pages

        overrides = [*self.overrides, *(f"experiment={name}" for name in self.experiments)]
        out = self.composer.resolve([text for text in overrides if key_of(text) in ("out", "data_dir")]).config.out
        if out is None:
            write_pages(self.composer, overrides)
        else:
            write_claims(self.composer, out / "claims.md", overrides)
        print(f"Claims: {(out or results_folder()) / 'claims.md'}")
        return 0

    def redraw(self) -> int:
        """Draw the reports in ``results/``, the verdicts and the index from the rows there. It reads no store."""
        from ood.harness.experiments.redraw import BOARDS, redraw, write_pages

        for text in [*self.overrides, *self.hydra]:
            if key_of(text) not in ("store", "data_dir"):  # which a Makefile may pass to every command
                raise ConfigError(f"{text} would have no effect: redraw reads results/ alone. Leave it out.")
        everything = [*self.composer.options("experiment"), *BOARDS]
        if unknown := set(self.experiments) - {"all", *everything}:
            raise ConfigError(f"Unknown experiment {min(unknown)!r}. {choices(min(unknown), everything)}")
        redraw(self.composer, everything if "all" in self.experiments else self.experiments or everything)
        if index := write_pages(self.composer):
            print(f"Index: {index}")
        return 0

    def status(self) -> int:
        """Count the runs of the experiments named, of the sweep given, or else of every experiment."""
        from ood.harness.runs.status import status_table

        is_sweep = self.multirun or any(key_of(text) in ("data", "model") for text in self.overrides)
        self.overrides.append("report_only=true")
        if is_sweep and not self.experiments:
            sweeps = {"sweep": self._plan()}
        else:
            sweeps = {
                name: self._experiment(name).jobs
                for name in self._experiment_names() or self.composer.options("experiment")
            }
        print(status_table({name: jobs for name, jobs in sweeps.items() if jobs}))
        return 0

    def sync(self) -> int:
        """Give MLflow the finished runs of a command that it lacks. Nothing is trained, and no data is needed."""
        self.overrides.append("report_only=true")
        sweeps = {name: self._experiment(name).jobs for name in self._experiment_names()}
        status = 0
        for name, jobs in (sweeps or {_default_experiment(): self._plan()}).items():
            if jobs:
                runner = self._runner([job.config for job in jobs], name)
                print(f"{name}: {len(runner.stored(jobs))} of {len(jobs)} runs are finished.")
                status |= _conclude(runner, len(jobs))
        return status

    def _plan(self, overrides: Sequence[str] | None = None) -> list[Job]:
        overrides = self.overrides if overrides is None else overrides
        for key in (key for key in map(key_of, overrides) if key.startswith("protocol.")):
            raise ConfigError(f"{key} would have no effect. Begin the command with the word protocol.")
        sweep, jobs = Sweep.of(overrides), []
        if sweep.swept and not self.multirun:
            raise ConfigError(
                f"{sweep.swept[0]} has several values. Add -m to run each of them; write a list as [a,b], "
                "and text with a comma as 'key=\"a,b\"'."
            )
        for point in sweep.points():
            with unless_unsuited(self.models_matched):
                jobs.append(plan(self.composer, point))
        if not jobs:
            raise ConfigError("No model that the glob matches can run on this data. Name another.")
        refuse_idle_overrides(jobs, overrides)
        for job in jobs:
            job.label = sweep.label(job.overrides)
        return jobs

    def _experiment_names(self) -> list[str]:
        return self.composer.options("experiment") if "all" in self.experiments else self.experiments

    def _experiment(self, name: str) -> PlannedExperiment:
        return PlannedExperiment.of(self.composer, name, self.overrides)

    def _run_experiments(self) -> int:
        names, everything = self._experiment_names(), "all" in self.experiments
        status, planned, skipped = 0, [], {}

        @contextmanager
        def skipping(name: str) -> Iterator[None]:
            try:
                yield
            except (MissingDataError, MissingPackageError) as error:
                if not everything:
                    raise
                skipped[name] = error

        for name in names:
            with skipping(name):
                planned.append(self._experiment(name))
        check_devices(self.launcher, [job for experiment in planned for job in experiment.jobs])
        for experiment in planned:
            # Stored runs can be drawn on a machine without the data.
            absent = (MissingDataError, MissingPackageError) if experiment.config.report_only else ()
            with skipping(experiment.name), suppress(*absent):
                prepare_data(experiment.jobs, _LARGEST_UNASKED_DOWNLOAD if everything else None)
        for experiment in planned:
            if experiment.name not in skipped:
                status |= self._run_experiment(experiment, among_others=len(names) > 1)
        for name, reason in skipped.items():
            print(f"\nSkipped {name}. {reason}")
        if everything and planned and planned[0].config.out is None:
            status |= self._write_index(planned[0].config)
        return status

    def _write_index(self, config: Config) -> int:
        from ood.harness.experiments.redraw import log_index, write_pages

        if (index := write_pages(self.composer)) is None:
            return 0
        print(f"\nIndex: {index}")
        runner = self._runner([config], "results")
        runner.track(log_index, self.composer, runner.tracker, config.profile)
        return _conclude(runner, 0)

    def _run_experiment(self, experiment: PlannedExperiment, among_others: bool) -> int:
        jobs = experiment.jobs
        say(f"Experiment {experiment.name} ({experiment.variant}): {len(jobs)} runs.")
        runner = self._runner([job.config for job in jobs] or [experiment.config], experiment.name)
        runner.brief = experiment.spec.protocol is not None
        finished = runner.collect(jobs) if experiment.config.report_only else runner.run(jobs)
        if finished or not jobs:
            experiment.publish(finished, among_others, runner)
        return _conclude(runner, len(jobs))

    def _runner(self, configs: Sequence[Config], experiment: str) -> Runner:
        config = configs[0]
        if len({other.store for other in configs}) > 1:
            raise ConfigError("The runs of one command share one store. Give store one value.")
        for key, folder in {("store", config.store), *(("out", other.out) for other in configs)}:
            if folder is not None:
                output.check_writable(f"{key}=", folder)
        return Runner(self.launcher, Tracker(config.store, experiment))


def _default_experiment() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "ood"


def _conclude(runner: Runner, planned: int) -> int:
    """Say where MLflow has the runs, then list whatever failed."""
    tracker, failures = runner.tracker, runner.failures
    if runner.tracking_error is not None:
        say(f"error: {runner.tracking_error}")
    elif len(failures) < max(planned, 1):
        view = " (view with: make ui, or ood ui)" if tracker.embedded else ""
        print(f"MLflow: experiment {tracker.name} in {tracker.place}{view}", flush=True)
    if failures and planned == 1:
        say(f"error: {failures[0][1]}")
    elif failures:
        say(f"error: {len(failures)} of {planned} runs have no result:")
        for job, error in failures:
            say(f"  {job.label}: {error}\n    {job.command}")
    return int(bool(failures or runner.tracking_error))
