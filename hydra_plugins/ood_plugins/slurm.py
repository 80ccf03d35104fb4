"""This plugin extends Hydra's submitit launcher to sweeps that are larger than one Slurm array."""

from __future__ import annotations

import logging
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

log = logging.getLogger(__name__)

_DEFAULT_ARRAY_SIZE = 1001
_SECONDS_BETWEEN_LOOKS = 60  # at the queue
_SECONDS_FOR_LATE_FILES = 15  # a network file system may show a result after its task has ended
# Slurm 22.05 to 23.02 does not pass sbatch's --cpus-per-task on to srun. Libraries would take every core of the node.
_PASS_ON_CORES = (
    'if [ -n "$SLURM_CPUS_PER_TASK" ]; then '
    "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK; fi"
)


class SlurmArrayLauncher(Launcher):
    """The launcher submits as many arrays as the cluster's limit requires, and waits for every task.

    It takes the settings of ``submitit_slurm``, whose launcher runs each task on its node.
    """

    takes_any_number_of_jobs = True

    def __init__(self, **settings: Any) -> None:
        from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher

        self.task = SlurmLauncher(**settings)

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.task.setup(hydra_context=hydra_context, task_function=task_function, config=config)
        self.sweep_dir = Path(config.hydra.sweep.dir)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from submitit.core.utils import FailedJobError

        self.sweep_dir.mkdir(parents=True, exist_ok=True)
        size, state = largest_array(), Singleton.get_state()
        calls = [
            (list(overrides), "hydra.sweep.dir", number, f"job_id_for_{number}", state)
            for number, overrides in enumerate(job_overrides, initial_job_idx)
        ]
        arrays = [calls[start : start + size] for start in range(0, len(calls), size)]
        executor, returns, queued = self._executor(len(arrays)), list[JobReturn](), list[Any]()
        while arrays:
            try:
                queued += executor.map_array(self.task, *zip(*arrays[0], strict=True))
                del arrays[0]
            except FailedJobError:
                if not queued:
                    raise
                # A cluster may limit the jobs that a user has in its queue, so let those end and ask again.
                returns += _results(queued)
                queued = []
        return [*returns, *_results(queued)]

    def _executor(self, array_count: int) -> Any:
        from submitit import AutoExecutor

        settings = dict(self.task.params)
        if 60 * settings["timeout_min"] <= settings["signal_delay_s"]:
            log.warning(
                f"A task is queued again {settings['signal_delay_s']} seconds before its limit, which leaves it no "
                "time. Raise hydra.launcher.timeout_min, or lower hydra.launcher.signal_delay_s."
            )
        settings["setup"] = [_PASS_ON_CORES, *(settings["setup"] or [])]
        settings["array_parallelism"] = max(settings["array_parallelism"] // array_count, 1)
        executor = AutoExecutor(
            settings.pop("submitit_folder"), cluster="slurm", slurm_max_num_timeout=settings.pop("max_num_timeout")
        )
        general = "name timeout_min mem_gb nodes cpus_per_task gpus_per_node tasks_per_node stderr_to_stdout".split()
        executor.update_parameters(
            **{key if key in general else f"slurm_{key}": value for key, value in settings.items()}
        )
        return executor


def largest_array() -> int:
    """Return the most tasks that the cluster takes in one array."""
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", _ask("scontrol", "show", "config") or "")
    return max(min(map(int, limits), default=_DEFAULT_ARRAY_SIZE), 1)  # submitit makes no array for one job


def _ask(*command: str) -> str | None:
    """Return what one of Slurm's commands prints, or None if it fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def _results(jobs: Sequence[Any]) -> list[JobReturn]:
    """Wait for all the tasks, and return their results. A task that has died gives a failure."""
    waiting, last_look = list(jobs), time.monotonic()
    while waiting := [job for job in waiting if not job.done()]:
        time.sleep(1)
        # submitit learns of a dead task from sacct, which a cluster without accounting lacks.
        if time.monotonic() - last_look > _SECONDS_BETWEEN_LOOKS:
            queue, last_look = _ask("squeue", "--noheader", "--all", "--me", "--format=%F"), time.monotonic()
            if queue is not None:
                waiting = [job for job in waiting if job.job_id.partition("_")[0] in queue.split()]
    deadline = time.monotonic() + _SECONDS_FOR_LATE_FILES
    while time.monotonic() < deadline and not all(job.paths.result_pickle.exists() for job in jobs):
        time.sleep(0.2)
    return list(map(_result, jobs))


def _result(job: Any) -> JobReturn:
    failure = JobReturn(status=JobStatus.FAILED)
    if not job.paths.result_pickle.exists():
        failure.return_value = RuntimeError(f"it left no result, and Slurm gives its state as {job.state}")
        return failure
    try:
        return job.results()[0]
    except Exception as error:
        failure.return_value = error
        return failure
