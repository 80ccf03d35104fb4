"""Which jobs a worker takes together: those that share a fit, and fits that can be trained as one stack."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass

from ood.core.progress import say
from ood.harness.runs.jobs import Job


@dataclass
class Fit:
    """One run folder."""

    job: Job
    """Any job with this model, data and seed."""
    pending: list[Job]
    """Its jobs, one per evaluator, that are not finished. With none it is only there to keep its stack whole."""


Group = list[Fit]


def form_groups(jobs: Sequence[Job], finished: Container[Job]) -> list[Group]:
    """The groups that have work left.

    They are formed from all the jobs, finished or not. Rounding depends on a stack's members, so a sweep that is
    resumed has to train the stacks that it would have trained without the break.
    """
    fits: dict[str, Fit] = {}
    for job in jobs:
        fits.setdefault(job.run_id, Fit(job, [])).pending.extend([job] * (job not in finished))
    alike: dict[Hashable, Group] = {}
    for run_id, fit in fits.items():
        config, key = fit.job.config, fit.job.model.stack_key()
        name = (
            run_id if key is None else (key, fit.job.dataset.target(), config.profile.name, config.device, config.stack)
        )
        alike.setdefault(name, []).append(fit)
    groups = []
    for members in alike.values():
        size, count = len(members), -(-len(members) // members[0].job.config.stack)
        groups += [members[index * size // count : (index + 1) * size // count] for index in range(count)]
    return [group for group in groups if any(fit.pending for fit in group)]


def explain_lone_fits(groups: Sequence[Group]) -> None:
    """Say why several networks of one kind will not train as a stack."""
    alike: dict[tuple[str, str], list[Job]] = {}
    for job in (group[0].job for group in groups if group[0].job.config.stack > 1):
        if reason := job.model.why_alone():
            alike.setdefault((job.chosen["model"], reason), []).append(job)
    for (_, reason), jobs in alike.items():
        if len(jobs) > 1:
            say_alone(jobs, reason)


def say_alone(jobs: Sequence[Job], reason: str) -> None:
    if jobs:
        count = f"{len(jobs):,} run{'s' * (len(jobs) > 1)}"
        say(f"Not stacked: {count} of {jobs[0].chosen['model']}, since {reason}.")
