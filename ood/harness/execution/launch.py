"""Running jobs through a Hydra launcher plugin, such as ``hydra/launcher=joblib``."""

from __future__ import annotations

import os
import pickle
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from ood.core.errors import ConfigError, first_line
from ood.core.progress import say
from ood.core.quoting import quoted
from ood.core.signals import stop_on_requeue
from ood.harness.config.compose import Composer, add_import_path
from ood.harness.config.overrides import key_of
from ood.harness.execution.gpus import claim_gpu, is_allocated, visible_gpus
from ood.harness.execution.groups import Group
from ood.harness.execution.worker import Worker
from ood.harness.runs.journal import Journal, Outcome

_QUIET = ("hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none")
_LOST = "The launcher lost this job. The same command resumes; run the job alone to see why."


class _Context:
    """What a launcher asks of Hydra for each task. The jobs are planned already, so there is nothing to compose."""

    def load_sweep_config(self, config: DictConfig, overrides: list[str]) -> DictConfig:
        config = deepcopy(config)
        OmegaConf.update(config, "group", int(overrides[0].partition("=")[2]), force_add=True)
        return config

    def on_job_start(self, **event: Any) -> None:
        """There are no callbacks."""

    on_job_end = on_job_start


@dataclass
class Launcher:
    """The launcher that a command's ``hydra`` overrides choose."""

    composer: Composer
    overrides: Sequence[str]
    needs_folder: bool = False
    """Whether tasks may outlive this process, or have left logs to read, so that the journal's folder has to stay."""

    def __post_init__(self) -> None:
        self.settings = self.composer.hydra_config(self.overrides).hydra.launcher

    @classmethod
    def of(cls, composer: Composer, overrides: Sequence[str]) -> Launcher | None:
        """From the ``hydra`` overrides of a command. None if they choose no launcher: jobs then run in this process."""
        for text in overrides:
            if not key_of(text).startswith(("hydra/launcher", "hydra.launcher.")):
                raise ConfigError(f"{text} would have no effect. Use out= and store= to place results, -m to sweep.")
        launcher = cls(composer, overrides) if overrides else None
        return (
            launcher if any(key_of(text) == "hydra/launcher" and "=basic" not in text for text in overrides) else None
        )

    @property
    def is_cluster(self) -> bool:
        """Whether jobs run on other machines, whose scheduler hands out the GPUs."""
        return "Slurm" in self.settings._target_

    @property
    def asks_for_gpus(self) -> bool:
        counts = (self.settings.get(key) for key in ("gpus_per_node", "gpus_per_task"))
        resources = str(self.settings.get("gres") or "").split(",")
        return self.is_cluster and (any(counts) or any(r.startswith("gpu") and r[-2:] != ":0" for r in resources))

    def launch(self, groups: Sequence[Group], journal: Journal) -> list[list[Outcome]]:
        """Run each group as one of the launcher's jobs."""
        self._warn(groups)
        for index, group in enumerate(groups):
            (journal.folder / f"{index}.tasks").write_bytes(pickle.dumps(group))
        # Hydra's default folder is named by the second, and two sweeps would share it.
        folder = f"hydra.sweep.dir={quoted(str(journal.folder))}"
        config = self.composer.hydra_config([*self.overrides, folder, *_QUIET])
        gpus = () if self.is_cluster or groups[0][0].job.config.device == "cpu" else visible_gpus()
        context: Any = _Context()
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(context, context),
            task_function=partial(_run_group, journal, self.composer.config_dir, gpus, self.asks_for_gpus, os.getpid()),
            config=config,
        )
        self.needs_folder = self.is_cluster
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "A worker stopped")  # joblib replaces one whose memory has grown
                returns = launcher.launch([[f"+group={index}"] for index in range(len(groups))], initial_job_idx=0)
        except Exception as error:
            logs = f" Its logs are in {journal.folder}, and jobs that it submitted may still be running."
            say(f"error: The launcher stopped: {first_line(error).rstrip('.')}.{logs * self.is_cluster}")
            return [_salvage(group, journal, _LOST) for group in groups]
        self.needs_folder &= any(result.status != JobStatus.COMPLETED for result in returns)
        return [self._outcomes(result, group, journal) for result, group in zip(returns, groups, strict=True)]

    def _outcomes(self, result: JobReturn, group: Group, journal: Journal) -> list[Outcome]:
        try:
            return list(result.return_value)  # which raises what the task raised
        except Exception as error:
            cause = first_line(error).rstrip(".")
        fix = " Raise hydra.launcher.timeout_min or max_num_timeout." * ("timed-out" in cause)
        logs = f" Its logs are in {journal.folder}." * self.is_cluster
        return _salvage(group, journal, f"Its task ended early: {cause}.{fix} The same command resumes.{logs}")

    def _warn(self, groups: Sequence[Group]) -> None:
        if self.is_cluster and 60 * self.settings.timeout_min <= (notice := self.settings.signal_delay_s):
            say(
                f"warning: a task is queued again {notice} seconds before its limit, which leaves it no time. Raise "
                "hydra.launcher.timeout_min, or lower hydra.launcher.signal_delay_s."
            )
        models = (fit.job.model for group in groups for fit in group)
        if self.asks_for_gpus and any(model.package == "catboost" and model.device == "auto" for model in models):
            say("warning: CatBoost will leave its task's GPU idle. It takes one only with device=cuda.")


def _salvage(group: Group, journal: Journal, cause: str) -> list[Outcome]:
    """The outcomes of a group whose task has not returned: what it has reported counts."""
    return [journal.outcome(job) or Outcome("failed", cause) for fit in group for job in fit.pending]


def _run_group(
    journal: Journal, config_dir: Path | None, gpus: tuple[str, ...], given_gpu: bool, parent: int, config: DictConfig
) -> list[Outcome]:
    with stop_on_requeue():
        if config_dir is not None:
            add_import_path(config_dir)  # before unpickling, which imports the user's classes
        if os.getpid() != parent:
            claim_gpu(journal.folder, gpus)
        group = pickle.loads((journal.folder / f"{config.group}.tasks").read_bytes())
        return list(Worker(journal, given_gpu or is_allocated()).run(group))
