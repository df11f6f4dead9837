"""Checks of predicted ground against the terrain that it forms. Lengths are in the terrain's cells of about 2 m."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree, QhullError

from sparse_nonlocal.data.geometry.ground import NOISE_DEPTH
from sparse_nonlocal.data.geometry.surfaces import mean_points
from sparse_nonlocal.data.geometry.tiles import fill_by_tiles, ground_cells, tiles

STEP = 0.75  # Ground that rises by more than this to its neighbour is not joined to it.
MAX_ISLAND = 100  # In occupied cells. A larger patch may be a rock or a raised garden.
DROPPING_SHARE = 0.9  # An island falls away along this share of its rim.
REACH, ROUNDS = 64, 2
NEIGHBOURS = 8


def raised_islands(ground: np.ndarray, cell: float) -> np.ndarray:
    """Return a mask `[n]` of the `ground` points `[n, 3]` in small patches that stand above all the ground around.

    Those are specks on roofs and in tree crowns. A hilltop is joined to its slopes, and a ledge has ground above it.
    """
    if not len(ground):
        return np.zeros(0, bool)
    # Cubes, since a column may hold both the ground and a speck in the crown above it.
    means, cube = mean_points(ground, cell, axes=3)
    means /= cell

    def in_tile(rows: np.ndarray) -> np.ndarray:
        found = np.zeros(len(rows), bool)
        for _ in range(ROUNDS):  # A speck may hide a lower one beside it.
            found[~found] = more = _islands(means[rows[~found]])
            if not more.any():
                break
        return found

    return fill_by_tiles(np.zeros(len(means), bool), in_tile, tiles(ground_cells(means, 1), 200_000, REACH))[cube]


def far_below(points: np.ndarray, ground: np.ndarray, cell: float) -> np.ndarray:
    """Return a mask `[n]` of the points that lie well below all the `ground` `[m, 3]` nearest to them."""
    if not len(points):
        return np.zeros(0, bool)
    means = mean_points(ground, cell)[0]
    nearest = KDTree(means[:, :2]).query(points[:, :2], range(1, 1 + min(NEIGHBOURS, len(means))))[1]
    return points[:, 2] < means[nearest, 2].min(1) - NOISE_DEPTH * cell


def _islands(points: np.ndarray) -> np.ndarray:
    try:
        starts, ends = Delaunay(points[:, :2] - points[0, :2]).vertex_neighbor_vertices
    except (QhullError, IndexError):  # The points are too few, or lie on a line.
        return np.zeros(len(points), bool)
    starts = np.repeat(np.arange(len(points)), np.diff(starts))
    drops = points[starts, 2] - points[ends, 2]
    joined = abs(drops) < STEP
    links = coo_array((np.ones(joined.sum(), bool), (starts[joined], ends[joined])), shape=(len(points),) * 2)
    count, patch = connected_components(links, directed=False)
    on_rim, sizes = patch[starts] != patch[ends], np.bincount(patch)
    rims, dropping = (np.bincount(patch[starts[edges]], minlength=count) for edges in (on_rim, on_rim & (drops > 0)))
    return ((sizes <= MAX_ISLAND) & (sizes < sizes.max()) & (dropping > DROPPING_SHARE * rims))[patch]
