"""`Voxelizer` for a whole batch at once, on any device. It gives the same rows in the same order."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparse_nonlocal.data.geometry.grid import KEY_BITS
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.utils.segments import segment_max, segment_mean


class BatchVoxels(NamedTuple):
    """Coordinates `[voxels, 4]`, features `[voxels, channels]`, and the voxel of each point."""

    coordinates: Tensor
    features: Tensor
    voxel_of_point: Tensor  # -1 if that voxel is over its sample's budget


def voxelize(voxelizer: Voxelizer, cloud: Any, sample: Tensor, budgets: Tensor) -> BatchVoxels:
    """`cloud` holds tensors, sample after sample. Each keeps the first of its voxels that its points reach."""
    positions = cloud.points / voxelizer.voxel_size
    cells = positions.floor()
    x, y, z = (cells + segment_max(-cells, sample, len(budgets))[sample]).long().T
    _, rank = (z << 2 * KEY_BITS | y << KEY_BITS | x).unique(return_inverse=True)  # which leaves the sample no bits
    _, voxel, counts = (sample * len(rank) + rank).unique(return_inverse=True, return_counts=True)

    offsets = (positions - cells - 0.5).T * 2
    columns = [column for name in voxelizer.features for column in voxelizer.columns(name, cloud, offsets, torch)]
    features = segment_mean(torch.stack([torch.ones_like(offsets[0]), *columns], 1), voxel, len(counts), counts).float()
    first_points = -segment_max(-torch.arange(len(voxel), device=voxel.device)[:, None], voxel, len(counts))[:, 0]
    owner = sample[first_points]
    coordinates = torch.column_stack([owner, cells[first_points].long()]).int()

    kept = first_points.argsort().argsort() - torch.searchsorted(owner, owner) < budgets[owner]
    return BatchVoxels(coordinates[kept], features[kept], (kept.cumsum(0) - 1).where(kept, -1)[voxel])
