"""Reductions over groups of rows. `groups[i]` is the result's row for row `i`; every group has a member."""

import torch
from torch import Tensor


def segment_sum(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """Sum `[rows, channels]` into `[count, channels]`. Half precision is accumulated in float32."""
    return _wide_sum(rows, groups, count).to(rows.dtype)


def segment_mean(rows: Tensor, groups: Tensor, count: int, sizes: Tensor | None = None) -> Tensor:
    """Average `[rows, channels]` into `[count, channels]`. `sizes` may give each group's number of rows."""
    if sizes is None:  # not by `bincount`, for which the host would wait on a GPU
        sizes = groups.new_zeros(count).scatter_add(0, groups, torch.ones_like(groups))
    return (_wide_sum(rows, groups, count) / sizes[:, None]).to(rows.dtype)


def segment_max(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """Reduce `[rows, channels]` to each group's maximum, `[count, channels]`. Rows that tie share the gradient."""
    # The start value must tie with no row: it would take a share of the gradient.
    lowest = -torch.inf if rows.is_floating_point() else torch.iinfo(rows.dtype).min
    start = rows.new_full((count, rows.shape[1]), lowest)
    return start.scatter_reduce(0, groups[:, None].expand_as(rows), rows, "amax")


def upcast(values: Tensor) -> Tensor:
    """Convert half precision, in which long sums lose their small terms, to float32. Other dtypes are unchanged."""
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def _wide_sum(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    wide = upcast(rows)
    return wide.new_zeros((count, rows.shape[1])).index_add(0, groups, wide)
