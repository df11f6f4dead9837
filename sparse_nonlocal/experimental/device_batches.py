"""Batches for `train.voxelize_on_device`: the workers crop and draw random numbers, and the device does the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.experimental.device_transforms import DeviceTransform, deferred, stacked, transformed
from sparse_nonlocal.experimental.device_voxelizer import voxelize
from sparse_nonlocal.tasks.batches import Batch, Group, TrainingBatches


class PointBatch(NamedTuple):
    """A micro-batch whose points are still to be transformed and voxelized."""

    points: Tensor  # [points, 3]
    fields: dict[str, Tensor]  # each [points]
    sample: Tensor  # [points]: the sample that each point belongs to
    max_voxels: Tensor  # [samples]
    targets: Tensor
    per_point: bool
    transforms: list[DeviceTransform]
    voxelizer: Voxelizer

    def staged(self, device: torch.device) -> Batch:
        points, sample, max_voxels, targets, *fields = (
            tensor.to(device, non_blocking=True)
            for tensor in (self.points, self.sample, self.max_voxels, self.targets, *self.fields.values())
        )
        cloud = Cloud(points, dict(zip(self.fields, fields, strict=True)))  # type: ignore[arg-type]
        cloud = transformed(cloud, sample, self.transforms)
        coordinates, features, rows = voxelize(self.voxelizer, cloud, sample, max_voxels)
        rows = rows if self.per_point else torch.arange(len(targets), device=device)
        return Batch(coordinates, features, rows[rows >= 0], targets[rows >= 0]).staged(device)


class DeviceBatches(TrainingBatches):
    """Gives a `PointBatch` in place of each `Batch`."""

    def _batch(self, epoch: int, groups: list[Group]) -> PointBatch:
        augment, dataset = self.sampling.augment, self.task.data.dataset
        # Mixing, a new ground estimate and a task's own targets all read the points after the augmentations.
        reads_points = self.task.makes_targets() or (
            isinstance(dataset, SceneDataset) and (dataset.settings.mix or dataset.estimates_ground(self.sampling))
        )
        transforms: list[list[DeviceTransform]] = [[] for _ in groups]
        samples = [
            self._sample(epoch, group, augment if reads_points else deferred(augment, pending))
            for group, pending in zip(groups, transforms, strict=True)
        ]
        clouds, targets, max_voxels = zip(*samples, strict=True)
        names = set.intersection(*(set(cloud.fields) for cloud in clouds))
        return PointBatch(
            points=_joined([cloud.points for cloud in clouds]),
            fields={name: _joined([cloud.fields[name] for cloud in clouds]) for name in names},
            sample=torch.repeat_interleave(torch.tensor([len(cloud.points) for cloud in clouds])),
            max_voxels=torch.tensor(max_voxels),
            targets=torch.from_numpy(np.concatenate(targets)),
            per_point=self.task.per_point,
            transforms=stacked(transforms),
            voxelizer=self.sampling.voxelizer,
        )


def _joined(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays, dtype=np.float64))
