"""Which rows belong together: a sample, a patch or a grid cell. Only `pool` is public."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from sparse_nonlocal.batch.sparse import Sparse, cached_geometry
from sparse_nonlocal.batch.spconv_view import as_sparse
from sparse_nonlocal.utils.segments import segment_max, segment_mean, segment_sum, upcast


@dataclass(frozen=True, eq=False)
class Groups:
    """A grouping of rows, in which no group is empty.

    Attributes:
        rows: The row numbers, listed group after group.
        counts: The size of each group, `[groups]`.
    """

    rows: Tensor
    counts: Tensor

    @classmethod
    def of_samples(cls, x: Sparse) -> "Groups":
        """Group the rows of `x` by sample, in ascending batch order. Each sample's rows keep their order."""
        if in_a_graph := getattr(x.coordinate_manager, "groups_of_samples", None):  # while a network is exported
            return in_a_graph(x.coordinate_map_key)
        return cached_geometry(x, _samples)

    def __len__(self) -> int:
        return self.counts.shape[0]

    @cached_property
    def sizes(self) -> list[int]:
        return self.counts.tolist()

    @cached_property
    def starts(self) -> Tensor:
        return self.counts.cumsum(0) - self.counts

    @cached_property
    def position(self) -> Tensor:
        """The index of each row in `rows`, which must hold every row exactly once."""
        return torch.empty_like(self.rows).scatter_(0, self.rows, torch.arange(len(self.rows), device=self.rows.device))

    @cached_property
    def group(self) -> Tensor:
        """The group of each row."""
        return torch.repeat_interleave(self.counts, output_size=len(self.rows))[self.position]

    def members(self, group: int | Tensor) -> Tensor:
        """Return the row numbers of one group."""
        start = self.starts[group]
        return self.rows[start : start + self.counts[group]]

    def broadcast(self, values: Tensor) -> Tensor:
        """Map `[groups, ...]` to `[rows, ...]`, by giving each row its group's value."""
        # The gradient is a sum over the group, which half precision cannot hold.
        return upcast(values).index_select(0, self.group).to(values.dtype)

    def reduce(self, values: Tensor, mode: str) -> Tensor:
        """Reduce `[rows, channels]` to `[groups, channels]` by "sum", "mean" or "max"."""
        count = self.counts.shape[0]
        if mode == "sum":
            return segment_sum(values, self.group, count)
        if mode == "mean":
            return segment_mean(values, self.group, count, self.counts)
        if mode == "max":
            return segment_max(values, self.group, count)
        raise ValueError(f"mode must be 'sum', 'mean' or 'max'; got {mode!r}")


def _samples(x: Sparse) -> Groups:
    batch_indices, rows = x.C[:, 0].to(x.F.device).sort(stable=True)
    return Groups(rows, batch_indices.unique_consecutive(return_counts=True)[1])


def pool(x: Sparse, mode: str) -> Tensor:
    """Pool each sample of a sparse tensor to one row.

    Args:
        x: A sparse tensor of `[rows, channels]`.
        mode: "sum", "mean" or "max". Voxels that tie for a maximum share its gradient.

    Returns:
        A plain tensor of `[samples, channels]` in ascending batch order. A batch index without voxels has no row.
    """
    x = as_sparse(x)
    return Groups.of_samples(x).reduce(x.F, mode)


def lexsort(keys: Sequence[Tensor]) -> Tensor:
    """Return the permutation that sorts rows by the first key, ties by the second, and so on."""
    order = keys[-1].argsort(stable=True)
    for key in reversed(keys[:-1]):
        order = order[key[order].argsort(stable=True)]
    return order
