"""The measures of a cloud that the rules need. Each is in the unit of its points, whatever that is."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.geometry.grid import KEY_BITS, cell_keys, count_cells, square_keys
from sparse_nonlocal.data.input_stats import central_cube, sample_rows

CUBE_ROWS, QUERIES, CROPS = 70_000, 2000, 9
FEWEST_VOXELS = 400  # A size that leaves fewer has lost the cloud's shape.
_AROUND = np.array([(z << 2 * KEY_BITS) + (y << KEY_BITS) + x for x, y, z in product((-1, 0, 1), repeat=3)])


def without_strays(points: np.ndarray) -> np.ndarray:
    """Drop the points that lie far outside the bulk of the cloud, and move the others near the origin."""
    low, high = np.percentile(points[sample_rows(len(points))], [2, 98], axis=0)
    margin = (high - low).max() or np.inf
    return points[((points >= low - margin) & (points <= high + margin)).all(1)] - low


def width_of(points: np.ndarray) -> float:
    """The larger horizontal extent, without the outermost points."""
    return float(np.ptp(np.percentile(points[sample_rows(len(points)), :2], [1, 99], axis=0), axis=0).max())


def spacing_of(points: np.ndarray) -> float:
    """The median distance from a point to the nearest one in another place, or 0 if all are in one place."""
    points = central_cube(points, CUBE_ROWS)
    distances = KDTree(points, balanced_tree=False).query(points[:: 1 + len(points) // QUERIES], range(2, 10))[0]
    nearest = np.where(distances > 0, distances, np.inf).min(1)
    nearest = nearest[np.isfinite(nearest)]
    return float(np.median(nearest)) if len(nearest) else float(np.ptp(points, axis=0).max()) / len(points) ** 0.5


def connecting_size(points: np.ndarray, neighbours: float, fewest: int = FEWEST_VOXELS) -> float:
    """The smallest voxel size at which a voxel has this many occupied `neighbours` of its 26, on average.

    With smaller voxels, a surface falls apart, and a sparse convolution sees little but the voxel itself. A cloud
    that never gets so many neighbours keeps about the `fewest` voxels.
    """
    points = central_cube(points, CUBE_ROWS)
    size, before = spacing_of(points) or 1.0, None
    while True:
        keys = np.unique(cell_keys(np.floor(points / size)))
        around = keys[:: 1 + len(keys) // QUERIES, None] + _AROUND
        found = np.mean(keys[np.searchsorted(keys, around).clip(max=len(keys) - 1)] == around) * len(_AROUND) - 1
        if found >= neighbours:
            return size if before is None else size / 2 ** (0.5 * (found - neighbours) / (found - before))
        if len(keys) < 2 * fewest:
            return size
        size, before = size * 2**0.5, found


def height_of(points: np.ndarray, column: float) -> float:
    """How high the cloud rises above the lowest point of each square of width `column`."""
    points = points[sample_rows(len(points))]
    squares, square_of_point = np.unique(square_keys(points[:, 0], points[:, 1], column), return_inverse=True)
    np.minimum.at(lowest := np.full(len(squares), np.inf), square_of_point, points[:, 2])
    return float(np.percentile(points[:, 2] - lowest[square_of_point], 99))


def density_of(points: np.ndarray, column: float) -> float:
    """The number of points in a square unit, in a typical square of width `column`."""
    return float(np.median(_column_counts(points, column))) / column**2


def unevenness_of(points: np.ndarray, column: float) -> float:
    """How many times as many points a full square of width `column` has as a typical one."""
    counts = _column_counts(points, column)
    return float(np.percentile(counts, 95) / np.median(counts))


def _column_counts(points: np.ndarray, column: float) -> np.ndarray:
    return np.unique(square_keys(points[:, 0], points[:, 1], column), return_counts=True)[1]


def instance_widths(points: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The width of each instance with a positive id among `ids` `[n]`, as four times its points' largest deviation."""
    _, instances, counts = np.unique(ids[ids > 0], return_inverse=True, return_counts=True)
    axes = (axis - (np.bincount(instances, axis) / counts)[instances] for axis in points[ids > 0].T)
    return 4 * np.sqrt(np.max([np.bincount(instances, axis**2) / counts for axis in axes], 0))


def voxels_in_a_crop(points: np.ndarray, voxel_size: float, width: float) -> int:
    """The median number of voxels in a square of `width` voxels around a point."""
    (x, y), reach = np.ascontiguousarray(points[:, :2].T), width * voxel_size / 2
    centres = points[np.random.default_rng(0).integers(len(points), size=CROPS)]
    crops = (points[(abs(x - centre[0]) <= reach) & (abs(y - centre[1]) <= reach)] for centre in centres)
    return int(np.median([count_cells(crop, voxel_size) for crop in crops]))
