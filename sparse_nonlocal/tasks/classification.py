"""Classification: one class for each object."""

import logging
from typing import TypeVar

import numpy as np
from torch import Tensor

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.confusion import CODES, ConfusionMeter
from sparse_nonlocal.tasks.losses import Criterion, class_weights, loss_terms
from sparse_nonlocal.tasks.task import DataInfo, Task, refuse_options

log = logging.getLogger(__name__)
PROBABILITIES = "probabilities"
T = TypeVar("T", bound="Classification")


class Classification(Task):
    """The outputs are logits, and the targets are labels. Only a training run has a `criterion`."""

    per_point = False
    primary_metric, higher_is_better = "accuracy", True

    def __init__(self, data: DataInfo, criterion: Criterion | None = None) -> None:
        super().__init__(data)
        self.classes, self.num_outputs, self.criterion = data.classes, len(data.classes.names), criterion

    @property
    def classifier(self) -> "Classification":
        return self

    @classmethod
    def check(cls, config: TrainConfig) -> None:
        refuse_options(config)
        loss_terms(config)

    @classmethod
    def from_config(cls: type[T], config: TrainConfig, data: DataInfo) -> T:
        if data.class_counts is None:
            return cls(data)
        counts = dict(zip(data.classes.names, data.class_counts, strict=True))
        found = [name for name, count in counts.items() if count]
        if len(counts) < 2 or not found:
            has = f"only {found[0]}" if found else "no labels"
            raise UserError(f"Training needs labels of at least two classes, but the training split has {has}.")
        if unseen := [name for name, count in counts.items() if not count]:
            log.warning(f"These classes never occur in the training split: {', '.join(unseen)}.")
        weights = class_weights(data.class_counts, list(counts), config.train)
        return cls(data, Criterion(weights, loss_terms(config), data.dataset.label_members(data.classes)))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        assert self.criterion
        return self.criterion(outputs, targets)

    def loss_weight(self, targets: Tensor) -> Tensor:
        assert self.criterion
        return self.criterion.weight(targets)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        assert self.criterion
        return {"accuracy": self.criterion.is_right(outputs, targets).float().mean()}

    def activate(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def decode(self, outputs: np.ndarray, cloud: Cloud) -> dict[str, np.ndarray]:
        return {CODES: np.array(self.classes.codes, np.int32)[outputs.argmax(1)], PROBABILITIES: outputs}

    def meter(self) -> ConfusionMeter:
        return ConfusionMeter(self)
