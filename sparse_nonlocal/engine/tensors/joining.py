"""Joining tensors that have the same coordinate key. Each function takes several tensors, or one list of them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from sparse_nonlocal.engine.tensors.base import Self, Tensor


def cat(*tensors: Self | Sequence[Self]) -> Self:
    """Concatenate the channels of tensors on the same coordinates, giving `[rows, sum of their channels]`."""
    return _join(tensors, lambda features: torch.cat(features, 1))


def _sum(*tensors: Self | Sequence[Self]) -> Self:
    """Return the elementwise sum of tensors on the same coordinates, each `[rows, channels]`."""
    return _join(tensors, lambda features: sum(features[1:], features[0]))


def mean(*tensors: Self | Sequence[Self]) -> Self:
    """Return the elementwise mean of tensors on the same coordinates, each `[rows, channels]`."""
    return _join(tensors, lambda features: sum(features[1:], features[0]) / len(features))


def var(*tensors: Self | Sequence[Self]) -> Self:
    """Return the elementwise biased variance of tensors on the same coordinates, each `[rows, channels]`."""
    return _join(tensors, lambda features: torch.stack(features).var(0, correction=0))


def _join(tensors: Sequence[Any], join: Callable[[list[torch.Tensor]], torch.Tensor]) -> Any:
    parts: list[Any] = [
        part for given in tensors for part in ([given] if isinstance(given, Tensor | torch.Tensor) else given)
    ]
    if not parts or not all(isinstance(part, Tensor) for part in parts):
        raise TypeError(f"Expected sparse tensors or fields, not {[type(part).__name__ for part in parts]}")
    return parts[0]._with(join([parts[0]._aligned_features(part) for part in parts]))
