"""The keys under ``tuning`` turn a model into one that tunes itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ood.core import ConfigError, Model, Task
from ood.core.errors import choices
from ood.harness.config.compose import Composer
from ood.harness.config.overrides import key_of
from ood.harness.config.schema import Method, Tuning
from ood.models.tuned import Tuned


def tuned(composer: Composer, model: Model, tuning: Tuning, overrides: Sequence[str], task: Task) -> Model:
    """Return the model as it is, unless ``tuning`` names a method or lists candidates.

    Settings come from the model's config, then the method's, then the candidate's, then ``model.KEY`` in ``overrides``.
    """
    stated = {name: getattr(tuning, name) for name in tuning.model_fields_set & Method.model_fields.keys()}
    if tuning.method is None and not stated:
        if idle := {"tuning.trials", "tuning.loss"}.intersection(map(key_of, overrides)):
            raise ConfigError(f"{min(idle)} would have no effect. Add tuning.method=NAME or tuning.candidates=[...].")
        return model
    if tuning.method is not None and tuning.method not in composer.methods:
        raise ConfigError(f"Unknown method {tuning.method}. {choices(tuning.method, composer.methods)}")
    method = (composer.methods[tuning.method] if tuning.method else Method()).model_copy(update=stated)
    loss: Any = tuning.loss or task.family.losses[0]
    if loss not in task.family.losses:
        raise ConfigError(f"The metric {loss} does not suit a {task.kind} target. {choices(loss, task.family.losses)}")
    keys = {key.split(".")[1] for key in map(key_of, overrides) if key.startswith("model.")}
    typed = {name: value for name, value in model.settings().items() if name in keys}
    candidates = [
        {name: value for name, value in candidate.items() if name not in typed}
        for candidate in method.candidates[: tuning.trials]
    ]
    wrapper = Tuned(
        method=model.target(),
        base=model.model_dump(mode="json", by_alias=True, exclude_defaults=True) | method.base | typed,
        candidates=[candidate for index, candidate in enumerate(candidates) if candidate not in candidates[:index]],
        loss=loss,
        criterion=method.criterion,
        seed=model.seed,
        device=model.device,
    )
    wrapper.parts()  # a wrong key is refused now
    return wrapper
