"""This plugin hands a sweep to ood, which plans all of its runs before it launches any."""

from __future__ import annotations

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from omegaconf import DictConfig


class PlannedSweeper(Sweeper):
    """The sweeper's task function is an ``ood.harness.application.Application``."""

    def __init__(self, **settings: Any) -> None:
        """Ignore the settings, which the application reads from ``hydra.sweeper``."""

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.hydra_context, self.application, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        self.application.sweep(self.config, self.hydra_context)
