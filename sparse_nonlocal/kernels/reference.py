"""The kernels in plain PyTorch: any device, any float type. Tuned kernels are tested against these.

Under `torch.func` and in forward mode, torch differentiates these itself.
"""

import torch
from torch import Tensor

from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.segments import upcast

_VALUES_AT_ONCE = 2**22  # gathered along links


def pack_keys(coordinates: Tensor, low: list[int], place_values: list[int]) -> Tensor:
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
    out = _zeros_for(features[:0] @ weight[0], kernel_map.out_rows)
    for k, sources, targets in kernel_map.pairs:
        out.index_add_(0, targets, upcast(features.index_select(0, sources) @ weight[k]))
    return out.to(features.dtype)


def input_gradient(gradient: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """The gradient of `convolve` for its features, given that of its result."""
    out = _zeros_for(gradient[:0] @ weight[0].T, kernel_map.in_rows)
    for k, sources, targets in kernel_map.pairs:
        out.index_add_(0, sources, upcast(gradient.index_select(0, targets) @ weight[k].T))
    return out.to(gradient.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, kernel_map: KernelMap) -> Tensor:
    """The gradient of `convolve` for its weight, given that of its result."""
    out = (features[:0].T @ gradient[:0]).repeat(kernel_map.volume, 1, 1).to(features.dtype)
    for k, sources, targets in kernel_map.pairs:
        out[k] = features.index_select(0, sources).T @ gradient.index_select(0, targets)
    return out


def gather_scatter(
    features: Tensor, sources: Tensor, weights: Tensor, slots: Tensor, targets: Tensor, rows: int
) -> Tensor:
    """`out[targets[i]] += features[sources[i]] * weights[slots[i]]`. `weights` has one column, or one a channel."""
    out, links = _zeros_for(features[:0] * weights[:0], rows), _VALUES_AT_ONCE // max(features.shape[1], 1) + 1
    for source, slot, target in zip(sources.split(links), slots.split(links), targets.split(links), strict=True):
        out.index_add_(0, target, upcast(features.index_select(0, source)) * weights.index_select(0, slot))
    return out.to(features.dtype)


def largest_sources(features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
    """For each target and channel, the source with the largest value or a NaN; `len(features)` if it has none."""
    values = features.index_select(0, sources)
    places, shape = targets[:, None].expand_as(values), (rows, features.shape[1])
    best = values.new_zeros(shape).scatter_reduce(0, places, values, "amax", include_self=False)
    candidates = torch.where((values == best[targets]) | values.isnan(), sources[:, None], len(features))
    return sources.new_full(shape, len(features)).scatter_reduce(0, places, candidates, "amin")


def _zeros_for(terms: Tensor, rows: int) -> Tensor:
    """Return an accumulator for rows like `terms`. It is made from `terms` so that `vmap` batches it if needed."""
    return upcast(terms).new_zeros((rows, terms.shape[1]))
