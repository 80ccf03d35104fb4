"""This module records what the training sites showed of a feature, and finds the new rows that lie outside it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ood.tables.privacy import FEWEST_PERSONS

_FEWEST_ROWS, _SAMPLE = 10, 20_000


@dataclass(frozen=True)
class Support:
    """A saved model keeps these summaries of a feature. None of them is one person's value."""

    most_gaps: float
    """The largest share of a site's rows in which the feature was missing."""
    ends: tuple[float, ...] = ()
    """A lower and an upper bound of the numbers or dates."""
    medians: tuple[float, ...] = ()
    """The least and the largest of the sites' medians, rounded."""
    spreads: tuple[float, ...] = ()
    """The standard deviation over all rows, and the least within a site."""

    @classmethod
    def of(cls, column: np.ndarray, site: np.ndarray, person: np.ndarray | None = None) -> Support:
        """Return the support of a training column. In a long table, all but the ends come from a sample."""
        import pandas as pd

        step = 1 + len(column) // _SAMPLE
        rows = np.random.default_rng(0).integers(len(column), size=len(column) // step) if step > 1 else slice(None)
        sample, sample_site = column[rows], site[rows]
        sizes = np.bincount(sample_site)
        large_sites = np.flatnonzero(sizes >= min(_FEWEST_ROWS, sizes.max()))
        gap_shares = np.bincount(sample_site, _gaps(sample))[large_sites] / sizes[large_sites]
        most_gaps = float(gap_shares.max() or _gaps(column).mean())
        if column.dtype == object or _gaps(sample).all():
            return cls(most_gaps)
        highest, lowest = _extremes(column, person), -_extremes(-column, person)
        if len(highest) < FEWEST_PERSONS:
            return cls(most_gaps)
        by_site, spread = pd.Series(sample).groupby(sample_site), float(np.nanstd(sample))
        medians = np.append(by_site.median().loc[large_sites].dropna(), np.nanmedian(sample))
        if spread:  # a median is one person's value
            medians = np.round(medians / (spread / 4)) * (spread / 4)
        least_spread = np.append(by_site.std().loc[large_sites].dropna(), spread).min()
        # None of five numbers lies more than two standard deviations from their mean (Samuelson's inequality).
        ends = float(lowest.mean() - 2 * lowest.std(ddof=1)), float(highest.mean() + 2 * highest.std(ddof=1))
        return cls(most_gaps, ends, (float(medians.min()), float(medians.max())), (spread, float(least_spread)))

    def outside(self, column: np.ndarray, site: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Return a mask of the rows that lie outside, and clauses that say how. ``site`` counts from 0."""
        import pandas as pd

        gaps, sizes = _gaps(column), np.bincount(site)
        gap_shares = np.bincount(site, gaps) / sizes
        has_many_gaps = (sizes >= 5) & (gap_shares > min(self.most_gaps + 0.3, (1 + self.most_gaps) / 2))
        if self.most_gaps:
            ways = {
                f"is missing, as it was in at most {self.most_gaps:.0%} of a training site's": gaps
                & has_many_gaps[site]
            }
        else:
            ways = {"is missing, as it was in no training row": gaps}
        if self.ends:
            (low, high), (spread, least_spread) = self.ends, self.spreads
            ways["lies well outside the range of training"] = np.abs(column - (low + high) / 2) > 0.6 * (high - low)
            sites = pd.Series(column).groupby(site).agg(["median", "std", "count"])
            is_shifted = (sites["median"] < self.medians[0] - spread) | (sites["median"] > self.medians[1] + spread)
            is_odd = (is_shifted | (sites["std"] < least_spread / 10)) & (sites["count"] >= _FEWEST_ROWS)
            ways["has a level or a spread unlike any training site's, as in another unit"] = (
                is_odd.to_numpy()[site] & ~gaps
            )
        clauses = [f"in {rows.sum():,} of {len(rows):,} rows it {how}" for how, rows in ways.items() if rows.any()]
        return np.any(list(ways.values()), axis=0), clauses


def _gaps(column: np.ndarray) -> np.ndarray:
    return np.asarray(column == "" if column.dtype == object else np.isnan(column))


def _extremes(column: np.ndarray, person: np.ndarray | None) -> np.ndarray:
    """Return the largest value of each of the five persons who have the largest."""
    import pandas as pd

    largest = pd.Series(column) if person is None else pd.Series(column).groupby(person).max()
    return np.asarray(largest.dropna().nlargest(FEWEST_PERSONS))
