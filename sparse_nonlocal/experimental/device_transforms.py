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

from sparse_nonlocal.data import transforms as ours
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.transforms import Transform

AFFINE = (ours.Rotate, ours.Mirror, ours.Scale, ours.Shift, ours.Tilt)
IN_PLACE = (ours.DropPoints, ours.Thin, ours.Gain, ours.Colour)  # they neither read nor move the points
_ORIGIN_AND_AXES = np.eye(4, 3, -1)


class DeviceTransform(NamedTuple):
    """`apply(cloud, *draws)` gives the new points, with each of `draws` repeated for every point."""

    apply: Callable[..., Tensor]
    draws: tuple[Any, ...]


def deferred(transforms: Sequence[Transform], moves: list[DeviceTransform]) -> list[Transform]:
    """Stand-ins that draw the same random numbers, and add to `moves`. All up to a user's last one stay as they are."""
    known = (*AFFINE, *IN_PLACE, ours.Jitter, ours.Elastic)
    start = max((i for i, transform in enumerate(transforms, 1) if type(transform) not in known), default=0)
    return [*transforms[:start], *(partial(_draw, transform, moves) for transform in transforms[start:])]


def stacked(moves_of_each_sample: Sequence[list[DeviceTransform]]) -> list[DeviceTransform]:
    return [
        DeviceTransform(
            alike[0].apply,
            tuple(torch.from_numpy(np.stack(parts)) for parts in zip(*(m.draws for m in alike), strict=True)),
        )
        for alike in zip(*moves_of_each_sample, strict=True)
    ]


def moved(cloud: Cloud, sample: Tensor, moves: Sequence[DeviceTransform]) -> Cloud:
    """For a cloud of tensors, with the `stacked` moves of its samples."""
    for apply, draws in moves:
        points: Any = apply(cloud, *(draw.to(sample.device, non_blocking=True)[sample] for draw in draws))
        cloud = Cloud(points, cloud.fields)
    return cloud


def _draw(transform: Transform, moves: list[DeviceTransform], cloud: Cloud, random: np.random.Generator) -> Cloud:
    if isinstance(transform, AFFINE):
        image = transform(Cloud(_ORIGIN_AND_AXES, cloud.fields), random)  # which turns any normals too
        moves.append(DeviceTransform(_map_affinely, (image.points[1:] - image.points[0], image.points[0])))
        return Cloud(cloud.points, image.fields)
    if isinstance(transform, ours.Elastic):
        moves.append(DeviceTransform(_bend, transform._draw(random)))
        return cloud
    if isinstance(transform, ours.Jitter):  # as fields, so that the noise stays with its points if some are dropped
        noise = transform(Cloud(np.zeros_like(cloud.points)), random).points
        names = [f"_noise_{len(moves)}_{axis}" for axis in "xyz"]
        moves.append(DeviceTransform(partial(_add_fields, names), ()))
        return Cloud(cloud.points, cloud.fields | dict(zip(names, noise.T, strict=True)))
    return transform(cloud, random)


def _times(rows: Tensor, matrices: Tensor) -> Tensor:
    return (rows[:, :, None] * matrices).sum(1)


def _map_affinely(cloud: Any, matrices: Tensor, shifts: Tensor) -> Tensor:
    return _times(cloud.points, matrices) + shifts


def _bend(cloud: Any, waves: Tensor, phases: Tensor, moves: Tensor) -> Tensor:
    return cloud.points + _times((_times(cloud.points, waves) + phases).float().cos(), moves)


def _add_fields(names: list[str], cloud: Any) -> Tensor:
    return cloud.points + torch.stack([cloud.fields[name] for name in names], 1)
