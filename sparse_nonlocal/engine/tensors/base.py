"""What tensors on voxels and on points share: one `[rows, channels]` matrix for a whole batch, and its coordinates."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from typing import TypeVar

import torch

from sparse_nonlocal.engine.arguments import Device
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.manager import CoordinateManager, rows_by_sample
from sparse_nonlocal.engine.coordinates.sharing import manager_for_a_new_tensor
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.compiling import uncompiled

Self = TypeVar("Self", bound="Tensor")


class Tensor:
    """The base class of `SparseTensor` and `TensorField`.

    `_F`, `_C`, `_D` and `_manager` have MinkowskiEngine's names, since projects written for it read them.
    """

    _key: CoordinateMapKey

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor | None,
        key: CoordinateMapKey | None,
        manager: CoordinateManager | None,
        device: Device,
    ) -> None:
        """Without a `key`, the subclass inserts the coordinates."""
        if not isinstance(features, torch.Tensor) or features.ndim != 2:
            raise EngineError("features must be a torch tensor of [rows, channels]")
        self._F = features if device is None else features.to(device)
        self._copy: torch.Tensor | None = None
        self._rows_by_sample: list[torch.Tensor] | None = None
        if coordinates is not None and key is None:
            if not isinstance(coordinates, torch.Tensor) or coordinates.ndim != 2 or len(coordinates) != len(features):
                raise EngineError(f"coordinates must be a torch tensor of [{len(features)}, 1 + D], as features has")
            self._manager = manager or manager_for_a_new_tensor(coordinates.shape[1] - 1)
        elif coordinates is None and key is not None and manager is not None:
            self._manager, self._key = manager, key
            if features.shape[0] != (rows := self._stored_coordinates().shape[0]):
                raise EngineError(f"{len(features)} rows of features do not fit {rows} coordinates")
        else:
            raise EngineError("Give either coordinates, or another tensor's key with its coordinate_manager")
        self._D = self._manager.D

    def _stored_coordinates(self) -> torch.Tensor:
        raise NotImplementedError

    def _samples(self) -> tuple[CoordinateMapKey, torch.Tensor]:
        """Return the key of a set with one row for each sample, and each row's sample `[rows]`."""
        raise NotImplementedError

    def _with(self: Self, features: torch.Tensor) -> Self:
        """Return a tensor with other features on the same coordinates."""
        raise NotImplementedError

    @property
    def F(self) -> torch.Tensor:
        """The features, `[rows, channels]`."""
        return self._F

    @property
    def C(self) -> torch.Tensor:
        """A copy of the coordinates, `[rows, 1 + D]`. If it is changed in place, layers refuse this tensor."""
        if self._copy is None:
            self._copy = self._get_coordinates()
        return self._copy

    @uncompiled
    def _get_coordinates(self) -> torch.Tensor:
        with torch.inference_mode(False):  # or its changes would not be counted
            return self._stored_coordinates().clone()

    @uncompiled
    def _is_changed(self, copy: torch.Tensor) -> bool:
        return bool(copy._version) and not torch.equal(copy, self._stored_coordinates())

    @property
    def D(self) -> int:
        """The number of spatial axes."""
        return self._manager.D

    features, coordinates, _C, dimension = F, C, C, D

    @property
    def coordinate_manager(self) -> CoordinateManager:
        """The manager that stores this tensor's coordinates and kernel maps."""
        return self._manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        """The key of this tensor's coordinates in its manager."""
        if self._copy is not None and self._is_changed(self._copy):
            raise RuntimeError(
                "This tensor's coordinates were changed in place, which its neighbours cannot follow. "
                "Change x.C.clone() instead and, to move the voxels, build a new tensor from that."
            )
        return self._key

    @coordinate_key.setter
    def coordinate_key(self, key: CoordinateMapKey) -> None:
        self._key, self._copy, self._rows_by_sample = key, None, None

    @property
    def tensor_stride(self) -> list[int]:
        """The distance between neighbouring voxels along each axis, in units of the input's voxels."""
        return self._key.get_tensor_stride()

    @property
    def shape(self) -> torch.Size:
        return self._F.shape

    @property
    def device(self) -> torch.device:
        return self._F.device

    @property
    def dtype(self) -> torch.dtype:
        return self._F.dtype

    @property
    def requires_grad(self) -> bool:
        return self._F.requires_grad

    def size(self) -> torch.Size:
        """Return the features' shape, `[rows, channels]`."""
        return self.shape

    def get_device(self) -> int:
        """Return the index of the features' GPU, or -1 on a CPU."""
        return self._F.get_device()

    def __len__(self) -> int:
        return len(self._F)

    def __repr__(self) -> str:
        parts = f"coordinates={self.C}", f"features={self.F}", f"tensor_stride={self.tensor_stride}"
        return "\n  ".join([f"{type(self).__name__}(", *parts]) + ")"

    @property
    def decomposition_permutations(self) -> list[torch.Tensor]:
        """The row numbers of each batch index from 0 to the highest. An unused index has none."""
        if self._rows_by_sample is None:
            _, self._rows_by_sample = rows_by_sample(self._stored_coordinates())
        return list(self._rows_by_sample)

    _batchwise_row_indices = _sorted_batchwise_row_indices = decomposition_permutations

    @property
    def decomposed_coordinates(self) -> list[torch.Tensor]:
        """Each sample's coordinates without the batch index, as a list of `[sample's rows, D]`."""
        return [self.C[rows, 1:] for rows in self.decomposition_permutations]

    @property
    def decomposed_features(self) -> list[torch.Tensor]:
        """Each sample's features, as a list of `[sample's rows, channels]`."""
        return [self.F[rows] for rows in self.decomposition_permutations]

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The pair of `decomposed_coordinates` and `decomposed_features`."""
        return self.decomposed_coordinates, self.decomposed_features

    def coordinates_at(self, batch_index: int) -> torch.Tensor:
        """Return one sample's coordinates without the batch index, `[sample's rows, D]`."""
        return self.C[self.decomposition_permutations[batch_index], 1:]

    def features_at(self, batch_index: int) -> torch.Tensor:
        """Return one sample's features, `[sample's rows, channels]`."""
        return self.F[self.decomposition_permutations[batch_index]]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the pair of `coordinates_at` and `features_at`."""
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    def _check_same_manager(self, other: Tensor) -> None:
        if other.coordinate_manager is not self.coordinate_manager:
            raise EngineError("The tensors must share a manager: build one with coordinate_manager= the other's")

    def _aligned_features(self, other: Tensor) -> torch.Tensor:
        """Return the features of `other`, after checking that it has the same rows as this tensor."""
        self._check_same_manager(other)
        if other.coordinate_key != self.coordinate_key:
            raise EngineError(f"Coordinate keys differ: {self.coordinate_key} and {other.coordinate_key}")
        if other._stored_coordinates() is not self._stored_coordinates():
            raise EngineError("One tensor is on voxels and the other on points. Use slice, or sparse.")
        return other.F

    def _binary_functor(self: Self, other: Operand, binary_fn: Callable) -> Self:
        return self._with(binary_fn(self.F, self._aligned_features(other) if isinstance(other, Tensor) else other))

    def _update(self: Self, other: Operand, operation: Callable) -> Self:
        operation(self._F, self._aligned_features(other) if isinstance(other, Tensor) else other)
        return self

    def __add__(self: Self, other: Operand) -> Self:
        return self._binary_functor(other, operator.add)

    def __sub__(self: Self, other: Operand) -> Self:
        return self._binary_functor(other, operator.sub)

    def __mul__(self: Self, other: Operand) -> Self:
        return self._binary_functor(other, operator.mul)

    def __truediv__(self: Self, other: Operand) -> Self:
        return self._binary_functor(other, operator.truediv)

    def __pow__(self: Self, power: builtins.float) -> Self:
        return self._with(self.F**power)

    def __iadd__(self: Self, other: Operand) -> Self:
        return self._update(other, operator.iadd)

    def __isub__(self: Self, other: Operand) -> Self:
        return self._update(other, operator.isub)

    def __imul__(self: Self, other: Operand) -> Self:
        return self._update(other, operator.imul)

    # These four change the tensor itself, as MinkowskiEngine's do.

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """Set whether autograd records operations on the features, and return this tensor."""
        self._F.requires_grad_(requires_grad)
        return self

    def detach(self: Self) -> Self:
        """Detach the features from the graph in place, and return this tensor."""
        self._F = self._F.detach()
        return self

    def float(self: Self) -> Self:
        """Convert the features to float32 in place, and return this tensor."""
        self._F = self._F.float()
        return self

    def double(self: Self) -> Self:
        """Convert the features to float64 in place, and return this tensor."""
        self._F = self._F.double()
        return self


Operand = Tensor | torch.Tensor | float
