"""Which rows belong together: a sample, a patch or a grid cell. Internal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from sparse_nonlocal.batch.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Groups:
    """Row numbers listed group after group, and the size of each group. No group is empty."""

    rows: Tensor
    counts: Tensor

    @classmethod
    def of_samples(cls, x: Sparse) -> "Groups":
        """The samples of `x` in ascending batch order, each with its rows in their present order."""
        batch_indices, rows = x.C[:, 0].to(x.F.device).sort(stable=True)
        return cls(rows, batch_indices.unique_consecutive(return_counts=True)[1])

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def sizes(self) -> list[int]:
        return self.counts.tolist()

    @cached_property
    def starts(self) -> Tensor:
        return self.counts.cumsum(0) - self.counts

    @cached_property
    def position(self) -> Tensor:
        """Where each row stands in `rows`, which must hold every row once."""
        return torch.empty_like(self.rows).scatter_(0, self.rows, torch.arange(len(self.rows), device=self.rows.device))

    @cached_property
    def group(self) -> Tensor:
        """The group of each row."""
        return torch.repeat_interleave(self.counts, output_size=len(self.rows))[self.position]

    def members(self, group: int | Tensor) -> Tensor:
        start = self.starts[group]
        return self.rows[start : start + self.counts[group]]

    def spread(self, values: Tensor) -> Tensor:
        """`[groups, ...]` to `[rows, ...]`: each row gets its group's value."""
        # The gradient is a sum over the group, which half precision cannot hold.
        return widened(values).index_select(0, self.group).to(values.dtype)

    def reduce(self, values: Tensor, mode: str) -> Tensor:
        """`[rows, channels]` to `[groups, channels]`, by "sum", "mean" or "max"."""
        shape = len(self), values.shape[1]
        if mode == "max":
            index = self.group[:, None].expand_as(values)
            # The start value must tie with no row: it would take a share of the gradient.
            lowest = -torch.inf if values.is_floating_point() else torch.iinfo(values.dtype).min
            return values.new_full(shape, lowest).scatter_reduce(0, index, values, "amax")
        if mode not in ("sum", "mean"):
            raise ValueError(f"mode must be 'sum', 'mean' or 'max'; got {mode!r}")
        wide = widened(values)
        total = wide.new_zeros(shape).index_add(0, self.group, wide)
        return (total / self.counts[:, None] if mode == "mean" else total).to(values.dtype)


def widened(values: Tensor) -> Tensor:
    """Half precision as float32, for long sums. Anything else as it is."""
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def lexsort(keys: Sequence[Tensor]) -> Tensor:
    """The order that sorts rows by the first key, ties by the second, and so on."""
    order = keys[-1].argsort(stable=True)
    for key in reversed(keys[:-1]):
        order = order[key[order].argsort(stable=True)]
    return order
