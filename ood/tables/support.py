"""What the training sites showed of a feature, and how a new site lies outside that."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Support:
    most_gaps: float
    """The largest share of a site's rows in which it was missing."""
    ends: tuple[float, ...] = ()
    """For numbers and dates: the least and the largest value."""
    medians: tuple[float, ...] = ()
    """The least and the largest of the sites' medians."""
    spreads: tuple[float, ...] = ()
    """The standard deviation over all rows, and the least within a site."""

    @classmethod
    def of(cls, column: np.ndarray, site: np.ndarray) -> Support:
        """Of many rows, only the ends are from all."""
        import pandas as pd

        step = 1 + len(column) // 20_000
        rows = np.random.default_rng(0).integers(len(column), size=len(column) // step) if step > 1 else slice(None)
        sample, sizes = column[rows], np.bincount(own := site[rows])
        large = np.flatnonzero(sizes >= min(_FEWEST_ROWS, sizes.max()))
        gaps = float((np.bincount(own, _gaps(sample))[large] / sizes[large]).max())
        gaps = gaps or float(_gaps(column).mean())
        if column.dtype == object:
            return cls(gaps)
        by_site = pd.Series(sample).groupby(own)
        medians, spreads = (
            np.append(each.loc[large].dropna(), usual)
            for each, usual in ((by_site.median(), np.nanmedian(sample)), (by_site.std(), np.nanstd(sample)))
        )
        ends = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
        return cls(gaps, ends, (float(medians.min()), float(medians.max())), (float(spreads[-1]), float(spreads.min())))

    def outside(self, column: np.ndarray, site: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Which rows lie outside, and how, in clauses. ``site`` numbers the rows' sites from 0."""
        import pandas as pd

        gaps, sizes = _gaps(column), np.bincount(site)
        shares = np.bincount(site, gaps) / sizes
        is_blank = (self.most_gaps == 0) | (
            (sizes >= 5) & (shares > min(self.most_gaps + 0.3, (1 + self.most_gaps) / 2))
        )
        usual = f"at most {self.most_gaps:.0%} of a training site's" if self.most_gaps else "no training row"
        found = {f"is missing, as it was in {usual}": gaps & is_blank[site]}
        if self.ends:
            (low, high), (spread, least) = self.ends, self.spreads
            found["lies well outside the range of training"] = np.abs(column - (low + high) / 2) > 0.6 * (high - low)
            own = pd.Series(column).groupby(site).agg(["median", "std", "count"])
            is_odd = (own["median"] < self.medians[0] - spread) | (own["median"] > self.medians[1] + spread)
            is_odd = (is_odd | (own["std"] < least / 10)) & (own["count"] >= _FEWEST_ROWS)
            found["has a level or a spread unlike any training site's, as in another unit"] = (
                is_odd.to_numpy()[site] & ~gaps
            )
        clauses = [f"in {rows.sum():,} of {len(rows):,} rows it {how}" for how, rows in found.items() if rows.any()]
        return np.any(list(found.values()), axis=0), clauses


def _gaps(column: np.ndarray) -> np.ndarray:
    return np.asarray(column == "" if column.dtype == object else np.isnan(column))
