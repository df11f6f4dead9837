"""Batch normalization fused with the residual sum and the ReLU after it. The caller checks the shapes."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.kernels import is_tiled, tuned_kernels
from sparse_nonlocal.kernels.compiling import is_transformed
from sparse_nonlocal.kernels.folded import FoldedNorm, RunningStats
from sparse_nonlocal.kernels.operator import Operator


@partial(Operator, changes=("running_mean", "running_variance", "batches"))
def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    shortcut: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    batches: Tensor,
    momentum: float | None,
    training: bool,
    eps: float,
    relu: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalize `x` (`[rows, channels]`) by the running statistics or, in training, by its own, which update those.

    Returns:
        The result `[rows, channels]`, and the mean and the biased variance that were used, each `[channels]`.
    """
    kernels, x = _kernels(x), x.contiguous()
    # In evaluation these are copies, since the running statistics may move before the backward pass.
    mean, variance = map(torch.empty_like if training else torch.clone, (running_mean, running_variance))
    norm = FoldedNorm.of(mean, variance, weight, bias, shortcut, eps, relu)
    if not training:
        return kernels.normalize(x, norm), mean, variance
    running = RunningStats(running_mean, running_variance, batches, momentum)
    return kernels.normalize_batch(x, norm, running), mean, variance


@Operator
def batch_norm_gradients(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    mean: Tensor,
    variance: Tensor,
    relu_out: Tensor | None,
    eps: float,
    of_this_batch: bool,
    keep_passed: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Compute the backward pass of `batch_norm`. `kernels.cpu.batch_norm.gradients` describes the results."""
    tensors = (None if t is None else t.contiguous() for t in (gradient, x, mean, variance, weight, relu_out))
    return _kernels(x).gradients(*tensors, eps, of_this_batch, keep_passed)


def _kernels(x: Tensor) -> Any:
    return tuned_kernels("tiled" if x.is_cuda or is_tiled(x.device) else "cpu").batch_norm


def _save(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor, Tensor]) -> None:
    x, weight, *_, ctx.of_this_batch, ctx.eps, relu = inputs
    out, mean, variance = output
    ctx.mark_non_differentiable(mean, variance)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(x, weight, mean, variance, out if relu else None)


def _differentiate(ctx: Any, gradient: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if gradient is None:
        return (None,) * 11
    x, weight, mean, variance, relu_out = ctx.saved_tensors
    has_shortcut = ctx.needs_input_grad[3]
    if torch.is_grad_enabled() or is_transformed():  # these gradients will be differentiated in turn
        passed = gradient if relu_out is None else torch.ops.aten.threshold_backward(gradient, relu_out, 0)
        statistics = mean, variance, mean, (variance + ctx.eps).rsqrt(), ctx.of_this_batch, ctx.eps
        gradients = torch.ops.aten.native_batch_norm_backward(passed, x, weight, *statistics, [True] * 3)
    else:
        keep_passed = has_shortcut and relu_out is not None
        *gradients, kept = batch_norm_gradients(
            gradient, x, weight, mean, variance, relu_out, ctx.eps, ctx.of_this_batch, keep_passed
        )
        passed = kept if keep_passed else gradient
    return *gradients, passed if has_shortcut else None, *(None,) * 7


def _empty_results(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    column = x.new_empty(x.shape[1], dtype=torch.float32)
    return x.new_empty(x.shape), column, torch.empty_like(column)


batch_norm.shapes(lambda x, *_: _empty_results(x))
batch_norm.gradient(_save, _differentiate)
batch_norm_gradients.shapes(lambda _, x, *others: (*_empty_results(x), x.new_empty(x.shape if others[-1] else 0)))
