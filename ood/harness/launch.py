"""Running jobs through a Hydra launcher plugin, such as ``hydra/launcher=joblib``."""

from __future__ import annotations

import os
import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig

from ood.core import OodError
from ood.core.errors import first_line
from ood.harness.compose import Composer, add_import_path
from ood.harness.gpus import claim_gpu, visible_gpus
from ood.harness.groups import Group
from ood.harness.worker import Outcome, Worker


def launch(composer: Composer, hydra_overrides: Sequence[str], groups: Sequence[Group]) -> list[list[Outcome]]:
    """Run each group as one of the launcher's jobs."""
    store = groups[0][0].job.config.store
    # Hydra's default folder is named by the second, and two sweeps would share it.
    with TemporaryDirectory(prefix=".sweep-", dir=store) as scratch:
        for index, group in enumerate(groups):
            (Path(scratch) / f"{index}.tasks").write_bytes(pickle.dumps(group))
        own = [
            *hydra_overrides,
            f"hydra.sweep.dir={QuotedString(scratch, Quote.double).with_quotes()}",
            "hydra.output_subdir=null",
            "hydra/job_logging=none",
            "hydra/hydra_logging=none",
        ]
        config = composer.hydra_config(own)
        # A cluster's scheduler hands out the GPUs of its nodes.
        on_this_machine = "Slurm" not in config.hydra.launcher._target_ and groups[0][0].job.config.device != "cpu"
        gpus = visible_gpus() if on_this_machine else ()
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(composer.loader, Callbacks(config)),
            task_function=partial(_run_group, Path(scratch), composer.config_dir, gpus, os.getpid()),
            config=config,
        )
        try:
            returns = launcher.launch([[f"+group={index}"] for index in range(len(groups))], initial_job_idx=0)
        except Exception as error:
            cause = first_line(error)
            raise OodError(f"The launcher stopped: {cause}\nFinished runs are kept; run again to resume.") from error
    lost = Outcome("failed", "The launcher lost this job. Run it alone to see why.")
    return [
        result.return_value if result.status == JobStatus.COMPLETED else [lost] * sum(len(fit.pending) for fit in group)
        for result, group in zip(returns, groups, strict=True)
    ]


def _run_group(
    scratch: Path, config_dir: Path | None, gpus: tuple[str, ...], parent: int, config: DictConfig
) -> list[Outcome]:
    if config_dir is not None:
        add_import_path(config_dir)  # before unpickling, which imports the user's classes
    if os.getpid() != parent:
        claim_gpu(scratch, gpus)
    return list(Worker().run(pickle.loads((scratch / f"{config.group}.tasks").read_bytes())))
