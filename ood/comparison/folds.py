"""A fold of a comparison as a job's data set and evaluator: whole sites held out, and random rows for contrast."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ood.core import Benchmark, ConfigError, DataInfo, MissingDataError, Model, Prediction, Split, Task
from ood.core.benchmark import Provenance
from ood.core.scores import over_sites, row_losses
from ood.core.seeds import stream
from ood.data import Dataset, Locations, Source
from ood.data.cache import Entry, cached, save_arrays
from ood.data.dataset import digest
from ood.data.tabular.user_table import checksum_of
from ood.evaluation.evaluator import Arrays, Evaluator, Finding
from ood.harness.runs.store import RunFolder
from ood.models.selection import held_out_sufficiency
from ood.models.tuned import Tuned

_MOST_ALONE, _FOLDS = 6, 5
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Folds:
    """Each row's fold. ``random`` has folds of the same sizes, so that only the grouping differs."""

    by_site: np.ndarray
    random: np.ndarray

    @classmethod
    def of(cls, rows: Split, seed: int, count: int | None = None, given: np.ndarray | None = None) -> Folds:
        """One site per fold if they are few. Otherwise the largest go first, each to the fold with the fewest rows."""
        _, site, sizes = np.unique(rows.environment, return_inverse=True, return_counts=True)
        if count is not None and not 2 <= count <= len(sizes):
            raise ConfigError(f"There cannot be {count} folds of {len(sizes)} sites. Ask for 2 to {len(sizes)}.")
        rng, fold = stream(seed, "split"), np.empty(len(sizes), int)
        filled = np.zeros(count or (len(sizes) if len(sizes) <= _MOST_ALONE else _FOLDS))
        for index in np.lexsort((rng.permutation(len(sizes)), -sizes)):
            fold[index] = filled.argmin()
            filled[fold[index]] += sizes[index]
        if given is not None:
            return cls(given, rng.permutation(given))
        random = rng.permutation(fold[site])
        # If one site has nearly all rows, those outside the largest fold may all be its own. Then two change places.
        outside = np.flatnonzero(random != filled.argmax())
        if len(outside) > 1 and not np.ptp(site[outside]):
            pair = [outside[0], int(np.argmax(site != site[outside[0]]))]
            random[pair] = random[pair[::-1]]
        return cls(fold[site], random)

    def __len__(self) -> int:
        return int(self.by_site.max()) + 1


@dataclass(frozen=True)
class Scored:
    """One method's predictions of rows that it was not fitted to: of one fold, or of all."""

    new_site: Prediction
    random: Prediction | None
    seconds: float
    """Of tuning and fitting for ``new_site``."""
    trials: list[tuple[float, float, float]] = field(default_factory=list)
    """If asked for, each trial's NLL and sufficiency on the training sites held out of it, and its NLL on the fold."""
    cpu_seconds: float = np.nan

    @classmethod
    def stored(cls, run: RunFolder) -> Scored:
        """From a finished job of ``Fold`` and ``FoldScores``."""
        asked = run.evaluation()["config"]
        random = Prediction.of(run.arrays("random_split")) if asked["random_split"] else None
        trials = run.arrays("trials")["scores"].tolist() if asked["trials"] else []
        record = run.record()
        return cls(
            run.prediction("test_ood"), random, record["summary"]["seconds"], trials, record.get("cpu_seconds", np.nan)
        )

    @classmethod
    def joined(cls, parts: Sequence[Scored], folds: Folds) -> Scored:
        def in_order(pieces: list[Prediction], fold: np.ndarray) -> Prediction:
            return Prediction.joined(pieces)[fold.argsort(kind="stable").argsort()]

        random = [part.random for part in parts if part.random is not None]
        new_site = in_order([part.new_site for part in parts], folds.by_site)
        seconds, cpu = np.sum([(part.seconds, part.cpu_seconds) for part in parts], axis=0).tolist()
        return cls(new_site, in_order(random, folds.random) if random else None, seconds, cpu_seconds=cpu)


@dataclass
class FoldBenchmark(Benchmark):
    rows: Split
    at_random: np.ndarray
    """Which of all ``rows`` the random split holds out."""


class Fold(Dataset):
    """``test_ood`` has the sites of one fold of a table in the store. Without ``fold``, all rows are for training."""

    rows: str = Field(pattern=r"^[\w-]+$")
    fold: int | None = Field(None, ge=0)
    folds: int | None = Field(None, ge=2)
    store: Path = Field(exclude=True)

    @staticmethod
    def keep(rows: Split, provenance: Provenance, store: Path, folds: np.ndarray | None = None) -> str:
        """Put a table where the jobs of any machine find it, and return its name. ``folds`` fixes each row's."""
        given = {} if folds is None else {"folds": folds}
        checksum = "".join([checksum_of(rows), *map(digest, given.values())])

        def fill(folder: Path) -> dict[str, Any]:
            save_arrays(folder, inputs=rows.inputs, target=rows.target, environment=rows.environment, **given)
            facts = {"task": asdict(rows.task), "names": rows.environment_names, "categorical": rows.categorical}
            return facts | {"has_folds": bool(given), "source": {"provenance": provenance, "checksum": checksum}}

        return cached(Locations(store / "data"), "rows", [checksum, provenance], fill, rows.inputs.nbytes).path.name

    def _entry(self) -> Entry:
        if not (entry := Entry(self.store.expanduser() / "data" / "cache" / self.rows)).is_whole():
            raise MissingDataError(f"The store has no rows {self.rows}. Run the comparison again.")
        return entry

    def describe(self) -> DataInfo:
        return DataInfo(Task(**self._entry().facts()["task"]), has_val=False, may_have_truth=False)

    def prepare(self, locations: Locations) -> Source:
        return Source(**self._entry().facts()["source"], files={"rows": self._entry().path.resolve()})

    def build(self, source: Source, seed: int) -> Benchmark:
        facts = (entry := Entry(source.files["rows"])).facts()
        inputs, target, sites = (np.array(entry.array(name)) for name in ("inputs", "target", "environment"))
        rows = Split(
            inputs,
            target,
            sites,
            Task(**facts["task"]),
            tuple(facts["names"]),
            categorical=tuple(facts.get("categorical", ())),
        )
        if self.fold is None:
            return Benchmark({"train": rows}, source.provenance)
        folds = Folds.of(rows, seed, self.folds, np.array(entry.array("folds")) if facts.get("has_folds") else None)
        held, at_random = folds.by_site == self.fold, folds.random == self.fold
        return FoldBenchmark({"train": rows[~held], "test_ood": rows[held]}, source.provenance, rows, at_random)


class FoldScores(Evaluator):
    """Each loss at the fold's sites, as a mean over them. The settings say what more a comparison needs."""

    random_split: bool = True
    trials: bool = False

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        if "test_ood" not in benchmark.splits:
            return
        if not (isinstance(benchmark, FoldBenchmark) and isinstance(model, Tuned)):
            raise ConfigError("eval=fold scores a tuned model on data=fold. Use eval=standard.")
        scored = {"test_ood": (predictions["test_ood"], benchmark["test_ood"])}
        if self.random_split:
            held = benchmark.rows[benchmark.at_random]
            scored["random_split"] = model.refit(benchmark.rows[~benchmark.at_random]).predict_split(held), held
            yield Arrays("random_split", scored["random_split"][0].record())
        if self.trials:
            fresh = model if model.trials else model.changed().fit(benchmark["train"])  # a stored model has none
            yield Arrays("trials", {"scores": np.array(list(_trial_scores(fresh, benchmark["test_ood"])))})
        for name, (prediction, rows) in scored.items():
            yield from ((name, "mean", loss, _at_sites(loss, prediction, rows)) for loss in rows.task.family.losses)


def _at_sites(loss: str, prediction: Prediction, rows: Split) -> float:
    return over_sites(row_losses(loss, prediction, rows.target), rows.environment)


def _trial_scores(model: Tuned, test: Split) -> Iterator[tuple[float, float, float]]:
    for trial in model.trials:
        if len(trial.held.environments()) > 1 and len(trial.held) >= _FEWEST_ROWS:
            outer = trial.model.predict_split(replace(test, inputs=model.encoded(test.inputs)), new=True)
            outside = _at_sites("nll", model.lift(outer) if test.task.classes else outer, test)
            inside = _at_sites("nll", trial.prediction, trial.held)
            yield inside, held_out_sufficiency(trial.prediction, trial.held), outside
