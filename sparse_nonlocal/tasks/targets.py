"""Checks on the targets, the loss and the metrics that a task gives, so that a custom task's mistakes are named."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from sparse_nonlocal.data.classes import IGNORED
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    from sparse_nonlocal.tasks.task import Task


def make_targets(task: Task, cloud: Cloud, labels: np.ndarray, seed: list[int]) -> tuple[Cloud, np.ndarray]:
    """Call `task.targets` on a copy of `cloud`, and return its cloud and its targets as float32 or int64."""
    if not task.makes_targets():
        return cloud, labels
    copy = cloud.select(np.arange(len(cloud.points)))
    made = task.targets(copy, labels.copy(), np.random.default_rng(seed))
    if not (isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], Cloud)):
        raise UserError(f"{type(task).__name__}.targets must return a Cloud and an array of targets.")
    cloud, targets, rows = made[0], np.asarray(made[1]), len(made[0].points) if task.per_point else 1
    if targets.shape[:1] != (rows,):
        raise UserError(
            f"{type(task).__name__}.targets must return a row of targets for each "
            f"{'point' if task.per_point else 'object'}, [{rows}, ...], but it returned {list(targets.shape)}."
        )
    return cloud, targets.astype(np.float32 if targets.dtype.kind == "f" else np.int64)


def has_target(targets: Tensor) -> Tensor:
    """A mask `[rows]` of the rows of `targets` `[rows, ...]` that count."""
    is_given = ~targets.isnan() if targets.is_floating_point() else targets != IGNORED
    return is_given.flatten(1).any(1) if is_given.ndim > 1 else is_given


def as_scalar(value: Any, source: str) -> Tensor:
    """Return a tensor of one element as a scalar, and refuse anything else. `source` names what gave it."""
    if not isinstance(value, Tensor) or value.numel() != 1:
        found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise UserError(f"{source} must give one number as a tensor, the mean over its rows, not {found}.")
    return value.reshape(())
