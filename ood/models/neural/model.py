"""What all neural methods share: settings, preprocessing, prediction and storage."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from ood.core import ConfigError, DataInfo, Graphs, Images, Prediction, Split
from ood.core.device import Build
from ood.core.progress import say
from ood.core.seeds import stream
from ood.models.neural import cuda
from ood.models.neural.choice import MLP_PATH
from ood.models.neural.recipe import Recipe
from ood.models.preprocessing import fit_pixel_scaling, fit_scaling, standardize
from ood.models.selection import TRIAL_ROWS

if TYPE_CHECKING:
    from torch import Tensor

    from ood.models.neural.feeds import Feed
    from ood.models.neural.network import Network
    from ood.models.neural.objectives import Batch
    from ood.models.neural.rows import Rows
    from ood.models.neural.training import Trainer

_TRIAL_BATCHES, _TRIAL_STEPS_PER_EPOCH = (64, 384), 40
_TRIAL_STEPS, _MOST_TRIAL_EPOCHS = 300, 60


class NeuralModel(Recipe):
    """A backbone trained by a recipe. A method writes ``objective``."""

    package = "torch"
    input_kinds = ("table", "images", "graphs")
    per_replica: ClassVar[tuple[str, ...]] = ()
    """The settings in which the replicas of a stack may differ; ``objective`` finds them in ``batch.varied``."""
    stackable: ClassVar[bool] = False
    """For a class of your own: its objective keeps the replicas apart, so that it may train in a stack."""

    standardize_target: bool = True
    clip_features: float | None = Field(None, gt=0)
    standardize_images: bool = False
    precision: Literal["float32", "float64", "tf32", "mixed"] = "float32"
    repeatable: bool = True
    """Whether a GPU keeps to kernels that give the same numbers every time. The CPU's always do."""
    chunk_size: int = Field(8192, ge=1)

    _network: Any = None
    _fitted_on_host: bool = False
    """Whether Newton's method made the fit, which it does on the CPU wherever the network is."""

    @abstractmethod
    def objective(self, batch: Batch) -> Tensor:
        """The value to minimise, one per replica."""

    def watched_losses(self, batch: Batch) -> Tensor:
        """Each row's loss without any penalty, for the learning curves and ``best_val``."""
        return batch.losses

    @property
    def width(self) -> int:
        """How many numbers the backbone computes per row."""
        return self.task.outputs

    def for_trial(self, rows: int) -> Self:
        """``epochs`` and ``batch_size`` stay as they are if they were given."""
        if not self.takes_small_steps:
            return self
        own = self.model_fields_set
        usual = int(np.clip(rows // _TRIAL_STEPS_PER_EPOCH, *_TRIAL_BATCHES))
        batch = self.batch_size if "batch_size" in own else usual
        if "epochs" in own:
            return self.changed(batch_size=batch)
        epochs = max(1, round(_TRIAL_STEPS / -(-min(rows, TRIAL_ROWS) // batch)))
        return self.changed(batch_size=batch, epochs=min(epochs, _MOST_TRIAL_EPOCHS), selection="best_val")

    def settled(self, growth: float = 1.0) -> Self:
        if self.selection == "last":
            return self.changed()
        epochs = self.summary.get("selected_epoch", self.epochs) / growth**0.5
        return self.changed(epochs=max(1, round(epochs)), selection="last")

    def learned(self) -> dict[str, float]:
        """Scalars to train beside the backbone, with their starting values."""
        return {}

    def helpers(self, features: Callable[[], int], rngs: list[np.random.Generator]) -> dict[str, Any]:
        """Torch modules to train beside the backbone, such as an adversary, with a replica per generator.

        ``features`` gives the width of the backbone's features. The objective finds them in ``batch.helpers``.
        """
        return {}

    def optimizer_settings(self, helper: str | None) -> dict[str, float]:
        """Those of the optimiser of a helper, or of the network itself. Each keeps its own moments."""
        return {"lr": self.learning_rate, "weight_decay": self.weight_decay, "momentum": self.momentum}

    def draws(self, steps: int, rng: np.random.Generator) -> np.ndarray | None:
        """Random numbers for an epoch, (steps, numbers). The objective finds its step's in ``batch.draws``."""
        return None

    @property
    def alters_inputs(self) -> bool:
        return False

    def altered(self, inputs: Tensor, batch: Batch) -> Tensor:
        """With ``alters_inputs``, what the backbone gets in training. The batch has no outputs yet.

        Such a step is never cut into chunks.
        """
        return inputs

    def phase(self, step: int) -> int:
        """Steps of one phase compute the same function of their rows."""
        return 0

    @property
    def _is_built_in(self) -> bool:
        """A user's objective or backbone has promised nothing about replicas, nor about being replayed."""
        return self._module is None and all(name.startswith("ood.") for name in (self.target(), self.backbone))

    @property
    def _draws_in_torch(self) -> bool:
        """No built-in layer does."""
        return bool(self.augment) or not self._is_built_in

    @property
    def is_replayable(self) -> bool:
        """Whether a GPU may record a step and replay it."""
        return not (self._draws_in_torch or self.is_scheduled or self.optimizer == "sgd")

    @property
    def takes_small_steps(self) -> bool:
        """False for a fit on all rows at once, which gains from threads whatever its backbone."""
        return True

    def why_alone(self) -> str | None:
        if self._module is not None or not (self.backbone == MLP_PATH or self._is_frozen):
            return "only the MLP and a frozen backbone can be stacked"
        if not (self.stackable or self.target().startswith("ood.")):
            return "its class does not set stackable = True"
        return "its images are augmented" if self.augment else None

    def stack_key(self) -> Hashable | None:
        if self.why_alone():
            return None
        return self.target(), self.model_dump_json(exclude={"learning_rate", "weight_decay", *self.per_replica})

    @classmethod
    def fit_together(
        cls, models: Sequence[Self], splits: Sequence[tuple[Split, Split | None]], checkpoint: Path | None = None
    ) -> list[Self | Exception | None]:
        from ood.models.neural.stacking import shape_of, train_stack

        results: list[Self | Exception | None] = [None] * len(models)
        stacks: dict[Hashable, list[int]] = {}
        for index, (model, pair) in enumerate(zip(models, splits, strict=True)):
            key = (model.stack_key(), model.device, shape_of(model, *pair))
            if None not in key:
                stacks.setdefault(key, []).append(index)
        for number, members in enumerate(members for members in stacks.values() if len(members) > 1):
            fitted: dict[int, dict[str, np.ndarray]] = {}  # like settings prepare the same rows alike
            for index in members:
                model, train = models[index], splits[index][0]
                model._begin(*splits[index])
                model._prepare(train, fitted.get(id(train)))
                fitted[id(train)] = dict(model.arrays)
            path = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{number}")
            errors = train_stack([models[index] for index in members], [splits[index] for index in members], path)
            for replica, index in enumerate(members):
                model = models[index]
                results[index] = errors.get(replica, model)
                if replica in errors:
                    model._task = None
                else:
                    model._finish(splits[index][0])
                    model.summary["stack_size"] = len(members)
        return results

    def optimize(self, trainer: Trainer) -> None:
        trainer.adam()

    def restarts_optimizer(self, step: int) -> bool:
        """Whether Adam forgets its moments before this step."""
        return False

    @property
    def is_linear(self) -> bool:
        return self.backbone == MLP_PATH and not self.hidden and self._module is None

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        unused = super().unused_on(data)
        if not data.task.family.is_gaussian:
            unused["standardize_target"] = "this is not a regression"
        if data.inputs != "table":
            unused["clip_features"] = "the inputs are not a table"
        if data.inputs != "images":
            unused["standardize_images"] = "the inputs are not images"
        return unused

    def _fit(self, train: Split, val: Split | None) -> None:
        self._prepare(train)
        if not self._train_network(train, val, hold_images=True):
            say("warning: the GPU has too little memory to hold the images as well, so each step will read its own.")
            self.curves.clear()
            self._prepare(train, dict(self.arrays))
            self._train_network(train, val, hold_images=False)
        self._finish(train)

    def _train_network(self, train: Split, val: Split | None, hold_images: bool) -> bool:
        """Train the network. Return False if the GPU ran out of memory while it held images, which it need not."""
        import torch

        from ood.models.neural.feeds import Stream
        from ood.models.neural.randomness import own_randomness
        from ood.models.neural.training import Trainer

        splits, holds_images = [self._rows(split) for split in (train, val) if split is not None], False
        try:
            for rows in splits:
                if hold_images and isinstance(rows.inputs, Stream) and rows.inputs.fits_on_device():
                    holds_images = True
                    rows.inputs = rows.inputs.whole()
            val_rows = None if val is None else splits[1]
            with own_randomness(self.seed) if self._draws_in_torch else nullcontext():
                Trainer(self, self._network, splits[0], val_rows, checkpoint=self._checkpoint).run()
        except torch.OutOfMemoryError:
            if not holds_images:
                raise
            return False
        return True

    def _finish(self, train: Split) -> None:
        """Work out what follows from the trained network."""

    def _prepare(self, train: Split, preprocessing: dict[str, np.ndarray] | None = None) -> None:
        """Fit the preprocessing, unless it is given, and build the untrained network."""
        self.check_device()
        self._fitted_on_host = False
        if preprocessing is None:
            self._fit_preprocessing(train)
        self.arrays.update(preprocessing or {})
        self._network = self._build()
        self._network.offset[..., 0] = self.task.family.start(train.target)

    def _fit_preprocessing(self, train: Split) -> None:
        available = len(train.environments())
        if (self.environments_per_batch or 0) > available:
            raise ConfigError(
                f"environments_per_batch={self.environments_per_batch}, but training has {available} "
                "environments. Ask for no more than that."
            )
        scaled = self.task.family.is_gaussian and self.standardize_target
        self._check_backbone(train)
        if train.input_kind == "table":
            self.arrays.update(fit_scaling(train.inputs))
        elif self._is_frozen:
            self.arrays.update(fit_scaling(self._frozen_features(train.inputs)))
        elif train.input_kind == "images" and self.standardize_images and not self.pretrained:
            self.arrays["pixel_scaling"] = fit_pixel_scaling(train.inputs)
        self.arrays.update(
            target_mean=np.asarray(train.target.mean() if scaled else 0.0),
            target_scale=np.asarray((train.target.std() or 1.0) if scaled else 1.0),
        )

    def _build(self, replicas: int = 1) -> Network:
        import torch

        from ood.models.neural.network import Network

        backbone = self._backbone(self.width, [stream(self.seed, "weights")] * replicas)
        mixed = self._precision() == "mixed"
        offsets = 1 if self.width == self.task.outputs else self.width  # a count's offset is for its first output
        helpers = self.helpers(lambda: backbone.feature_count, [stream(self.seed, "weights", 2)] * replicas)
        pixels = self.arrays.get("pixel_scaling")
        network = Network(backbone, self.learned(), replicas, pixels, mixed, offsets, helpers, self.augment)
        network.repeatable, network.tf32 = self.repeatable, self._precision() == "tf32"
        return network.to(self.resolve_device(), torch.float64 if self._precision() == "float64" else torch.float32)

    def _precision(self) -> str:
        return self.precision

    def _features(self, inputs: np.ndarray | Images | Graphs) -> Feed:
        from ood.models.neural.feeds import Stream

        if self._is_frozen:
            inputs = self._frozen_features(inputs)
            if self._network.offset.dtype.itemsize == 4 and self.clip_features is None:  # they have no gaps to fill
                mean, scale = (self.arrays[f"feature_{name}"].astype(np.float32) for name in ("mean", "scale"))
                return self._network.tensor((inputs - mean) / scale)
        if isinstance(inputs, Images | Graphs):
            return Stream(inputs, self._network.offset.device)
        if inputs.ndim == 2:
            inputs = standardize(inputs, self.arrays)
            if self.clip_features is not None:
                inputs = inputs.clip(-self.clip_features, self.clip_features)
        return self._network.tensor(inputs)

    def _rows(self, split: Split) -> Rows:
        from ood.models.neural.rows import Rows

        target = split.target
        if self.task.outputs == 1:
            target = (target - self.arrays["target_mean"]) / self.arrays["target_scale"]
        tensor, environment = self._network.tensor, split.environment_index()
        return Rows(self._features(split.inputs), tensor(target), tensor(environment), len(split.environments()))

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """The linear predictor (rows, outputs): logits, log rates, or means in the units of the target."""
        return self._scaled_outputs(inputs)[:, : self.task.outputs] + self.arrays["target_mean"]

    def _scaled_outputs(self, inputs: np.ndarray) -> np.ndarray:
        raw = self._network.infer(self._features(inputs), self.chunk_size)[0].double().cpu().numpy()
        return raw * self.arrays["target_scale"]

    def coefficients(self) -> tuple[np.ndarray, Any]:
        """The slopes and the intercept of a model without hidden layers, in the units of the data.

        With more than two classes each has a row per class.
        """
        if not self.is_linear or "feature_mean" not in self.arrays:
            raise AttributeError("Only a model with hidden=() that was fitted to a table has coefficients.")
        outputs = self.task.outputs
        slopes, intercepts = self._linear_map(self._network.backbone.head, slice(outputs))
        intercepts = intercepts + self.arrays["target_mean"]
        return (slopes, intercepts) if outputs > 1 else (slopes[0], float(intercepts[0]))

    def _linear_map(self, layer: Any, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """The weights (columns, features) and the bias of those ``_scaled_outputs`` that a layer makes from a table."""
        weights = layer.weight.detach().double().cpu().numpy()[0].T
        slopes = weights * self.arrays["target_scale"] / self.arrays["feature_scale"]
        centre = self.arrays["feature_mean"]
        return slopes, self._scaled_outputs(centre[None])[0, columns] - slopes @ centre

    def _predict(self, inputs: np.ndarray) -> Prediction:
        return self._distribution(self.outputs(inputs))

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return self._network.infer(self._features(inputs), self.chunk_size, self._network.embed)[0].cpu().numpy()

    def _save(self, folder: Path) -> None:
        if self._module is not None:
            raise ConfigError("A torch module cannot be saved without its code. Make it a Backbone, or use pickle.")
        weights = {name: value.cpu().numpy() for name, value in self._network.state_dict().items()}
        for prefix, encoder in self._encoders():
            encoder.save(folder / "backbone")
            weights = {name: value for name, value in weights.items() if not name.startswith(prefix)}
        np.savez(folder / "network.npz", **weights)

    def _load(self, folder: Path) -> None:
        self._saved_encoder = folder / "backbone"
        self._network, self._saved_encoder = self._build(), None
        own = {name: value for at, each in self._encoders() for name, value in each.state_dict(prefix=at).items()}
        with np.load(folder / "network.npz") as saved:
            self._network.load_state_dict(own | {name: self._network.tensor(saved[name]) for name in saved})

    def _encoders(self) -> list[tuple[str, Any]]:
        """A fine-tuned encoder, with the prefix of its weights. Its library stores it, under stable names."""
        if self.pretrained is None or self._is_frozen:
            return []
        from ood.models.neural.encoder import Encoder

        return [(f"{name}.", each) for name, each in self._network.named_modules() if isinstance(each, Encoder)]

    def check_device(self) -> str:
        device = super().check_device()
        if device == "cuda" and self._precision() == "mixed":
            cuda.check_bfloat16()
        return device

    @property
    def device_used(self) -> str:
        return "cpu" if self._fitted_on_host else super().device_used

    def _try_gpu(self) -> Build:
        return cuda.try_torch()
