"""A user's own folder, as the harness tests pass it with --config-dir."""

import logging
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from hydra.experimental.callback import Callback

from ood.evaluation.standard import Standard
from ood.models.references import Constant


class Scripted(Constant):
    """Notes each fit in the working folder, then does as it is told."""

    action: str = "fit"

    def _fit(self, train, val):
        with Path("fits.txt").open("a") as file:
            file.write(f"{self.action}\n")
        logging.getLogger(__name__).debug("fitting in detail")
        if self.action == "raise" or Path("fail").exists():
            raise RuntimeError("out of order")
        if self.action == "log":
            import mlflow

            for step in (1, 2):
                mlflow.log_metric("mine", step * self.seed, step)
            mlflow.log_param("width", 7)
            mlflow.set_tag("owner", "me")
            mlflow.log_text(str(self.seed), "notes/a.txt")
        if self.action == "exit":
            sys.exit(0)
        if self.action == "swallow":
            with suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
        while self.action == "wait" and Path("hold").exists():
            time.sleep(0.02)
        with suppress(FileNotFoundError):
            while self.action == "grow":
                self.curves["loss"] = list(range(Path("hold").stat().st_size))
                time.sleep(0.02)
        super()._fit(train, val)


class Counting(Standard):
    def evaluate(self, benchmark, model, predictions):
        yield from super().evaluate(benchmark, model, predictions)
        yield "train", "=site [1]", "rows@train", len(benchmark["train"])


class Listening(Callback):
    """Notes each of Hydra's events in a file."""

    def __init__(self, path):
        self.path = Path(path)

    def note(self, *words):
        with self.path.open("a") as file:
            print(*words, file=file)

    def on_run_start(self, config, **rest):
        self.note("run")

    def on_multirun_start(self, config, **rest):
        self.note("multirun")

    def on_job_end(self, config, job_return, **rest):
        self.note(config.hydra.job.get("num"), config.seed, job_return.status.name)
