"""Sums, means and maxima along links.

A link is an edge from a row of the input, its source, to a row of the result, its target. `sources` and `targets` are
int64 `[links]`, `features` is `[input rows, channels]`, and each result is `[rows, channels]`. Pooling, channelwise
convolution, interpolation, quantization and sparse matrix products are all built from these functions.
"""

from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.kernels import kernels_for
from sparse_nonlocal.kernels.operator import Operator
from sparse_nonlocal.utils.segments import upcast


def linked_sum(features: Tensor, sources: Tensor, targets: Tensor, rows: int, weights: Tensor | None = None) -> Tensor:
    """`out[targets[i]] += features[sources[i]] * weights[i]`."""
    if weights is None:
        return gather_scatter(features, sources, features.new_ones(1, 1), torch.zeros_like(sources), targets, rows)
    each = torch.arange(len(weights), device=weights.device)
    return gather_scatter(features, sources, weights[:, None].to(features.dtype), each, targets, rows)


def linked_mean(features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
    """Return the mean of each target's sources. A target without links is zero."""
    counts = count_links(targets, rows).clamp_(min=1)
    return (linked_sum(upcast(features), sources, targets, rows) / counts[:, None]).to(features.dtype)


def linked_max(features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
    """Return the maximum of each target's sources. A target without links gets the lowest finite value.

    If several sources tie, the first gets the whole gradient.
    """
    width = features.shape[1]
    lowest = (torch.finfo if features.is_floating_point() else torch.iinfo)(features.dtype).min
    places = largest_sources(features.detach(), sources, targets, rows) * width
    places += torch.arange(width, device=places.device)
    padded = torch.cat([features, features.new_full((1, width), lowest)])
    return padded.flatten().index_select(0, places.flatten()).view(rows, width)


def count_links(targets: Tensor, rows: int) -> Tensor:
    """Return `[rows]`: the number of links into each target."""
    return targets.new_zeros(rows).scatter_add_(0, targets, torch.ones_like(targets))  # `bincount` waits for a GPU


@Operator
def gather_scatter(
    features: Tensor, sources: Tensor, weights: Tensor, slots: Tensor, targets: Tensor, rows: int
) -> Tensor:
    """`out[targets[i]] += features[sources[i]] * weights[slots[i]]`.

    Its gradients are the same operator with the arguments exchanged, so derivatives of any order exist.
    """
    return kernels_for(features.device, features.dtype).gather_scatter(features, sources, weights, slots, targets, rows)


@Operator
def largest_sources(features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
    """Return `[rows, channels]`: the source with the largest value, or `len(features)` for a target without links."""
    return kernels_for(features.device, features.dtype).largest_sources(features, sources, targets, rows)


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    features, sources, weights, slots, targets, _ = inputs
    ctx.save_for_backward(features if weights.requires_grad else None, weights)
    ctx.links, ctx.in_rows = (sources, slots, targets), features.shape[0]


def _differentiate(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weights = ctx.saved_tensors
    sources, slots, targets = ctx.links
    for_features = for_weights = None
    if ctx.needs_input_grad[0]:
        for_features = gather_scatter(gradient, targets, weights, slots, sources, ctx.in_rows)
    if ctx.needs_input_grad[2]:
        for_weights = gather_scatter(gradient, targets, features, sources, slots, weights.shape[0])
        for_weights = for_weights.sum_to_size(weights.shape)
    return for_features, None, for_weights, None, None, None


gather_scatter.shapes(lambda features, *others: features.new_empty((others[-1], features.shape[1])))
gather_scatter.gradient(_save, _differentiate)
gather_scatter.flops(lambda features, sources, *_, **__: 2 * sources.shape[0] * features.shape[1])
largest_sources.shapes(lambda features, sources, _, rows: sources.new_empty((rows, features.shape[1])))
