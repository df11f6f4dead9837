"""Random pieces of a scene, to train on."""

from dataclasses import replace

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.annotations import INSTANCE_FIELD, is_known
from sparse_nonlocal.data.classes import NO_CODE
from sparse_nonlocal.data.cloud import CODE_FIELD, Cloud
from sparse_nonlocal.data.geometry.grid import block_keys
from sparse_nonlocal.data.geometry.ground import ground_fields, is_low, refreshed_heights
from sparse_nonlocal.data.geometry.height import HEIGHT_FIELDS
from sparse_nonlocal.data.geometry.low_outliers import low_outliers
from sparse_nonlocal.data.geometry.rasters import compiled
from sparse_nonlocal.data.geometry.relief import relief_fields
from sparse_nonlocal.data.scenes import Scene
from sparse_nonlocal.data.voxelizer import Voxels

FEW_LABELS = 0.1  # of a crop's points


def random_crop(
    scene: Scene, voxel_size: float, voxels: int, random: np.random.Generator, at_labels: bool = False
) -> Cloud:
    """A square column of about `voxels` voxels around a random point, which becomes the origin. Nearest rows first.

    With `at_labels`, a crop that has few labels gives way to one around a random labelled point.
    """
    points = scene.cloud.points
    crop = _crop_around(points[random.integers(len(points))], scene, voxel_size, voxels)
    is_enough = not at_labels or np.mean(_is_labelled(crop, crop.fields[CODE_FIELD])) >= FEW_LABELS
    if is_enough or not len(labelled := np.flatnonzero(_is_labelled(scene.cloud, scene.codes))):
        return crop
    # The origin is a corner of a voxel, and the network must not find the labelled points only there.
    shift = random.uniform(-1, 1, 3) * voxel_size * voxels**0.5 / 10
    return _crop_around(points[random.choice(labelled)] + shift, scene, voxel_size, voxels)


def _is_labelled(cloud: Cloud, codes: np.ndarray) -> np.ndarray:
    return codes != NO_CODE if (known := is_known(cloud.fields)) is None else known


def _crop_around(centre: np.ndarray, scene: Scene, voxel_size: float, voxels: int) -> Cloud:
    points = scene.cloud.points
    wanted = min(len(points), max(1, voxels * len(points) // scene.summary["voxels"]))
    reach = voxel_size * voxels**0.5 / 2 if wanted < len(points) else np.inf  # enough for flat ground without gaps
    while True:
        rows = rows_around(scene, centre, reach, voxel_size)
        around = points.take(rows, axis=0)
        distances = _distances(around, centre[0], centre[1])
        if np.count_nonzero(distances < reach) >= wanted:
            break
        reach *= 1.5
    near = np.flatnonzero(distances <= np.partition(distances, wanted - 1)[wanted - 1])
    rows = _in_order(distances, around[:, 0], rows, near)[:wanted]
    crop = scene.cloud.select(rows)
    for axis, offset in enumerate(centre):  # NumPy broadcasts over rows of three slowly
        crop.points[:, axis] -= offset
    return Cloud(crop.points, crop.fields | {CODE_FIELD: scene.codes.take(rows)})


@compiled
def _in_order(distances: np.ndarray, x: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return `rows[chosen]` sorted by distance, then by `x`, then by number. `np.lexsort` is several times slower.

    Two counting sorts leave the rows nearly in order, though rounded coordinates make long runs of equal distances.
    """
    chosen = chosen[_by_bucket(x[chosen])[0]]
    order, ends = _by_bucket(distances[chosen] ** 2)  # whose squares are about evenly spread
    chosen, start = chosen[order], 0
    distances, x, rows = distances[chosen], x[chosen], rows[chosen]
    for end in ends:
        gap = (end - start) // 64 + 1
        while gap:  # Shell's sort, since a bucket can be large
            for i in range(start + gap, end):
                key = distances[i], x[i], rows[i]
                while i - gap >= start and (distances[i - gap], x[i - gap], rows[i - gap]) > key:
                    distances[i], x[i], rows[i] = distances[i - gap], x[i - gap], rows[i - gap]
                    i -= gap
                distances[i], x[i], rows[i] = key
            gap = (gap + 1) // 3 or int(gap > 1)
        start = end
    return rows


@compiled
def _by_bucket(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the values stably into equally wide buckets. Return their order, and where each bucket ends in it."""
    low, count = values.min(), len(values) // 8 + 1
    buckets = ((values - low) * (count / max(values.max() - low, 1e-30))).astype(np.int32)
    sizes = np.zeros(count + 1, np.int32)
    for bucket in buckets:
        sizes[bucket] += 1
    places, order = sizes.cumsum() - sizes, np.empty(len(values), np.int32)
    for i, bucket in enumerate(buckets):
        order[places[bucket]] = i
        places[bucket] += 1
    return order, places


def rows_around(scene: Scene, centre: np.ndarray, reach: float, voxel_size: float) -> np.ndarray:
    """The points in all blocks within `reach`. It reads no others, whichever way a corridor runs."""
    if np.isinf(reach):
        return scene.by_block
    (low_x, high_x), along_y = block_keys(centre[0] + np.array([-reach, reach]), np.zeros(2), voxel_size), centre[1]
    low_y, high_y = block_keys(np.zeros(2), along_y + np.array([-reach, reach]), voxel_size)
    strips = np.arange(low_x >> 32, (high_x >> 32) + 1) << 32
    starts, stops = np.searchsorted(scene.blocks, [strips + low_y, strips + high_y + 1])
    return np.concatenate([scene.by_block[start:stop] for start, stop in zip(starts, stops, strict=True)])


def mixed(first: Cloud, second: Cloud) -> Cloud:
    """Two crops in one place (Nekrasov et al., Mix3D, 2021), with their floors level. The rows keep their order."""
    step = np.percentile(first.points[:, 2], 5) - np.percentile(second.points[:, 2], 5)
    points = np.vstack([first.points, second.points + np.array([0, 0, step])])
    names = [name for name in first.fields if name in second.fields]
    fields = {name: np.concatenate([first.fields[name], second.fields[name]]) for name in names}
    if INSTANCE_FIELD in fields:  # which both crops number from 1
        later = fields[INSTANCE_FIELD][len(first.points) :]
        later[later > 0] += np.nanmax(first.fields[INSTANCE_FIELD], initial=0)
    return Cloud(points, fields)


def nearest_first(crop: Cloud) -> Cloud:
    """Sort the points by their distance from the origin, so that a voxel budget cuts off the crop's rim."""
    return crop.select(_distances(crop.points).argsort(kind="stable"))


def _distances(points: np.ndarray, x: float = 0, y: float = 0) -> np.ndarray:
    return np.maximum(np.abs(points[:, 0] - x), np.abs(points[:, 1] - y))


def without_openings(scene: Scene) -> Scene:
    """Return the scene without the height fields that its crops will get anew, which saves copying them."""
    fields = {name: values for name, values in scene.cloud.fields.items() if name not in HEIGHT_FIELDS[:-1]}
    return replace(scene, cloud=Cloud(scene.cloud.points, fields))


def with_new_heights(crop: Cloud, voxel_size: float, version: int) -> Cloud:
    """Return the crop with its height fields computed anew, after an augmentation has changed its terrain."""
    return Cloud(crop.points, crop.fields | refreshed_heights(crop.points, crop.fields, voxel_size, version))


def with_new_terrain(crop: Cloud, settings: SceneSettings, cell: float) -> Cloud:
    """Return the crop with the height and relief that it would have as a scene, whose low outliers are set aside."""
    points, size, nothing_around, fields = crop.points, settings.voxel_size, np.zeros((0, 3)), dict(crop.fields)
    # Added noise would otherwise drag the terrain down, as it does not in prediction, and teach distrust of heights.
    low = is_low(fields) | low_outliers(points, size)
    if "height" in settings.features:
        fields |= ground_fields(points, low, nothing_around, size, cell, settings.height_version)
    if "relief" in settings.features:
        fields |= relief_fields(points, low, nothing_around, size)
    return Cloud(points, fields)


def within_budget(voxels: Voxels, labels: np.ndarray, budget: int) -> tuple[Voxels, np.ndarray]:
    """Keep the first `budget` voxels that the points reach, and the `labels` `[points, ...]` of the points in them."""
    if len(voxels.cells) <= budget:
        return voxels, labels
    first_points = np.full(len(voxels.cells), len(labels))
    np.minimum.at(first_points, voxels.voxel_of_point, np.arange(len(labels)))
    kept = first_points < np.partition(first_points, budget)[budget]
    kept_points = kept[voxels.voxel_of_point]
    renumbered = (kept.cumsum() - 1)[voxels.voxel_of_point[kept_points]]
    return Voxels(voxels.cells[kept], voxels.features[kept], renumbered), labels[kept_points]
