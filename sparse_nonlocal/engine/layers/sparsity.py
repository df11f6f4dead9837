"""Layers that choose which voxels there are: pruning and union."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.points import rows_of
from sparse_nonlocal.engine.layers.network import Function, MinkowskiModuleBase
from sparse_nonlocal.engine.layers.windowed import check_sparse
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError


class MinkowskiPruning(MinkowskiModuleBase):
    """Removes voxels from a sparse tensor."""

    def forward(self, input: SparseTensor, mask: Tensor) -> SparseTensor:
        """Return the rows of `input` where the boolean `mask` (`[rows]`) is true, in their order."""
        check_sparse(self, input)
        if mask.dtype != torch.bool or mask.shape != (len(input),):
            raise EngineError(f"mask must be torch.bool [{len(input)}], not {mask.dtype} {list(mask.shape)}")
        mask = mask.to(input.device)
        key = input.coordinate_manager.prune(input.coordinate_map_key, mask)
        return input._with(input.F.index_select(0, mask.nonzero()[:, 0]), key)


class MinkowskiUnion(MinkowskiModuleBase):
    """Adds sparse tensors on the union of their voxels."""

    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        """Return the sum of `inputs`, which must have the same manager, tensor stride and number of channels."""
        for x in inputs:
            check_sparse(self, x)
        if len({x.shape[1] for x in inputs}) != 1:
            raise EngineError(f"A union needs tensors with equally many channels, not {[x.shape[1] for x in inputs]}")
        return reduce(operator.add, inputs)


class MinkowskiPruningFunction(Function):
    """The functional form of `MinkowskiPruning`. It returns `[kept rows, channels]`, and sets an unset key."""

    @staticmethod
    def forward(
        ctx: None,
        in_feat: Tensor,
        mask: Tensor,
        in_coords_key: CoordinateMapKey,
        out_coords_key: CoordinateMapKey | None = None,
        coords_manager: Any = None,
    ) -> Tensor:
        x = SparseTensor(in_feat, coordinate_map_key=in_coords_key, coordinate_manager=coords_manager)
        pruned = MinkowskiPruning()(x, mask)
        if out_coords_key is None or not out_coords_key.is_key_set():
            return _features_and_key(pruned, out_coords_key)
        # The output's voxels are given, and take the features that the input has there.
        rows = rows_of(coords_manager.voxels(in_coords_key), coords_manager.voxels(out_coords_key).coordinates)
        return torch.nn.functional.pad(in_feat, (0, 0, 0, 1))[rows]


class MinkowskiUnionFunction(Function):
    """The functional form of `MinkowskiUnion`. It returns `[union's rows, channels]`, and sets `out_coords_key`."""

    @staticmethod
    def forward(
        ctx: None,
        in_coords_keys: Sequence[CoordinateMapKey],
        out_coords_key: CoordinateMapKey,
        coordinate_manager: Any,
        *in_feats: Tensor,
    ) -> Tensor:
        inputs = [
            SparseTensor(features, coordinate_map_key=key, coordinate_manager=coordinate_manager)
            for features, key in zip(in_feats, in_coords_keys, strict=True)
        ]
        return _features_and_key(MinkowskiUnion()(*inputs), out_coords_key)


def _features_and_key(x: SparseTensor, blank: CoordinateMapKey | None) -> Tensor:
    if blank is not None:
        blank.set_key(*x.coordinate_map_key.get_key())
    return x.F
