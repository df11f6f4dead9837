"""What MinkowskiEngine's users import from its module of this name."""

# ruff: noqa: F401 (the imports are this module's interface)

from sparse_nonlocal.engine.layers.conversion import MinkowskiToDenseTensor, MinkowskiToFeature, MinkowskiToSparseTensor
from sparse_nonlocal.engine.layers.rowwise import MinkowskiLinear
from sparse_nonlocal.engine.layers.stacks import (
    MinkowskiStackCat,
    MinkowskiStackMean,
    MinkowskiStackSum,
    MinkowskiStackVar,
)
from sparse_nonlocal.engine.tensors.field import TensorField
from sparse_nonlocal.engine.tensors.from_dense import dense_coordinates, to_sparse, to_sparse_all
from sparse_nonlocal.engine.tensors.joining import cat, mean, var
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
