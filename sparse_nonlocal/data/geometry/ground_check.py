"""Checks of predicted ground against the terrain that it forms. Lengths are in the terrain's cells of about 2 m."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sparse_nonlocal.data.geometry.grid import ADJACENT_SQUARES, square_keys
from sparse_nonlocal.data.geometry.ground import NOISE_DEPTH
from sparse_nonlocal.data.geometry.rasters import nearest_values
from sparse_nonlocal.data.geometry.surfaces import mean_points
from sparse_nonlocal.data.geometry.tiles import fill_by_tiles, ground_cells, tiles

STEP = 0.6  # Ground that rises by more than this to its neighbour is not joined to it.
MAX_ISLAND = 100  # In occupied cells. A larger patch is a rock or a raised garden, unless roofs surround it.
DROPPING_SHARE = 0.85  # An island falls away along this share of its rim.
WALL_FOOT = 0.15  # A point of a wall lies at least this far above the ground beside it.
REACH, ROUNDS = 50, 3
NEIGHBOURS = 8
_TILE_CUBES, _TILE_SIDE = 400_000, 1024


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

    all_tiles = tiles(ground_cells(means, 1), _TILE_CUBES, REACH, _TILE_SIDE)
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
    starts, ends = _neighbours(points)
    x, y, drops = (axis[starts] - axis[ends] for axis in points.T.copy())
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


def _neighbours(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both directions of each pair of points that are adjacent, seen from above, however wide the gap between them.

    Each cell of a raster belongs to its lowest point, or else to that of the nearest occupied cell. This gives much the
    same pairs as a triangulation, and is faster.
    """
    cells = ground_cells(points, 1, np.floor(points.min(0)) - 1)
    owners, downwards = np.full(cells.max(1) + 2, -1, np.int32), np.argsort(-points[:, 2], kind="stable")
    owners[tuple(cells[:, downwards])] = downwards
    owners = nearest_values(owners, owners >= 0)
    pairs = [(owners[1:], owners[:-1]), (owners[:, 1:], owners[:, :-1])]
    pairs += [(owners[1:, 1:], owners[:-1, :-1]), (owners[1:, :-1], owners[:-1, 1:])]
    x, y = cells[:, (upper := np.flatnonzero(owners[tuple(cells)] != np.arange(len(points))))]
    pairs += [(upper, owners[x + i, y + j]) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    first, second = np.concatenate([(a[a != b], b[a != b]) for a, b in pairs], axis=1)
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(points),) * 2).tocsr()
    return (links + links.T).nonzero()
