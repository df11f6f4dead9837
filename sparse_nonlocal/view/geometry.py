"""How a page places and shades its points."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.input_stats import sample_rows
from sparse_nonlocal.utils.threads import in_threads

NEIGHBOURS = 9
LIGHT, DARKEST = np.array([-0.36, 0.48, 0.8]), 0.5
_ROWS_AT_ONCE = 50_000


class Geometry(NamedTuple):
    """The page draws `(points - origin) @ matrix`, which is small enough for the GPU's float32."""

    origin: np.ndarray  # [3]
    matrix: np.ndarray  # [3, 3]
    radius: float  # Nearly all points lie this near to the origin.
    spacing: float  # The typical distance between neighbours.
    shades: np.ndarray  # uint8 [n]: the brightness of each point's surface, without which one colour hides all shape.


def geometry_of(points: np.ndarray, upright: np.ndarray) -> Geometry:
    """Describe the file's `points` `[n, 3]`, given the same points `upright` and in true proportions."""
    sample = sample_rows(len(points))
    origin = np.percentile(points[sample], [2, 98], axis=0).mean(0)  # A stray point must not move the view.
    given, wanted = (some[sample] - some[sample].mean(0) for some in (points, upright))
    # The fit is of the difference from the identity, which therefore stays along any axis that has no extent.
    matrix = np.eye(3) + np.linalg.lstsq(given, wanted - given, rcond=1e-12)[0]
    placed = (points - origin) @ matrix
    tree, count = KDTree(placed, balanced_tree=False, compact_nodes=False), min(NEIGHBOURS, len(points))

    def shaded(start: int) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = tree.query(placed[start : start + _ROWS_AT_ONCE], range(1, count + 1))
        patches = placed[rows] - placed[rows[:, :1]]
        patches -= patches.mean(1, keepdims=True)
        normals = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][..., 0]
        return distances[:, -1], np.round(255 * (DARKEST + (1 - DARKEST) * abs(normals @ LIGHT))).astype(np.uint8)

    parts = in_threads(shaded, range(0, len(points), _ROWS_AT_ONCE))
    reaches, shades = map(np.concatenate, zip(*parts, strict=True))
    radius = float(np.percentile(np.linalg.norm(placed[sample], axis=1), 98)) or 1.0
    return Geometry(origin, matrix, radius, float(np.clip(np.median(reaches) / 2, radius / 2000, radius / 30)), shades)
