"""The `relief` feature: heights above the lowest points at several scales, and the smooth patch under each point.

No threshold decides what is ground here, so a network can learn what to trust on a cliff or under a roof. A roof of any
width is a patch that is raised along its rim, whereas a ridge is joined to its slopes and a terrace has higher ground
on one side (Sithole and Vosselman, Filtering of Airborne Laser Scanner Data Based on Segmented Point Clouds, 2005).
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sparse_nonlocal.data.geometry.rasters import nearest_values, rank_cells
from sparse_nonlocal.data.geometry.surfaces import LEVELS, heights_above_lowest
from sparse_nonlocal.data.geometry.terrain import lowest_points
from sparse_nonlocal.data.geometry.tiles import fill_by_tiles, ground_cells, tiles

LEVEL_FIELDS = tuple(f"_relief_{2**level}" for level in range(LEVELS, 0, -1))  # named by their cells, in voxels
PATCH_FIELDS = ("_patch_size_smooth", "_patch_rise_smooth", "_patch_size_rough", "_patch_rise_rough")
RELIEF_FIELDS = (*LEVEL_FIELDS, *PATCH_FIELDS)
# Lengths are in cells of two voxels.
STEPS = ((0.2, 0.15), (0.5, 0.4))  # Neighbours are joined if they differ by less than a height plus a slope.
MAX_RUN, MAX_GAP = 4, 10  # The slope counts over no longer a run. Across a wider gap, points are not neighbours.
WALL, LARGE = 1.5, 2000  # No higher step, and no larger area, makes a difference.
REACH = 128
_TILE_CELLS = 1_000_000


def relief_fields(points: np.ndarray, low: np.ndarray, around: np.ndarray, voxel_size: float) -> dict[str, np.ndarray]:
    """Compute the `RELIEF_FIELDS`, each `[n]`. A height is given as half the `asinh` of its number of half voxels.

    Args:
        points: A downsampled scene, `[n, 3]`.
        low: The mask `[n]` of its low outliers.
        around: The lowest points of the land around the scene, `[m, 3]`.
        voxel_size: The network's voxel size.
    """
    seeds = np.vstack([lowest_points(points, cell := 2 * voxel_size, low), around])
    heights = heights_above_lowest(points, seeds if len(seeds) else points, cell)
    patches = _patches(points, heights[-3], low, cell)
    heights *= 2 / voxel_size
    np.arcsinh(heights, out=heights)
    heights /= 2
    return dict(zip(RELIEF_FIELDS, [*heights, *patches], strict=True))


def _patches(points: np.ndarray, levelled: np.ndarray, low: np.ndarray, cell: float) -> np.ndarray:
    """The `PATCH_FIELDS`, `[4, n]`. The heights `levelled` `[n]`, above a smooth surface, join steep slopes too."""
    cell_of_row, count = rank_cells(ground_cells(points, cell))
    lowest, z = np.full(count, np.inf), points[:, 2] + low * 1e4
    np.minimum.at(lowest, cell_of_row, z)
    tied, chosen = np.flatnonzero(z == lowest[cell_of_row]), np.empty(count, np.intp)
    chosen[cell_of_row[tied]] = tied
    cells, seeds = ground_cells(points[chosen], cell), np.vstack([points[chosen].T, levelled[chosen]]) / cell

    def in_tile(rows: np.ndarray) -> np.ndarray:
        here = cells.take(rows, axis=1)
        here -= here.min(1, keepdims=True)
        owners = np.full(here.max(1) + 1, -1, np.int32)
        owners[tuple(here)] = np.arange(len(rows))
        return _of_seeds(seeds.take(rows, axis=1), nearest_values(owners, owners >= 0))

    all_tiles = tiles(cells, _TILE_CELLS, REACH, max_side=1536)
    of_cells = fill_by_tiles(np.empty((count, len(PATCH_FIELDS)), np.float32), in_tile, all_tiles)
    return of_cells.T.take(cell_of_row, axis=1)


def _of_seeds(seeds: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The fields `[seeds, 4]`. `seeds` has x, y, z and the levelled height, and `owners` each cell's nearest seed."""
    pairs = [(a[a != b], b[a != b]) for a, b in ((owners[1:], owners[:-1]), (owners[:, 1:], owners[:, :-1]))]
    first, second = np.concatenate(pairs, axis=1)
    x, y, drops, levelled_drops = (values[first] - values[second] for values in seeds)
    runs, steps = np.hypot(x, y), np.minimum(abs(drops), abs(levelled_drops))
    is_near, walls, count = runs < MAX_GAP, (drops / WALL).clip(-1, 1), seeds.shape[1]
    areas, columns = np.bincount(owners.ravel(), minlength=count).clip(max=MAX_RUN**2), []
    for height, slope in STEPS:
        joined = is_near & (steps < height + slope * runs.clip(max=MAX_RUN))
        links = coo_array((np.ones(joined.sum(), bool), (first[joined], second[joined])), shape=(count, count))
        patch = connected_components(links, directed=False)[1]
        on_rim = np.flatnonzero(is_near & (patch[first] != patch[second]))
        sides = patch[np.append(first[on_rim], second[on_rim])]
        rises = np.bincount(sides, np.append(walls[on_rim], -walls[on_rim]), count)
        sizes = np.log1p(np.bincount(patch, areas).clip(max=LARGE)) / np.log(LARGE)
        columns += [2 * sizes[patch] - 1, (rises / (1 + np.bincount(sides, minlength=count)))[patch]]
    return np.stack(columns, 1, dtype=np.float32)
