"""How a column is written: its decimal mark, or the order and the century of its dates."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Convention:
    """What the training files settled for one column. A saved model keeps it."""

    styles: tuple[str, ...] = ()
    """The decimal marks, or the orders of day and month. There are two if the files differed."""
    years: tuple[int, ...] = ()
    """The first and the last year of its dates."""

    def including(self, styles: set[str], years: tuple[int, ...] = ()) -> Convention:
        years += self.years
        return Convention(tuple(sorted({*self.styles, *styles})), (min(years), max(years)) if years else ())

    def possible(self, in_column: set[str], in_file: set[str]) -> set[str]:
        """The styles that a new file's column may have, given those that it and its file show. One is an answer."""
        if len(self.styles) != 1:
            return in_column or in_file or set(self.styles)
        return {*self.styles, *(in_column or in_file)} if in_column or len(in_file) == 1 else set(self.styles)

    def last_year(self) -> int:
        """The latest year that two digits can mean: this one, unless a date of training would then read otherwise."""
        today = date.today().year
        return max(min(today, self.years[0] + 99), self.years[1]) if self.years else today
