"""Point clouds for the checks. The package's own data pipeline would need more than torch."""

import math

import torch
from torch import Tensor

from scripts.gpu_check.setting import Setting
from sparse_nonlocal import engine


def load_shapes(setting: Setting, split: str) -> tuple[str, Tensor, Tensor]:
    """Return the name of the data, its `[shapes, points, 3]` and its labels."""
    if setting.data is None:
        return "synthetic shapes", *synthetic_shapes(setting.size(1024, 8), setting.size(1024, 16))
    import h5py

    points, labels = [], []
    for path in sorted(setting.data.glob(f"*{split}*.h5")):
        with h5py.File(path) as file:
            points.append(torch.from_numpy(file["data"][: setting.size(None, 4), : setting.size(1024, 16)]))
            labels.append(torch.from_numpy(file["label"][: setting.size(None, 4)]).flatten())
    return setting.data.name, torch.cat(points).float(), torch.cat(labels).long()


def synthetic_shapes(count: int, points: int) -> tuple[Tensor, Tensor]:
    """Octahedra, spheres, boxes and cylinders, each stretched at random: the unit surfaces of four norms."""
    rays, labels = torch.randn(count, points, 3), torch.arange(count) % 4
    cylinder = rays[..., :2].norm(dim=2).maximum(rays[..., 2].abs())
    norms = torch.stack([*(rays.norm(order, dim=2) for order in (1, 2, math.inf)), cylinder])
    surfaces = rays / norms[labels, torch.arange(count), :, None]
    return surfaces * torch.empty(count, 1, 3).uniform_(0.4, 0.7), labels


def voxelize(points: Tensor, voxel_size: float) -> engine.SparseTensor:
    samples = torch.arange(len(points), device=points.device).repeat_interleave(points.shape[1])
    rows = points.flatten(0, 1)
    return engine.SparseTensor(rows, torch.cat([samples[:, None], (rows / voxel_size).floor().long()], 1))
