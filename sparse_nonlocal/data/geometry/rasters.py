"""Passes between points and rasters. Those that NumPy would need many temporary arrays for are compiled by Numba.

A *place* is a point in the coordinates of a raster, in which the node `[i, j]` lies at x = i and y = j.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from scipy import ndimage


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function so that Numba compiles it on first use, and caches the result."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return numba.njit(function, nogil=True, error_model="numpy")


@compiled
def cells_of(points: np.ndarray, size: float, x: float, y: float) -> np.ndarray:
    """Return the int32 cells `[2, n]` of points `[n, 3]`, in a grid with a corner at `x` and `y`."""
    cells = np.empty((2, len(points)), np.int32)
    for row in range(len(points)):
        cells[0, row] = np.floor((points[row, 0] - x) / size)
        cells[1, row] = np.floor((points[row, 1] - y) / size)
    return cells


@compiled
def places_of(points: np.ndarray, rows: np.ndarray, size: float, x: float, y: float) -> np.ndarray:
    """Return some `rows` of points `[n, 3]` as `[3, rows]`, in units of `size`, less the whole cells `x` and `y`."""
    places = np.empty((3, len(rows)))
    for index, row in enumerate(rows):
        places[0, index] = points[row, 0] / size - x
        places[1, index] = points[row, 1] / size - y
        places[2, index] = points[row, 2] / size
    return places


@compiled
def bilinear(raster: np.ndarray, places: np.ndarray, width: float, shift: float) -> np.ndarray:
    """Interpolate a raster at `places / width - shift`, giving `[n]`. Beyond its edge, it has the edge's values."""
    last_x, last_y, scale = raster.shape[0] - 1, raster.shape[1] - 1, 1 / width
    values = np.empty(places.shape[1])
    for index in range(len(values)):
        x = min(max(places[0, index] * scale - shift, 0.0), last_x)
        y = min(max(places[1, index] * scale - shift, 0.0), last_y)
        i, j = int(x), int(y)
        u, v, next_i, next_j = x - i, y - j, min(i + 1, last_x), min(j + 1, last_y)
        near = (1 - v) * raster[i, j] + v * raster[i, next_j]
        values[index] = (1 - u) * near + u * ((1 - v) * raster[next_i, j] + v * raster[next_i, next_j])
    return values


@compiled
def spread(raster: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """Add `values` `[n]` to the four nodes around each of the `places`, with the weights of `bilinear`."""
    last_x, last_y = raster.shape[0] - 1, raster.shape[1] - 1
    for index, value in enumerate(values):
        x, y = min(max(places[0, index], 0.0), last_x), min(max(places[1, index], 0.0), last_y)
        i, j = int(x), int(y)
        u, v, next_i, next_j = x - i, y - j, min(i + 1, last_x), min(j + 1, last_y)
        raster[i, j] += (1 - u) * (1 - v) * value
        raster[i, next_j] += (1 - u) * v * value
        raster[next_i, j] += u * (1 - v) * value
        raster[next_i, next_j] += u * v * value


def eroded(raster: np.ndarray, window: int) -> np.ndarray:
    """Return the minimum in the square of odd width `window` around each cell."""
    return _in_windows(raster, window, np.minimum)


def dilated(raster: np.ndarray, window: int) -> np.ndarray:
    """Return the maximum in the square of odd width `window` around each cell."""
    return _in_windows(raster, window, np.maximum)


def opened(raster: np.ndarray, window: int) -> np.ndarray:
    """Return the morphological opening, which removes whatever is raised and narrower than `window`."""
    return dilated(eroded(raster, window), window)


def _in_windows(raster: np.ndarray, window: int, extreme: np.ufunc) -> np.ndarray:
    """Each pass doubles the span that a cell covers. This vectorizes, unlike the running minimum of SciPy's filters."""
    padded = np.pad(raster, window // 2, mode="edge")
    flat, spare = padded.ravel(), np.zeros(padded.size, raster.dtype)
    for stride in (1, padded.shape[1]):
        span = 1
        while span < window:
            step = min(span, window - span)
            extreme(flat[: -step * stride], flat[step * stride :], out=spare[: -step * stride])
            flat, spare, span = spare, flat, span + step
    return flat.reshape(padded.shape)[: len(raster), : raster.shape[1]]


def nearest_values(raster: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill each cell of a raster with the value of the nearest cell in the mask `known`."""
    return raster[tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]


def rank_cells(cells: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the distinct integer `cells` `[axes, n]` in sorted order. Returns the numbers `[n]` and their count."""
    cells = cells - cells.min(1, keepdims=True)
    keys, size = cells[0].astype(np.int64), int(cells[0].max()) + 1
    for axis in cells[1:]:
        side = int(axis.max()) + 1
        keys, size = keys * side + axis, size * side
    if size > 16 * len(keys):  # A table of all cells would be slower than sorting, and might not fit in memory.
        distinct, ranks = np.unique(keys, return_inverse=True)
        return ranks, len(distinct)
    is_occupied, table = np.zeros(size, bool), np.empty(size, np.intp)
    is_occupied[keys] = True
    occupied = np.flatnonzero(is_occupied)
    table[occupied] = np.arange(len(occupied))
    return table[keys], len(occupied)
