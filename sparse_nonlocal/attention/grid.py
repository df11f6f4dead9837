"""The positions of voxels on the grid of their tensor stride."""

import torch
from torch import Tensor

from sparse_nonlocal.batch.groups import Groups, lexsort
from sparse_nonlocal.batch.pairing import Pairing, pair
from sparse_nonlocal.batch.sparse import Sparse, cached_geometry


def grid_positions(x: Sparse) -> Tensor:
    """`[rows, axes]` coordinates in units of the tensor stride, so that neighbours are 1 apart at every stage."""
    coordinates = x.C[:, 1:].to(x.F.device, torch.int64)
    return coordinates // torch.tensor(list(x.tensor_stride)).to(coordinates.device, non_blocking=True)


def local_positions(x: Sparse) -> Tensor:
    """Return `[rows, axes]` grid positions, counted from the lowest corner of each sample."""
    return cached_geometry(x, _local_positions)


def _local_positions(x: Sparse) -> Tensor:
    positions, samples = grid_positions(x), Groups.of_samples(x)
    return positions + samples.broadcast(samples.reduce(-positions, "max"))


def coarse_cells(x: Sparse, stride: int) -> tuple[Groups, Pairing]:
    """Group the rows by cell of a grid `stride` times coarser, and pair each sample's rows with its cells."""
    samples = Groups.of_samples(x)
    keys = torch.column_stack([samples.group, grid_positions(x) // stride])
    rows = lexsort(keys.unbind(1))
    keys = keys[rows]
    opens_cell = torch.ones_like(rows, dtype=torch.bool)
    opens_cell[1:] = (keys[1:] != keys[:-1]).any(1)
    cells = Groups(rows, (opens_cell.cumsum(0) - 1).bincount())
    cells_by_sample = Groups(torch.arange(len(cells), device=rows.device), keys[opens_cell, 0].bincount())
    return cells, pair(samples, cells_by_sample)
