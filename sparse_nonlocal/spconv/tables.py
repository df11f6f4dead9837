"""spconv's modules for branches, which pass lists of sparse tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.spconv.core import SparseConvTensor
from sparse_nonlocal.spconv.functional import sparse_add
from sparse_nonlocal.spconv.modules import SparseModule


class ConcatTable(SparseModule):
    """Gives its input to each of its modules, and returns the list of their outputs."""

    def add(self, module: nn.Module) -> "ConcatTable":
        """Append a module, and return the table."""
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        return [module(input) for module in self._modules.values() if module is not None]


class JoinTable(SparseModule):
    """Concatenates the channels of tensors on the same voxels."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(torch.cat(_aligned_features(input), 1))


class AddTable(SparseModule):
    """Adds tensors on the same voxels."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        first, *others = _aligned_features(input)
        return input[0].replace_feature(sum(others, first))


class AddTableMisaligned(SparseModule):
    """Adds tensors on the union of their voxels."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


def _aligned_features(tensors: Sequence[SparseConvTensor]) -> list[torch.Tensor]:
    first = tensors[0].indices
    if not all(x.indices is first or torch.equal(x.indices, first) for x in tensors):
        raise EngineError("The tensors must have the same voxels in the same order. AddTableMisaligned adds any")
    return [x.features for x in tensors]
