"""Broadcasting one row for each sample back to all rows of that sample. Samples are matched by batch index."""

import operator
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.enums import BroadcastMode
from sparse_nonlocal.engine.layers.network import Function, MinkowskiModuleBase
from sparse_nonlocal.engine.tensors.base import Self
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.compiling import uncompiled

_OPERATIONS = {BroadcastMode.ELEMENTWISE_ADDITON: operator.add, BroadcastMode.ELEMENTWISE_MULTIPLICATION: operator.mul}


@uncompiled
def _row_of_each_sample(x: Any, pooled: SparseTensor) -> Tensor:
    """For each row of `x`, the row of `pooled` with its batch index."""
    key, samples = x._samples()
    if pooled.coordinate_manager is x.coordinate_manager and pooled.coordinate_map_key == key:
        return samples
    wanted, offered = x.coordinate_manager.get_coordinates(key)[:, 0], pooled.C[:, 0]
    matches = wanted[:, None] == offered
    if (matches.sum(1) != 1).any():
        raise EngineError(f"input_glob needs one row for each of the samples {wanted.tolist()}, not {offered.tolist()}")
    return matches.nonzero()[:, 1][samples]


class MinkowskiBroadcast(MinkowskiModuleBase):
    """Replaces each row by its sample's row of a globally pooled tensor."""

    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        """Combine each row of `input` with its sample's row of `input_glob`.

        Args:
            input: A sparse tensor or a field, `[rows, channels]`.
            input_glob: A sparse tensor with one row for each sample, as a global pooling returns.

        Returns:
            A tensor on the coordinates of `input`.
        """
        return input._with(self._combine(input.F, input_glob.F.index_select(0, _row_of_each_sample(input, input_glob))))

    def _combine(self, features: Tensor, of_sample: Tensor) -> Tensor:
        return of_sample


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    """Appends its sample's pooled channels to each row, giving `[rows, channels + pooled channels]`."""

    def _combine(self, features: Tensor, of_sample: Tensor) -> Tensor:
        return torch.cat([features, of_sample], 1)


class MinkowskiBroadcastBase(MinkowskiBroadcast):
    """Combines each row with its sample's pooled row by the elementwise `operation_type`."""

    def __init__(self, operation_type: BroadcastMode) -> None:
        super().__init__()
        self.operation_type = BroadcastMode(operation_type)

    def _combine(self, features: Tensor, of_sample: Tensor) -> Tensor:
        return _OPERATIONS[self.operation_type](features, of_sample)


class MinkowskiBroadcastAddition(MinkowskiBroadcastBase):
    """Adds its sample's pooled row to each row. Both have the same number of channels."""

    def __init__(self) -> None:
        super().__init__(BroadcastMode.ELEMENTWISE_ADDITON)


class MinkowskiBroadcastMultiplication(MinkowskiBroadcastBase):
    """Multiplies each row by its sample's pooled row, channel by channel."""

    def __init__(self) -> None:
        super().__init__(BroadcastMode.ELEMENTWISE_MULTIPLICATION)


class MinkowskiBroadcastFunction(Function):
    """The functional form of `MinkowskiBroadcastAddition` and `MinkowskiBroadcastMultiplication`."""

    @staticmethod
    def forward(
        ctx: None,
        input_features: Tensor,
        input_features_global: Tensor,
        operation_type: BroadcastMode,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey,
        coords_manager: Any,
    ) -> Tensor:
        """Combine `[rows, channels]` with `[samples, channels]`, and return `[rows, channels]`."""
        x = SparseTensor(input_features, coordinate_map_key=in_coords_key, coordinate_manager=coords_manager)
        return MinkowskiBroadcastBase(operation_type)(x, x._with(input_features_global, glob_coords_key)).F
