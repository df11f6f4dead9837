"""Checks of predicted ground against the terrain that it forms. Lengths are in the terrain's cells of about 2 m."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree, QhullError

from sparse_nonlocal.data.geometry.grid import ADJACENT_SQUARES, square_keys
from sparse_nonlocal.data.geometry.ground import NOISE_DEPTH
from sparse_nonlocal.data.geometry.surfaces import mean_points
from sparse_nonlocal.data.geometry.tiles import fill_by_tiles, ground_cells, tiles

STEP = 0.6  # Ground that rises by more than this to its neighbour is not joined to it.
MAX_ISLAND = 100  # In occupied cells. A larger patch is a rock or a raised garden, unless roofs surround it.
DROPPING_SHARE = 0.85  # An island falls away along this share of its rim.
WALL_FOOT = 0.15  # A point of a wall lies at least this far above the ground beside it.
REACH, ROUNDS = 50, 3
NEIGHBOURS = 8
_TILE_CUBES = 100_000  # A triangulation takes over a kilobyte for each point.


def false_ground(ground: np.ndarray, buildings: np.ndarray, cell: float) -> np.ndarray:
    """Return a mask `[n]` of the predicted `ground` `[n, 3]` that lies on a roof, in a building or in a tree crown.

    `buildings` `[m, 3]` are the points that were predicted as building.
    """
    found = np.isin(_squares(ground, cell / 2), np.unique(_squares(buildings, cell / 2)))
    if found.all():
        return ~found
    beside_it = _nearest_heights(ground[found], ground[~found], cell / 2).max(1)
    found[found] = ground[found, 2] > beside_it + WALL_FOOT * cell
    # Cubes, since a column may hold both the ground and a speck in the crown above it.
    means, cube = mean_points(ground[~found], cell, axes=3)
    means /= cell
    by_roof = np.isin(_squares(means, 1), np.unique(_squares(buildings, cell))[:, None] + ADJACENT_SQUARES)

    def in_tile(rows: np.ndarray) -> np.ndarray:
        raised = np.zeros(len(rows), bool)
        for _ in range(ROUNDS):  # A speck may hide a lower one beside it.
            left = rows[~raised]
            raised[~raised] = more = _islands(means[left], by_roof[left])
            if not more.any():
                break
        return raised

    all_tiles = tiles(ground_cells(means, 1), _TILE_CUBES, REACH)
    found[~found] = fill_by_tiles(np.zeros(len(means), bool), in_tile, all_tiles)[cube]
    return found


def far_below(points: np.ndarray, ground: np.ndarray, cell: float) -> np.ndarray:
    """Return a mask `[n]` of the points that lie well below all the `ground` `[m, 3]` nearest to them."""
    return points[:, 2] < _nearest_heights(points, ground, cell).min(1) - NOISE_DEPTH * cell


def _squares(points: np.ndarray, size: float) -> np.ndarray:
    return square_keys(points[:, 0], points[:, 1], size)


def _nearest_heights(points: np.ndarray, ground: np.ndarray, size: float) -> np.ndarray:
    """The mean heights `[n, k]` of the squares of `ground` that are nearest to each point."""
    if not len(points):
        return np.zeros((0, 1))
    means = mean_points(ground, size)[0]
    tree = KDTree(means[:, :2], balanced_tree=False, compact_nodes=False)
    return means[tree.query(points[:, :2], range(1, 1 + min(NEIGHBOURS, len(means))))[1], 2]


def _islands(points: np.ndarray, by_roof: np.ndarray) -> np.ndarray:
    """The mask of the patches that stand above all the ground around them. A ledge has ground above it."""
    try:
        firsts, ends = Delaunay(points[:, :2] - points[0, :2]).vertex_neighbor_vertices
    except (QhullError, IndexError):  # The points are too few, or lie on a line.
        return np.zeros(len(points), bool)
    starts = np.repeat(np.arange(len(points)), np.diff(firsts))
    x, y, drops = (axis[starts] - axis[ends] for axis in points.T)
    runs, joined = np.hypot(x, y), abs(drops) < STEP
    links = coo_array((np.ones(joined.sum(), bool), (starts[joined], ends[joined])), shape=(len(points),) * 2)
    count, patch = connected_components(links, directed=False)
    on_rim, sizes, descents = patch[starts] != patch[ends], np.bincount(patch), np.zeros(len(points))
    np.maximum.at(descents, starts, drops / runs.clip(1))
    rims = np.bincount(patch[starts[on_rim]], minlength=count).clip(1)

    def share(edges: np.ndarray) -> np.ndarray:
        return np.bincount(patch[starts[on_rim & edges]], minlength=count) / rims

    # Below a summit, the slope goes on.
    is_speck = (sizes <= MAX_ISLAND) & (share(drops > STEP + descents[ends] * runs) > 0.5)
    is_roof = share(by_roof[starts] & by_roof[ends]) > 0.5
    return ((is_speck | is_roof) & (share(drops > 0) > DROPPING_SHARE) & (sizes < sizes.max()))[patch]
