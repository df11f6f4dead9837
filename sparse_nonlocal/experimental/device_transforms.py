"""Augmentations that are drawn for each sample on the host, and applied to a whole batch on the device.

Those that move points are put off. Those that drop points or change fields are little more than their random numbers,
and run at once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.data import transforms as builtin
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.transforms import Transform

AFFINE = (builtin.Rotate, builtin.Mirror, builtin.Scale, builtin.Shift, builtin.Tilt)
# These do not move the points.
IN_PLACE = (builtin.DropPoints, builtin.DropFields, builtin.Thin, builtin.Gain, builtin.Colour)
NOISES = (builtin.Jitter, builtin.RangeNoise)
_ORIGIN_AND_AXES = np.eye(4, 3, -1)


class DeviceTransform(NamedTuple):
    """`apply(cloud, *draws)` gives the new points, with each of `draws` repeated for every point."""

    apply: Callable[..., Tensor]
    draws: tuple[Any, ...]


def deferred(transforms: Sequence[Transform], pending: list[DeviceTransform]) -> list[Transform]:
    """Stand-ins that draw the same random numbers and add to `pending`. Those up to the last custom one run at once."""
    known = (*AFFINE, *IN_PLACE, *NOISES, builtin.Elastic)
    # A `density` of Thin depends on where the points are.
    at_once = [type(transform) not in known or getattr(transform, "density", 0) for transform in transforms]
    start = max((i for i, is_needed in enumerate(at_once, 1) if is_needed), default=0)
    return [*transforms[:start], *(partial(_draw, transform, pending) for transform in transforms[start:])]


def stacked(pending_of_each_sample: Sequence[list[DeviceTransform]]) -> list[DeviceTransform]:
    """One transform for each augmentation, with the random draws of all samples stacked as `[samples, ...]`."""
    return [
        DeviceTransform(
            alike[0].apply,
            tuple(torch.from_numpy(np.stack(parts)) for parts in zip(*(m.draws for m in alike), strict=True)),
        )
        for alike in zip(*pending_of_each_sample, strict=True)
    ]


def transformed(cloud: Cloud, sample: Tensor, pending: Sequence[DeviceTransform]) -> Cloud:
    """For a cloud of tensors, with the `stacked` transforms of its samples."""
    for apply, draws in pending:
        points: Any = apply(cloud, *(draw.to(sample.device, non_blocking=True)[sample] for draw in draws))
        cloud = Cloud(points, cloud.fields)
    return cloud


def _draw(transform: Transform, pending: list[DeviceTransform], cloud: Cloud, random: np.random.Generator) -> Cloud:
    if isinstance(transform, AFFINE):
        image = transform(Cloud(_ORIGIN_AND_AXES, cloud.fields), random)  # which turns any normals too
        pending.append(DeviceTransform(_map_affinely, (image.points[1:] - image.points[0], image.points[0])))
        return Cloud(cloud.points, image.fields)
    if isinstance(transform, builtin.Elastic):
        pending.append(DeviceTransform(_bend, transform._draw(random)))
        return cloud
    if isinstance(transform, NOISES):  # as fields, so that the noise stays with its points if some are dropped
        noise = transform(Cloud(np.zeros_like(cloud.points)), random).points
        names = [f"_noise_{len(pending)}_{axis}" for axis in "xyz"]
        pending.append(DeviceTransform(partial(_add_fields, names), ()))
        return Cloud(cloud.points, cloud.fields | dict(zip(names, noise.T, strict=True)))
    return transform(cloud, random)


def _times(rows: Tensor, matrices: Tensor) -> Tensor:
    return (rows[:, :, None] * matrices).sum(1)


def _map_affinely(cloud: Any, matrices: Tensor, shifts: Tensor) -> Tensor:
    return _times(cloud.points, matrices) + shifts


def _bend(cloud: Any, waves: Tensor, phases: Tensor, shifts: Tensor) -> Tensor:
    return cloud.points + _times((_times(cloud.points, waves) + phases).float().cos(), shifts)


def _add_fields(names: list[str], cloud: Any) -> Tensor:
    return cloud.points + torch.stack([cloud.fields[name] for name in names], 1)
