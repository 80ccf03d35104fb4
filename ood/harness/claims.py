"""``ood claims``: the papers' claims against the runs in the store. It trains nothing and needs no data."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import yaml

from ood.core import ConfigError
from ood.core.files import atomic_file
from ood.harness.compose import CONF, Composer, build_plain
from ood.harness.experiments import PlannedExperiment
from ood.harness.overrides import key_of
from ood.harness.store import RunFolder
from ood.reports.claims import Paper
from ood.reports.claims_page import Evidence, claims_page


def read_papers() -> list[Paper]:
    files = sorted((CONF / "claims").glob("*.yaml"))
    return [build_plain(Paper, yaml.safe_load(file.read_text(encoding="utf-8")), f"{file.name}: ") for file in files]


def write_claims(composer: Composer, overrides: Sequence[str]) -> Path:
    """Write ``claims.md`` to ``out`` or to ``results/``."""
    for text in overrides:
        if key_of(text) not in ("store", "out", "data_dir"):
            raise ConfigError(f"{text} would have no effect: claims are judged on the standard protocol. Leave it out.")
    papers = read_papers()
    names = dict.fromkeys(claim.experiment for paper in papers for claim in paper.claims)
    page = claims_page(papers, {name: _evidence(composer, name, overrides) for name in names})
    path = (composer.resolve(overrides).config.out or Path("results").resolve()) / "claims.md"
    with atomic_file(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return path


def _evidence(composer: Composer, name: str, overrides: Sequence[str]) -> Evidence:
    shortfall, command = "", f"make {name}"
    for profile in ("paper", "quick"):
        for seeds in (["seed=0"], []):  # one seed first, since planning a whole sweep can take a minute
            own = [*overrides, *seeds, f"profile={profile}", "report_only=true"]
            experiment = PlannedExperiment.of(composer, name, own)
            if not all(RunFolder.of(job).is_finished(job) for job in experiment.jobs):
                break
        else:
            partial = bool(experiment.partial_sources(experiment.jobs))
            return Evidence(experiment.results(experiment.jobs), profile == "quick", partial, shortfall, command)
        needs = f" They need {experiment.spec.needs}." * bool(experiment.spec.needs)
        shortfall = shortfall or f"The store lacks runs at the paper's size.{needs}"
    return Evidence(None, False, False, shortfall, command)
