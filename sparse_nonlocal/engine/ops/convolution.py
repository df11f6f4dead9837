"""Sparse convolution as torch operators.

The gradients of `convolve` and `outer_products` are those two operators again, so derivatives of any order exist. An
operator cannot take an object, so each takes a `KernelMap` as `table, in_rows, mirrored, precomputed`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels import kernels_for, reference
from sparse_nonlocal.kernels.folded import FoldedNorm
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.kernels.operator import Operator

Precomputed = list[Tensor | None]  # with `list[Tensor]`, `autograd.functional` could not vectorize
_NARROWEST_PRODUCT = 16  # channels; narrower products would leave most of a tile empty
_maps = WeakIdKeyDictionary()


def sparse_convolution(
    features: Tensor, weight: Tensor, kernel_map: KernelMap, backwards: bool = False, folded: FoldedNorm | None = None
) -> Tensor:
    """Convolve `features` (`[rows, in]`) with `weight` (`[offsets, in, out]`), in the dtype that autocast selects.

    A transposed convolution follows the map `backwards`. With a `folded` norm, the result has no gradient.
    """
    if is_autocast(features):
        dtype = product_type(features)
        features, weight = (tensor if tensor.dtype == dtype else tensor.to(dtype) for tensor in (features, weight))
    if (features.dtype, features.device) != (weight.dtype, weight.device):
        raise EngineError(
            f"Features are {features.dtype} on {features.device}, but the kernel is {weight.dtype} on {weight.device}"
        )
    precomputed: Precomputed = [*kernel_map.precomputed]
    arguments = features, weight, kernel_map.table, kernel_map.in_rows, kernel_map.mirrored, precomputed, backwards
    return convolve_folded(*arguments, *folded) if folded else convolve(*arguments)


def pointwise_convolution(features: Tensor, weight: Tensor) -> Tensor:
    """Compute `features @ weight`, for `[rows, in]` and `[in, out]`."""
    if not suits_the_cpu_kernels(features, weight):
        return features @ weight
    return sparse_convolution(features, weight[None], KernelMap.identity(len(features), features.device))


def suits_the_cpu_kernels(features: Tensor, weight: Tensor) -> bool:
    """Return whether to run a matrix product as a convolution. torch's can take twice as long on AMD's CPUs."""
    return (
        features.is_cpu
        and not (torch.compiler.is_compiling() or torch.jit.is_tracing() or is_autocast(features))
        and min(weight.shape) >= _NARROWEST_PRODUCT
        and kernels_for(features.device, features.dtype) is not reference
    )


def is_autocast(features: Tensor) -> bool:
    """Return whether autocast applies to `features`."""
    return torch.is_autocast_enabled(features.device.type) and features.dtype != torch.float64


def product_type(features: Tensor) -> torch.dtype:
    """Return the dtype of a convolution's output for these features."""
    return torch.get_autocast_dtype(features.device.type) if is_autocast(features) else features.dtype


@Operator
def convolve(
    features: Tensor,
    weight: Tensor,
    table: Tensor,
    in_rows: int,
    mirrored: bool,
    precomputed: Precomputed,
    backwards: bool,
) -> Tensor:
    """`out[u] += features[v] @ weight[k]` wherever `table[k, u]` is `v` or, `backwards`, `table[k, v]` is `u`."""
    return _multiply(features, weight, _map_of(table, in_rows, mirrored, precomputed), backwards)


@Operator
def convolve_folded(
    features: Tensor,
    weight: Tensor,
    table: Tensor,
    in_rows: int,
    mirrored: bool,
    precomputed: Precomputed,
    backwards: bool,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor,
    bias: Tensor,
    shortcut: Tensor | None,
    eps: float,
    relu: bool,
) -> Tensor:
    """Run `convolve` and a `FoldedNorm` in one kernel, for kernels that have `batch_norm`. The caller checks shapes."""
    folded = FoldedNorm.of(mean, variance, scale, bias, shortcut, eps, relu)
    return _multiply(features, weight, _map_of(table, in_rows, mirrored, precomputed), backwards, folded)


@Operator
def outer_products(
    inputs: Tensor, outputs: Tensor, table: Tensor, in_rows: int, mirrored: bool, precomputed: Precomputed
) -> Tensor:
    """`out[k] += outer(inputs[v], outputs[u])` wherever `table[k, u]` is `v`."""
    kernel_map = _map_of(table, in_rows, mirrored, precomputed)
    return kernels_for(inputs.device, inputs.dtype).weight_gradient(inputs, outputs, kernel_map)


def _multiply(features: Tensor, weight: Tensor, kernel_map: KernelMap, backwards: bool, *folded: FoldedNorm) -> Tensor:
    kernels = kernels_for(features.device, features.dtype)
    if backwards:
        return kernels.input_gradient(features, weight.mT, kernel_map, *folded)
    return kernels.convolve(features, weight, kernel_map, *folded)


def _map_of(table: Tensor, in_rows: int, mirrored: bool, precomputed: Precomputed) -> KernelMap:
    """Rebuild the `KernelMap`. It is cached for as long as its table lives, so that what kernels derive is reused."""
    if precomputed:  # never cached, since a CUDA graph refills the same tensors for each batch
        kernel_map = KernelMap(table, in_rows, mirrored)
        kernel_map.precomputed = [tensor for tensor in precomputed if tensor is not None]
    elif (kernel_map := _maps.get(table)) is None:
        kernel_map = _maps[table] = KernelMap(table.detach(), in_rows, mirrored)  # the table itself would never die
    return kernel_map


def _empty_product(features: Tensor, weight: Tensor, table: Tensor, in_rows: int, *others: Any) -> Tensor:
    _, _, backwards, *_ = others
    return features.new_empty((in_rows if backwards else table.shape[1], weight.shape[2]))


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.others = inputs[2:]


def _differentiate_convolve(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weight = ctx.saved_tensors
    table, in_rows, mirrored, precomputed, backwards = ctx.others
    links = table, in_rows, mirrored, precomputed
    gradient, for_features, for_weight = gradient.contiguous(), None, None
    if ctx.needs_input_grad[0]:
        for_features = convolve(gradient, weight.mT, *links, not backwards)
    if ctx.needs_input_grad[1] and backwards:
        for_weight = outer_products(gradient, features, *links).mT
    elif ctx.needs_input_grad[1]:
        for_weight = outer_products(features, gradient, *links)
    return for_features, for_weight, None, None, None, None, None


def _differentiate_outer_products(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    inputs, outputs = ctx.saved_tensors
    links: tuple[Tensor, int, bool, Precomputed] = ctx.others
    for_inputs = convolve(outputs, gradient.mT, *links, True) if ctx.needs_input_grad[0] else None
    for_outputs = convolve(inputs, gradient, *links, False) if ctx.needs_input_grad[1] else None
    return for_inputs, for_outputs, None, None, None, None


def _count_pairs(table: Tensor) -> int:
    """Count a table's connections. A table without data, as in the compiler, counts as full."""
    return int((table >= 0).sum()) if type(table) is Tensor and not table.is_meta else table.numel()


convolve.gradient(_save, _differentiate_convolve)
outer_products.gradient(_save, _differentiate_outer_products)
outer_products.shapes(lambda a, b, table, *_: a.new_empty((table.shape[0], a.shape[1], b.shape[1])))
outer_products.flops(lambda a, b, table, *_, **__: 2 * _count_pairs(table) * a.shape[1] * b.shape[1])
for product in convolve, convolve_folded:
    product.shapes(_empty_product)
    product.flops(lambda _, weight, table, *__, **___: 2 * _count_pairs(table) * weight.shape[1] * weight.shape[2])
