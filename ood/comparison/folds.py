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
from ood.core.scores import loss_over_sites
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
    """Each row's fold. ``random`` has folds of the same sizes, so that only the grouping differs.

    With ``late``, only those rows are tested, and a fold of whole sites is trained on the others alone.
    """

    by_site: np.ndarray
    random: np.ndarray
    late: np.ndarray | None = None
    person: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        rows: Split,
        seed: int,
        count: int | None = None,
        given: np.ndarray | None = None,
        late: np.ndarray | None = None,
    ) -> Folds:
        """One site per fold if they are few. Otherwise the largest go first, each to the fold with the fewest rows."""
        rng, tested = stream(seed, "split"), np.ones(len(rows), bool) if late is None else late
        site = np.unique(rows.environment, return_inverse=True)[1]
        sizes = np.bincount(site, tested if rows.weights is None else tested * rows.weights)
        if not 2 <= (count or 2) <= (sites := np.count_nonzero(sizes)):
            which = "sites" if late is None else "sites with rows in the latest period"
            raise ConfigError(f"There cannot be {count or 2} folds of {sites} {which}. Ask for 2 to {max(sites, 2)}.")
        fold, filled = np.full(len(sizes), -1), np.zeros(count or (sites if sites <= _MOST_ALONE else _FOLDS))
        for index in np.lexsort((rng.permutation(len(sizes)), -sizes))[:sites]:
            fold[index] = filled.argmin()
            filled[fold[index]] += sizes[index]
        if given is not None:
            return cls(given, rng.permutation(given))
        random = np.full(len(rows), -1)
        if rows.person is not None:
            persons, first, person = np.unique(rows.person[tested], return_index=True, return_inverse=True)
            drawn = rng.permutation(fold[site][tested][first])
            drawn = drawn if len(np.unique(drawn)) == len(filled) else rng.permutation(len(persons)) % len(filled)
            random[tested] = drawn[person]
            return cls(fold[site], random, late, rows.person)
        random[tested] = rng.permutation(fold[site][tested])
        # If one site has nearly all rows, those outside the largest fold may all be its own. Then two change places.
        outside = np.flatnonzero(random != filled.argmax())
        if late is None and len(outside) > 1 and not np.ptp(site[outside]):
            pair = [outside[0], int(np.argmax(site != site[outside[0]]))]
            random[pair] = random[pair[::-1]]
        return cls(fold[site], random, late)

    def __len__(self) -> int:
        return int(self.by_site.max()) + 1

    @property
    def tested(self) -> np.ndarray:
        return np.ones(len(self.by_site), bool) if self.late is None else self.late

    def split(self, fold: int, at_random: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are for training, and which for the test. No person has rows in both."""
        test = ((self.random if at_random else self.by_site) == fold) & self.tested
        train = ~test if at_random else (self.by_site != fold) & (self.late is None or ~self.late)
        if self.person is not None:
            train &= ~np.isin(self.person, self.person[test])
        if at_random and self.late is not None:
            train[stream(fold, "split", 3).permutation(np.flatnonzero(train))[self.split(fold)[0].sum() :]] = False
        return train, test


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
            return Prediction.joined(pieces)[fold[folds.tested].argsort(kind="stable").argsort()]

        random = [part.random for part in parts if part.random is not None]
        new_site = in_order([part.new_site for part in parts], folds.by_site)
        seconds, cpu = np.sum([(part.seconds, part.cpu_seconds) for part in parts], axis=0).tolist()
        return cls(new_site, in_order(random, folds.random) if random else None, seconds, cpu_seconds=cpu)


@dataclass
class FoldBenchmark(Benchmark):
    rows: Split
    at_random: tuple[np.ndarray, np.ndarray]
    """Which of all ``rows`` the random split trains on, and which it holds out."""


class Fold(Dataset):
    """``test_ood`` has the sites of one fold of a table in the store. Without ``fold``, all rows are for training."""

    rows: str = Field(pattern=r"^[\w-]+$")
    fold: int | None = Field(None, ge=0)
    folds: int | None = Field(None, ge=2)
    store: Path = Field(exclude=True)

    @staticmethod
    def keep(rows: Split, provenance: Provenance, store: Path, **design: np.ndarray | None) -> str:
        """Put a table where the jobs of any machine find it, and return its name. ``design`` goes to ``Folds.of``."""
        more = {
            name: own for name, own in (rows.extras() | {"person": rows.person} | design).items() if own is not None
        }
        checksum = checksum_of(rows) + "".join(f"{name}{digest(own)}" for name, own in more.items())

        def fill(folder: Path) -> dict[str, Any]:
            save_arrays(folder, inputs=rows.inputs, target=rows.target, environment=rows.environment, **more)
            facts = {"task": asdict(rows.task), "names": rows.environment_names, "categorical": rows.categorical}
            return facts | {"more": list(more), "source": {"provenance": provenance, "checksum": checksum}}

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
        arrays: dict[str, Any] = {
            name: np.array(entry.array(name)) for name in ("inputs", "target", "environment", *facts.get("more", ()))
        }
        given, late = arrays.pop("given", None), arrays.pop("late", None)
        about: dict[str, Any] = {
            "environment_names": tuple(facts["names"]),
            "categorical": tuple(facts.get("categorical", ())),
        }
        rows = Split(task=Task(**facts["task"]), **arrays | about)
        if self.fold is None:
            return Benchmark({"train": rows}, source.provenance)
        folds = Folds.of(rows, seed, self.folds, given, late)
        train, test = (rows[mask] for mask in folds.split(self.fold))
        return FoldBenchmark({"train": train, "test_ood": test}, source.provenance, rows, folds.split(self.fold, True))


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
            train, held = (benchmark.rows[mask] for mask in benchmark.at_random)
            scored["random_split"] = model.refit(train).predict_split(held), held
            yield Arrays("random_split", scored["random_split"][0].record())
        if self.trials:
            fresh = model if model.trials else model.changed().fit(benchmark["train"])  # a stored model has none
            yield Arrays("trials", {"scores": np.array(list(_trial_scores(fresh, benchmark["test_ood"])))})
        for name, (prediction, rows) in scored.items():
            own = {loss: loss_over_sites(loss, prediction, rows) for loss in rows.task.family.losses}
            yield from ((name, "mean", loss, 1 - value if loss == "auroc" else value) for loss, value in own.items())


def _trial_scores(model: Tuned, test: Split) -> Iterator[tuple[float, float, float]]:
    for trial in model.trials:
        if len(trial.held.environments()) > 1 and len(trial.held) >= _FEWEST_ROWS:
            outer = trial.model.predict_split(replace(test, inputs=model.encoded(test.inputs)), new=True)
            outside = loss_over_sites("nll", model.lift(outer) if test.task.classes else outer, test)
            inside = loss_over_sites("nll", trial.prediction, trial.held)
            yield inside, held_out_sufficiency(trial.prediction, trial.held), outside
