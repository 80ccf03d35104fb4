"""A convention says how a column was written in the training files, so that later files are read alike."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

_HUNDREDS = re.compile(r"\D*[1-9]\d\d\D*")


@dataclass(frozen=True)
class Convention:
    """A saved model keeps one of these for each column that needs it."""

    styles: tuple[str, ...] = ()
    """The decimal mark, or the order of day and month. There are two if the files differed."""
    years: tuple[int, ...] = ()
    """The first and the last year of the column's dates."""
    has_thousands: bool = False
    """Whether a number reached 1,000."""
    value_labels: dict[str, str] = field(default_factory=dict)
    """The labels of its codes, with which a file of bare codes is read."""
    holds_codes: bool = False
    """Whether it held numbers without labels. The labels of a later file are then ignored."""

    def last_year(self) -> int:
        """Return the latest year that two digits can mean: this one, unless that would move a date of training."""
        today = date.today().year
        return max(min(today, self.years[0] + 99), self.years[1]) if self.years else today

    def unshown_marks(self, doubtful: Sequence[str], texts: Sequence[str], likely_mark: str) -> set[str]:
        """Return the decimal marks that a column may have if no number in its file shows one.

        ``doubtful`` has those of its ``texts``, such as 1.496, whose value depends on the mark.
        """
        has_commas = any("," in text for text in doubtful)
        if len(self.styles) == 1:
            (mark,) = self.styles
            gives_thousands = has_commas == (mark == "point")
            is_plausible = mark == likely_mark or gives_thousands == self.has_thousands
            return {mark} if is_plausible or not doubtful else set()
        # Whole hundreds beside 1.496 are how a spreadsheet writes thousands, whatever separates the cells.
        if doubtful and likely_mark == "point" and not has_commas and not any(map(_HUNDREDS.fullmatch, texts)):
            return {"point"}
        return set(self.styles)
