"""Batch normalization that takes in the sum and the ReLU after it, to save their passes over memory. Internal."""

from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.engine.kernels import kernels_for
from sparse_nonlocal.engine.kernels.folded import Folded
from sparse_nonlocal.engine.ops.batch_norm import batch_norm
from sparse_nonlocal.utils.norms import normalize_real_rows, track

FusedBatchNorm = nn.BatchNorm1d  # the class that models pickled by release 0.1.0 name


def normalize(
    norm: Any, x: Tensor, shortcut: Tensor | None = None, relu: bool = False, real: Tensor | None = None
) -> Tensor:
    """`relu(norm(x) + shortcut)`. The norm stays torch's very class, since users' code looks for that."""
    # Checks, odd settings and other kernels are left to torch.
    if real is not None or x.ndim != 2 or not _is_usual(norm, x.shape, x.dtype, x.device, shortcut) or len(x) < 2:
        out = normalize_real_rows(norm, x, real)
        if shortcut is not None:
            out += shortcut
        return out.relu_() if relu else out
    mean, variance = (None, None) if norm.training else (norm.running_mean, norm.running_var)
    out, mean, variance = batch_norm(x, norm.weight, norm.bias, shortcut, mean, variance, norm.eps, relu)
    if norm.training:
        track(norm, mean, variance * (x.shape[0] / (x.shape[0] - 1)))
    return out


def fold(
    norm: Any, shape: tuple[int, int], dtype: torch.dtype, device: torch.device, shortcut: Tensor | None, relu: bool
) -> Folded | None:
    """The norm, for a product of this kind to apply itself; or None if it cannot."""
    if not _is_usual(norm, shape, dtype, device, shortcut):
        return None
    return Folded(norm.running_mean, norm.running_var, norm.weight, norm.bias, shortcut, norm.eps, relu)


def is_watched(module: nn.Module) -> bool:
    """Whether anything would miss a call that is left out."""
    if module._forward_hooks or module._backward_pre_hooks or module._backward_hooks or "forward" in vars(module):
        return True
    return not all(getattr(hook, "acts_only_in_training", False) for hook in module._forward_pre_hooks.values())


def _is_usual(
    norm: Any, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device, shortcut: Tensor | None
) -> bool:
    """The kernels trust their pointers, so whatever they read is checked here."""
    if torch.compiler.is_compiling() or type(norm) is not nn.BatchNorm1d:  # the compiler does its own fusing
        return False
    kernels = kernels_for(device, dtype)
    return (
        hasattr(kernels, "batch_norm")
        and dtype in kernels.DTYPES
        and not (norm._forward_pre_hooks or is_watched(norm) or torch.jit.is_tracing())
        and norm.track_running_stats
        and all(
            _fits(column, shape[1:], torch.float32, device)
            for column in (norm.weight, norm.bias, norm.running_mean, norm.running_var)
        )
        and (shortcut is None or _fits(shortcut, shape, dtype, device))
    )


def _fits(tensor: Tensor | None, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> bool:
    return tensor is not None and tensor.shape == shape and tensor.dtype == dtype and tensor.device == device
