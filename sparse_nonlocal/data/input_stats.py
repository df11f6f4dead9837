"""Summary statistics of a cloud, by which the drift check compares an input with the training data."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.columns import COLOURS, NORMALS
from sparse_nonlocal.data.formats.crs import Units
from sparse_nonlocal.data.geometry.grid import cell_populations
from sparse_nonlocal.data.geometry.terrain import REACH, heights_above_terrain, lowest_points
from sparse_nonlocal.data.transforms import UPRIGHT

InputStats = dict[str, float]
Extremes = dict[str, list[float]]  # Each statistic's lowest and highest value among the training files.

SAMPLE_ROWS = 200_000
COLUMN_VOXELS = 8
FIELD_FACTOR = 1.7  # Values that differ by a larger factor are taken to be on another scale.
PATCHES, PATCH_POINTS = 2000, 10
MIN_COLUMNS = 20  # Fewer occupied columns give no reliable density or floor area.
# Each sensor measures these on a scale of its own. Other fields, such as a count of returns, differ with the scene.
INTENSITIES = ("intensity", "reflectance", "reflectivity", "amplitude", "remission")
BANDS = (*COLOURS, "nir")


def field_stats(cloud: Cloud, names: Sequence[str]) -> InputStats:
    """Return `NAME.low`, `.high`, `.mean`, `.deviation` and `.varies` for each named field except the normals.

    `low` and `high` are the 1st and the 99th percentile. A field without finite values counts as 0.
    """
    stats: InputStats = {}
    for name in (name for name in names if name not in NORMALS):
        values = typical_values(cloud.fields[name])
        of_field = {"low": values.min(), "high": values.max(), "mean": values.mean(), "deviation": values.std()}
        stats |= {f"{name}.{key}": float(value) for key, value in of_field.items()}
        stats[f"{name}.varies"] = float(np.fmax.reduce(cloud.fields[name]) > np.fmin.reduce(cloud.fields[name]))
    return stats


def sample_rows(count: int) -> slice:
    """Return a slice that takes at most `SAMPLE_ROWS` evenly spaced rows out of `count`."""
    return slice(None, None, 1 + count // SAMPLE_ROWS)


def typical_values(values: np.ndarray) -> np.ndarray:
    """Return a sample of the finite values, clipped to the 1st and 99th percentile to tame reflectors."""
    sample = values[sample_rows(len(values))].astype(float)
    sample = sample[np.isfinite(sample)]
    return sample.clip(*np.percentile(sample, [1, 99])) if len(sample) else np.zeros(1)


def shape_stats(points: np.ndarray, voxel_size: float) -> InputStats:
    """Return the statistics that reveal a wrong unit or up axis in points `[n, 3]`.

    `density` is the number of points per square unit. `floor.AXIS` is the area of smooth floor that the scene would
    have with that axis up, relative to the area with z up.
    """
    points = central_cube(points) / (COLUMN_VOXELS * voxel_size)
    solid = _without_isolated_points(points, 1)
    floors = {axis: _smooth_floor(2 * solid @ turn) for axis, turn in UPRIGHT.items()}
    stats = {f"floor.{axis}": area / max(floors["z"], MIN_COLUMNS) for axis, area in floors.items() if axis != "z"}
    counts = np.unique(_columns(points), return_counts=True)[1]
    if len(counts) >= MIN_COLUMNS:
        stats["density"] = float(np.median(counts)) / (COLUMN_VOXELS * voxel_size) ** 2
    return stats


def height_stats(points: np.ndarray, cell: float) -> InputStats:
    """Return two lengths along z: `top`, the 99th percentile of heights above the terrain, and `roughness`.

    `cell` is the terrain's cell size.
    """
    sample = points[sample_rows(len(points))]
    distances = np.abs(sample - np.median(sample, 0))[:, :2].max(1)
    sample = sample[distances <= distances.min() + REACH * cell]
    # Heights in feet spread a tree crown out, so that in cubes it would pass for noise.
    sample = _without_isolated_points(sample, cell * np.array([1, 1, 4]))
    heights = heights_above_terrain(sample, lowest_points(sample, cell), cell)
    top = np.percentile(np.where(heights < 1.5 * REACH * cell, heights, 0), 99)  # Leave out clouds and birds.
    return {"top": float(top), "roughness": _roughness(central_cube(points))}


def _roughness(points: np.ndarray) -> float:
    """Estimate the scanner's noise, as the 20th percentile of small patches' deviation from their planes."""
    centres = points[:: 1 + len(points) // PATCHES, :2]
    rows = KDTree(points[:, :2], balanced_tree=False).query(centres, range(1, 1 + min(PATCH_POINTS, len(points))))[1]
    patches = points[rows] - points[rows].mean(1, keepdims=True)
    places, z = patches[..., :2], patches[..., 2:]
    return float(np.percentile((z - places @ (np.linalg.pinv(places) @ z)).std((1, 2)), 20))


def unit_stats(stated: Units) -> InputStats:
    """Return `unit` and `z_unit` in metres, as far as the file states them."""
    return {name: metres for name, metres in zip(("unit", "z_unit"), stated, strict=True) if metres}


def extremes(all_stats: Iterable[InputStats]) -> Extremes:
    """Return the lowest and the highest value of each statistic among several clouds."""
    found: Extremes = {}
    for stats in all_stats:
        for name, value in stats.items():
            low, high = found.get(name, (value, value))
            found[name] = [min(low, value), max(high, value)]
    return found


def _without_isolated_points(points: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    """Drop points that are nearly alone in their cell, if a typical point is among many."""
    populations = cell_populations(points, size)
    return points[populations >= min(8, np.median(populations) / 8)]


def central_cube(points: np.ndarray, rows: int = SAMPLE_ROWS) -> np.ndarray:
    """Cut out a central cube of about so many `rows`. Unlike subsampling, this keeps the density."""
    step = len(points) // rows
    if step < 2:
        return points
    sample = points[:: 20 * step]
    centre = np.median(sample, 0)
    reach = np.quantile(np.abs(sample - centre).max(1), 1 / step)
    strip = points[np.abs(points[:, 0] - centre[0]) <= reach]
    return strip[np.abs(strip - centre).max(1) <= reach]


def _columns(points: np.ndarray) -> np.ndarray:
    x, y = (np.floor(axis - axis.min()).astype(np.int64) for axis in points.T[:2])
    return x << 32 | y


def _smooth_floor(points: np.ndarray) -> int:
    """Count the unit columns whose lowest point is in line with those of the adjacent columns."""
    keys, column = np.unique(_columns(points), return_inverse=True)
    lowest = np.full(len(keys), np.inf)
    np.minimum.at(lowest, column, points[:, 2])

    def beside(step: int) -> np.ndarray:
        places = np.searchsorted(keys, keys + step).clip(max=len(keys) - 1)
        return np.where(keys[places] == keys + step, lowest[places], np.nan)

    bends = [np.abs((beside(step) + beside(-step)) / 2 - lowest) for step in (1, 1 << 32)]
    return int(np.count_nonzero(np.maximum(*bends) < 0.15))
