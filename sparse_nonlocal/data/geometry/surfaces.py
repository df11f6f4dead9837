"""Surfaces through scattered points, by multilevel approximation (Lee, Wolberg and Shin, 1997) with bilinear cells.

A coarse raster is fitted first, and each finer one corrects what is left. Unlike a triangulation, this takes a few
passes over the points, and hardly depends on the tiling.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from sparse_nonlocal.data.geometry.grid import cell_keys
from sparse_nonlocal.data.geometry.terrain import nearest_values
from sparse_nonlocal.data.geometry.tiles import ground_cells, tiles
from sparse_nonlocal.utils.threads import in_threads

LEVELS = 7  # Each has cells half as wide as the one before.
# Lengths are in the finest cells.
COARSEST = 2 ** (LEVELS - 1)
REACH = 3 * COARSEST  # Seeds further away hardly affect a surface.
PASSES = 3  # At each level. A single pass would flatten slopes towards the edge of the data.
_TILE_SIDE, _TILE_ROWS = 2048, 2_000_000
# From seeds [3, n] and a raster's shape at the coarsest level, to rasters with the widths of their cells.
Fit = Callable[[np.ndarray, np.ndarray], Iterator[tuple[np.ndarray, int]]]


def heights_above_lowest(points: np.ndarray, seeds: np.ndarray, cell: float) -> np.ndarray:
    """Return the heights `[LEVELS, n]` above surfaces through the lowest `seeds` `[m, 3]`, the finest on `cell`."""
    return _heights(points, seeds, cell, _through_lowest, LEVELS)


def heights_above(points: np.ndarray, ground: np.ndarray, cell: float) -> np.ndarray:
    """Return the heights `[n]` of `points` above the surface through the mean of `ground` `[m, 3]` in each `cell`."""
    if not len(ground) or not len(points):
        return np.full(len(points), np.nan, np.float32)
    return _heights(points, mean_points(ground, cell)[0], cell, _through_all, 1)[0]


def mean_points(points: np.ndarray, cell: float, axes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean point `[cells, 3]` of each occupied square, or cube with 3 `axes`, and each point's `[n]`."""
    if not len(points):
        return points, np.zeros(0, np.intp)
    keys = cell_keys(np.floor(points / cell) * (np.arange(3) < axes))
    _, cell_of_point, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(cell_of_point, axis) / counts for axis in points.T], 1), cell_of_point


def _heights(points: np.ndarray, seeds: np.ndarray, cell: float, fit: Fit, count: int) -> np.ndarray:
    """The heights `[count, n]` of the points above the `count` rasters that `fit` gives, tile by tile."""
    cells, seed_cells = ground_cells(points, cell), ground_cells(seeds, cell)
    heights = np.empty((count, len(points)), np.float32)

    def in_tile(rows: np.ndarray) -> None:
        here = cells.take(rows, axis=1)
        low, high = here.min(1, keepdims=True), here.max(1, keepdims=True)
        distances = np.maximum(low - seed_cells, seed_cells - high).max(0)
        if not (near := distances <= REACH).any():  # as in the middle of a lake
            heights[:, rows] = points[rows, 2] - seeds[distances.argmin(), 2]
            return
        corner = np.minimum(low[:, 0], seed_cells[:, near].min(1)) // COARSEST * COARSEST
        shape = (np.maximum(high[:, 0], seed_cells[:, near].max(1)) - corner) // COARSEST + 2
        places, known = ((some / cell - [*corner, 0]).T.copy() for some in (points.take(rows, axis=0), seeds[near]))
        for level, (raster, width) in enumerate(fit(known, shape)):
            heights[level, rows] = (places[2] - _sample(raster, places[:2] / width)) * cell

    list(in_threads(in_tile, (rows for rows, _ in tiles(cells, _TILE_ROWS, max_side=_TILE_SIDE))))
    return heights


def _through_lowest(seeds: np.ndarray, shape: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Each level goes through one seed in each cell: the lowest above the level before, whatever the slope."""
    raster = np.zeros(shape)
    for width in COARSEST >> np.arange(LEVELS):
        places = seeds[:2] / width
        above = seeds[2] - _sample(raster, places)
        cell_of_seed = np.ravel_multi_index(tuple(places.astype(np.intp)), raster.shape, mode="clip")
        lowest = np.full(raster.size, np.inf)
        np.minimum.at(lowest, cell_of_seed, above)
        chosen = above == lowest[cell_of_seed]
        raster = raster + _correction(places[:, chosen], above[chosen], raster.shape, fill=width == COARSEST)
        yield raster, width
        raster = _subdivided(raster) if width > 1 else raster


def _through_all(seeds: np.ndarray, shape: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    raster = np.zeros(shape)
    for width in COARSEST >> np.arange(LEVELS):
        places, raster = seeds[:2] / width, raster if width == COARSEST else _subdivided(raster)
        raster += _correction(places, seeds[2] - _sample(raster, places), raster.shape, fill=width == COARSEST)
    yield raster, 1


def _correction(places: np.ndarray, values: np.ndarray, shape: tuple[int, ...], fill: bool) -> np.ndarray:
    """A raster that approximates `values` `[n]` at `places` `[2, n]`. Elsewhere it is 0, or with `fill` the nearest."""
    (x, y), size = (cells := places.astype(np.intp).clip(max=np.array(shape)[:, None] - 2)), shape[0] * shape[1]
    u, v = (places - cells).clip(1e-3, 1 - 1e-3)  # so that every corner of an occupied cell gets a value
    nodes = x * shape[1] + y + np.array([[0], [1], [shape[1]], [shape[1] + 1]])
    weights = np.stack([(1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v])
    totals, raster = np.bincount(nodes.ravel(), weights.ravel(), size), np.zeros(size)
    shares = weights / totals[nodes]
    for _ in range(PASSES):
        raster += np.bincount(nodes.ravel(), (shares * (values - (raster[nodes] * weights).sum(0))).ravel(), size)
    return nearest_values(raster.reshape(shape), totals.reshape(shape) > 0) if fill else raster.reshape(shape)


def _subdivided(raster: np.ndarray) -> np.ndarray:
    """The same surface on cells half as wide."""
    finer = np.empty([2 * side - 1 for side in raster.shape])
    finer[::2, ::2] = raster
    finer[1::2, ::2] = (raster[1:] + raster[:-1]) / 2
    finer[:, 1::2] = (finer[:, 2::2] + finer[:, :-2:2]) / 2
    return finer


def _sample(raster: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(raster, places, order=1, mode="nearest")
