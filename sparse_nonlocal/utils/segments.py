"""Reductions over groups of rows. `groups[i]` is the result's row for row `i`; every group has a member."""

import torch
from torch import Tensor


def segment_sum(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    return _wide_sum(rows, groups, count).to(rows.dtype)


def segment_mean(rows: Tensor, groups: Tensor, count: int, sizes: Tensor | None = None) -> Tensor:
    if sizes is None:  # not by `bincount`, for which the host would wait on a GPU
        sizes = groups.new_zeros(count).scatter_add(0, groups, torch.ones_like(groups))
    return (_wide_sum(rows, groups, count) / sizes[:, None]).to(rows.dtype)


def segment_max(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    # The start value must tie with no row: it would take a share of the gradient.
    lowest = -torch.inf if rows.is_floating_point() else torch.iinfo(rows.dtype).min
    start = rows.new_full((count, rows.shape[1]), lowest)
    return start.scatter_reduce(0, groups[:, None].expand_as(rows), rows, "amax")


def upcast(values: Tensor) -> Tensor:
    """Half precision as float32, since it stops counting after a few hundred terms. Anything else as it is."""
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def _wide_sum(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    wide = upcast(rows)
    return wide.new_zeros((count, rows.shape[1])).index_add(0, groups, wide)
