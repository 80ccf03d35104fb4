"""Running jobs through a Hydra launcher plugin, such as ``hydra/launcher=joblib``."""

from __future__ import annotations

import os
import pickle
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig

from ood.core.errors import first_line
from ood.core.progress import say
from ood.harness.compose import Composer, add_import_path
from ood.harness.gpus import claim_gpu, visible_gpus
from ood.harness.groups import Group
from ood.harness.store import RunFolder
from ood.harness.worker import Outcome, Worker

_QUIET = ("hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none")


def launch(composer: Composer, hydra_overrides: Sequence[str], groups: Sequence[Group]) -> list[list[Outcome]]:
    """Run each group as one of the launcher's jobs."""
    # Hydra's default folder is named by the second, and two sweeps would share it.
    scratch, keep = Path(mkdtemp(prefix=".sweep-", dir=groups[0][0].job.config.store)), False
    try:
        for index, group in enumerate(groups):
            (scratch / f"{index}.tasks").write_bytes(pickle.dumps(group))
        folder = f"hydra.sweep.dir={QuotedString(str(scratch), Quote.double).with_quotes()}"
        config = composer.hydra_config([*hydra_overrides, folder, *_QUIET])
        # A cluster's scheduler hands out the GPUs, and its jobs outlive this process and need the folder.
        keep = "Slurm" in config.hydra.launcher._target_
        gpus = () if keep or groups[0][0].job.config.device == "cpu" else visible_gpus()
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(composer.loader, Callbacks(config)),
            task_function=partial(_run_group, scratch, composer.config_dir, gpus, os.getpid()),
            config=config,
        )
        try:
            returns = launcher.launch([[f"+group={index}"] for index in range(len(groups))], initial_job_idx=0)
        except Exception as error:
            logs = f" Its logs are in {scratch}, and jobs that it submitted may still be running." * keep
            say(f"error: The launcher stopped: {first_line(error).rstrip('.')}.{logs}")
            return [_salvage(group) for group in groups]
        keep = False
    finally:
        if not keep:
            shutil.rmtree(scratch, ignore_errors=True)
    return [
        result.return_value if result.status == JobStatus.COMPLETED else _salvage(group)
        for result, group in zip(returns, groups, strict=True)
    ]


def _salvage(group: Group) -> list[Outcome]:
    """The outcomes of a group whose worker has not reported: what it stored counts."""
    lost = Outcome("failed", "The launcher lost this job. The same command resumes; run the job alone to see why.")
    jobs = (job for fit in group for job in fit.pending)
    return [
        Outcome("finished") if not job.config.force and RunFolder.of(job).is_finished(job) else lost for job in jobs
    ]


def _run_group(
    scratch: Path, config_dir: Path | None, gpus: tuple[str, ...], parent: int, config: DictConfig
) -> list[Outcome]:
    if config_dir is not None:
        add_import_path(config_dir)  # before unpickling, which imports the user's classes
    if os.getpid() != parent:
        claim_gpu(scratch, gpus)
    return list(Worker().run(pickle.loads((scratch / f"{config.group}.tasks").read_bytes())))
