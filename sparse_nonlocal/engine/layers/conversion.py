"""Layers from one kind of tensor to another."""

from collections.abc import Sequence

from torch import Tensor

from sparse_nonlocal.engine.layers.network import MinkowskiModuleBase
from sparse_nonlocal.engine.tensors.field import TensorField
from sparse_nonlocal.engine.tensors.from_dense import to_sparse, to_sparse_all
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError


class MinkowskiToSparseTensor(MinkowskiModuleBase):
    """Converts a field, or a dense tensor of `[batch, channels, *space]`, to a sparse tensor.

    Args:
        remove_zeros: Whether to leave out a dense tensor's voxels whose channels are all zero.
        coordinates: With `remove_zeros=False`, the result of `dense_coordinates`, to save computing it on each call.
    """

    def __init__(self, remove_zeros: bool = True, coordinates: Tensor | None = None) -> None:
        super().__init__()
        if remove_zeros and coordinates is not None:
            raise EngineError("coordinates need remove_zeros=False")
        self.remove_zeros, self.coordinates = remove_zeros, coordinates

    def forward(self, input: TensorField | Tensor) -> SparseTensor:
        if isinstance(input, TensorField):
            return input.sparse()
        if not isinstance(input, Tensor):
            raise TypeError(f"MinkowskiToSparseTensor takes a TensorField or a torch tensor, not {type(input)}")
        return to_sparse(input) if self.remove_zeros else to_sparse_all(input, self.coordinates)


class MinkowskiToDenseTensor(MinkowskiModuleBase):
    """Converts a sparse tensor to `[batch, channels, *space]`: of `shape`, or else the smallest that holds it."""

    def __init__(self, shape: Sequence[int] | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> Tensor:
        return input.dense(self.shape)[0]


class MinkowskiToFeature(MinkowskiModuleBase):
    """Returns the features `[rows, channels]` of a sparse tensor or a field, as a plain tensor."""

    def forward(self, x: SparseTensor | TensorField) -> Tensor:
        return x.F
