"""Augmentations that give airborne LiDAR the terrain, the buildings and the faults that a training set lacks.

They are called like those of `transforms`, on crops whose points are in metres. They read and write the crop's class
codes, which must be those of the ASPRS standard. Each makes the height features be computed anew.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from pydantic import Field, PositiveFloat
from scipy import ndimage

from sparse_nonlocal.data.asprs import BUILDING, GROUND, UNCLASSIFIED
from sparse_nonlocal.data.cloud import CODE_FIELD, Cloud
from sparse_nonlocal.data.geometry.surfaces import heights_above
from sparse_nonlocal.data.geometry.tiles import ground_cells
from sparse_nonlocal.data.transforms import RETURNS, Sometimes, validated_dataclass
from sparse_nonlocal.errors import UserError

__all__ = [
    "Bridge",
    "Cliff",
    "DenseCanopy",
    "Embankment",
    "Hills",
    "LowNoise",
    "Quarry",
    "Storeys",
    "Terraces",
    "WideRoof",
]

WAVES = 8


@validated_dataclass
class Landscape(Sometimes, ABC):
    """An augmentation after which nothing is known of the crop's terrain."""

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        if CODE_FIELD not in cloud.fields:
            raise UserError(f"data.augment: {type(self).__name__} is for scenes, whose points have class codes.")
        return super().__call__(cloud, random)


@validated_dataclass
class _Landform(Landscape):
    """Raises each point by a function of its x and y. A building moves as a whole, so that its roof keeps its shape."""

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        centre = cloud.points[random.integers(len(cloud.points)), :2] / 2
        rise = self.rise(_turned(cloud.points[:, :2] - centre, random), random)
        if len(rows := np.flatnonzero(cloud.fields[CODE_FIELD] == BUILDING)):
            building = _connected(cloud.points[rows], max(1.0, 1.5 * _spacing(cloud.points)))
            highest = np.full(building.max() + 1, -np.inf)
            np.maximum.at(highest, building, rise[rows])
            means = np.bincount(building, rise[rows]) / np.bincount(building).clip(1)
            # A house is dug into a slope, but no deeper than its eaves.
            rise[rows] = np.maximum(means, highest - random.uniform(0, 3, len(highest)))[building]
        return Cloud(cloud.points + rise[:, None] * [0, 0, 1], cloud.fields)

    @abstractmethod
    def rise(self, xy: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The change in height `[n]` at the places `xy` `[2, n]`, whose origin and heading are random."""


@validated_dataclass
class Hills(_Landform):
    """Adds hills, ridges, gullies and bumps.

    Args:
        slope: The largest typical slope, as rise over run. The slope is drawn uniformly between 0 and this value.
    """

    slope: PositiveFloat = 0.9

    def rise(self, xy: np.ndarray, random: np.random.Generator) -> np.ndarray:
        slope, length = random.uniform(0, self.slope), _log_uniform(10, 60, random)
        hills = _waves(xy, length, random)
        if random.random() < 0.4:
            hills = abs(hills) * random.choice([-1, 1])
        bumps = [random.random() * size * _waves(xy, size, random) for size in (length / 3, length / 9)]
        rocks = random.uniform(-0.3, 0.3) * _waves(xy, 1.2, random) * (_waves(xy, 15, random) > 0)
        return slope * (length * hills + 0.6 * bumps[0] + 0.5 * bumps[1] + rocks)


@validated_dataclass
class Cliff(_Landform):
    """Adds a step along a line across the crop: a winding cliff, or a straight retaining wall.

    Args:
        height: The largest height. The height is drawn log-uniformly between 1 m and this value.
    """

    height: float = Field(30, ge=1)

    def rise(self, xy: np.ndarray, random: np.random.Generator) -> np.ndarray:
        height = _log_uniform(1, self.height, random)
        if height < 6 and random.random() < 0.4:
            return height * (xy[0] > 0)
        across = xy[0] + random.uniform(0, 12) * _waves(xy, 25, random) + random.uniform(0, 2) * _waves(xy, 4, random)
        return height * (across * _log_uniform(0.8, 10, random) / height).clip(0, 1)


@validated_dataclass
class Terraces(_Landform):
    """Adds a slope that is cut into level steps.

    Args:
        height: The largest height of a step. The height is drawn log-uniformly between 0.7 m and this value.
    """

    height: float = Field(6, ge=0.7)

    def rise(self, xy: np.ndarray, random: np.random.Generator) -> np.ndarray:
        height = _log_uniform(0.7, self.height, random)
        width = max(4, height * random.uniform(2, 10))
        across = xy[0] + random.uniform(0, 20) * _waves(xy, 40, random)
        return height * _stairs(across / width, min(0.9, height / width / _log_uniform(0.8, 10, random)))


@validated_dataclass
class Quarry(_Landform):
    """Digs a pit with benches or, less often, heaps up a mound with gentler sides.

    Args:
        depth: The largest depth of a bench. The depth is drawn log-uniformly between 2 m and this value.
    """

    depth: float = Field(15, ge=2)

    def rise(self, xy: np.ndarray, random: np.random.Generator) -> np.ndarray:
        depth, floor, is_pit = _log_uniform(2, self.depth, random), _log_uniform(3, 40, random), random.random() < 0.65
        face = depth / (_log_uniform(1, 8, random) if is_pit else random.uniform(0.4, 1.2))
        width = face + random.uniform(3, 20)
        radius = np.hypot(xy[0], xy[1] * random.uniform(0.4, 1)) + floor / 4 * _waves(xy, floor, random)
        radius += random.random() * _waves(xy, 4, random)
        benches = _stairs(((radius - floor) / width).clip(0, random.integers(1, 4)), face / width)
        return depth * benches * (1 if is_pit else -1)


@validated_dataclass
class Embankment(_Landform):
    """Adds a dike or a railway embankment across the crop, or cuts a ditch or a sunken road into it.

    Args:
        height: The largest height or depth. It is drawn log-uniformly between 0.7 m and this value.
    """

    height: float = Field(10, ge=0.7)

    def rise(self, xy: np.ndarray, random: np.random.Generator) -> np.ndarray:
        height, crest = _log_uniform(0.7, self.height, random), _log_uniform(0.5, 12, random)
        across = abs(xy[0] + random.uniform(0, 10) * _waves(xy, 60, random))
        if random.random() < 0.5:
            return (height - (across - crest) * random.uniform(0.4, 1.3)).clip(0, height)
        return ((across - crest) * _log_uniform(0.5, 10, random)).clip(0, height)


@validated_dataclass
class Bridge(Landscape):
    """Cuts a valley through the crop, but for a strip of ground that becomes a deck, with the code 1 (unclassified).

    Args:
        height: The largest height of the deck. It is drawn log-uniformly between 3 m and this value.
    """

    height: float = Field(15, ge=3)

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        points, codes = cloud.points.copy(), cloud.fields[CODE_FIELD]
        along, across = _turned(points[:, :2] - points[random.integers(len(points)), :2] / 2, random)
        height, span = _log_uniform(3, self.height, random), _log_uniform(4, 40, random)
        along = abs(along + random.uniform(-0.6, 0.6) * across)
        depths = (height - (along - span) * _log_uniform(0.4, 5, random)).clip(0, height)
        is_deck = (abs(across) < _log_uniform(1.5, 12, random)) & (depths > 0)
        if np.count_nonzero(codes[depths > 0] == BUILDING) > 0.15 * np.count_nonzero(depths):
            return cloud
        points[~is_deck, 2] -= depths[~is_deck]
        is_cleared = (is_deck & (codes != GROUND) & (codes != UNCLASSIFIED)) | ((depths > 0) & (codes == BUILDING))
        codes = np.where(is_deck & (depths > 1), UNCLASSIFIED, codes)
        return cloud if is_cleared.all() else Cloud(points, cloud.fields | {CODE_FIELD: codes}).select(~is_cleared)


@validated_dataclass
class WideRoof(Landscape):
    """Replaces part of the crop by a hall with a flat or gently pitched roof, which may have wings and a courtyard.

    Args:
        width: The largest width. Length and width are each drawn log-uniformly between 15 m and this value.
    """

    width: float = Field(150, ge=15)

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        points, codes = cloud.points, cloud.fields[CODE_FIELD]
        xy = _turned(points[:, :2] - points[random.integers(len(points)), :2] / 2, random)
        half = np.array([[_log_uniform(15, self.width, random) / 2] for _ in "xy"])

        def box(scale: float, shift: float) -> np.ndarray:
            centre = half * random.uniform(-shift, shift, (2, 1))
            return (abs(xy - centre) < half * random.uniform(scale / 3, scale, (2, 1))).all(0)

        storeys = np.where((abs(xy) < half).all(0), 0.0, np.nan)
        for _ in range(random.integers(4)):
            storeys[box(0.8, 1)] = random.uniform(-2, 6)
        if random.random() < 0.3:
            storeys[box(0.45, 0.5)] = np.nan
        inside = ~np.isnan(storeys)
        if inside.mean() > 0.85 or not (floor := points[inside & (codes == GROUND), 2]).size:
            return cloud

        z = np.percentile(floor, 98) + 2 + _log_uniform(1, 16, random) + storeys
        bay = random.choice([half[0, 0], random.uniform(3, 15)])
        z += random.choice([0.01, 0.03, random.uniform(0, 0.3)]) * abs(xy[0] % (2 * bay) - bay)
        # Half of the roofs have vents and machines, where the ground had low objects.
        z += (codes != GROUND) * (random.random() < 0.5) * (_waves(xy, 2, random) > 1.3) * random.uniform(0.3, 2)
        z += random.normal(0, random.uniform(0.01, 0.04), len(z))
        fields = cloud.fields | {CODE_FIELD: np.where(inside, BUILDING, codes)}
        fields |= {name: np.where(inside, np.sign(fields[name]), fields[name]) for name in RETURNS if name in fields}
        # A pulse has one return from a roof, however many it had from a tree.
        is_surplus = inside & (cloud.fields.get(RETURNS[0], np.ones(len(z))) > 1.5)
        return Cloud(np.column_stack([points[:, :2], np.where(inside, z, points[:, 2])]), fields).select(~is_surplus)


@validated_dataclass
class Storeys(Landscape):
    """Raises the buildings, and breaks their roofs into levels with parapets and vaults, as in an old town's centre.

    Args:
        height: The largest rise of all roofs. The rise is drawn log-uniformly between 0.5 m and this value.
    """

    height: float = Field(30, ge=0.5)

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        points, codes = cloud.points.copy(), cloud.fields[CODE_FIELD]
        if not (len(rows := np.flatnonzero(codes == BUILDING)) and (codes == GROUND).any()):
            return cloud
        sides = np.array([[_log_uniform(4, 25, random)] for _ in "xy"])
        bays, within = np.divmod(_turned(points[rows, :2], random) / sides, 1)
        levels = random.random((16, 16)) ** 2 * _log_uniform(0.3, 12, random)
        rise = _log_uniform(0.5, self.height, random) + levels[tuple(bays.astype(int) % 16)]
        rise += (random.random() < 0.4) * random.uniform(0.4, 2) * (within * sides < random.uniform(0.3, 1)).any(0)
        rise += (random.random() < 0.3) * random.uniform(0, 0.25) * sides.min() * np.sin(np.pi * within).prod(0)
        # The walls stretch, and their feet stay on the ground.
        points[rows, 2] += rise * (heights_above(points[rows], points[codes == GROUND], 2.0) / 3 - 0.1).clip(0, 1)
        return Cloud(points, cloud.fields)


@validated_dataclass
class DenseCanopy(Landscape):
    """Drops points that lie under others, as in an evergreen forest that few pulses get through.

    Args:
        keep: The smallest share of the deepest points to keep. The share is drawn log-uniformly up to 0.5.
    """

    keep: float = Field(0.01, gt=0, le=0.5)

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        z, is_ground = cloud.points[:, 2], cloud.fields[CODE_FIELD] == GROUND
        is_cover = ~is_ground & (cloud.fields[CODE_FIELD] != BUILDING)
        cells = ground_cells(cloud.points, max(1.0, 1.5 * _spacing(cloud.points)), cloud.points.min(0))
        tops = np.full(cells.max(1) + 1, -np.inf)
        np.maximum.at(tops, tuple(cells[:, is_cover]), z[is_cover])
        depths = (tops[tuple(cells)] - z - 0.5).clip(0)
        chances = np.exp(-depths / _log_uniform(0.3, 4, random)).clip(_log_uniform(self.keep, 0.5, random))
        fields = dict(cloud.fields)
        if set(RETURNS) <= fields.keys():  # A pulse that loses its later returns ends in the crown.
            number, count = (fields[name] for name in RETURNS)
            fields[RETURNS[1]] = np.where(is_cover & (random.random(len(z)) < random.random()), number, count)
        return Cloud(cloud.points, fields).select(random.random(len(z)) <= chances)


@validated_dataclass
class LowNoise(Landscape):
    """Adds false returns below the ground, singly and in clumps, with the code 1 (unclassified).

    Args:
        depth: The largest depth. Depths are drawn log-uniformly between 1 m and this value.
    """

    depth: float = Field(30, ge=1)

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        if not len(ground := np.flatnonzero(cloud.fields[CODE_FIELD] == GROUND)):
            return cloud
        clumps = 1 + int(len(ground) * _log_uniform(1e-4, 4e-3, random))
        sizes = random.geometric(random.choice([1, 0.3]), clumps)
        depths = np.repeat(self.depth ** random.random(clumps), sizes)
        count, rows = len(cloud.points), np.repeat(random.choice(ground, clumps), sizes)
        noisy = cloud.select(np.append(np.arange(count), rows))
        noisy.points[count:, :2] += random.normal(0, _spacing(cloud.points), (len(rows), 2))
        noisy.points[count:, 2] -= depths * random.uniform(1, 1.3, len(rows))
        noisy.fields[CODE_FIELD][count:] = UNCLASSIFIED
        return noisy


def _log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return low * (high / low) ** random.random()


def _turned(xy: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Turn places `[n, 2]` by a random angle, and return them as `[2, n]`."""
    angle = random.uniform(0, math.tau)
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) @ xy.T


def _waves(xy: np.ndarray, length: float, random: np.random.Generator) -> np.ndarray:
    """A smooth random field `[n]` with a variance of 1, which changes by about 1 over `length`."""
    angles = random.normal(0, 0.7 / length, (WAVES, 2)) @ xy + random.uniform(0, math.tau, (WAVES, 1))
    return np.cos(angles.astype(np.float32)).sum(0, dtype=float) * (2 / WAVES) ** 0.5


def _stairs(steps: np.ndarray, riser: float) -> np.ndarray:
    """Rises by 1 in the first share `riser` of each step, and is level in the rest."""
    return np.floor(steps) + (steps % 1 / riser).clip(max=1)


def _spacing(points: np.ndarray) -> float:
    """The typical distance between points, seen from above."""
    return (np.ptp(points[:, 0]) * np.ptp(points[:, 1]) / len(points)) ** 0.5


def _connected(points: np.ndarray, cell: float) -> np.ndarray:
    """Number the groups `[n]` of points whose cells touch, seen from above."""
    cells = ground_cells(points, cell, points.min(0))
    is_occupied = np.zeros(cells.max(1) + 1, bool)
    is_occupied[tuple(cells)] = True
    return ndimage.label(is_occupied, np.ones((3, 3)))[0][tuple(cells)]
