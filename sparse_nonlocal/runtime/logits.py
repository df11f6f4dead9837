"""From whatever a network returns to one row for each sample, or for each voxel of its input."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import batch_indices_of, share_voxels
from sparse_nonlocal.errors import UserError


class Expected(NamedTuple):
    """The shape of output that a task needs from a custom model."""

    classes: int
    per_voxel: bool

    def logits(self, out: Any, x: Any) -> Tensor:
        """A sparse tensor's rows are matched by their coordinates, since MinkowskiEngine gives them in any order."""
        rows = len(x.F) if self.per_voxel else batch_indices_of(x)[-1] + 1
        features = getattr(out, "F", out)
        if not isinstance(features, Tensor) or features.shape != (rows, self.classes):
            raise self._mistake(rows, _described(out), len(x.F), features)
        if not hasattr(out, "coordinate_map_key") or (self.per_voxel and share_voxels(out, x)):
            return features
        if not self.per_voxel:
            if batch_indices_of(out) != list(range(rows)):
                raise self._mistake(rows, f"a sparse tensor with the batch indices {sorted(out.C[:, 0].tolist())}")
            return features[Groups.of_samples(out).rows]
        if out.tensor_stride[0] != 1 or (order := rows_holding(x.C, out)).min() < 0:
            raise self._mistake(rows, "a sparse tensor on other voxels than those of its input")
        return features[order]

    def _mistake(self, rows: int, found: str, voxels: int = -1, features: Any = None) -> UserError:
        each = "voxel of its input" if self.per_voxel else "sample"
        labels_voxels = not self.per_voxel and getattr(features, "shape", None) == (voxels, self.classes)
        return UserError(
            f"The model must return logits of [{rows}, {self.classes}], as a tensor or a sparse tensor: a row for each "
            f"{each}, and a column for each class. It returned {found}."
            + " That is a row for each voxel: pool them, or use data=scenes."
            * labels_voxels
        )


def rows_holding(coordinates: Tensor, x: Any) -> Tensor:
    """The row of the tensor `x`, at any stride, that covers each voxel; or -1."""
    cells = torch.cat([x.C.cpu(), coordinates.cpu()]).numpy() // np.array([1, *x.tensor_stride])
    keys = np.ravel_multi_index(tuple((cells - cells.min(0)).T), np.ptp(cells, axis=0) + 1)
    row_keys, wanted = keys[: len(x.F)], keys[len(x.F) :]
    order = row_keys.argsort()
    rows = order[np.searchsorted(row_keys, wanted, sorter=order).clip(max=len(order) - 1)]
    return torch.from_numpy(np.where(row_keys[rows] == wanted, rows, -1))


def _described(out: Any) -> str:
    if isinstance(features := getattr(out, "F", out), Tensor):
        return f"a {'tensor' if features is out else 'sparse tensor'} of {list(features.shape)}"
    return f"a {type(out).__name__}"
