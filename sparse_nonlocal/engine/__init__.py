"""The built-in sparse convolution engine, which needs no compiler.

It has MinkowskiEngine's names, arguments, state-dict keys and results, so it can be imported in its place. In its
docstrings, `D` is the number of spatial axes, a row is one voxel or point of the batch, and coordinates are `[rows, 1 +
D]` with the batch index first.
"""

# ruff: noqa: F401 (the imports are this module's interface)

from sparse_nonlocal.engine import MinkowskiFunctional, MinkowskiOps, modules, utils
from sparse_nonlocal.engine.arguments import convert_to_int_tensor
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator, convert_region_type, get_kernel_volume
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.manager import CoordinateManager
from sparse_nonlocal.engine.coordinates.sharing import (
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)
from sparse_nonlocal.engine.diagnostics import (
    cuda_version,
    cudart_version,
    get_gpu_memory_info,
    is_cuda_available,
    print_diagnostics,
    set_gpu_allocator,
    set_memory_manager_backend,
)
from sparse_nonlocal.engine.enums import (
    BroadcastMode,
    ConvolutionMode,
    CoordinateMapType,
    GPUMemoryAllocatorType,
    MinkowskiAlgorithm,
    PoolingMode,
    RegionType,
    SparseTensorOperationMode,
    SparseTensorQuantizationMode,
)
from sparse_nonlocal.engine.layers.broadcast import (
    MinkowskiBroadcast,
    MinkowskiBroadcastAddition,
    MinkowskiBroadcastConcatenation,
    MinkowskiBroadcastFunction,
    MinkowskiBroadcastMultiplication,
)
from sparse_nonlocal.engine.layers.conversion import MinkowskiToDenseTensor, MinkowskiToFeature, MinkowskiToSparseTensor
from sparse_nonlocal.engine.layers.convolution import (
    MinkowskiChannelwiseConvolution,
    MinkowskiConvolution,
    MinkowskiConvolutionFunction,
    MinkowskiConvolutionTranspose,
    MinkowskiConvolutionTransposeFunction,
    MinkowskiDepthwiseConvolution,
    MinkowskiGenerativeConvolutionTranspose,
)
from sparse_nonlocal.engine.layers.interpolation import MinkowskiInterpolation, MinkowskiInterpolationFunction
from sparse_nonlocal.engine.layers.network import MinkowskiModuleBase, MinkowskiNetwork
from sparse_nonlocal.engine.layers.normalization import (
    MinkowskiBatchNorm,
    MinkowskiInstanceNorm,
    MinkowskiInstanceNormFunction,
    MinkowskiStableInstanceNorm,
    MinkowskiSyncBatchNorm,
)
from sparse_nonlocal.engine.layers.pooling import (
    MinkowskiAvgPooling,
    MinkowskiDirectMaxPoolingFunction,
    MinkowskiGlobalAvgPooling,
    MinkowskiGlobalMaxPooling,
    MinkowskiGlobalPooling,
    MinkowskiGlobalPoolingFunction,
    MinkowskiGlobalSumPooling,
    MinkowskiLocalPoolingFunction,
    MinkowskiLocalPoolingTransposeFunction,
    MinkowskiMaxPooling,
    MinkowskiPoolingTranspose,
    MinkowskiSumPooling,
)
from sparse_nonlocal.engine.layers.rowwise import (
    MinkowskiAdaptiveLogSoftmaxWithLoss,
    MinkowskiAlphaDropout,
    MinkowskiCELU,
    MinkowskiDropout,
    MinkowskiELU,
    MinkowskiGELU,
    MinkowskiHardshrink,
    MinkowskiHardsigmoid,
    MinkowskiHardswish,
    MinkowskiHardtanh,
    MinkowskiLeakyReLU,
    MinkowskiLinear,
    MinkowskiLogSigmoid,
    MinkowskiLogSoftmax,
    MinkowskiPReLU,
    MinkowskiReLU,
    MinkowskiReLU6,
    MinkowskiRReLU,
    MinkowskiSELU,
    MinkowskiSigmoid,
    MinkowskiSiLU,
    MinkowskiSinusoidal,
    MinkowskiSoftmax,
    MinkowskiSoftmin,
    MinkowskiSoftplus,
    MinkowskiSoftshrink,
    MinkowskiSoftsign,
    MinkowskiTanh,
    MinkowskiTanhshrink,
    MinkowskiThreshold,
)
from sparse_nonlocal.engine.layers.sparse_products import MinkowskiSPMMAverageFunction, MinkowskiSPMMFunction, spmm
from sparse_nonlocal.engine.layers.sparsity import (
    MinkowskiPruning,
    MinkowskiPruningFunction,
    MinkowskiUnion,
    MinkowskiUnionFunction,
)
from sparse_nonlocal.engine.layers.stacks import (
    MinkowskiStackCat,
    MinkowskiStackMean,
    MinkowskiStackSum,
    MinkowskiStackVar,
)
from sparse_nonlocal.engine.tensors.field import TensorField
from sparse_nonlocal.engine.tensors.from_dense import dense_coordinates, to_sparse, to_sparse_all
from sparse_nonlocal.engine.tensors.joining import _sum, cat, mean, var
from sparse_nonlocal.engine.tensors.sparse import SparseTensor

# Every class and function that is imported above, and the four public submodules.
__all__ = sorted(
    [name for name, value in globals().copy().items() if callable(value) and not name.startswith("_")]
    + ["MinkowskiFunctional", "MinkowskiOps", "modules", "utils"]
)

sum = _sum  # not in `__all__`, or `import *` would hide Python's
