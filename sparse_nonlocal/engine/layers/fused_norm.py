"""Batch normalization fused with the residual sum and the ReLU after it, which saves their passes over memory."""

from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.engine.kernels import kernels_for
from sparse_nonlocal.engine.kernels.folded import FoldedNorm
from sparse_nonlocal.engine.ops.batch_norm import batch_norm


def normalize(norm: Any, x: Tensor, shortcut: Tensor | None = None, relu: bool = False) -> Tensor:
    """Return `norm(x) + shortcut`, after a ReLU if `relu` is set. `x` and `shortcut` are `[rows, channels]`.

    This is a function so that `norm` can stay exactly an `nn.BatchNorm1d`, which users' code checks for.
    """
    # Checking the input, unusual settings, and devices without a fused kernel are left to torch.
    if x.ndim != 2 or not _can_fuse(norm, x.shape, x.dtype, x.device, shortcut) or len(x) < 2:
        out = norm(x)
        if shortcut is not None:
            out += shortcut
        return out.relu_() if relu else out
    mean, variance = (None, None) if norm.training else (norm.running_mean, norm.running_var)
    out, mean, variance = batch_norm(x, norm.weight, norm.bias, shortcut, mean, variance, norm.eps, relu)
    if norm.training:
        update_running_stats(norm, mean, variance * (x.shape[0] / (x.shape[0] - 1)))
    return out


def update_running_stats(norm: Any, mean: Tensor, variance: Tensor) -> None:
    """Move a batch norm's running statistics towards a batch's mean and unbiased variance, each `[channels]`."""
    batches = norm.num_batches_tracked.add_(1)
    momentum = 1 / batches.to(norm.running_mean.dtype) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean.to(norm.running_mean.dtype), momentum)
    norm.running_var.lerp_(variance.to(norm.running_var.dtype), momentum)


def fold(
    norm: Any, shape: tuple[int, int], dtype: torch.dtype, device: torch.device, shortcut: Tensor | None, relu: bool
) -> FoldedNorm | None:
    """Return `norm` in the form that a convolution can apply to an output of this shape, or None if it cannot."""
    if not _can_fuse(norm, shape, dtype, device, shortcut):
        return None
    return FoldedNorm(norm.running_mean, norm.running_var, norm.weight, norm.bias, shortcut, norm.eps, relu)


def has_hooks(module: nn.Module) -> bool:
    """Return whether `module` has a hook or a patched `forward`, which would be missed if its call were skipped."""
    if module._forward_hooks or module._backward_pre_hooks or module._backward_hooks or "forward" in vars(module):
        return True
    return not all(getattr(hook, "acts_only_in_training", False) for hook in module._forward_pre_hooks.values())


def _can_fuse(
    norm: Any, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device, shortcut: Tensor | None
) -> bool:
    """Return whether the fused kernels can apply `norm`. They do not check their pointers, so all is checked here."""
    if torch.compiler.is_compiling() or type(norm) is not nn.BatchNorm1d:  # the compiler does its own fusing
        return False
    kernels = kernels_for(device, dtype)
    return (
        hasattr(kernels, "batch_norm")
        and dtype in kernels.DTYPES
        and not (norm._forward_pre_hooks or has_hooks(norm) or torch.jit.is_tracing())
        and norm.track_running_stats
        and all(
            _fits(column, shape[1:], torch.float32, device)
            for column in (norm.weight, norm.bias, norm.running_mean, norm.running_var)
        )
        and (shortcut is None or _fits(shortcut, shape, dtype, device))
    )


def _fits(tensor: Tensor | None, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> bool:
    return tensor is not None and tensor.shape == shape and tensor.dtype == dtype and tensor.device == device
