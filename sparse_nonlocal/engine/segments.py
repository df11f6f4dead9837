"""Reductions over groups of rows. `groups[i]` is the result's row for row `i`; every group has a member."""

import torch
from torch import Tensor


def segment_sum(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    return _wide_sum(rows, groups, count).to(rows.dtype)


def segment_mean(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    return (_wide_sum(rows, groups, count) / groups.bincount(minlength=count)[:, None]).to(rows.dtype)


def segment_max(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    lowest = rows.new_full((count, rows.shape[1]), -torch.inf)
    return lowest.scatter_reduce(0, groups[:, None].expand_as(rows), rows, "amax")


def _wide_sum(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """Sum in at least float32: half precision stops counting after a few hundred terms."""
    wide = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return wide.new_zeros((count, rows.shape[1])).index_add(0, groups, wide)
