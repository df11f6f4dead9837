"""Finds out from their bounding boxes which files are adjacent tiles of one survey."""

from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sparse_nonlocal.data.formats.crs import Units

FAR_FROM_ORIGIN = 10_000  # In the file's unit. The local coordinates of a scanner or a building are smaller.
MAX_OVERLAP = 0.2  # A share of the smaller file's area. Tiles may have a buffer, but scans of one place overlap more.


def is_georeferenced(bounds: np.ndarray, stated: Units) -> bool:
    """Return whether a file's coordinates place it among other files. `bounds` are its corners `[2, 3]`."""
    return bool(stated.horizontal or np.abs(bounds[:, :2]).max() > FAR_FROM_ORIGIN)


def connected_groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return the connected component `[count]` of each node of a graph with the edges `pairs` `[n, 2]`."""
    return connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count)))[1]


class Neighbourhood:
    """A spatial index of files, each of which is known by its index in `bounds`.

    Args:
        bounds: The lowest and the highest corner of each file, `[files, 2, 3]`.
        reach: The horizontal distance within which two tiles are neighbours.
        all_tiles: Whether to treat every file as a tile. Otherwise a file that overlaps another has no neighbours.
    """

    def __init__(self, bounds: np.ndarray, reach: float, all_tiles: bool = False) -> None:
        self._low, self._high, self.reach = bounds[:, 0, :2], bounds[:, 1, :2], reach
        self._sides = self._high - self._low
        self._tree, self._longest = KDTree((self._low + self._high) / 2), self._sides.max(initial=0)
        self._is_tile = np.array([all_tiles or not self._overlaps_another(i) for i in range(len(bounds))], bool)

    def neighbours(self, index: int, distance: float | None = None) -> np.ndarray:
        """Return the indices of the other tiles within `distance`, which by default is `reach`."""
        others = self._within(index, self.reach if distance is None else distance)[0]
        return others[self._is_tile[others] & self._is_tile[index]]

    def cover(self, index: int) -> float:
        """Return how many times other files cover this file's area."""
        return float(self._within(index, 0)[1].sum() / (self._sides[index].prod() or 1))

    @cached_property
    def groups(self) -> np.ndarray:
        """The connected component `[files]` of each file, where neighbours are connected."""
        count = len(self._is_tile)
        pairs = np.array([(i, j) for i in range(count) for j in (i, *self.neighbours(i))]).reshape(-1, 2)
        return connected_groups(count, pairs)

    def _overlaps_another(self, index: int) -> bool:
        others, shared = self._within(index, 0)
        return bool((shared > MAX_OVERLAP * np.minimum(self._sides[others].prod(1), self._sides[index].prod())).any())

    def _within(self, index: int, distance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the other files within `distance`, and the area that each shares with this one."""
        radius = (self._sides[index].max() + self._longest) / 2 + distance
        others = np.array(
            self._tree.query_ball_point(self._tree.data[index], 1.001 * radius, np.inf, return_sorted=True)
        )
        overlaps = np.minimum(self._high[others], self._high[index]) - np.maximum(self._low[others], self._low[index])
        near = (overlaps >= -distance).all(1) & (others != index)
        return others[near], overlaps[near].clip(min=0).prod(1)
