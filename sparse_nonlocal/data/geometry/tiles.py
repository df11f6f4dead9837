"""Cuts a large scene into vertical tiles that each fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from sparse_nonlocal.data.geometry.rasters import cells_of
from sparse_nonlocal.utils.threads import in_threads

FILL = 0.9  # Tiles aim at this share of `max_rows`, which leaves room for uneven density.
Tile = tuple[np.ndarray, np.ndarray]  # The indices of its rows, and a mask of those among them that it owns.


def ground_cells(points: np.ndarray, size: float, origin: Sequence[float] | np.ndarray = (0, 0)) -> np.ndarray:
    """Return the x and y cell of each point, as int32 `[2, n]`."""
    return cells_of(points, float(size), float(origin[0]), float(origin[1]))


def fill_by_tiles(
    result: np.ndarray, work: Callable[[np.ndarray], np.ndarray], all_tiles: Iterable[Tile]
) -> np.ndarray:
    """Call `work` on each tile's row indices, in threads, and return `result` `[n, ...]` with the owners' values."""

    def owned_part(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        rows, owned = tile
        return (rows, work(rows)) if owned.all() else (rows[owned], work(rows).compress(owned, axis=0))

    for rows, values in in_threads(owned_part, all_tiles):
        result[rows] = values
    return result


def tiles(
    cells: np.ndarray, max_rows: int, overlap: int = 0, max_side: float = math.inf, wanted: np.ndarray | None = None
) -> Iterator[Tile]:
    """Cut a scene into overlapping tiles. Each tile owns a box, and every wanted row is owned by exactly one tile.

    Args:
        cells: The x and y cell of each row, `[2, n]`.
        max_rows: Tiles are cut until they hold at most this many rows, but never once they are as narrow as `overlap`.
        overlap: A tile also holds the rows within this many cells of its box, as context.
        max_side: The longest side of a box, in cells.
        wanted: A mask `[n]` of the rows that need an owner. The others serve only as context. By default all do.

    Yields:
        The indices of a tile's rows, and a mask of those among them that it owns.
    """
    rows: np.ndarray = np.arange(cells.shape[1], dtype=np.int32)
    inner = cells if wanted is None or wanted.all() else cells.compress(wanted, axis=1)
    box = np.stack([inner.min(1), inner.max(1)])
    if inner is not cells:
        rows = np.flatnonzero(_inside(cells, box[0] - overlap, box[1] + overlap))
        cells = cells.take(rows, axis=1)
    pending = [(rows, cells, box)]
    del cells, inner  # Otherwise they would stay in memory until the last tile.
    while pending:
        rows, here, box = pending.pop()
        extent = np.stack([here.min(1), here.max(1)])
        low, high = box = np.stack([np.maximum(box[0], extent[0]), np.minimum(box[1], extent[1])])
        axis = int((high - low).argmax())
        side = int(high[axis] - low[axis]) + 1
        if (low > high).any() or side <= max(overlap, 1) or (len(rows) <= max_rows and side <= max_side):
            owned = _inside(here, low, high) if wanted is None else _inside(here, low, high) & wanted[rows]
            yield from [(rows, owned)] if owned.any() else ()
            continue
        # Cut so that the final tiles are nearly full instead of halving, since a small tile consists mostly of overlap.
        full_side = (FILL * max_rows / len(rows) * (np.ptp(extent, axis=0) + 1.0).prod()) ** 0.5 - 2 * overlap
        parts = max(2, math.ceil(side / min(max(full_side, overlap, 1), max_side)))
        cut, upper, lower = low[axis] + side * (parts // 2) // parts, box.copy(), box.copy()
        upper[0, axis], lower[1, axis] = cut, cut - 1
        for part, near in ((upper, here[axis] >= cut - overlap), (lower, here[axis] < cut + overlap)):
            if len(kept := np.flatnonzero(near)):
                pending.append((rows.take(kept), here.take(kept, axis=1), part))


def _inside(cells: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.logical_and(*((cells >= low[:, None]) & (cells <= high[:, None])))
