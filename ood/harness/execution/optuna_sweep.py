"""``hydra/sweeper=optuna``: a search that Optuna guides, by a metric on the validation rows.

It takes the overrides of Hydra's plugin of that name, which pins a release of Optuna from before NumPy 2, and which
would hand its jobs to a task function that could return any score.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from pydantic import Field

from ood.core import Component, ConfigError
from ood.core.errors import choices, require
from ood.core.scores import HIGHER_IS_BETTER
from ood.harness.config.compose import build_plain
from ood.harness.config.overrides import MOST_RUNS, Sweep, key_of, parse
from ood.harness.runs.jobs import Job
from ood.harness.runs.store import RunFolder

PREFIX = "hydra.sweeper."


class Settings(Component):
    """The keys under ``hydra.sweeper``."""

    n_trials: int = Field(20, ge=1, le=MOST_RUNS)
    n_jobs: int = Field(4, ge=1)
    """The trials that are proposed together. Their networks train as a stack."""
    metric: str = "val/nll"
    direction: Literal["minimize", "maximize"] | None = None
    seed: int = Field(0, ge=0, alias="sampler.seed")


@dataclass
class OptunaSweep:
    """Searches each swept ``model.`` key. A trial's score is the mean over any other sweep, such as of the seeds."""

    settings: Settings
    overrides: Sequence[str]

    @classmethod
    def of(cls, sweeper: Sequence[str], overrides: Sequence[str]) -> OptunaSweep | None:
        """From the overrides of ``hydra/sweeper`` and its keys, and the others. None without this sweeper."""
        chosen = [parse(text).value() for text in sweeper if key_of(text) == "hydra/sweeper"]
        values = {key_of(text).removeprefix(PREFIX): parse(text).value() for text in sweeper if PREFIX in text}
        if (name := str(chosen[-1]) if chosen else "basic") not in ("basic", "optuna"):
            raise ConfigError(f"Unknown hydra/sweeper {name!r}. {choices(name, ['basic', 'optuna'])}")
        if name == "basic" and values:
            raise ConfigError(f"{PREFIX}{min(values)} would have no effect. Add hydra/sweeper=optuna.")
        return None if name == "basic" else cls(build_plain(Settings, values, PREFIX), overrides)

    def __post_init__(self) -> None:
        require("optuna")
        split, _, self.metric = self.settings.metric.partition("/")
        if split != "val" or not self.metric:
            raise ConfigError(
                f"{PREFIX}metric={self.settings.metric} is not a score on the validation rows, and a search that reads "
                "a test split spoils it. Use val/nll, val/mse, val/accuracy or the like."
            )
        self.direction: Any = "maximize" if self.metric in HIGHER_IS_BETTER else "minimize"
        if self.settings.direction not in (None, self.direction):
            raise ConfigError(f"{PREFIX}direction would seek the worst {self.metric}. Leave it out.")
        searched = [text for text in self.overrides if key_of(text).startswith("model.")]
        self.space = {key_of(text): _distribution(text) for text in searched if parse(text).is_sweep_override()}
        self.others = [text for text in self.overrides if key_of(text) not in self.space]
        if not self.space:
            raise ConfigError(
                "Optuna has nothing to search. Add a sweep, such as 'model.weight_decay=interval(0,0.1)'."
            )
        if "model" in Sweep.of(self.others).swept:
            raise ConfigError("Optuna searches the settings of one model. Give model one value.")

    def search(self, plan: Callable[[list[str]], list[Job]], run: Callable[[list[Job]], list[Job]]) -> list[Job]:
        """Print the trials, and return the jobs of the best; none if all failed. The same command resumes."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=self.settings.seed, constant_liar=True)
        study, jobs = optuna.create_study(direction=self.direction, sampler=sampler), dict[int, list[Job]]()
        while len(jobs) < self.settings.n_trials:
            trials = [
                study.ask(self.space) for _ in range(min(self.settings.n_jobs, self.settings.n_trials - len(jobs)))
            ]
            words = {trial.number: [f"{key}={value}" for key, value in trial.params.items()] for trial in trials}
            jobs |= {number: plan([*self.others, *own]) for number, own in words.items()}
            for number, own in words.items():
                for job in jobs[number]:
                    job.label = " ".join([*own, job.label]).strip()
            finished = set(run([job for number in words for job in jobs[number]]))
            for number, own in words.items():
                if finished.issuperset(jobs[number]):
                    study.tell(number, score := fmean(map(self._score, jobs[number])))
                    print(f"trial {number}: {self.settings.metric} {score:.5g}: {' '.join(own)}")
                else:
                    study.tell(number, state=optuna.trial.TrialState.FAIL)
        if not any(trial.value is not None for trial in study.trials):
            return []
        print(f"Best: trial {study.best_trial.number}, with {self.settings.metric} {study.best_value:.5g}")
        return jobs[study.best_trial.number]

    def _score(self, job: Job) -> float:
        scores = RunFolder.of(job).metrics().query("split == 'val' and environment == 'all'").set_index("metric")
        if self.metric not in scores.index:
            known = choices(self.metric, scores.index) if len(scores) else "Give the data a val split."
            raise ConfigError(f"The runs have no score {self.settings.metric}. {known}")
        return float(scores.loc[self.metric, "value"])


def _distribution(text: str) -> Any:
    from optuna import distributions

    override = parse(text)
    if not override.is_interval_sweep():
        return distributions.CategoricalDistribution(
            [each.partition("=")[2] for each in Sweep.of([text]).axes[key_of(text)]]
        )
    interval: Any = override.value()
    kind = distributions.IntDistribution if isinstance(interval.start, int) else distributions.FloatDistribution
    try:
        return kind(interval.start, interval.end, log="log" in interval.tags)
    except ValueError as error:
        raise ConfigError(f"Cannot search {text}: {error}") from error
