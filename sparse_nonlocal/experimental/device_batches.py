"""Batches for `train.voxelize_on_device`: the workers crop and draw random numbers, and the device does the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.geometry.grid import KEY_BITS
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.experimental.device_transforms import DeviceTransform, deferred, stacked, transformed
from sparse_nonlocal.tasks.batches import Batch, Group, TrainingBatches
from sparse_nonlocal.utils.segments import segment_max, segment_mean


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


def voxelize(voxelizer: Voxelizer, cloud: Any, sample: Tensor, budgets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Run `voxelizer` on a whole batch at once, on any device. It gives the same rows in the same order.

    `cloud` holds tensors, sample after sample. Each sample keeps the first of its voxels that its points reach.

    Returns:
        Coordinates `[voxels, 4]`, features `[voxels, channels]`, and each point's voxel `[points]`, which is -1 if that
        voxel is over its sample's budget.
    """
    positions = cloud.points / voxelizer.voxel_size
    cells = positions.floor()
    x, y, z = (cells + segment_max(-cells, sample, len(budgets))[sample]).long().T
    _, rank = (z << 2 * KEY_BITS | y << KEY_BITS | x).unique(return_inverse=True)  # which leaves the sample no bits
    _, voxel, counts = (sample * len(rank) + rank).unique(return_inverse=True, return_counts=True)

    offsets = (positions - cells - 0.5).T * 2
    columns = [column for name in voxelizer.features for column in voxelizer.columns(name, cloud, offsets, torch)]
    features = segment_mean(torch.stack([torch.ones_like(offsets[0]), *columns], 1), voxel, len(counts), counts).float()
    first_points = -segment_max(-torch.arange(len(voxel), device=voxel.device)[:, None], voxel, len(counts))[:, 0]
    owner = sample[first_points]
    coordinates = torch.column_stack([owner, cells[first_points].long()]).int()

    kept = first_points.argsort().argsort() - torch.searchsorted(owner, owner) < budgets[owner]
    return coordinates[kept], features[kept], (kept.cumsum(0) - 1).where(kept, -1)[voxel]


def _joined(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays, dtype=np.float64))
