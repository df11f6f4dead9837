"""Batch normalization's bookkeeping, and leaving padded rows out of it."""

from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.utils.segments import upcast


def track(norm: Any, mean: Tensor, variance: Tensor) -> None:
    """Move the running statistics towards a batch's mean and unbiased variance."""
    batches = norm.num_batches_tracked.add_(1)
    share = 1 / batches.to(norm.running_mean.dtype) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean.to(norm.running_mean.dtype), share)
    norm.running_var.lerp_(variance.to(norm.running_var.dtype), share)


def normalize_real_rows(norm: Any, features: Tensor, real: Tensor | None) -> Tensor:
    """`norm(features)`, as if only the rows where `real` (`[rows, 1]`) holds were there. The others become 0."""
    if real is None:
        return norm(features)
    if not norm.training:
        return norm(features).where(real, 0)
    x, rows = upcast(features).where(real, 0), real.sum()
    mean = x.sum(0) / rows
    centred = (x - mean).where(real, 0)
    variance = centred.square().sum(0) / rows
    track(norm, mean.detach(), variance.detach() * rows / (rows - 1))
    return torch.where(real, centred * ((variance + norm.eps).rsqrt() * norm.weight) + norm.bias, 0).to(features.dtype)
