"""What scoring adds up."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.runtime.world import World


class Loss(Protocol):
    """Its mean is `total / weight`."""

    def total(self, logits: Tensor, labels: Tensor) -> Tensor: ...

    def weight(self, labels: Tensor) -> float: ...


def mious_over_all_classes(ious: np.ndarray, counts: np.ndarray) -> dict[str, float]:
    """The mean of all `ious`, and that of the classes that have true points."""
    return {"miou": float(ious.mean()), "miou_present": float(ious[counts > 0].mean())} if counts.any() else {}


class Tally:
    def __init__(
        self, classes: int, loss: Loss | None = None, parts: Sequence[np.ndarray] = (), counts_absent: bool = False
    ) -> None:
        """If each example is a shape, `parts` has the labels of each category.

        With `counts_absent`, the mIoU is over all classes, and one that never occurs scores 0.
        """
        self._counts_absent = counts_absent
        self._parts, self._shape_ious = parts, np.zeros((len(parts), 2))  # their sum and their number
        self.confusion = np.zeros((classes, classes), np.int64)  # its rows are the truth
        self._loss, self._loss_and_weight = loss, np.zeros(2)

    @property
    def mean_loss(self) -> float:
        total, weight = self._loss_and_weight.tolist()
        return total / weight

    def count(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        """Rows with a negative truth are ignored."""
        pairs = (truth.astype(np.int64) * len(self.confusion) + predicted)[truth >= 0]
        np.add.at(self.confusion.ravel(), pairs, 1)
        for category, labels in enumerate(self._parts):
            if np.isin(truth, labels).any():
                true, found = truth[truth >= 0, None] == labels, predicted[truth >= 0, None] == labels
                unions = (true | found).sum(0)  # a part that is in neither counts as right
                self._shape_ious[category] += np.where(unions, (true & found).sum(0) / unions.clip(1), 1).mean(), 1

    @property
    def part_scores(self) -> dict[str, float]:
        """The figures that a benchmark defines in its own way. They replace any others of the same name."""
        if not self._counts_absent:
            return self._shape_scores()
        correct, counts = self.confusion.diagonal(), self.confusion.sum(1)
        return mious_over_all_classes(correct / (counts + self.confusion.sum(0) - correct).clip(1), counts)

    def _shape_scores(self) -> dict[str, float]:
        """A shape's mean IoU over its category's parts, averaged over shapes and over categories."""
        sums, counts = self._shape_ious[self._shape_ious[:, 1] > 0].T
        if not len(sums):
            return {}
        return {"instance_miou": float(sums.sum() / counts.sum()), "category_miou": float(np.mean(sums / counts))}

    def add_loss(self, probabilities: np.ndarray, labels: np.ndarray) -> None:
        if self._loss:
            logits = torch.from_numpy(probabilities).clamp(min=torch.finfo(torch.float32).tiny).log()
            truth = torch.from_numpy(labels)
            self._loss_and_weight += [self._loss.total(logits, truth).item(), self._loss.weight(truth)]

    def sum_over(self, world: World) -> None:
        self.confusion = world.sum(self.confusion).long().numpy()
        self._shape_ious = world.sum(self._shape_ious).numpy() if self._parts else self._shape_ious
        self._loss_and_weight = world.sum(self._loss_and_weight).numpy()
