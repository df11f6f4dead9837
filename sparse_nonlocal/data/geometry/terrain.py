"""A coarse terrain model, estimated without labels over a few hundred metres.

Wide roofs are found as by Chen et al. (Filtering Airborne Laser Scanning Data with Morphological Methods, 2007): as a
morphological opening widens, it cuts a hill away little by little and a roof all at once, and a roof's rim is a wall.
A progressive morphological filter (Zhang et al., 2003) then picks the bare ground from the rest. That filter cuts off
ridges, so it is repeated on the heights above its own estimate, which climbs a slope each time but never a wall.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sparse_nonlocal.data.geometry.tiles import ground_cells, tiles
from sparse_nonlocal.utils.threads import in_threads

CELL_METRES = 2.0
# Lengths are in cells.
MIN_RADIUS = 3  # an opening of this radius first takes away trees, whose rims would pass for walls
MAX_RADIUS = 50  # of the widest opening
REACH = 2 * MAX_RADIUS  # how far away a point can bear on the terrain
WALL_HEIGHT = 1.6  # a lower step is a terrace
MIN_STEP = 0.75 * WALL_HEIGHT  # where a wall stands on a slope
WALL_SHARE = 0.45  # of a roof's rim, at least; the edge of the data may cut off the rest
MAX_GAP = 3  # a wider one, such as water, is no part of any wall
TOLERANCES = {3: 0.3, 5: 0.4, 9: 0.5, 13: 0.6}  # how far an opening of each width may cut into bare ground
ROUNDS = 12
_TILE_SIDE = 1024
_ROWS_AT_ONCE = 1_000_000


def cell_size(voxel_size: float, metre: float = 1.0) -> float:
    """In the unit of `voxel_size`, in which `metre` is a metre's length."""
    return max(CELL_METRES * metre, 4 * voxel_size)


def lowest_points(
    points: np.ndarray, cell: float, ignored: np.ndarray | None = None, origin: Sequence[float] | np.ndarray = (0, 0)
) -> np.ndarray:
    """The lowest point `[cells, 3]` of each occupied cell, among the rows that are not `ignored`."""

    def in_part(start: int) -> np.ndarray:
        rows = slice(start, start + _ROWS_AT_ONCE)
        return _lowest(points[rows] if ignored is None else points[rows][~ignored[rows]], cell, origin)

    return _lowest(np.vstack(list(in_threads(in_part, range(0, len(points) or 1, _ROWS_AT_ONCE)))), cell, origin)


def _lowest(points: np.ndarray, cell: float, origin: Sequence[float] | np.ndarray) -> np.ndarray:
    x, y = (np.floor((points[:, axis] - origin[axis]) / cell).astype(np.int64) for axis in (0, 1))
    keys, cell_of_row = np.unique((x << 32) + y, return_inverse=True)
    lowest = np.full(len(keys), np.inf)
    np.minimum.at(lowest, cell_of_row, points[:, 2])
    rows = np.flatnonzero(points[:, 2] == lowest[cell_of_row])
    rows = rows[np.lexsort((points[rows, 1], points[rows, 0], cell_of_row[rows]))]  # so that row order breaks no tie
    return points[rows[np.diff(cell_of_row[rows], prepend=-1) > 0]]


def heights_above_terrain(points: np.ndarray, seeds: np.ndarray, cell: float) -> np.ndarray:
    """Each point's height above the terrain under `seeds`, which are `lowest_points` and may reach further."""
    cells, seed_cells = ground_cells(points, cell), ground_cells(seeds, cell)

    def in_tile(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        here = cells.take(rows, axis=1)
        low, high = here.min(1, keepdims=True), here.max(1, keepdims=True)
        near = ((seed_cells >= low - REACH) & (seed_cells <= high + REACH)).all(0)
        if not near.any():
            return rows, np.zeros(len(rows), np.float32)
        corner = np.append(seed_cells[:, near].min(1), 0)
        terrain = _terrain(seed_cells[:, near] - corner[:2, None], (seeds[near] / cell - corner).T)
        above = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            places = (points.take(rows[start : start + _ROWS_AT_ONCE], axis=0) / cell - corner).T
            above[start : start + _ROWS_AT_ONCE] = (places[2] - _sample(terrain, places)) * cell
        return rows, above

    heights = np.empty(len(points), np.float32)
    for rows, above in in_threads(in_tile, (rows for rows, _ in tiles(cells, len(points), max_side=_TILE_SIDE))):
        heights[rows] = above
    return heights


def nearest_values(raster: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each cell gets the value of the nearest one that is `known`."""
    return raster[tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]


def _terrain(cells: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """A raster through those of the `seeds` `[3, n]` that are ground."""
    lowest, at_seeds = np.full(cells.max(1) + 1, np.inf), tuple(cells)
    lowest[at_seeds] = seeds[2]
    candidates, terrain = np.isfinite(lowest) & ~_roofs(lowest), np.zeros(lowest.shape)
    for _ in range(ROUNDS):
        lowest[at_seeds] = seeds[2] - _sample(terrain, seeds)
        bare = candidates.copy()
        for window, tolerance in TOLERANCES.items():
            bare &= lowest < ndimage.grey_opening(lowest, size=window, mode="nearest") + tolerance
        if bare.any():  # a box filter would make these rounds diverge
            terrain += ndimage.gaussian_filter(nearest_values(lowest, bare), 1, mode="nearest")
    return terrain


def _roofs(lowest: np.ndarray) -> np.ndarray:
    """A mask of the cells that stand on walls. Empty cells are infinite in `lowest`."""
    has_data = ndimage.distance_transform_edt(np.isinf(lowest)) <= MAX_GAP
    nearest = nearest_values(lowest, np.isfinite(lowest))
    # A cell whose lowest point is halfway up a wall would make two low steps of one high one.
    foot, top = (extreme(nearest, 3, mode="nearest") for extreme in (ndimage.minimum_filter, ndimage.maximum_filter))
    sharpened = np.where((top - foot > WALL_HEIGHT) & (top - nearest > TOLERANCES[3]), foot, nearest)
    eroded = ndimage.minimum_filter(np.where(has_data, sharpened, np.inf), 2 * MIN_RADIUS + 1, mode="nearest")
    opened = ndimage.maximum_filter(eroded, 2 * MIN_RADIUS + 1, mode="nearest")
    surface, dropped, roofs = np.where(has_data, opened, np.nan), np.zeros_like(has_data), np.zeros_like(has_data)
    radii = range(MIN_RADIUS + 1, min(MAX_RADIUS, max(lowest.shape)) + 1)
    for radius in radii:
        eroded = ndimage.minimum_filter(eroded, 3, mode="nearest")
        narrower, opened = opened, ndimage.maximum_filter(eroded, 2 * radius + 1, mode="nearest")
        dropped |= has_data & (narrower > opened + WALL_HEIGHT)
        # Not only at the end: by then a single pit may have dropped all the ground, with the roofs on it.
        if radius % 10 == 0 or radius == radii[-1]:
            roofs |= _walled(dropped, surface)
    # The first opening also took the roofs' corners and ragged edges, from which the terrain would climb onto them.
    window = 4 * MIN_RADIUS + 1
    is_raised = nearest > ndimage.minimum_filter(nearest, window, mode="nearest") + MIN_STEP / 2
    return ndimage.maximum_filter(roofs, 3) | (ndimage.maximum_filter(roofs, window) & is_raised)


def _walled(mask: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """Those connected parts of `mask` from whose rim the `surface` falls away steeply."""
    parts, count = ndimage.label(mask)
    rim, walls = np.zeros(count + 1), np.zeros(count + 1)
    outside, around = np.pad(~mask, 1, constant_values=True), np.pad(surface, 1, constant_values=np.nan)
    for x, y in ((0, 1), (2, 1), (1, 0), (1, 2)):
        beside = slice(x, x + mask.shape[0]), slice(y, y + mask.shape[1])
        edge = mask & outside[beside]
        rim += np.bincount(parts[edge], minlength=count + 1)
        walls += np.bincount(parts[edge], surface[edge] - around[beside][edge] > MIN_STEP, count + 1)
    return (walls > WALL_SHARE * rim)[parts]


def _sample(raster: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(raster, places[:2] - 0.5, order=1, mode="nearest")
