"""This module decides which reports stand in ``results/``, and which may replace them."""

from __future__ import annotations

import re
from pathlib import Path

import yaml

from ood.core.progress import say
from ood.harness.config.compose import CONF, build_plain
from ood.reports.rows import Basis, basis_of, has_rows
from ood.reports.verdicts.claims import Paper

_SCRATCH = re.compile(r"-(custom|incomplete|smaller)\b")
"""These suffixes mark a user's trial. Such a report is always replaced, and is never evidence."""


def read_papers() -> list[Paper]:
    """Return the papers whose items and claims are in ``conf/claims/``."""
    files = sorted((CONF / "claims").glob("*.yaml"))
    return [build_plain(Paper, yaml.safe_load(file.read_text(encoding="utf-8")), f"{file.name}: ") for file in files]


def results_folder() -> Path:
    """Return ``results/`` in the working folder."""
    return Path("results").resolve()


def standing(name: str) -> list[Path]:
    """Return the standard reports of an experiment, with the most evidence first."""
    reports = [path for path in sorted((results_folder() / name).glob("*")) if _is_standard(path)]
    return sorted(reports, key=lambda report: rank(basis_of(report)), reverse=True)


def rank(basis: Basis) -> tuple[int, ...]:
    """Return a key that ranks evidence: the standard protocol first, then whole data, the paper's size, more runs."""
    return not basis.changed, -len(basis.sources), not basis.reduced, basis.runs


def unless_stronger(destination: Path, basis: Basis) -> Path:
    """Return ``destination``, or a folder beside it if a report with more evidence stands there."""
    destination = destination.resolve()
    if destination.parent.parent != results_folder() or not _is_standard(destination):
        return destination
    if not (lack := basis.lack(basis_of(destination))):
        return destination
    say(f"warning: this report does not replace {destination}, since {lack}. To replace it, delete that folder.")
    return destination.with_name(f"{destination.name}-smaller")


def _is_standard(report: Path) -> bool:
    if _SCRATCH.search(report.name) or not report.is_dir():
        return False
    if has_rows(report):
        return not basis_of(report).changed
    return bool(re.fullmatch(r"(paper|quick|full)(-subset)?(-stand-in)?", report.name)) and any(report.iterdir())
