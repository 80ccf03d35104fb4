"""An experiment's YAML file describes a sweep, and the report that is drawn from its stored runs."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ood.core import ConfigError
from ood.core.errors import choices
from ood.core.scores import SUMMARIES
from ood.core.signals import uninterrupted
from ood.harness import output
from ood.harness.config.compose import Composer, build, build_plain
from ood.harness.config.overrides import Sweep, check_run_count, key_of, section_of
from ood.harness.config.schema import Config, Experiment
from ood.harness.execution.sweep import Runner
from ood.harness.experiments.protocol import plan_protocol, spec_of
from ood.harness.experiments.results import read_papers, results_folder, unless_stronger
from ood.harness.runs.jobs import Job, plan, refuse_idle_overrides, unless_unsuited
from ood.harness.runs.store import RunFolder, flatten
from ood.harness.tracking.entries import ReportEntry, profile_tags
from ood.reports import Report, Results
from ood.reports.rows import PARTIAL, Basis, Rows
from ood.reports.verdicts.items import find_items

_NO_CHANGE_OF_PROTOCOL = Config.model_fields.keys() - {"data", "model", "eval", "seed", "tuning"}


@dataclass
class PlannedExperiment:
    """A planned experiment holds its jobs, and draws its report once they have run."""

    name: str
    config: Config
    spec: Experiment
    report: Report
    jobs: list[Job]
    changes: list[str]
    """These overrides of the user depart from the experiment's protocol."""

    @classmethod
    def of(cls, composer: Composer, name: str, overrides: Sequence[str]) -> PlannedExperiment:
        """Plan the runs of a named experiment, with the user's overrides on top of its own."""
        changes = [text for text in overrides if section_of(text) not in _NO_CHANGE_OF_PROTOCOL]
        if swept := Sweep.of(text for text in overrides if text not in changes).swept:
            raise ConfigError(f"An experiment takes one value of {swept[0]}. Run it once for each.")
        config = composer.resolve([f"experiment={name}", *(text for text in overrides if text not in changes)]).config
        spec = build_plain(Experiment, config.experiment or {}, "experiment.")
        profile = config.profile.name
        if spec.profiles and profile not in spec.profiles:
            raise ConfigError(f"experiment={name} has no profile {profile}. {choices(profile, spec.profiles)}")
        if key := min({"model", "data"}.intersection(map(key_of, changes)), default=None):
            raise ConfigError(f"experiment={name} chooses its own {key}. Leave {key}= out, or sweep with -m.")
        edits = [text for text in overrides if section_of(text) == "experiment"]
        job_overrides = [text for text in overrides if text not in edits]
        if composer.sets_other_keys(name):
            job_overrides.insert(0, f"experiment={name}")
        if not spec.methods:
            changes = []  # a diagram is the same under any protocol
        ordered = _jobs(composer, spec, profile, job_overrides)
        refuse_idle_overrides(ordered, changes)
        for job in ordered:
            job.experiment = name
        return cls(name, config, spec, build(Report, spec.report, "experiment.report"), ordered, changes + edits)

    @classmethod
    def of_protocol(cls, composer: Composer, overrides: Sequence[str], matched: bool = False) -> PlannedExperiment:
        """Plan the runs of ``ood protocol``. Its report goes to ``out``, by default the folder ``protocol``."""
        spec, source = spec_of(composer, overrides)
        shared = [text for text in overrides if key_of(text) != "model"]
        jobs = _jobs(composer, spec, "", shared if composer.default_out else ["out=protocol", *shared], matched)
        if not jobs:
            raise ConfigError("No model that the glob matches can run on this data. Name another.")
        refuse_idle_overrides(jobs, shared)
        for job in jobs:
            job.source, job.experiment = source, "protocol"
        assert spec.protocol is not None
        known = {key for job in jobs if not job.facts["setting"] for key in job.config.model}
        if key := min((spec.protocol.fixed | spec.protocol.drawn).keys() - known, default=None):
            raise ConfigError(f"The protocol sets it, but no method has the key {key}. {choices(key, known)}")
        return cls("protocol", jobs[0].config, spec, build(Report, spec.report, "report"), jobs, [])

    @property
    def variant(self) -> str:
        """The variant names the report. A changed protocol never takes the place of the standard one."""
        return self.config.profile.name + ("-custom" if self.changes else "")

    def publish(self, finished: Sequence[Job], among_others: bool, runner: Runner) -> None:
        """Draw the report, copy it and its rows to their place, and log both. A report that fails changes nothing."""
        rows, done, used = self.rows(finished), set(finished), set()
        missing = [f"Missing run ({job.label}). Make it with: {job.command}" for job in self.jobs if job not in done]

        def arrays(run: str, name: str) -> dict[str, np.ndarray]:
            used.add((run, name))
            return rows.arrays(run, name)

        usual = self._destination(rows.basis, bool(missing), among_others)
        with TemporaryDirectory() as temporary:
            scratch = Path(temporary, self.variant)
            scratch.mkdir()
            self.report.draw(results_of(self.spec, replace(rows, arrays=arrays), missing), scratch)
            if self.jobs:
                rows.write(scratch, used)
            destination = unless_stronger(usual, rows.basis)
            with uninterrupted():
                output.put_report(scratch, destination)
            if self.config.out is None and not missing:
                shutil.rmtree(destination.with_name(f"{self.variant}-incomplete"), ignore_errors=True)
            # In MLflow, too, a report replaces only its like.
            name = self.variant + self._suffix(rows.basis, bool(missing))
            if destination != usual:
                name += "-smaller"
            runner.track(runner.tracker.log_report, self._entry(scratch.rename(scratch.with_name(name))))
            for table in sorted(scratch.with_name(name).glob("*.md")):
                if table.stem not in self.report.long_tables:
                    print(table.read_text(encoding="utf-8"))
        print(f"Report: {destination}")

    def _entry(self, report: Path) -> ReportEntry:
        """Return a drawn report as MLflow shows it: under the names of the papers' items in it, with their numbers."""
        items = find_items(read_papers(), lambda name: [report] if name == self.name else [], {})
        items = [item for item in items if item.files]
        title = "; ".join(item.name for item in items) or self.spec.title
        headline = {name: value for item in items for name, value in item.headline.items()}
        return ReportEntry(
            f"report/{report.name}", f"{title} ({report.name})", report, profile_tags(self.config.profile), headline
        )

    def rows(self, finished: Sequence[Job]) -> Rows:
        """Return a row for each planned run, and the scores of the finished ones."""
        folders = {job: RunFolder.of(job) for job in finished}
        records, missing = [folder.record() for folder in folders.values()], len(self.jobs) - len(finished)
        caveats = output.caveats(finished)
        if self.changes:
            caveats.append(f"Changed from the experiment's protocol: {' '.join(self.changes)}.")
        if missing:
            caveats.append(f"Incomplete: {missing} of {len(self.jobs)} runs are missing.")
        runs = [
            {"run": folders[job].key if job in folders else "", "method": job.method}
            | job.chosen
            | job.facts
            | flatten(job.resolved())
            for job in self.jobs
        ]
        scores = output.scores(finished)
        if self.spec.pooled_rows:
            scores = scores[scores["environment"].isin(SUMMARIES)]
        if self.spec.kept_scores:
            scores = scores[(scores["split"] + "/" + scores["metric"]).isin(self.spec.kept_scores)]
        basis = Basis(
            self.config.profile.reduced,
            bool(self.changes or missing),
            [kind for kind in PARTIAL if any(record["source_provenance"] == kind for record in records)],
            sorted({record["provenance"] for record in records}),
            len(finished),
            sum(record["rows"]["train"] for record in records),
        )
        versions: dict[str, list[str]] = {}
        for package, version in sorted({pair for record in records for pair in record["versions"].items()}):
            versions.setdefault(package, []).append(version)
        by_key = {folder.key: folder for folder in folders.values()}
        profile = self.config.profile.name
        return Rows(basis, profile, runs, scores, lambda run, name: by_key[run].arrays(name), caveats, versions)

    def _destination(self, basis: Basis, is_incomplete: bool, among_others: bool) -> Path:
        if self.config.out is not None:
            return self.config.out / self.name if among_others else self.config.out
        return (results_folder() / self.name / (self.variant + self._suffix(basis, is_incomplete))).resolve()

    @staticmethod
    def _suffix(basis: Basis, is_incomplete: bool) -> str:
        """Return a suffix by which a report with missing runs, or on part of the data, leaves the whole one alone."""
        return "-incomplete" if is_incomplete else "".join(f"-{kind}" for kind in basis.sources)


def read_spec(composer: Composer, name: str, profile: str) -> Experiment:
    """Return an experiment's YAML file in a profile, without planning its runs."""
    config = composer.resolve([f"experiment={name}", f"profile={profile}", "data_dir=null"]).config
    return build_plain(Experiment, config.experiment or {}, "experiment.")


def results_of(spec: Experiment, rows: Rows, missing: Sequence[str] = ()) -> Results:
    """Return what a report or a claim reads. ``missing`` has a note for each missing run."""
    import pandas as pd

    runs = pd.DataFrame({key: tuple(v) if isinstance(v, list) else v for key, v in run.items()} for run in rows.runs)
    comparable = not set(rows.basis.provenance) & set(PARTIAL)
    results = Results(spec.title, runs, rows.scores, [*rows.caveats, *spec.notes, *missing], comparable, rows.arrays)
    return results.selected(spec.select.keys, spec.select.metric) if spec.select else results


def _jobs(
    composer: Composer, spec: Experiment, profile: str, overrides: Sequence[str], matched: bool = False
) -> list[Job]:
    """Return the jobs of all methods, in an order in which neighbours share their data."""
    common, jobs = [*spec.sweep, *spec.profiles.get(profile, [])], list[tuple[int, Job]]()
    shares = _share_out(composer, common, spec.methods, overrides)
    texts_of = {method: [*common, *spec.methods[method], *extra] for method, extra in shares.items()}
    check_run_count(sum(len(Sweep.of(texts)) for texts in texts_of.values()), "This experiment")
    for method, texts in texts_of.items():
        sweep = Sweep.of(texts)
        if spec.protocol:
            planned = []
            with unless_unsuited(matched):
                planned = list(plan_protocol(composer, spec.protocol, texts, len(spec.methods)))
        else:
            planned = [
                replace(plan(composer, point, composer.resolve(point, number=number)), label=sweep.label(point))
                for number, point in enumerate(sweep.points(), len(jobs))
            ]
        for position, job in enumerate(planned):
            job.method = f"{method} †" if job.model.reads_context else method
            job.label = f"{method}: {job.label}" if job.label else method
            jobs.append((position, job))
    return [job for _, job in sorted(jobs, key=lambda pair: pair[0])]


def _share_out(
    composer: Composer, common: Sequence[str], methods: Mapping[str, Sequence[str]], overrides: Sequence[str]
) -> dict[str, list[str]]:
    """Return the user's overrides for each method.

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
