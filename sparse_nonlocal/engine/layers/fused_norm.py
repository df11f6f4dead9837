"""Batch normalization fused with the residual sum and the ReLU after it, which saves their passes over memory."""

from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.engine.ops.batch_norm import batch_norm
from sparse_nonlocal.kernels import kernels_for
from sparse_nonlocal.kernels.folded import FoldedNorm, RunningStats


def normalize(norm: Any, x: Tensor, shortcut: Tensor | None = None, relu: bool = False) -> Tensor:
    """Return `norm(x) + shortcut`, after a ReLU if `relu` is set. `x` and `shortcut` are `[rows, channels]`.

    This is a function so that `norm` can stay exactly an `nn.BatchNorm1d`, which users' code checks for.
    """
    # Checking the input, unusual settings, and devices without a fused kernel are left to torch.
    tensors = _fusable_tensors(norm, x.shape, x.dtype, x.device, shortcut) if x.ndim == 2 and x.shape[0] > 1 else None
    if tensors is None:
        out = norm(x)
        if shortcut is not None:
            out += shortcut
        return out.relu_() if relu else out
    weight, bias, mean, variance, batches = tensors
    running = mean, variance, batches, norm.momentum
    return batch_norm(x, weight, bias, shortcut, *running, norm.training, norm.eps, relu)[0]


def update_running_stats(norm: Any, mean: Tensor, variance: Tensor) -> None:
    """Move a batch norm's running statistics towards a batch's mean and unbiased variance, each `[channels]`."""
    RunningStats(norm.running_mean, norm.running_var, norm.num_batches_tracked, norm.momentum).update(mean, variance)


def fold(
    norm: Any, shape: tuple[int, int], dtype: torch.dtype, device: torch.device, shortcut: Tensor | None, relu: bool
) -> FoldedNorm | None:
    """Return `norm` in the form that a convolution can apply to an output of this shape, or None if it cannot."""
    if (tensors := _fusable_tensors(norm, shape, dtype, device, shortcut)) is None:
        return None
    weight, bias, mean, variance, _ = tensors
    return FoldedNorm(mean, variance, weight, bias, shortcut, norm.eps, relu)


def has_hooks(module: nn.Module) -> bool:
    """Return whether `module` has a hook or a patched `forward`, which would be missed if its call were skipped."""
    if module._forward_hooks or module._backward_pre_hooks or module._backward_hooks or "forward" in vars(module):
        return True
    return not all(getattr(hook, "acts_only_in_training", False) for hook in module._forward_pre_hooks.values())


def _fusable_tensors(
    norm: Any, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device, shortcut: Tensor | None
) -> tuple[Tensor, ...] | None:
    """Return the weight, the bias and the three buffers of `norm`, or None if the fused kernels cannot apply it.

    The kernels do not check their pointers, so all is checked here.
    """
    if torch.compiler.is_compiling() or type(norm) is not nn.BatchNorm1d:  # the compiler does its own fusing
        return None
    kernels = kernels_for(device, dtype)
    if not (hasattr(kernels, "batch_norm") and dtype in kernels.DTYPES and norm.track_running_stats):
        return None
    if norm._forward_pre_hooks or has_hooks(norm) or torch.jit.is_tracing():
        return None
    tensors: Any = norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.num_batches_tracked
    (*columns, batches), channels = tensors, shape[1:]
    fit = (
        all(_fits(column, channels, torch.float32, device) and column.is_contiguous() for column in columns)
        and _fits(batches, (), torch.int64, device)
        and (shortcut is None or _fits(shortcut, shape, dtype, device))
    )
    return tensors if fit else None


def _fits(tensor: Tensor | None, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> bool:
    return tensor is not None and tensor.shape == shape and tensor.dtype == dtype and tensor.device == device
