"""spconv's interface on the built-in engine, with gradients on a CPU and on CUDA.

It has the names, arguments, state-dict layout and results of `spconv.pytorch` 2.3, so `import sparse_nonlocal.spconv as
spconv` replaces that import. In its docstrings, `D` is the number of spatial axes, from 1 to 4, and `indices` are int32
`[rows, 1 + D]` with the batch index first.
"""

# ruff: noqa: F401 (the imports are this module's interface)

from sparse_nonlocal.spconv import constants, conv, core, functional, modules, ops, pool, tables, utils
from sparse_nonlocal.spconv.conv import (
    SparseConv1d,
    SparseConv2d,
    SparseConv3d,
    SparseConv4d,
    SparseConvTranspose1d,
    SparseConvTranspose2d,
    SparseConvTranspose3d,
    SparseConvTranspose4d,
    SparseInverseConv1d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SparseInverseConv4d,
    SubMConv1d,
    SubMConv2d,
    SubMConv3d,
    SubMConv4d,
)
from sparse_nonlocal.spconv.core import ConvAlgo, SparseConvTensor
from sparse_nonlocal.spconv.modules import (
    Identity,
    RemoveGrid,
    SparseBatchNorm,
    SparseIdentity,
    SparseModule,
    SparseReLU,
    SparseSequential,
    ToDense,
    assign_name_for_sparse_modules,
)
from sparse_nonlocal.spconv.pool import (
    SparseAvgPool1d,
    SparseAvgPool2d,
    SparseAvgPool3d,
    SparseAvgPool4d,
    SparseGlobalAvgPool,
    SparseGlobalMaxPool,
    SparseMaxPool1d,
    SparseMaxPool2d,
    SparseMaxPool3d,
    SparseMaxPool4d,
)
from sparse_nonlocal.spconv.tables import AddTable, ConcatTable, JoinTable
from sparse_nonlocal.standing_in import stand_in_for_spconv as stand_in
