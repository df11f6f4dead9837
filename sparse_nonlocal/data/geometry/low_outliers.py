"""Low outliers: returns from beneath the ground, single or in small clumps.

The test is the "low points" routine of TerraScan's user guide: a small group that lies clearly lower than all else
around it. Three things are added to it. Heights are taken above the local slope. What lies over the group must be a
surface, so that rare ground returns under a canopy stay. And that surface must cover the group, so that a pit stays.
Very many outliers hide one another, so in a noisy tile all scattered points under the dense ones count too.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial import KDTree

from sparse_nonlocal.data.geometry.grid import bounds_of, cell_populations
from sparse_nonlocal.data.geometry.rasters import dilated, eroded
from sparse_nonlocal.data.geometry.tiles import fill_by_tiles, ground_cells, tiles

# Lengths are in voxels.
DEPTH = 3  # How far below the surface an outlier lies.
COLUMN_WIDTHS = (2, 4, 12, 20)  # Narrow columns follow the terrain, and even a clump fills only a few wide ones.
WINDOW = 7  # The number of columns along each side of the window in which a group is compared with its surroundings.
LOW_SHARE = 1 / 6  # At most this share of a window's columns holds the low group.
SURFACE_SHARE = 1 / 6  # At least this share of them holds the surface over it.
OPEN_SHARE = 0.2  # In a real pit, at least this share of the points has nothing over it.
CLUMP_ROWS, SHAFT_DEPTH = 64, 15  # A real hollow with so few points is no deeper than this.
MAX_ROUNDS = 6
SETTLED_SHARE = 2e-4  # Once a round finds only this share of the points, outliers are too far apart to hide each other.
NOISY_SHARE, NOISY_ROWS = 1e-3, 30  # A tile is noisy if its outliers exceed both this share and this number.
CUBE, DENSE_CUBE = 4, 5  # A cube of this width with so many points is part of a surface.
REACH = WINDOW * max(COLUMN_WIDTHS) // 2


def low_outliers(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return the mask `[n]` of the low outliers among points `[n, 3]`."""
    corner, _ = bounds_of(points)

    def in_tile(rows: np.ndarray) -> np.ndarray:
        tile = np.ascontiguousarray(points.take(rows, axis=0).T)
        tile -= corner[:, None]
        tile /= voxel_size
        return _outliers(tile[:2], tile[2])

    all_tiles = tiles(ground_cells(points, voxel_size, corner), 1_000_000, overlap=REACH, max_side=2048)
    return fill_by_tiles(np.zeros(len(points), bool), in_tile, all_tiles)


class _Columns:
    """A raster of columns over points whose x and y, `xy` `[2, n]`, are not negative."""

    def __init__(self, xy: np.ndarray, width: int) -> None:
        x, y = (cells - cells.min() for cells in xy.astype(np.int32) // width)
        self.width, self.shape = width, (int(x.max()) + 1, int(y.max()) + 1)
        self.of_row = (x * self.shape[1] + y).astype(np.intp)

    def lowest(self, z: np.ndarray) -> np.ndarray:
        lowest = np.full(self.shape, np.inf)
        np.minimum.at(lowest.ravel(), self.of_row, z)
        return lowest

    def count(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.bincount(self.of_row[rows], minlength=math.prod(self.shape)).reshape(self.shape)

    def at(self, raster: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return raster.ravel()[self.of_row[rows]]


def _outliers(xy: np.ndarray, heights: np.ndarray) -> np.ndarray:
    z, rasters = heights.copy(), [_Columns(xy, width) for width in COLUMN_WIDTHS]
    for columns in rasters:
        for _ in range(MAX_ROUNDS):  # Outliers that lie close together hide each other.
            low = _low_rows(xy, z, columns)
            z[low] = np.inf
            if len(low) <= len(z) * SETTLED_SHARE:
                break
    z[_heavy_noise(xy, heights, np.isinf(z))] = np.inf
    # Ground under an eave or a tree crown looks like an outlier, but it continues at the same height nearby.
    if (found := np.isinf(z)).any():
        beside = eroded(rasters[0].lowest(z), WINDOW)
        found[found] = rasters[0].at(beside, found) > heights[found] + 1
    return found


def _heavy_noise(xy: np.ndarray, z: np.ndarray, found: np.ndarray) -> np.ndarray:
    """A mask of the rows that lie well below all dense cubes around them, in a tile that is dense and noisy.

    The evidence for noise is the outliers `found`, and rows under level surfaces, where no canopy explains them.
    """
    columns, nothing = _Columns(xy, 2 * CUBE), np.zeros(len(z), bool)
    counts, least = columns.count(), max(NOISY_ROWS, NOISY_SHARE * len(z))
    if np.median(counts[counts > 0]) < 4 * DENSE_CUBE:
        return nothing
    # Nearly always, few columns have a lowest point that is alone, and that spares the search for dense cubes.
    at_bottom = columns.count(z < columns.at(columns.lowest(z)) + DEPTH)
    if max(found.sum(), np.count_nonzero(at_bottom == 1)) <= min(least, np.count_nonzero(counts) / 4):
        return nothing
    floor = columns.lowest(np.where(cell_populations(np.column_stack([*xy, z]), CUBE) >= DENSE_CUBE, z, np.inf))
    low, high = eroded(floor, 5), dilated(floor, 5)
    below = z < columns.at(np.where(np.isfinite(low), low - DEPTH, -np.inf))
    is_certain = found | (below & columns.at(high < low + DEPTH))
    return below if is_certain.sum() > least else nothing


def _low_rows(xy: np.ndarray, z: np.ndarray, columns: _Columns) -> np.ndarray:
    """Return the indices of the outliers that one raster reveals. Rows with infinite z have been found already."""
    ceiling = _surface_over(columns.lowest(z), roughness=columns.width / 3) - DEPTH
    if not np.isfinite(ceiling).any():
        return np.zeros(0, np.intp)
    nearby = np.flatnonzero(columns.at(dilated(np.isfinite(ceiling), 3)) & np.isfinite(z))
    is_low = z[nearby] < columns.at(ceiling, nearby)
    low, others = nearby[is_low], nearby[~is_low]
    if not len(others):
        return others

    windows = sliding_window_view(np.pad(columns.count(), WINDOW // 2), (WINDOW, WINDOW))
    around = windows[np.unravel_index(columns.of_row[low], columns.shape)].reshape(-1, WINDOW**2)
    spacing = columns.width / _median(np.where(around, around, np.inf)) ** 0.5
    distances, nearest = KDTree(xy[:, others].T).query(xy[:, low].T)
    is_open = (distances > 1.25 * spacing) | (z[others[nearest]] < z[low] + DEPTH / 2)

    def in_reach(rows: np.ndarray) -> np.ndarray:
        return columns.at(ndimage.correlate(columns.count(rows), np.ones((3, 3), int), mode="constant"), low)

    group = in_reach(low)
    is_covered = in_reach(low[is_open]) < np.maximum(3, OPEN_SHARE * group)
    # Under water, or past the tile's edge, nothing covers noise either.
    is_too_deep = (group <= CLUMP_ROWS) & (columns.at(ceiling, low) + DEPTH - z[low] > SHAFT_DEPTH)
    return low[is_covered | is_too_deep]


def _surface_over(lowest: np.ndarray, roughness: float) -> np.ndarray:
    """Return the height of the surface over each column whose lowest point is in a low group, else -inf."""
    windows = sliding_window_view(np.pad(lowest, WINDOW // 2, constant_values=np.inf), (WINDOW, WINDOW))
    # Most columns are ruled out cheaply: most around them are not that much higher.
    limit, higher = lowest + DEPTH, np.zeros(lowest.shape, np.uint8)
    for place in np.ndindex(WINDOW, WINDOW):
        higher += windows[(..., *place)] > limit
    x, y = np.nonzero(higher > WINDOW**2 / 2)
    heights = np.sort(_levelled(windows[x, y]).reshape(-1, WINDOW**2))
    filled = np.isfinite(heights).sum(1, keepdims=True)

    ranks = np.arange(1, int(LOW_SHARE * WINDOW**2) + 1)
    surfaces = heights[:, ranks]
    tops = np.take_along_axis(heights, ranks + np.maximum(3, SURFACE_SHARE * filled).astype(int), 1)
    with np.errstate(invalid="ignore"):
        fits = (surfaces - heights[:, ranks - 1] > DEPTH) & (tops - surfaces < roughness)
    fits &= (ranks <= LOW_SHARE * filled + 0.5) & (surfaces > lowest[x, y, None] + DEPTH)
    surface = np.full(lowest.shape, -np.inf)
    surface[x, y] = np.where(fits.any(1), surfaces[np.arange(len(x)), fits.argmax(1)], -np.inf)
    return surface


def _levelled(windows: np.ndarray) -> np.ndarray:
    """Subtract from each window its median slope, which neither a wall nor an outlier affects."""
    steps = np.arange(WINDOW) - WINDOW // 2
    with np.errstate(invalid="ignore"):
        along_x, along_y = (_median(np.diff(windows, axis=axis).reshape(-1, WINDOW**2 - WINDOW)) for axis in (1, 2))
    return windows - along_x[:, None, None] * steps[:, None] - along_y[:, None, None] * steps


def _median(rows: np.ndarray) -> np.ndarray:
    """Return the median of each row's finite values, or 0 if it has none."""
    finite = np.isfinite(rows)
    middle = np.sort(np.where(finite, rows, np.inf))[np.arange(len(rows)), finite.sum(1) // 2]
    return np.nan_to_num(middle, posinf=0)
