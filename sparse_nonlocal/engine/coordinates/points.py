"""Points with continuous coordinates, and the voxels that they lie in or between."""

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Ints
from sparse_nonlocal.engine.coordinates.map import CoordinateMap, floor_to_integers
from sparse_nonlocal.engine.coordinates.region import Region, cube, scaled
from sparse_nonlocal.utils.segments import upcast


def voxels_of(points: Tensor, cell: Ints) -> Tensor:
    """Return `[points, 1 + D]` integers: each point's batch index, and its voxel `floor(p / cell) * cell`."""
    points = points.detach()
    if points.is_floating_point():
        points = torch.cat([points[:, :1].round(), points[:, 1:]], 1)
    whole = floor_to_integers(points)
    return whole if max(cell) == 1 else whole - whole % whole.new_tensor((1, *cell))


def rows_around(voxels: CoordinateMap, cells: Tensor, region: Region) -> Tensor:
    """Return `[offsets, cells]`: the row of `cells[i] + offset` in `voxels`, or -1. Any cells are allowed."""
    # Far cells are drawn in to just out of reach, so that they cannot overflow the keys.
    low = [a - b - 1 for a, b in zip(voxels.box.low, (0, *region.high), strict=True)]
    high = [a - b + 1 for a, b in zip(voxels.box.high, (0, *region.low), strict=True)]
    near = cells.clamp(cells.new_tensor(low), cells.new_tensor(high)).int()
    distinct, _, inverse = CoordinateMap.in_given_order(near)
    return distinct.neighbours_in(voxels, region).table.index_select(1, inverse).long()


def rows_of(voxels: CoordinateMap, cells: Tensor) -> Tensor:
    """Return `[cells]`: the row in `voxels` of each of `cells` (`[cells, 1 + D]`), or -1."""
    return rows_around(voxels, cells, cube((1,) * (cells.shape[1] - 1)))[0]


def corners(cell: Ints) -> Region:
    """Return the `2^D` offsets from the lowest corner of a cell of this size to each of its corners."""
    return scaled(cube((2,) * len(cell)), cell)


def interpolation(voxels: CoordinateMap, cell: Ints, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a voxel, a point and a weight for each corner of a point's cell that is present.

    The weight is the product over the axes of `1 - |point - corner| / cell`.
    """
    cells = voxels_of(points, cell)
    rows = rows_around(voxels, cells, corners(cell)).T
    shares = (upcast(points) - cells)[:, 1:] / cells.new_tensor(cell)
    weights = shares.new_ones(len(points), 1)
    for share in shares.split(1, dim=1):
        weights = torch.cat([weights * (1 - share), weights * share], 1)
    targets, corner = (rows >= 0).nonzero().T.contiguous()
    return rows[targets, corner], targets, weights.flatten().index_select(0, targets * rows.shape[1] + corner)
