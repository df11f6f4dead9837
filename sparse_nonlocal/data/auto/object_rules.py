"""The rules for the settings of whole objects."""

from pathlib import Path
from statistics import median
from typing import cast

import numpy as np

from sparse_nonlocal.config.data import LOG_RADIUS, ObjectSettings
from sparse_nonlocal.data.auto import geometry
from sparse_nonlocal.data.auto.fields import varying_measurements
from sparse_nonlocal.data.auto.sampling import FileSample
from sparse_nonlocal.data.auto.situation import KEEPS_TARGETS, Choice, Rule, Situation, rounded, transform
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.columns import NORMALS
from sparse_nonlocal.data.transforms import UPRIGHT

MEASURED_OBJECTS = 40
NEIGHBOURS = 10.5
MANY_OBJECTS, LARGE_BATCH = 2000, 32
VOXELS_IN_A_RADIUS = 20  # at most
ELONGATED = 0.2  # the least log ratio of an object's spread along x and along y that shows which way it faces
AGREEMENT, LEAST_PAIRS = 0.7, 50  # Objects that face any way agree in half of their pairs.


def voxel_size(situation: Situation) -> Choice:
    """The smallest size that keeps surfaces connected, among as many points as the network gets."""
    clouds = [_points(situation, file) for file in situation.files[:MEASURED_OBJECTS]]
    connected = median(geometry.connecting_size(points, NEIGHBOURS, fewest=50) for points in clouds)
    if (enough := _radius(situation) / VOXELS_IN_A_RADIUS) > connected:
        return Choice(rounded(enough), f"an object is then {2 * VOXELS_IN_A_RADIUS} voxels wide.")
    return Choice(rounded(connected), f"at this size a voxel has about {NEIGHBOURS:.0f} occupied neighbours.")


def features(situation: Situation) -> Choice:
    """The geometry, and the measurements that every object can be expected to have."""
    plain = situation.config.data.features
    if situation.keeps_channels:
        return Choice(plain, "your own network, weights or task may expect these channels.")
    is_uniform = len({Path(item.name).suffix.lower() for item in situation.catalog.items}) == 1
    files = [] if situation.catalog.custom or not is_uniform else situation.files
    # The normals of a mesh are not measured, and a scan that is classified later would not have them.
    groups = [group for group in varying_measurements(files, [], 1) if group != NORMALS] if files else []
    fields = [name for group in groups for name in group if name not in plain]
    reason = "these measured fields vary in the files." if fields else "no further measured field varies in the files."
    if situation.catalog.targets:
        reason = f"the targets may depend on an object's size, which {LOG_RADIUS} tells, and {reason}"
        return Choice([*plain, "moments", LOG_RADIUS, *fields], reason)
    return Choice([*plain, "moments", *fields], reason)


def augment(situation: Situation) -> Choice:
    """If the objects of a class face one way, that way is worth learning."""
    shift = transform("Shift", distance=rounded(0.05 * _radius(situation)))
    if situation.catalog.targets:
        return Choice([shift], KEEPS_TARGETS)
    transforms = [transform("Mirror"), transform("Scale", low=0.9, high=1.1, per_axis=True), shift]
    if _face_one_way(situation):
        return Choice(transforms, "most objects of a class face one way, so they are not rotated.")
    return Choice(
        [transform("Rotate", steps=4), *transforms], "the objects may face any way, so they get quarter turns."
    )


def batch_size(situation: Situation) -> Choice:
    """A larger batch is quicker for each object, but it leaves a small data set too few steps."""
    if sum(item.split == "train" for item in situation.catalog.items) < MANY_OBJECTS:
        return Choice(None)
    return Choice(LARGE_BATCH, "there are enough objects for a larger batch, which is quicker for each of them.")


def _face_one_way(situation: Situation) -> bool:
    """Whether two long objects of one class mostly lie along the same axis."""
    along: dict[str, list[bool]] = {}
    for file in situation.files:
        x, y, _ = np.log(_points(situation, file).std(0) + 1e-12)
        along.setdefault(file.item.class_name, []).extend([x > y] if abs(x - y) > ELONGATED else [])
    counts = np.array([[sum(axes), len(axes) - sum(axes)] for axes in along.values()])
    pairs, agreeing = (np.sum(number * (number - 1)) / 2 for number in (counts.sum(1), counts))
    return bool(pairs >= LEAST_PAIRS and agreeing >= AGREEMENT * pairs)


def _radius(situation: Situation) -> float:
    return median(_radius_of(_points(situation, file)) for file in situation.files[:MEASURED_OBJECTS])


def _radius_of(points: np.ndarray) -> float:
    return float(np.linalg.norm(points, axis=1).max()) or 1.0


def _points(situation: Situation, file: FileSample) -> np.ndarray:
    """A random sample of an object's points, placed as the network gets them."""
    settings = cast(ObjectSettings, situation.config.data)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(file.valid))[: settings.points]
    points = file.stated.project(Cloud(file.cloud.points[rows])).points @ UPRIGHT[settings.up_axis]
    points -= (points.min(0) + points.max(0)) / 2
    return points / _radius_of(points) if settings.normalize else points


RULES: dict[str, Rule] = {
    "data.voxel_size": voxel_size,
    "data.features": features,
    "data.augment": augment,
    "train.batch_size": batch_size,
}
