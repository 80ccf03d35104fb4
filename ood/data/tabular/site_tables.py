"""The benchmark's public tables, as files with the features and the columns ``_target``, ``_site`` and ``_fold``."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from pydantic import Field

from ood.core import Component, DataError
from ood.core.files import atomic_file
from ood.core.seeds import stream
from ood.data.download import Locations, Remote
from ood.tables.cells import Cells
from ood.tables.options import Format

MOST_ROWS = 3000
_HOST = "https://vincentarelbundock.github.io/Rdatasets/csv"


class SiteTable(Component):
    """An entry of ``site_tables.yaml``."""

    target_column: str = Field(alias="target")
    positive: str | None = None
    site: str
    features: list[str]
    reference: float | None = None

    def obtain(self, name: str, locations: Locations) -> tuple[Path, bool]:
        """Return the file, and whether it is the copy in ``site_tables/`` that ``reference`` was measured on.

        Any other is made from the published table, with a sample of rows and folds of its own.
        """
        if path := locations.find(f"site_tables/{name}.csv.gz"):
            return path, True
        if not (path := locations.cache / "site_tables" / f"{name}.csv").is_file():
            source = name.replace("-", "/", 1) + ".csv"
            (published,) = locations.obtain(name, [Remote(f"rdatasets/{source}", f"{_HOST}/{source}", None, 10**6)])
            self._make(published, path)
        return path, False

    def _make(self, published: Path, path: Path) -> None:
        import pandas as pd

        cells = Cells([published], [self.target_column, self.site], Format())
        labels, sites = (cells.labels(cells.key(name)) for name in (self.target_column, self.site))
        if self.positive is not None and self.positive.casefold() not in labels:
            raise DataError(f"{published} has no {self.target_column} of {self.positive}. Download it again.")
        table = pd.DataFrame({name: cells.text(cells.key(name)) for name in self.features}).replace("NA", "")
        target = labels if self.positive is None else (labels == self.positive.casefold()).astype(int)
        rng, known = stream(0, "data"), np.flatnonzero((labels != "") & (sites != ""))
        table = table.assign(_target=target, _site=sites).iloc[np.sort(rng.permutation(known)[:MOST_ROWS])]
        sizes = table["_site"].value_counts()
        folds = pd.Series(np.arange(len(sizes)) % (4 if len(sizes) == 4 else 3), sizes.index)
        with atomic_file(path) as scratch:
            table.assign(_fold=table["_site"].map(folds)).to_csv(scratch, index=False)
