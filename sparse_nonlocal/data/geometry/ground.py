"""The per-point fields that depend on a scene's ground: the height features and the kind of outlier."""

from enum import IntEnum

import numpy as np

from sparse_nonlocal.data.geometry.height import HEIGHT_FIELDS, heights_v1, heights_v2, with_openings
from sparse_nonlocal.data.geometry.high_outliers import high_outliers
from sparse_nonlocal.data.geometry.low_outliers import low_outliers
from sparse_nonlocal.data.geometry.terrain import heights_above_terrain, lowest_points

OUTLIER_FIELD = "_outlier"
NOISE_DEPTH = 0.4  # In terrain cells. An outlier this far below the terrain is low noise.
BARE_HEIGHT = 0.4  # In voxels. A point this close to the terrain of the height features is probably ground.
Fields = dict[str, np.ndarray]


class Outlier(IntEnum):
    """The values of `OUTLIER_FIELD`. No outlier is ground."""

    NONE = 0
    COVERED = 1  # Isolated under a surface but not below the terrain, such as a return from inside a building.
    LOW = 2
    HIGH = 3
    RAISED = 4  # Predicted as ground, but isolated on a roof or a crown. Only `data.check_ground` finds these.


def ground_fields(
    points: np.ndarray, low: np.ndarray, around: np.ndarray, voxel_size: float, cell: float, version: int | None
) -> Fields:
    """Compute `OUTLIER_FIELD` and, if `version` is given, the `HEIGHT_FIELDS`, each of shape `[n]`.

    Args:
        points: A downsampled scene, `[n, 3]`.
        low: The mask `[n]` of its low outliers.
        around: The `lowest_points` of the land around the scene, `[m, 3]`.
        voxel_size: The network's voxel size.
        cell: The terrain's cell size.
        version: The value of `data.height_version`, or `None` for no height features.
    """
    seeds = lowest_points(points, cell, low)
    heights = heights_above_terrain(points, lowest_points(np.vstack([seeds, around]), cell), cell)
    outliers = low * np.int8(Outlier.COVERED)
    outliers[low & (heights < -NOISE_DEPTH * cell)] = Outlier.LOW
    outliers[high_outliers(points, heights, cell, len(points) / (len(seeds) or 1))] = Outlier.HIGH
    fields = {OUTLIER_FIELD: outliers}
    if version == 1:
        return fields | heights_v1(points, voxel_size, low)
    return fields | heights_v2(points, voxel_size, low, heights, cell) if version else fields


def refreshed_heights(points: np.ndarray, fields: Fields, voxel_size: float, version: int) -> Fields:
    """Recompute the height fields of a tilted or thinned crop. Version 2 keeps the whole scene's terrain."""
    if version == 1:
        return heights_v1(points, voxel_size, low_outliers(points, voxel_size))
    return with_openings(points, voxel_size, is_low(fields), fields[HEIGHT_FIELDS[-1]])


def is_bare(fields: Fields) -> np.ndarray:
    """Return the mask of the points that look like ground without a network's help. It needs the height features."""
    heights = fields.get(HEIGHT_FIELDS[-1], np.inf)
    return (np.abs(heights) < np.arcsinh(BARE_HEIGHT)) & (fields.get(OUTLIER_FIELD, Outlier.NONE) == Outlier.NONE)


def is_low(fields: Fields) -> np.ndarray:
    """Return the mask of the low outliers that `ground_fields` was given."""
    return np.isin(fields[OUTLIER_FIELD], (Outlier.COVERED, Outlier.LOW))
