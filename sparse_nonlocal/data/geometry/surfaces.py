"""Surfaces through scattered points, by multilevel approximation (Lee, Wolberg and Shin, 1997) with bilinear cells.

A coarse raster is fitted first, and each finer one corrects what is left. Unlike a triangulation, this takes a few
passes over the points, and hardly depends on the tiling.
"""

from collections.abc import Callable, Iterator

import numpy as np

from sparse_nonlocal.data.geometry.rasters import bilinear, nearest_values, places_of, rank_cells, spread
from sparse_nonlocal.data.geometry.tiles import ground_cells, tiles
from sparse_nonlocal.utils.threads import in_threads

LEVELS = 7  # Each has cells half as wide as the one before.
# Lengths are in the finest cells.
COARSEST = 2 ** (LEVELS - 1)
WIDTHS = [COARSEST / 2**level for level in range(LEVELS)]
REACH = 3 * COARSEST  # Seeds further away hardly affect a surface.
PASSES = 3  # At each level. A single pass would flatten slopes towards the edge of the data.
_TILE_SIDE, _TILE_ROWS = 2048, 2_000_000
# From seeds [3, n] and a raster's shape at the coarsest level, to rasters with the widths of their cells.
Fit = Callable[[np.ndarray, np.ndarray], Iterator[tuple[np.ndarray, float]]]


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
    cells = ground_cells(points, cell)[::-1]
    cell_of_point, _ = rank_cells(cells if axes == 2 else np.vstack([np.floor(points[:, 2] / cell).astype(int), cells]))
    counts = np.bincount(cell_of_point)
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
        places = places_of(points, rows, cell, *corner.astype(float))
        known = places_of(seeds, np.flatnonzero(near), cell, *corner.astype(float))
        rows = rows.astype(np.intp)
        for level, (raster, width) in enumerate(fit(known, shape)):
            heights[level][rows] = (places[2] - bilinear(raster, places, width, 0.0)) * cell

    list(in_threads(in_tile, (rows for rows, _ in tiles(cells, _TILE_ROWS, max_side=_TILE_SIDE))))
    return heights


def _through_lowest(seeds: np.ndarray, shape: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Each level goes through one seed in each cell: the lowest above the level before, whatever the slope."""
    raster = np.zeros(shape)
    for width in WIDTHS:
        raster = raster if width == COARSEST else _subdivided(raster)
        above = seeds[2] - bilinear(raster, seeds, width, 0.0)
        x, y = (seeds[:2] / width).astype(np.intp)
        lowest, cell_of_seed = np.full(raster.size, np.inf), x * raster.shape[1] + y
        np.minimum.at(lowest, cell_of_seed, above)
        chosen = np.flatnonzero(above == lowest[cell_of_seed])
        raster += _correction(seeds.take(chosen, axis=1), width, above[chosen], raster.shape)
        yield raster, width


def _through_all(seeds: np.ndarray, shape: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    raster = np.zeros(shape)
    for width in WIDTHS:
        raster = raster if width == COARSEST else _subdivided(raster)
        raster += _correction(seeds, width, seeds[2] - bilinear(raster, seeds, width, 0.0), raster.shape)
    yield raster, 1.0


def _correction(seeds: np.ndarray, width: float, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A raster that approximates `values` `[n]` at the seeds. Elsewhere it is 0, except on the coarsest level."""
    cells = np.floor(places := seeds[:2] / width)
    places = cells + (places - cells).clip(1e-3, 1 - 1e-3)  # so that every corner of an occupied cell gets a value
    raster, totals = np.zeros(shape), np.zeros(shape)
    spread(totals, places, np.ones(len(values)))
    shares = 1 / totals.clip(1e-9)
    for _ in range(PASSES):
        spread(sums := np.zeros(shape), places, values - bilinear(raster, places, 1.0, 0.0))
        raster += sums * shares
    return nearest_values(raster, totals > 0) if width == COARSEST else raster


def _subdivided(raster: np.ndarray) -> np.ndarray:
    """The same surface on cells half as wide."""
    finer = np.empty([2 * side - 1 for side in raster.shape])
    finer[::2, ::2] = raster
    finer[1::2, ::2] = (raster[1:] + raster[:-1]) / 2
    finer[:, 1::2] = (finer[:, 2::2] + finer[:, :-2:2]) / 2
    return finer
