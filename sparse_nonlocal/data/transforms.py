"""Data augmentations for point clouds with z up.

Each is called as `transform(cloud, random)`, with a `Cloud` whose points are `[rows, 3]` and a NumPy `Generator`. It
returns the augmented cloud and does not modify the given one. Lengths are in the unit of the points.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.columns import COLOURS, NORMALS
from sparse_nonlocal.errors import UserError

__all__ = [
    "Colour",
    "DropFields",
    "DropPoints",
    "Elastic",
    "Gain",
    "Jitter",
    "Mirror",
    "RangeNoise",
    "Rotate",
    "Scale",
    "Shift",
    "Thin",
    "Tilt",
]

Transform = Callable[[Cloud, np.random.Generator], Cloud]
# For each up axis, the rotation for which `points @ matrix` has z up.
UPRIGHT = {axis: np.roll(np.eye(3), turns, axis=1) for turns, axis in enumerate("zyx")}
UPRIGHT |= {f"-{axis}": matrix * [1, -1, -1] for axis, matrix in UPRIGHT.items()}
ELASTIC_WAVES = 24
RETURNS = ("return_number", "number_of_returns")
validated_dataclass = dataclass(frozen=True, config={"extra": "forbid", "allow_inf_nan": False})


@validated_dataclass
class Sometimes(ABC):
    """A transform that is applied with the probability `chance`."""

    chance: float = Field(1, ge=0, le=1, kw_only=True)

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        return self.apply(cloud, random) if random.random() < self.chance else cloud

    @abstractmethod
    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        """Transform the cloud in any case."""


@validated_dataclass
class Rotate:
    """Rotates the cloud and its normals about the z axis by a random angle.

    Args:
        steps: If given, the angle is a multiple of `360 / steps` degrees. Otherwise it can be any angle.
    """

    steps: PositiveInt | None = None

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        angle = math.tau * (random.integers(self.steps) / self.steps if self.steps else random.random())
        cos, sin = math.cos(angle), math.sin(angle)
        return map_linearly(cloud, np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]))


@validated_dataclass
class Mirror:
    """Flips the cloud and its normals along the x axis, with a probability of 0.5."""

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        return map_linearly(cloud, np.diag([-1.0, 1, 1])) if random.random() < 0.5 else cloud


@validated_dataclass
class Scale:
    """Scales the cloud about the origin by a uniformly drawn factor.

    Args:
        low: The smallest factor.
        high: The largest factor.
        per_axis: Whether each axis gets a factor of its own.
    """

    low: PositiveFloat = 0.9
    high: PositiveFloat = 1.1
    per_axis: bool = False

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        factors = self.low + (self.high - self.low) * random.random(3 if self.per_axis else 1)
        return map_linearly(cloud, np.eye(3) * factors)


@validated_dataclass
class Shift:
    """Translates the whole cloud by a uniformly drawn offset.

    Args:
        distance: The largest offset along each axis, in either direction.
    """

    distance: NonNegativeFloat = 0.1

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        return Cloud(cloud.points + random.uniform(-self.distance, self.distance, 3), cloud.fields)


@validated_dataclass
class Jitter:
    """Adds independent Gaussian noise to each coordinate.

    Args:
        sigma: The standard deviation of the noise.
    """

    sigma: NonNegativeFloat = 0.01

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        return Cloud(cloud.points + random.normal(0, self.sigma, cloud.points.shape), cloud.fields)


@validated_dataclass
class RangeNoise(Sometimes):
    """Adds Gaussian noise to the heights, to simulate a less precise scanner.

    Args:
        sigma: The largest standard deviation. The deviation is drawn uniformly between 0 and this value.
    """

    sigma: NonNegativeFloat = 0.1

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        noise = random.normal(0, random.uniform(0, self.sigma), (len(cloud.points), 1))
        return Cloud(cloud.points + noise * [0, 0, 1], cloud.fields)


@validated_dataclass
class DropFields(Sometimes):
    """Blanks fields, so that a model learns to do without those in `data.optional_fields`.

    Args:
        fields: The names of the fields, which must be in `data.features`.
    """

    fields: tuple[str, ...] = ("intensity",)

    def apply(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        if unknown := [name for name in self.fields if name not in cloud.fields]:
            raise UserError(f"data.augment: DropFields blanks the field {unknown[0]!r}, which is not in data.features.")
        return with_blank_fields(cloud, self.fields)


@validated_dataclass
class DropPoints:
    """Drops random points. At least one point is kept.

    Args:
        fraction: The largest share to drop. The share is drawn uniformly between 0 and this value.
    """

    fraction: float = Field(0.5, ge=0, lt=1)

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        draws = random.random(len(cloud.points))
        return cloud.select(draws >= min(random.uniform(0, self.fraction), draws.max()))


@validated_dataclass
class Tilt:
    """Shears the cloud onto a slope in a random direction, so that walls stay upright.

    Args:
        slope: The steepest slope, as rise over run. The slope is drawn uniformly between 0 and this value.
        chance: The probability of applying the transform.
    """

    slope: NonNegativeFloat = 0.5
    chance: float = Field(1, ge=0, le=1)

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        if random.random() >= self.chance:
            return cloud
        slope, heading = random.uniform(0, self.slope), random.uniform(0, math.tau)
        rise = slope * math.cos(heading), slope * math.sin(heading)
        return map_linearly(cloud, np.array([[1, 0, rise[0]], [0, 1, rise[1]], [0, 0, 1]]))


@validated_dataclass
class Thin:
    """Subsamples the cloud, to simulate a sparser scan. At least one point is kept.

    Args:
        keep: The smallest share of points to keep. The share is drawn log-uniformly between this value and 1.
        chance: The probability of applying the transform.
        density: The share is never so small that fewer points than this remain in a square unit.
    """

    keep: float = Field(0.1, gt=0, le=1)
    chance: float = Field(1, ge=0, le=1)
    density: NonNegativeFloat = 0

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        if random.random() >= self.chance:
            return cloud
        draws = random.random(len(cloud.points))
        least = self.density * np.ptp(cloud.points[:, 0]) * np.ptp(cloud.points[:, 1]) / len(draws)
        return cloud.select(draws <= max(max(self.keep, least) ** random.random(), draws.min()))


@validated_dataclass
class Gain:
    """Rescales and offsets one field, to simulate another sensor.

    Args:
        field: The field's name, which must be in `data.features`.
        factor: The field is multiplied by a number drawn log-uniformly between `1 / factor` and `factor`.
        shift: The largest offset that is added afterwards, in either direction.
    """

    field: str = "intensity"
    factor: float = Field(1.5, ge=1)
    shift: NonNegativeFloat = 0

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        if self.field not in cloud.fields:
            raise UserError(f"data.augment: Gain changes the field {self.field!r}, which is not in data.features.")
        values = cloud.fields[self.field] * self.factor ** random.uniform(-1, 1) + self.shift * random.uniform(-1, 1)
        return Cloud(cloud.points, cloud.fields | {self.field: values})


@validated_dataclass
class Elastic:
    """Applies a smooth elastic distortion (Simard et al., 2003).

    Args:
        spacing: The distance within which points move alike.
        distance: The standard deviation of a point's displacement along each axis.
    """

    spacing: PositiveFloat = 0.8
    distance: NonNegativeFloat = 0.1

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        waves, phases, moves = self._draw(random)
        return Cloud(cloud.points + np.cos((cloud.points @ waves + phases).astype(np.float32)) @ moves, cloud.fields)

    def _draw(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Draw a sum of random waves, which, unlike a grid of noise, costs the same for a cloud of any extent."""
        waves = random.normal(0, 1 / self.spacing, (3, ELASTIC_WAVES))
        phases = random.uniform(0, math.tau, ELASTIC_WAVES)
        return waves, phases, random.normal(0, self.distance * (2 / ELASTIC_WAVES) ** 0.5, (ELASTIC_WAVES, 3))


@validated_dataclass
class Colour:
    """Applies colour jitter to the fields `red`, `green` and `blue`.

    All changes are relative to the cloud's own values, so they suit any colour depth.

    Args:
        brightness: The largest relative change in brightness.
        contrast: The largest relative change in contrast.
        tint: The largest relative change in each channel.
        noise: The standard deviation of per-point noise, relative to the mean grey.
        drop: The probability of replacing all colours by one grey.
    """

    brightness: float = Field(0.2, ge=0, lt=1)
    contrast: float = Field(0.2, ge=0, lt=1)
    tint: float = Field(0.05, ge=0, lt=1)
    noise: NonNegativeFloat = 0.02
    drop: float = Field(0, ge=0, le=1)

    def __call__(self, cloud: Cloud, random: np.random.Generator) -> Cloud:
        if not set(COLOURS) <= set(cloud.fields):
            raise UserError("data.augment: Colour needs red, green and blue in data.features.")
        colours = np.stack([cloud.fields[name] for name in COLOURS], dtype=float)
        known = colours[np.isfinite(colours)]
        grey = known.mean() if len(known) else 0
        contrast = 0 if random.random() < self.drop else 1 + self.contrast * random.uniform(-1, 1)
        colours = grey + contrast * (colours - grey + random.normal(0, self.noise * abs(grey), colours.shape))
        colours *= (1 + self.brightness * random.uniform(-1, 1)) * (1 + self.tint * random.uniform(-1, 1, (3, 1)))
        return Cloud(cloud.points, cloud.fields | dict(zip(COLOURS, colours, strict=True)))


def changes_terrain(transform: Transform) -> bool:
    """Return whether the height features must be computed again after this transform."""
    return only_harder(transform) and not isinstance(transform, DropFields)


def only_harder(transform: Transform) -> bool:
    """Return whether the transform only makes a cloud harder to label, so that it is of no use at test time."""
    return isinstance(transform, Tilt | Thin | Sometimes)


def with_blank_fields(cloud: Cloud, names: Sequence[str]) -> Cloud:
    """Return the cloud with NaN, which stands for a missing value, in the fields `names`."""
    return Cloud(cloud.points, cloud.fields | {name: np.full(len(cloud.points), np.nan, np.float32) for name in names})


def augmented(cloud: Cloud, transforms: Sequence[Transform], random: np.random.Generator) -> Cloud:
    """Apply the transforms in order."""
    for transform in transforms:
        cloud = transform(cloud, random)
    return cloud


def map_linearly(cloud: Cloud, matrix: np.ndarray) -> Cloud:
    """Map the points to `points @ matrix`, keeping any normals perpendicular to the surface."""
    fields = cloud.fields
    if all(name in fields for name in NORMALS):
        normals = np.stack([fields[name] for name in NORMALS], 1) @ np.linalg.inv(matrix).T
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
        fields = fields | dict(zip(NORMALS, normals.T, strict=True))
    return Cloud(cloud.points @ matrix, fields)


def upright(cloud: Cloud, up_axis: str) -> Cloud:
    """Turn the cloud so that `up_axis` becomes z."""
    return cloud if up_axis == "z" else map_linearly(cloud, UPRIGHT[up_axis])
