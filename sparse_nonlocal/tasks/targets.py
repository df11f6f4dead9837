"""Checks on the targets, the loss and the metrics that a task gives, so that a custom task's mistakes are named."""

from typing import Any

from torch import Tensor

from sparse_nonlocal.data.classes import IGNORED
from sparse_nonlocal.errors import UserError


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
