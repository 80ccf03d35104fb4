"""This script serves the targets of papers.mk: it lists the papers' items, makes one, or compiles the report."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ood.core import OodError
from ood.core.errors import choices
from ood.harness.experiments.claims import read_papers
from ood.harness.experiments.items import numbered_items
from ood.harness.experiments.results import results_folder, standing
from ood.reports.rows import basis_of
from ood.reports.verdicts.document import write_document
from ood.reports.verdicts.items import Exhibit, NumberedItem, join_tables

RUN = Path(__file__).parents[1] / "run.py"


def list_items() -> None:
    """Print each item's target, what it needs, how long it takes and what results/ has of it."""
    paper = None
    for item in numbered_items():
        if item.paper is not paper:
            paper = item.paper
            print(f"{paper.title}\n{paper.authors}\n")
        print(f"  make {item.target:<21} {item.name}")
        for label, text in (("data", item.data), ("one core", item.time), ("in results/", _state(item))):
            print(f"      {label + ':':<22} {text}")
        print()
    print("Add PROFILE=quick for a reduced size, or REDRAW=1 to draw from the rows in results/ without training.")


def _state(item: NumberedItem) -> str:
    states = {exhibit.experiment: _size(exhibit) for exhibit in item.exhibits}
    if len(set(states.values())) == 1:
        return states[item.experiments[0]]
    return "; ".join(f"{experiment}: {state}" for experiment, state in states.items())


def _size(exhibit: Exhibit) -> str:
    if exhibit.path is None:
        return "not run"
    basis = basis_of(exhibit.path.parent)
    return " on a ".join(["a reduced size" if basis.reduced else "the paper's size", *basis.sources])


def make_item(target: str, profile: str, redraw: bool, overrides: Sequence[str]) -> int:
    """Run or redraw an item's experiments, and return the worst exit status. One that fails stops no other."""
    items = {item.target: item for item in numbered_items()}
    if (item := items.get(target.lower())) is None:
        raise OodError(f"The papers have no item {target}. {choices(target.lower(), items)} make items lists them.")
    if redraw and not item.files:
        raise OodError(f"{item.name} has not been run, so it has no rows to draw from. Leave out REDRAW=1.")
    statuses = []
    for experiment in item.experiments:
        if redraw and not standing(experiment):
            print(f"{experiment} has not been run, so it has no rows to draw from.")
            continue
        words = ["redraw", f"experiment={experiment}"] if redraw else [f"experiment={experiment}", f"profile={profile}"]
        statuses.append(abs(subprocess.run([sys.executable, RUN, *words, *overrides], check=False).returncode))
    join_tables([item.paper], standing)
    if not any(statuses) and not overrides:  # an override may send the report elsewhere, and the run has said where
        _print_files(item, profile)
    return max(statuses)


def _print_files(item: NumberedItem, profile: str) -> None:
    (spec,) = (spec for spec in item.paper.items if spec.name == item.name)
    print(item.name)
    for name in spec.shows:
        exhibit = Exhibit.find(name, lambda name: [path for path in standing(name) if path.name.startswith(profile)])
        for file in exhibit.files:
            print(f"  {os.path.relpath(file)}")


def write_report() -> None:
    """Compile ``results/report.pdf`` from the files that are there."""
    join_tables(read_papers(), standing)
    path = results_folder() / "report.pdf"
    for overflow in write_document(numbered_items(), path):
        print(f"warning: {overflow}", file=sys.stderr)
    print(f"Report: {path}")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", help="items, report, or an item such as environment-figure3")
    parser.add_argument("--profile", default="paper")
    parser.add_argument("--redraw", action="store_true", help="draw the item from the rows in results/")
    options, overrides = parser.parse_known_args(arguments)
    try:
        if options.what == "items":
            list_items()
        elif options.what == "report":
            write_report()
        else:
            return make_item(options.what, options.profile, options.redraw, overrides)
    except OodError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
