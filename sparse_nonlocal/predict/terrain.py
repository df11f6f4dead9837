"""What follows from a scene's predicted ground: each row's height above it, vegetation bands, and low noise."""

from collections import Counter
from typing import cast

import numpy as np

from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.geometry.ground import NOISE_DEPTH, OUTLIER_FIELD, Outlier
from sparse_nonlocal.data.geometry.ground_check import far_below
from sparse_nonlocal.data.geometry.surfaces import heights_above
from sparse_nonlocal.data.scene_preparation import ScenePreparation
from sparse_nonlocal.predict.base import Input


def row_heights(prepared: Input, ground: np.ndarray, steps: ScenePreparation) -> np.ndarray:
    """The height `[rows]` above the `ground` points `[n, 3]`, in the model's unit. A row that is left out gets NaN."""
    heights = np.full(len(prepared.merged_into), np.nan, np.float32)
    heights[prepared.merged_into >= 0] = heights_above(prepared.rows, ground, 2 * steps.settings.voxel_size)
    return heights


def recode_by_height(
    codes: np.ndarray, heights: np.ndarray, prepared: Input, ground: np.ndarray, steps: ScenePreparation
) -> np.ndarray:
    """Split vegetation into its bands, in `codes` `[rows]`. Returns the rows that are low noise, and counts them."""
    settings, classes = steps.settings, steps.classes or {}
    is_free = np.ones(len(codes), bool)
    is_free[prepared.fixed_rows] = False
    if settings.vegetation_heights and (vegetation := asprs.vegetation_code(classes)) is not None:
        rows = is_free & (codes == vegetation)  # Without any ground, heights are NaN, which counts as high.
        codes[rows] = np.array(asprs.VEGETATION, np.int8)[np.digitize(heights[rows], settings.vegetation_heights)]
    if not (settings.check_ground and asprs.marks_noise(classes, settings)):
        return np.zeros(0, np.intp)
    is_free &= codes != asprs.ground_code(classes, settings)
    low = np.flatnonzero(is_free & (heights < -NOISE_DEPTH * steps.terrain_cell))
    low = low[far_below(prepared.cloud.points[prepared.merged_into[low]], ground, steps.terrain_cell)]
    is_raised = np.append(prepared.cloud.fields[OUTLIER_FIELD] == Outlier.RAISED, False)[prepared.merged_into]
    counts = {
        f"points marked as low noise ({asprs.LOW_NOISE})": len(low),
        "isolated points on roofs and crowns not taken as ground": int(np.count_nonzero(is_raised & is_free)),
    }
    cast(Counter[str], prepared.notes.treated).update(+Counter(counts))
    return low
