"""A report keeps its tidy rows beside it, so that it can be drawn again without the data or the store."""

from __future__ import annotations

import gzip
import hashlib
import json
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from ood.core import OodError
from ood.core.errors import first_line
from ood.core.files import read_record, write_record
from ood.core.tables import read_csv, write_csv

if TYPE_CHECKING:
    import pandas as pd

ROWS_FORMAT = 1
PARTIAL = ("subset", "stand-in")

ReadArrays = Callable[[str, str], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Basis:
    """This says how much evidence a report rests on."""

    reduced: bool = False
    """The profile is not the paper's size."""
    changed: bool = False
    """The user departed from the experiment's protocol, or runs are missing."""
    sources: list[str] = field(default_factory=list)
    """These entries of ``PARTIAL`` say how the raw data falls short of the official data."""
    provenance: list[str] = field(default_factory=list)
    """This is the provenance of the rows that the runs used. A sample of real data counts as a subset."""
    runs: int = 0
    training_rows: int = 0
    """This is the sum over all runs."""

    def lack(self, other: Basis) -> str:
        """Return a clause that says why this is less evidence than ``other``, or nothing if it is not."""
        ways = {
            "it is of a reduced size": self.reduced > other.reduced,
            "it departs from the protocol": self.changed > other.changed,
            "it is not on the whole official data": bool(set(self.sources) - set(other.sources)),
            f"it has {self.runs:,} runs, not {other.runs:,}": self.runs < other.runs,
            "it has fewer training rows": self.training_rows < other.training_rows,
        }
        return next((clause for clause, holds in ways.items() if holds), "")


@dataclass
class Rows:
    """This holds an experiment's runs and scores. ``Results`` adds what its YAML file says."""

    basis: Basis
    profile: str
    runs: list[dict[str, Any]]
    scores: pd.DataFrame
    arrays: ReadArrays
    caveats: list[str]
    versions: dict[str, list[str]]

    def write(self, report: Path, used: Collection[tuple[str, str]]) -> None:
        """Write the folder ``rows`` of a report, with the arrays that it ``used``. Equal rows give equal bytes."""
        folder = report / "rows"
        folder.mkdir()
        places: dict[str, dict[str, str]] = {}
        distinct: dict[str, np.ndarray] = {}  # many runs share their rows' environments
        for run, name in sorted(used):
            for key, array in self.arrays(run, name).items():
                content = hashlib.sha256(repr((array.dtype, array.shape)).encode() + array.tobytes()).hexdigest()[:16]
                places.setdefault(f"{run}/{name}", {})[key], distinct[content] = content, array
        if distinct:
            _write_arrays(folder / "arrays.npz", distinct)
        _compress(folder / "runs.jsonl.gz", "".join(json.dumps(run) + "\n" for run in self.runs).encode())
        write_csv(self.scores, plain := folder / "scores.csv")
        _compress(folder / "scores.csv.gz", plain.read_bytes())
        plain.unlink()
        facts = {"profile": self.profile, "caveats": self.caveats, "versions": self.versions}
        write_basis(report, self.basis, **facts, arrays=places)

    @classmethod
    def read(cls, report: Path) -> Rows:
        folder, record = report / "rows", read_facts(report)

        def arrays(run: str, name: str) -> dict[str, np.ndarray]:
            if (keys := record["arrays"].get(f"{run}/{name}")) is None:
                raise OodError(f"{folder} lacks the arrays {name} of the run {run}. Run its experiment again.")
            with _reading(folder), (folder / "arrays.npz").open("rb") as file, np.load(file) as stored:
                return {key: stored[content] for key, content in keys.items()}

        with _reading(folder):
            runs = list(map(json.loads, gzip.decompress((folder / "runs.jsonl.gz").read_bytes()).splitlines()))
            scores = read_csv(folder / "scores.csv.gz", numeric=["value"])
            basis = Basis(**record["basis"])
            return cls(basis, record["profile"], runs, scores, arrays, record["caveats"], record["versions"])


def has_rows(report: Path) -> bool:
    return (report / "rows" / "record.json").is_file()


def write_basis(report: Path, basis: Basis, **facts: Any) -> None:
    write_record(report / "rows" / "record.json", ROWS_FORMAT, {"basis": asdict(basis), **facts})


def read_facts(report: Path) -> dict[str, Any]:
    return read_record(report / "rows" / "record.json", ROWS_FORMAT)


def basis_of(report: Path) -> Basis:
    """Return a report's basis. A report without rows is judged by the name of its folder."""
    if has_rows(report):
        with _reading(report / "rows"):
            return Basis(**read_facts(report)["basis"])
    return Basis(report.name.startswith("quick"), sources=[kind for kind in PARTIAL if f"-{kind}" in report.name])


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, zlib.error, BadZipFile) as error:
        raise OodError(
            f"The rows in {folder} are damaged ({first_line(error)}). Restore them, as with git restore, or delete "
            "that folder and run its experiment again."
        ) from error


def _compress(path: Path, content: bytes) -> None:
    path.write_bytes(gzip.compress(content, mtime=0))


def _write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write the file that ``np.savez_compressed`` would, but without the time of day."""
    with ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            member = ZipInfo(f"{name}.npy")
            member.compress_type = ZIP_DEFLATED
            with archive.open(member, "w") as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
