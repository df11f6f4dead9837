"""The two networks, and real batches for them. Every batch is turned anew, so no coordinates repeat."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from sparse_nonlocal.models import ResNet, UNet


class Batch(NamedTuple):
    coordinates: np.ndarray
    features: np.ndarray
    labels: np.ndarray


class Workload(NamedTuple):
    title: str
    network: Callable[[Any, int, int], nn.Module]
    classes: int
    voxel_size: float
    batch_size: int

    def model(self, engine: Any) -> nn.Module:
        return self.network(engine, 3, self.classes)


WORKLOADS = {
    "resnet": Workload("ResNet, 32 ModelNet40 shapes at voxel size 0.05", ResNet, 40, 0.05, 32),
    "unet": Workload("U-Net, one LiDAR tile at 0.4 m", UNet, 7, 0.4, 1),
}


def read_samples(name: str, data: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each cloud's points, with its one label or a label for each point."""
    # Imported here, to keep them out of the memory of the processes that are measured.
    import h5py
    import laspy

    if name == "resnet":
        with h5py.File(data / "modelnet40_1024" / "ply_data_train0.h5") as file:
            return list(zip(file["data"][:], file["label"][:].reshape(-1, 1), strict=True))
    tiles = [laspy.read(path) for path in sorted((data / "lidarhd").glob("*/*.laz"))]
    if not tiles:
        raise FileNotFoundError(f"{data / 'lidarhd'} holds no */*.laz")
    return [(tile.xyz - tile.xyz.mean(0), np.minimum(tile.classification, 6)) for tile in tiles]


def make_batches(name: str, data: Path, count: int) -> list[Batch]:
    workload, samples, random = WORKLOADS[name], read_samples(name, data), np.random.default_rng(0)
    voxelized = [
        _voxelize(*samples[i % len(samples)], workload.voxel_size, random.uniform(0, 2 * np.pi))
        for i in range(count * workload.batch_size)
    ]
    return [join(voxelized[i : i + workload.batch_size]) for i in range(0, len(voxelized), workload.batch_size)]


def _voxelize(points: np.ndarray, labels: np.ndarray, voxel_size: float, angle: float) -> Batch:
    cos, sin = np.cos(angle), np.sin(angle)
    points = points @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    cells = np.floor((points - points.min(0)) / voxel_size).astype(np.int32)  # spconv takes no negative coordinates
    _, kept = np.unique(cells[:, ::-1], axis=0, return_index=True)  # the row order of our data pipeline
    features = (points[kept] / points.std()).astype(np.float32)
    labels = labels[kept] if len(labels) == len(points) else labels
    return Batch(np.pad(cells[kept], ((0, 0), (1, 0))), features, labels.astype(np.int64))


def join(batches: list[Batch]) -> Batch:
    joined = Batch(*map(np.concatenate, zip(*batches, strict=True)))
    samples = [batch.coordinates[-1, 0] + 1 for batch in batches]
    joined.coordinates[:, 0] += np.repeat(np.cumsum(samples) - samples, [len(batch.features) for batch in batches])
    return joined
