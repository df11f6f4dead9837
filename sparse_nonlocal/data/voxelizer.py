"""From points to the network's input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.columns import NORMALS
from sparse_nonlocal.data.geometry.downsample import cell_means
from sparse_nonlocal.data.geometry.grid import cell_keys
from sparse_nonlocal.data.geometry.height import HEIGHT_FIELDS
from sparse_nonlocal.data.geometry.relief import RELIEF_FIELDS

GROUND_FEATURES = {"height": HEIGHT_FIELDS, "relief": RELIEF_FIELDS}
Statistics = dict[str, list[float]]  # each field's mean and standard deviation


class Voxels(NamedTuple):
    """One cloud as the network's input."""

    cells: np.ndarray  # int32 [voxels, 3]
    features: np.ndarray  # float32 [voxels, channels]
    voxel_of_point: np.ndarray  # [points]


@dataclass(frozen=True)
class Voxelizer:
    """Gives each occupied voxel a 1, then the mean of each of `features` over its points.

    An `optional` field has a second channel, which is 1 where it is known.
    """

    voxel_size: float
    features: Sequence[str]
    statistics: Statistics
    optional: Sequence[str] = ()

    @property
    def channels(self) -> int:
        return len(self.channel_names)

    @property
    def channel_names(self) -> list[str]:
        parts = {
            "xyz": list("xyz"),
            "offset": [f"offset_{axis}" for axis in "xyz"],
            "moments": [f"moment_{a}{b}" for a, b in combinations_with_replacement("xyz", 2)],
            **GROUND_FEATURES,
            **{name: [name, f"has_{name}"] for name in self.optional},
        }
        return ["one", *(part for name in self.features for part in parts.get(name, [name]))]

    def __call__(self, cloud: Cloud) -> Voxels:
        positions = cloud.points / self.voxel_size
        cells = np.floor(positions)
        _, voxel_of_point, counts = np.unique(cell_keys(cells), return_inverse=True, return_counts=True)
        columns = [np.ones(len(counts))]
        offsets = (positions - cells - 0.5).T * 2
        for name in self.features:
            columns += [cell_means(values, voxel_of_point, counts) for values in self.columns(name, cloud, offsets)]
        a_point = np.empty(len(counts), np.int64)
        a_point[voxel_of_point] = np.arange(len(cells))
        return Voxels(cells[a_point].astype(np.int32), np.stack(columns, 1, dtype=np.float32), voxel_of_point)

    def columns(self, name: str, cloud: Cloud, offsets: Any, arrays: ModuleType = np) -> Iterable[Any]:
        """A feature's values at each point, in NumPy or in torch."""
        if name == "offset":
            return offsets
        if name == "moments":  # their means tell how a voxel's points are spread
            return [a * b for a, b in combinations_with_replacement(offsets, 2)]
        if name == "xyz":
            return cloud.points.T
        if name in GROUND_FEATURES:
            return [cloud.fields[field] for field in GROUND_FEATURES[name]]
        mean, deviation = self.statistics.get(name, (0, 1))
        values = arrays.nan_to_num((cloud.fields[name] - mean) / deviation, posinf=0, neginf=0)
        return [values, 1.0 * arrays.isfinite(cloud.fields[name])] if name in self.optional else [values]


def field_moments(cloud: Cloud, names: Sequence[str]) -> np.ndarray:
    """The count, mean and variance of each field's finite values, as `[fields, 3]`."""
    moments = np.zeros((len(names), 3))
    for row, name in enumerate(names):
        if len(values := cloud.fields[name][np.isfinite(cloud.fields[name])]):
            moments[row] = len(values), values.mean(dtype=float), values.var(dtype=float)
    return moments


def pooled_statistics(moments: Iterable[np.ndarray], names: Sequence[str]) -> Statistics:
    """What standardizes each field, from each cloud's `field_moments`. Normals are left, since they turn with it."""
    parts, statistics = list(moments) if names else [], {}
    for row, name in enumerate(names):
        if name not in NORMALS:
            counts, means, variances = np.array([part[row] for part in parts if part[row, 0]] or [(1, 0, 0)]).T
            mean = np.average(means, weights=counts)
            deviation = np.average(variances + (means - mean) ** 2, weights=counts) ** 0.5
            statistics[name] = [float(mean), float(deviation) if deviation > 1e-9 * abs(mean) else 1.0]
    return statistics


def collate(samples: Sequence[Voxels]) -> tuple[Tensor, Tensor]:
    """Coordinates `[rows, 4]` with the batch index first, and features `[rows, channels]`."""
    batch_indices = np.repeat(np.arange(len(samples), dtype=np.int32), [len(sample.cells) for sample in samples])
    coordinates = np.column_stack([batch_indices, np.concatenate([sample.cells for sample in samples])])
    return torch.from_numpy(coordinates), torch.from_numpy(np.concatenate([sample.features for sample in samples]))
