"""A few figures that describe a cloud, by which an input is compared with the training data."""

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
Extremes = dict[str, list[float]]  # each trait's lowest and highest value among the training files

SAMPLE_ROWS = 200_000
COLUMN_VOXELS = 8
FIELD_FACTOR = 1.7  # values that differ by more are on another scale
PATCHES, PATCH_POINTS = 2000, 10
MIN_COLUMNS = 20  # fewer tell nothing
# Each sensor measures these on a scale of its own. Other fields, such as a count of returns, differ with the scene.
INTENSITIES = ("intensity", "reflectance", "reflectivity", "amplitude", "remission")
BANDS = (*COLOURS, "nir")


def field_stats(cloud: Cloud, names: Sequence[str]) -> InputStats:
    """`low` and `high` bound all but a fiftieth of the values. A field without any counts as 0."""
    traits: InputStats = {}
    for name in (name for name in names if name not in NORMALS):
        values = typical_values(cloud.fields[name])
        figures = {"low": values.min(), "high": values.max(), "mean": values.mean(), "deviation": values.std()}
        traits |= {f"{name}.{figure}": float(value) for figure, value in figures.items()}
        traits[f"{name}.varies"] = float(np.fmax.reduce(cloud.fields[name]) > np.fmin.reduce(cloud.fields[name]))
    return traits


def sample_rows(count: int) -> slice:
    return slice(None, None, 1 + count // SAMPLE_ROWS)


def typical_values(values: np.ndarray) -> np.ndarray:
    """A sample of the finite values, in which the hundredth at each end is drawn in, as a reflector's would be."""
    sample = values[sample_rows(len(values))].astype(float)
    sample = sample[np.isfinite(sample)]
    return sample.clip(*np.percentile(sample, [1, 99])) if len(sample) else np.zeros(1)


def shape_stats(points: np.ndarray, voxel_size: float) -> InputStats:
    """Points to a square unit, and how much more smooth floor the scene would have with each other axis up."""
    points = _middle(points) / (COLUMN_VOXELS * voxel_size)
    solid = _without_strays(points, 1)
    floors = {axis: _smooth_floor(2 * solid @ turn) for axis, turn in UPRIGHT.items()}
    traits = {f"floor.{axis}": area / max(floors["z"], MIN_COLUMNS) for axis, area in floors.items() if axis != "z"}
    counts = np.unique(_columns(points), return_counts=True)[1]
    if len(counts) >= MIN_COLUMNS:
        traits["density"] = float(np.median(counts)) / (COLUMN_VOXELS * voxel_size) ** 2
    return traits


def height_stats(points: np.ndarray, cell: float) -> InputStats:
    """Two lengths along z: the `top` that a hundredth of the points exceed, and the `roughness` of hard surfaces."""
    sample = points[sample_rows(len(points))]
    distances = np.abs(sample - np.median(sample, 0))[:, :2].max(1)
    sample = _without_strays(sample[distances <= distances.min() + REACH * cell], cell)
    heights = heights_above_terrain(sample, lowest_points(sample, cell), cell)
    top = np.percentile(np.where(heights < 1.5 * REACH * cell, heights, 0), 99)  # without clouds and birds
    return {"top": float(top), "roughness": _roughness(_middle(points))}


def _roughness(points: np.ndarray) -> float:
    """How far the smoothest fifth of small patches deviate from their planes, which is about the scanner's noise."""
    centres = points[:: 1 + len(points) // PATCHES, :2]
    rows = KDTree(points[:, :2], balanced_tree=False).query(centres, range(1, 1 + min(PATCH_POINTS, len(points))))[1]
    patches = points[rows] - points[rows].mean(1, keepdims=True)
    places, z = patches[..., :2], patches[..., 2:]
    return float(np.percentile((z - places @ (np.linalg.pinv(places) @ z)).std((1, 2)), 20))


def unit_stats(stated: Units) -> InputStats:
    return {name: metres for name, metres in zip(("unit", "z_unit"), stated, strict=True) if metres}


def extremes(all_stats: Iterable[InputStats]) -> Extremes:
    found: Extremes = {}
    for traits in all_stats:
        for name, value in traits.items():
            low, high = found.get(name, (value, value))
            found[name] = [min(low, value), max(high, value)]
    return found


def _without_strays(points: np.ndarray, size: float) -> np.ndarray:
    """Without the points that are nearly alone in their cube, where a typical point is among many."""
    populations = cell_populations(points, size)
    return points[populations >= min(8, np.median(populations) / 8)]


def _middle(points: np.ndarray) -> np.ndarray:
    """A cube of about `SAMPLE_ROWS` points, at their own density."""
    step = len(points) // SAMPLE_ROWS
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
    """The number of unit columns whose lowest point is in line with its neighbours'."""
    keys, column = np.unique(_columns(points), return_inverse=True)
    lowest = np.full(len(keys), np.inf)
    np.minimum.at(lowest, column, points[:, 2])

    def beside(step: int) -> np.ndarray:
        places = np.searchsorted(keys, keys + step).clip(max=len(keys) - 1)
        return np.where(keys[places] == keys + step, lowest[places], np.nan)

    bends = [np.abs((beside(step) + beside(-step)) / 2 - lowest) for step in (1, 1 << 32)]
    return int(np.count_nonzero(np.maximum(*bends) < 0.15))
