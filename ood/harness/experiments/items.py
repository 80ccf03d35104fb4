"""This module gives the papers' numbered items as they stand in ``results/``."""

from __future__ import annotations

from ood.harness.experiments import claims
from ood.harness.experiments.results import results_folder, standing
from ood.reports.verdicts.items import NumberedItem, find_items
from ood.reports.verdicts.page import read_page


def numbered_items() -> list[NumberedItem]:
    """Return every figure and table of both papers in their order. It only reads files, and needs no data or store."""
    page = results_folder() / "claims.md"
    verdicts = read_page(page.read_text(encoding="utf-8")) if page.is_file() else {}
    return find_items(claims.read_papers(), standing, verdicts)
