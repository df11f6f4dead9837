"""The kernels in plain PyTorch: any device, any float type. Tuned kernels are tested against these."""

import torch
from torch import Tensor

from sparse_nonlocal.engine.kernels.kernel_map import KernelMap


def pack_keys(coordinates: Tensor, low: tuple[int, ...], place_values: tuple[int, ...]) -> Tensor:
    """Each row's `sum((coordinates - low) * place_values)`, as int64."""
    start, places = torch.tensor([low, place_values]).to(coordinates.device, non_blocking=True)
    return ((coordinates - start) * places).sum(1)


def sort_keys(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return int64 `keys` in ascending order, and the row of each. Equal keys keep their order."""
    return torch.sort(keys, stable=True)


def find_neighbours(in_keys: Tensor, in_rows: Tensor, out_keys: Tensor, out_rows: Tensor, shifts: Tensor) -> Tensor:
    """Return a `KernelMap` table: `[k, out_rows[j]]` is `in_rows[i]` where `in_keys[i] == out_keys[j] + shifts[k]`.

    Both sets of keys are distinct, ascending and not empty.
    """
    table = torch.empty((len(shifts), len(out_keys)), dtype=torch.int32, device=out_keys.device)
    wanted = out_keys + shifts[:, None]
    place = torch.searchsorted(in_keys, wanted).clamp_(max=len(in_keys) - 1)
    table[:, out_rows] = torch.where(in_keys[place] == wanted, in_rows.int()[place], -1)
    return table


def convolve(features: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """`out[u] = sum_k features[table[k, u]] @ weight[k]`, for `weight` of `[K, in, out]`."""
    sum_type = torch.promote_types(features.dtype, torch.float32)
    out = features.new_zeros((kernel_map.out_rows, weight.shape[2]), dtype=sum_type)
    for k, sources, targets in kernel_map.pairs():
        out.index_add_(0, targets, (features.index_select(0, sources) @ weight[k]).to(sum_type))
    return out.to(features.dtype)


def input_gradient(gradient: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """The gradient of `convolve` for its features, given that of its result."""
    sum_type = torch.promote_types(gradient.dtype, torch.float32)
    out = gradient.new_zeros((kernel_map.in_rows, weight.shape[1]), dtype=sum_type)
    for k, sources, targets in kernel_map.pairs():
        out.index_add_(0, sources, (gradient.index_select(0, targets) @ weight[k].T).to(sum_type))
    return out.to(gradient.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, kernel_map: KernelMap) -> Tensor:
    """The gradient of `convolve` for its weight, given that of its result."""
    out = features.new_zeros((kernel_map.volume, features.shape[1], gradient.shape[1]))
    for k, sources, targets in kernel_map.pairs():
        torch.mm(features.index_select(0, sources).T, gradient.index_select(0, targets), out=out[k])
    return out
