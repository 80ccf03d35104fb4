"""This module describes a paper as its file in ``conf/claims/`` does: its numbered items, margins and claims."""

from __future__ import annotations

from collections import Counter
from typing import Self

from pydantic import Field, model_validator

from ood.core import Component
from ood.reports.verdicts.comparisons import Claim, Margin, Value


class Headline(Component):
    """Each row of a stored table that meets ``where`` gives a headline number: its ``mean``."""

    table: str
    """This has the form EXPERIMENT/FILE, without the suffix."""
    name: str
    """Each ``{COLUMN}`` in the name stands for the row's value."""
    where: dict[str, Value | list[Value]] = Field(default_factory=dict)


class Item(Component):
    """An item is a numbered figure, table or theorem of a paper."""

    name: str
    """This is the number, a colon and a short title."""
    shows: tuple[str, ...] = Field(min_length=1)
    """These files show it in the paper's form. Each has the form EXPERIMENT/FILE, without the suffix."""
    side_by_side: bool = False
    """The files of ``shows`` are the left and the right of one figure, each of a column's width."""
    checks: tuple[str, ...] = ()
    """These files show our controls and other readings."""
    joins: dict[str, str] = Field(default_factory=dict)
    """The item is a table that sets these experiments' tables side by side, each under its heading."""
    data: str = "none; it is a drawing"
    time: str = "seconds"
    """This is the time on one core at the paper's size, without the checks that are other experiments."""
    headline: tuple[Headline, ...] = ()

    @property
    def number(self) -> str:
        return self.name.partition(":")[0]

    @property
    def experiments(self) -> list[str]:
        """Return the experiments that make the item."""
        return list(dict.fromkeys([*(file.partition("/")[0] for file in self.shows), *self.joins.values()]))

    @property
    def experiment(self) -> str:
        return self.experiments[0]


class Paper(Component):
    """This is a file in ``conf/claims/``."""

    key: str = "paper"
    """The make targets of its items begin with this word."""
    title: str
    authors: str = ""
    items: list[Item] = Field(default_factory=list)
    margins: dict[str, Margin] = Field(default_factory=dict)
    claims: list[Claim]

    def make_target(self, item: Item) -> str:
        """Return the item's make target, such as ``environment-figure3``."""
        return f"{self.key}-{item.number.replace(' ', '').lower()}"

    @model_validator(mode="after")
    def _check_claims_and_share_margins(self) -> Self:
        if repeated := [name for name, count in Counter(claim.id for claim in self.claims).items() if count > 1]:
            raise ValueError(f"Two claims have the id {repeated[0]}. Give each its own.")
        for claim in self.claims:
            if claim.item and claim.item not in {item.number for item in self.items}:
                raise ValueError(f"The claim {claim.id} belongs to {claim.item}, which is not among the items.")
            claim.margins = self.margins | claim.margins
        return self
