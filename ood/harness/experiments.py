"""An experiment: the sweep that its YAML file describes, and the report drawn from the stored runs."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ood.core import ConfigError
from ood.core.errors import choices
from ood.core.signals import uninterrupted
from ood.harness import output
from ood.harness.compose import Composer, build, build_plain
from ood.harness.jobs import Job, plan, refuse_idle_overrides
from ood.harness.overrides import Sweep, key_of
from ood.harness.schema import Config, Experiment
from ood.harness.store import RunFolder
from ood.harness.sweep import Runner
from ood.harness.tracking import flatten
from ood.reports import Report, Results

_PARTIAL = ("subset", "stand-in")


@dataclass
class PlannedExperiment:
    name: str
    config: Config
    spec: Experiment
    report: Report
    jobs: list[Job]
    changes: list[str]
    """The user's overrides that depart from the experiment's protocol."""

    @classmethod
    def of(cls, composer: Composer, name: str, overrides: Sequence[str]) -> PlannedExperiment:
        changes = [text for text in overrides if key_of(text).partition(".")[0] in ("data", "model", "eval", "seed")]
        if swept := Sweep.of(text for text in overrides if text not in changes).swept:
            raise ConfigError(f"An experiment takes one value of {swept[0]}. Run it once for each.")
        config = composer.resolve([f"experiment={name}", *(t for t in overrides if t not in changes)]).config
        spec = build_plain(Experiment, config.experiment or {}, "experiment.")
        profile = config.profile.name
        if spec.profiles and profile not in spec.profiles:
            raise ConfigError(f"experiment={name} has no profile {profile}. {choices(profile, spec.profiles)}")
        for key in {"model", "data"}.intersection(map(key_of, changes)):
            raise ConfigError(f"experiment={name} chooses its own {key}. Leave {key}= out, or sweep with -m.")
        own = [text for text in overrides if not key_of(text).startswith("experiment.")]
        if not spec.methods:
            changes = []  # a diagram is the same under any protocol
        common = [*spec.sweep, *spec.profiles.get(profile, [])]
        jobs: list[tuple[int, Job]] = []
        for method, extra in _share_out(composer, common, spec.methods, own).items():
            sweep = Sweep.of([*common, *spec.methods[method], *extra])
            for position, point in enumerate(sweep.points()):
                job = plan(composer, point)
                job.method = method + " †" * job.model.reads_context
                job.label = f"{method}: {sweep.label(point)}" if sweep.swept else method
                jobs.append((position, job))
        ordered = [job for _, job in sorted(jobs, key=lambda pair: pair[0])]  # neighbours then share their data
        refuse_idle_overrides(ordered, changes)
        edits = [text for text in overrides if text not in own]
        return cls(name, config, spec, build(Report, spec.report, "experiment.report"), ordered, changes + edits)

    @property
    def variant(self) -> str:
        """Names the report. A changed protocol never takes the place of the standard one."""
        return self.config.profile.name + ("-custom" if self.changes else "")

    def publish(self, finished: Sequence[Job], destination: Path, runner: Runner) -> None:
        """Draw the report, copy it to ``destination`` and log it. A report that fails changes nothing."""
        with TemporaryDirectory() as temporary:
            scratch = Path(temporary, self.variant)
            scratch.mkdir()
            self.report.draw(self.results(finished), scratch)
            with uninterrupted():
                output.copy_files(scratch, destination)
            if self.config.out is None and len(finished) == len(self.jobs):
                shutil.rmtree(destination.with_name(f"{self.variant}-incomplete"), ignore_errors=True)
            runner.track(runner.tracker.log_report, scratch, self.config.profile)
            for table in sorted(scratch.glob("*.md")):
                print(table.read_text(encoding="utf-8"))
        print(f"Report: {destination}")

    def results(self, finished: Sequence[Job]) -> Results:
        import pandas as pd

        done = set(finished)
        missing = [job for job in self.jobs if job not in done]
        notes = output.caveats(finished)
        if self.changes:
            notes.append(f"Changed from the experiment's protocol: {' '.join(self.changes)}.")
        notes += [f"Incomplete: {len(missing)} of {len(self.jobs)} runs are missing."] * bool(missing)
        notes += self.spec.notes + [f"Missing run ({job.label}). Make it with: {job.command}" for job in missing]
        runs = pd.DataFrame(
            {
                "run": RunFolder.of(job).key if job in done else "",
                "method": job.method,
                **job.chosen,
                **{key: tuple(v) if isinstance(v, list) else v for key, v in flatten(job.resolved()).items()},
            }
            for job in self.jobs
        )
        folders = {folder.key: folder for folder in map(RunFolder.of, finished)}
        comparable = not any(folder.record()["provenance"] in _PARTIAL for folder in folders.values())
        results = Results(
            self.spec.title,
            runs,
            output.scores(finished),
            notes,
            comparable,
            lambda run, name: folders[run].arrays(name),
        )
        return results.selected(self.spec.select.keys, self.spec.select.metric) if self.spec.select else results

    def partial_sources(self, finished: Sequence[Job]) -> list[str]:
        """The ways in which the raw data of these runs falls short of the official data."""
        sources = {RunFolder.of(job).record()["source_provenance"] for job in finished}
        return [kind for kind in _PARTIAL if kind in sources]

    def destination(self, finished: Sequence[Job], among_others: bool) -> Path:
        """Where the report goes. One with holes, or on part of the data, leaves the whole one in place."""
        if self.config.out is not None:
            return self.config.out / self.name if among_others else self.config.out
        suffix = "".join(f"-{kind}" for kind in self.partial_sources(finished))
        if len(finished) < len(self.jobs):
            suffix = "-incomplete"
        return Path("results", self.name, self.variant + suffix).resolve()


def _share_out(
    composer: Composer, common: Sequence[str], methods: Mapping[str, Sequence[str]], overrides: Sequence[str]
) -> dict[str, list[str]]:
    """The user's overrides for each method.

    A model key goes to the methods that have it. If none has, it goes to all, and is refused as unknown.
    """
    general = [text for text in overrides if not key_of(text).startswith("model.")]
    shares = {method: list(general) for method in methods}
    for text in (text for text in overrides if text not in general):
        name = key_of(text).split(".")[1]
        owners = [
            method
            for method, defining in methods.items()
            if name in composer.resolve(Sweep.of([*common, *defining, *general]).points()[0]).config.model
        ]
        for method in owners or methods:
            shares[method].append(text)
    return shares
