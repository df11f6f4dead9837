"""Data augmentation for instance segmentation. It is called like those of `transforms`."""

import math

import numpy as np
from pydantic import Field, NonNegativeInt
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sparse_nonlocal.data.annotations import INSTANCE_FIELD
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.crops import nearest_first
from sparse_nonlocal.data.transforms import map_linearly, validated_dataclass

__all__ = ["PasteInstances"]

PROBED_POINTS, PROBED_PLACES = 150, 24
LEAST_FLOOR_POINTS, FLATNESS = 50, 0.15  # A floor is at most this thick, relative to its width.


@validated_dataclass
class PasteInstances:
    """Adds turned and resized copies of a crop's instances, each of which touches another instance or nearly does.

    Most labelled scenes have few objects that touch, and those are the ones that are hard to tell apart. A copy slides
    along the floor, which is the plane of the points without an instance, or else level. It follows copy-paste
    augmentation (Ghiasi et al., 2021). A cloud without instances is left as it is.

    Args:
        most: The largest number of copies. The number is drawn uniformly between 0 and this value.
        scale: Each axis of a copy is stretched by a factor drawn log-uniformly between `1 / scale` and `scale`.
    """

    most: NonNegativeInt = 6
    scale: float = Field(1.3, ge=1)

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        ids = cloud.fields.get(INSTANCE_FIELD, np.zeros(0))
        if not (ids > 0).any() or not (count := random.integers(self.most + 1)):
            return cloud
        to_floor = _floor_axes(cloud.points[ids == 0])
        originals = [map_linearly(cloud.select(ids == number), to_floor) for number in np.unique(ids[ids > 0])]
        placed, copies = [original.points for original in originals], []
        for number in range(1, count + 1):
            copy = self._varied(originals[random.integers(len(originals))], random)
            copy.points += _shift_to_touch(copy.points, placed, random)
            copy.fields = copy.fields | {INSTANCE_FIELD: np.full(len(copy.points), np.nanmax(ids) + number)}
            placed.append(copy.points)
            copies.append(map_linearly(copy, to_floor.T))
        parts = [cloud, *copies]
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in cloud.fields}
        return nearest_first(Cloud(np.concatenate([part.points for part in parts]), fields))

    def _varied(self, instance: Cloud, random: np.random.Generator) -> Cloud:
        """A copy around the vertical through the origin, whose lowest point is as high as before."""
        turn = Rotation.from_euler("z", random.uniform(0, math.tau)).as_matrix()
        copy = map_linearly(instance, np.diag(self.scale ** random.uniform(-1, 1, 3)) @ turn)
        copy.points -= [*copy.points[:, :2].mean(0), copy.points[:, 2].min() - instance.points[:, 2].min()]
        return copy


def _floor_axes(background: np.ndarray) -> np.ndarray:
    """The rotation for which `points @ matrix` has a level floor, if the `background` is a plane."""
    if len(background) < LEAST_FLOOR_POINTS:
        return np.eye(3)
    variances, axes = np.linalg.eigh(np.cov(background.T))
    if variances[0] > FLATNESS**2 * variances[1] or abs(axes[2, 0]) < 0.5:
        return np.eye(3)
    return Rotation.align_vectors(axes[:, 0] * np.sign(axes[2, 0]), [0, 0, 1])[0].as_matrix()


def _shift_to_touch(points: np.ndarray, placed: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """A level shift `[3]` that brings `points` from a random side to a random instance, until they meet any."""
    few, *others = (part[:: 1 + len(part) // PROBED_POINTS, :2] for part in (points, *placed))
    goal, heading = others[random.integers(len(others))], random.uniform(0, math.tau)
    width = np.ptp(few, axis=0).max()
    distances = np.linspace(1.5 * (width + np.ptp(goal, axis=0).max()), 0, PROBED_PLACES)
    shifts = goal.mean(0) + distances[:, None] * [math.cos(heading), math.sin(heading)]
    gaps = KDTree(np.concatenate(others)).query(few + shifts[:, None])[0].min(1)
    is_free = gaps > 0.05 * width
    # From the last free place, the copy moves on by about the gap that is left.
    last = np.flatnonzero(is_free)[-1] if is_free.any() else 0
    closer = gaps[last] * random.uniform(0.5, 1.3) * np.array([math.cos(heading), math.sin(heading)])
    return np.append(shifts[last] - closer, 0)
