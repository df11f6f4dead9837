"""Detects coordinates that were stored too coarsely: as float32, with few decimals, or with a large LAS scale."""

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.frames import Georeference
from sparse_nonlocal.data.input_stats import sample_rows
from sparse_nonlocal.errors import UserError

# In voxels, along x, y and z. Up to these steps, accuracy on airborne LiDAR stayed within half a percentage point.
MAX_STEPS = np.array([1, 1, 0.5]) * 1.001
MIN_LEVELS = 8  # Fewer distinct values cannot reveal a lattice.
PILED_SHARE = 0.1  # If this share of the points duplicates others, rounding has piled them up.
MIXED_SHARE = 0.05  # On terraces, fewer points than this have their nearest neighbour on another level.
MAX_CELL_ASPECT = 4.5  # An axis whose steps are this many times those of both others is rounded, not part of a grid.


def require_fine_steps(points: np.ndarray, stated: Georeference, to_voxels: np.ndarray) -> None:
    """Refuse a file's points if rounding has distorted them.

    Args:
        points: The coordinates as the file stores them, `[n, 3]`.
        stated: The file's georeference.
        to_voxels: The `[3, 3]` matrix from the file's local frame, or its coordinates if it has none, to voxels.
    """
    sample = points[sample_rows(len(points))]
    if not len(sample := sample[np.isfinite(sample).all(1) & sample.any(1)]):
        return
    if stated.frame:
        to_voxels = stated.frame.jacobian(sample[0]) @ to_voxels
    gaps = [np.diff(np.unique(axis)) for axis in sample.T]
    lattice = np.array([_lattice_step(axis) for axis in gaps])
    steps = np.maximum(np.abs(stated.scales), [*_horizontal_steps(points, sample, lattice[:2]), 0])
    lengths = np.array([axis.min(initial=np.inf) for axis in gaps]) * np.linalg.norm(to_voxels, axis=1)
    _, coarser, coarsest = np.argsort(lengths)
    is_coarse = lattice[coarsest] > steps[coarsest] and lengths[coarsest] > MAX_CELL_ASPECT * lengths[coarser]
    if is_coarse and not (coarsest == 2 and _is_terraced(sample)):
        steps[coarsest] = lattice[coarsest]
    moves = np.abs(steps[:, None] * to_voxels)
    if (excess := (moves / MAX_STEPS).max(1))[axis := excess.argmax()] > 1:
        cause = "the scale in its header" if steps[axis] < 1.5 * stated.scales[axis] else "float32 or few decimals"
        otherwise = (
            "its CRS is wrong, set data.reproject=false" if stated.frame else "it is in another unit, set data.unit"
        )
        raise UserError(
            f"The file's {'xyz'[axis]} is rounded to steps of {steps[axis]:.3g} by {cause}. A step is "
            f"{np.linalg.norm(moves[axis]):.3g} voxels long, which distorts its shapes. Export it again with finer "
            f"coordinates. If {otherwise}. To use it as it is, set data.allow_coarse=true."
        )


def _horizontal_steps(points: np.ndarray, sample: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return those of the lattice `steps` `[2]` to which x and y have evidently been rounded, or zeros.

    A raster or a voxel grid lies on a lattice too, but it has one point in each cell, while rounding piles points up.
    """
    if steps.all() and _are_piled(points[np.isin(points[:, 0], sample[:: 1 + len(sample) // 4, 0])], steps.max()):
        return steps
    if np.isclose(*steps):
        return np.zeros(2)
    with np.errstate(over="ignore"):
        single = sample[:, :2].astype(np.float32)
    spacing = np.spacing(np.abs(single).max(0))
    # Whole numbers fit into float32 too, so its spacing counts only where the lattice is no wider.
    return np.where((single == sample[:, :2]).all(0) & (steps <= spacing), spacing, 0)


def _is_terraced(points: np.ndarray) -> bool:
    """Whether the points lie on level areas side by side. Rounded trees and walls mix their levels instead."""
    nearest = KDTree(points[:, :2]).query(points[:, :2], k=2)[1]
    return bool(np.mean(np.ptp(points[nearest, 2], axis=1) > 0) < MIXED_SHARE)


def _lattice_step(gaps: np.ndarray) -> float:
    if len(gaps) < MIN_LEVELS:
        return 0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.median(np.abs(multiples - multiples.round())) < 0.01 else 0


def _are_piled(points: np.ndarray, step: float) -> bool:
    cells = np.column_stack([points[:, :2], np.round((points[:, 2] - np.nanmin(points[:, 2])) / step)])
    return len(np.unique(cells, axis=0)) < (1 - PILED_SHARE) * len(points)
