"""A worker takes a group of jobs together: those that share a fit, and fits that can be trained as one stack."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass

from ood.core.progress import counted, say
from ood.harness.runs.jobs import Job


@dataclass
class PlannedFit:
    """A planned fit stands for one run folder."""

    job: Job
    """This is any job with the fit's model, data and seed."""
    pending: list[Job]
    """These of its jobs, one per evaluator, are not finished. A fit with none only keeps its stack whole."""


Group = list[PlannedFit]


def pending_jobs(group: Group) -> list[Job]:
    """Return the jobs of a group that are still to be run, in the order in which a worker runs them."""
    return [job for fit in group for job in fit.pending]


def form_groups(jobs: Sequence[Job], finished: Container[Job]) -> list[Group]:
    """Return the groups that have work left.

    They are formed from all the jobs, finished or not. Rounding depends on a stack's members, so a sweep that is
    resumed has to train the stacks that it would have trained without the break.
    """
    fits: dict[str, PlannedFit] = {}
    for job in jobs:
        fit = fits.setdefault(job.run_id, PlannedFit(job, []))
        if job not in finished:
            fit.pending.append(job)
    alike: dict[Hashable, Group] = {}
    for run_id, fit in fits.items():
        config, stack_key = fit.job.config, fit.job.model.stack_key()
        kind = (stack_key, fit.job.dataset.target(), config.profile.name, config.device, config.stack)
        alike.setdefault(run_id if stack_key is None else kind, []).append(fit)
    groups = []
    for members in alike.values():
        size, count = len(members), math.ceil(len(members) / members[0].job.config.stack)
        groups += [members[index * size // count : (index + 1) * size // count] for index in range(count)]
    return [group for group in groups if pending_jobs(group)]


def single_jobs(jobs: Sequence[Job], finished: Container[Job]) -> list[Group]:
    """Return a group for each job that is not finished, since Hydra's callbacks expect to hear of every run."""
    pending = [job for job in jobs if job not in finished]
    _explain_alike(pending, lambda job: "Hydra's callbacks need a job for each run" if job.model.stack_key() else None)
    return [[PlannedFit(job, [job])] for job in pending]


def explain_lone_fits(groups: Sequence[Group]) -> None:
    """Say why several networks of one kind will not train as a stack."""
    _explain_alike([group[0].job for group in groups], lambda job: job.model.why_alone())


def _explain_alike(jobs: Sequence[Job], why_alone: Callable[[Job], str | None]) -> None:
    alike: dict[tuple[str, str], list[Job]] = {}
    for job in jobs:
        if job.config.stack > 1 and (reason := why_alone(job)):
            alike.setdefault((job.chosen["model"], reason), []).append(job)
    for (_, reason), lone_jobs in alike.items():
        if len(lone_jobs) > 1:
            say_alone(lone_jobs, reason)


def say_alone(jobs: Sequence[Job], reason: str) -> None:
    """Say that these jobs of one model are not stacked, and why."""
    if jobs:
        say(f"Not stacked: {counted(len(jobs), 'run')} of {jobs[0].chosen['model']}, since {reason}.")
