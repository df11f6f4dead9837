"""Accumulating a task's scores over a split."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.targets import as_scalar, has_target

if TYPE_CHECKING:
    from sparse_nonlocal.tasks.task import Task

Metrics = dict[str, Any]
FILES_TABLE = "files.csv"  # the scores of each file


class Meter:
    """Averages a task's loss and metrics. A subclass can also score each file's predictions as a whole."""

    needs: tuple[str, ...] = ()  # the keys of `Task.decode` that `add_file` reads
    files: tuple[str, ...] = ()  # the names that `write` makes in `folder`
    folder: Path  # set by snl-eval before anything is scored

    def __init__(self, task: Task) -> None:
        self.task, self._count = task, 0
        self._totals, self._weights = Counter[str](), Counter[str]()

    def update(self, outputs: np.ndarray, targets: np.ndarray) -> None:
        """Add one pass of the network: its `outputs` `[rows, num_outputs]` and their `targets` `[rows, ...]`."""
        self._add_means(torch.from_numpy(outputs), torch.from_numpy(targets))

    def _add_means(self, outputs: Tensor, targets: Tensor) -> None:
        if not (kept := has_target(targets)).any():
            return
        outputs, targets = outputs[kept], targets[kept]
        means = self.task.metrics(outputs, targets)
        if taken := means.keys() & {"loss", "count", "epoch", "split", "training"}:
            raise UserError(f"The task's metric {min(taken)!r} needs another name, since metrics.json uses that one.")
        for name, mean in ({"loss": self.task.loss(outputs, targets)} | means).items():
            weight = float(self.task.loss_weight(targets)) if name == "loss" else len(targets)
            self._totals.update({name: float(as_scalar(mean, f"The task's {name}")) * weight})
            self._weights.update({name: weight})
        self._count += len(targets)

    def select(self, decoded: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """What to keep for `add_file` of the decoded outputs of a tile."""
        return {name: decoded[name] for name in self.needs}

    def add_file(self, name: str, example: Example, predicted: dict[str, np.ndarray]) -> None:
        """Add the decoded predictions for all rows of `example.whole()`."""

    def sum_over(self, world: World) -> None:
        """Add up the shares of all ranks, so that each rank has the whole."""
        shares = world.gather((self._totals, self._weights, self._count))
        self._totals, self._weights, self._count = Counter(), Counter(), sum(count for *_, count in shares)
        for totals, weights, _ in shares:
            self._totals.update(totals)
            self._weights.update(weights)

    def compute(self) -> Metrics:
        """The content of metrics.json. A figure that is not finite is None."""
        means = {name: total / self._weights[name] for name, total in self._totals.items()}
        return {name: mean if math.isfinite(mean) else None for name, mean in means.items()} | {"count": self._count}

    def primary(self, metrics: Metrics) -> float:
        """The value of the task's primary metric among `metrics`."""
        if not metrics["count"]:
            raise UserError("No row of the split has a target, so there is nothing to score.")
        if (value := metrics.get(self.task.primary_metric)) is None:
            raise UserError(
                f"The task's primary_metric {self.task.primary_metric!r} is missing or not finite. "
                "A target that is NaN in only some of its columns must be masked by the task. "
                f"The scores are: {self.summary(metrics)}."
            )
        return value

    def scalars(self, metrics: Metrics) -> dict[str, float]:
        """What TensorBoard plots of a validation, by tag."""
        return {f"val/{name}": value for name, value in metrics.items() if isinstance(value, float)}

    def summary(self, metrics: Metrics) -> str:
        """One line for the log."""
        figures = [f"{name} {value:.4g}" for name, value in metrics.items() if isinstance(value, float)]
        return ", ".join([*figures, f"count {metrics['count']:,}"])

    def details(self, metrics: Metrics) -> str:
        """What snl-eval prints above the summary."""
        return ""

    def pictures(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """RGB images `[height, width, 3]` for TensorBoard, by tag. The arguments are of one object or tile."""
        return {}

    def point_colours(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """The uint8 colours `[points, 3]` of each 3-D view in TensorBoard, by tag. The arguments are as above."""
        from sparse_nonlocal.tasks.pictures import height_colours  # late, since matplotlib is slow to import

        return {"val/sample": height_colours(cloud.points)}

    def write(self) -> None:
        """Write `files` to `folder`."""


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows that each have a name, and then figures."""
    width = max(len(row[0]) for row in rows)
    return "\n".join(name.ljust(width) + "".join(cell.rjust(12) for cell in cells) for name, *cells in rows)
