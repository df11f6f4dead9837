"""A coarse terrain model, estimated without labels over a few hundred metres.

Wide roofs are found as by Chen et al. (Filtering Airborne Laser Scanning Data with Morphological Methods, 2007): as a
morphological opening widens, it cuts a hill away little by little and a roof all at once, and a roof's rim is a wall.
A progressive morphological filter (Zhang et al., 2003) then picks the bare ground from the rest. That filter cuts off
ridges, so it is repeated on the heights above its own estimate, which climbs a slope each time but never a wall.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sparse_nonlocal.data.geometry.rasters import (
    bilinear,
    dilated,
    eroded,
    nearest_values,
    opened,
    places_of,
    rank_cells,
)
from sparse_nonlocal.data.geometry.tiles import ground_cells, tiles
from sparse_nonlocal.utils.threads import in_threads

CELL_METRES = 2.0
# Lengths are in cells.
MIN_RADIUS = 3  # An opening of this radius first removes trees, whose rims would pass for walls.
MAX_RADIUS = 50  # The radius of the widest opening.
REACH = 2 * MAX_RADIUS  # No point further away than this affects the terrain.
WALL_HEIGHT = 1.6  # A lower step is a terrace.
MIN_STEP = 0.75 * WALL_HEIGHT  # A wall that stands on a slope may show only this much.
WALL_SHARE = 0.45  # At least this share of a roof's rim is wall. The edge of the data may cut off the rest.
MAX_GAP = 3  # A wider gap in the data, such as water, is not part of any wall.
TOLERANCES = {3: 0.3, 5: 0.4, 9: 0.5, 13: 0.6}  # How far an opening of each width may cut into bare ground.
ROUNDS = 12
_TILE_SIDE = 1024
_ROWS_AT_ONCE = 1_000_000


def cell_size(voxel_size: float, metre: float = 1.0) -> float:
    """Return the terrain's cell size in the unit of `voxel_size`. `metre` is the length of a metre in that unit."""
    return max(CELL_METRES * metre, 4 * voxel_size)


def lowest_points(
    points: np.ndarray, cell: float, ignored: np.ndarray | None = None, origin: Sequence[float] | np.ndarray = (0, 0)
) -> np.ndarray:
    """Return the lowest point `[cells, 3]` of each occupied cell, among the rows that are not `ignored`."""

    def in_part(start: int) -> np.ndarray:
        rows = slice(start, start + _ROWS_AT_ONCE)
        return _lowest(points[rows] if ignored is None else points[rows].compress(~ignored[rows], axis=0), cell, origin)

    return _lowest(np.vstack(list(in_threads(in_part, range(0, len(points) or 1, _ROWS_AT_ONCE)))), cell, origin)


def _lowest(points: np.ndarray, cell: float, origin: Sequence[float] | np.ndarray) -> np.ndarray:
    if not len(points):
        return points
    cell_of_row, count = rank_cells(ground_cells(points, cell, origin))
    lowest = np.full(count, np.inf)
    np.minimum.at(lowest, cell_of_row, points[:, 2])
    rows = np.flatnonzero(points[:, 2] == lowest[cell_of_row])
    for axis in (0, 1):  # Ties must not depend on the order of the rows.
        lowest.fill(np.inf)
        np.minimum.at(lowest, cell_of_row[rows], points[rows, axis])
        rows = rows[points[rows, axis] == lowest[cell_of_row[rows]]]
    chosen = np.empty(count, np.intp)
    chosen[cell_of_row[rows]] = rows
    return points.take(chosen, axis=0)


def heights_above_terrain(points: np.ndarray, seeds: np.ndarray, cell: float) -> np.ndarray:
    """Return each point's height `[n]` above the terrain that is estimated from `seeds` `[m, 3]`.

    The seeds come from `lowest_points`, and may cover a larger area than the points.
    """
    cells, seed_cells = ground_cells(points, cell), ground_cells(seeds, cell)

    def in_tile(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        here = cells.take(rows, axis=1)
        low, high = here.min(1, keepdims=True), here.max(1, keepdims=True)
        near = ((seed_cells >= low - REACH) & (seed_cells <= high + REACH)).all(0)
        if not near.any():
            return rows, np.zeros(len(rows), np.float32)
        corner = seed_cells[:, near].min(1)
        known = places_of(seeds, np.flatnonzero(near), cell, *corner.astype(float))
        terrain = _terrain(seed_cells[:, near] - corner[:, None], known)
        above = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            places = places_of(points, rows[start : start + _ROWS_AT_ONCE], cell, *corner.astype(float))
            above[start : start + _ROWS_AT_ONCE] = (places[2] - _sample(terrain, places)) * cell
        return rows, above

    heights = np.empty(len(points), np.float32)
    for rows, above in in_threads(in_tile, (rows for rows, _ in tiles(cells, len(points), max_side=_TILE_SIDE))):
        heights[rows] = above
    return heights


def _terrain(cells: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Fit a raster of heights through those `seeds` `[3, n]` that are ground. `cells` `[2, n]` locates them."""
    lowest, at_seeds = np.full(cells.max(1) + 1, np.inf), tuple(cells)
    lowest[at_seeds] = seeds[2]
    candidates, terrain = np.isfinite(lowest) & ~_roofs(lowest), np.zeros(lowest.shape)
    for _ in range(ROUNDS):
        lowest[at_seeds] = seeds[2] - _sample(terrain, seeds)
        bare = candidates.copy()
        for window, tolerance in TOLERANCES.items():
            bare &= lowest < opened(lowest, window) + tolerance
        if bare.any():  # The filter is Gaussian because a box filter would make these rounds diverge.
            terrain += ndimage.gaussian_filter(nearest_values(lowest, bare), 1, mode="nearest")
    return terrain


def _roofs(lowest: np.ndarray) -> np.ndarray:
    """Return the mask of the cells that are raised on walls. Empty cells are infinite in `lowest`."""
    has_data = ndimage.distance_transform_edt(np.isinf(lowest)) <= MAX_GAP
    nearest = nearest_values(lowest, np.isfinite(lowest))
    # A cell whose lowest point is halfway up a wall would make two low steps of one high one.
    foot, top = eroded(nearest, 3), dilated(nearest, 3)
    sharpened = np.where((top - foot > WALL_HEIGHT) & (top - nearest > TOLERANCES[3]), foot, nearest)
    erosion = eroded(np.where(has_data, sharpened, np.inf), 2 * MIN_RADIUS + 1)
    opening = dilated(erosion, 2 * MIN_RADIUS + 1)
    surface, dropped, roofs = np.where(has_data, opening, np.nan), np.zeros_like(has_data), np.zeros_like(has_data)
    radii = range(MIN_RADIUS + 1, min(MAX_RADIUS, max(lowest.shape)) + 1)
    for radius in radii:
        erosion = eroded(erosion, 3)
        narrower, opening = opening, dilated(erosion, 2 * radius + 1)
        dropped |= has_data & (narrower > opening + WALL_HEIGHT)
        # Roofs are collected along the way, since by the end a single pit may have dropped all the ground around them.
        if radius % 10 == 0 or radius == radii[-1]:
            roofs |= _walled(dropped, surface)
    # The first opening also took the roofs' corners and ragged edges, from which the terrain would climb onto them.
    window = 4 * MIN_RADIUS + 1
    is_raised = nearest > eroded(nearest, window) + MIN_STEP / 2
    return dilated(roofs, 3) | (dilated(roofs, window) & is_raised)


def _walled(mask: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """Return the connected parts of `mask` from whose rim the `surface` falls away steeply."""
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
    return bilinear(raster, places, 1.0, 0.5)
