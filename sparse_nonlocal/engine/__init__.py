"""The built-in engine: MinkowskiEngine's names, arguments, state-dict keys and results, with nothing to compile."""

from sparse_nonlocal.engine import modules, utils
from sparse_nonlocal.engine.convolution import MinkowskiConvolution, MinkowskiConvolutionTranspose
from sparse_nonlocal.engine.coordinate_manager import CoordinateManager, CoordinateMapKey
from sparse_nonlocal.engine.network import MinkowskiNetwork
from sparse_nonlocal.engine.normalization import MinkowskiBatchNorm, MinkowskiInstanceNorm
from sparse_nonlocal.engine.pooling import (
    MinkowskiAvgPooling,
    MinkowskiGlobalAvgPooling,
    MinkowskiGlobalMaxPooling,
    MinkowskiGlobalPooling,
    MinkowskiGlobalSumPooling,
    MinkowskiMaxPooling,
    MinkowskiSumPooling,
)
from sparse_nonlocal.engine.rowwise import (
    MinkowskiCELU,
    MinkowskiDropout,
    MinkowskiELU,
    MinkowskiGELU,
    MinkowskiHardswish,
    MinkowskiLeakyReLU,
    MinkowskiLinear,
    MinkowskiLogSoftmax,
    MinkowskiPReLU,
    MinkowskiReLU,
    MinkowskiReLU6,
    MinkowskiSELU,
    MinkowskiSigmoid,
    MinkowskiSiLU,
    MinkowskiSoftmax,
    MinkowskiSoftplus,
    MinkowskiTanh,
)
from sparse_nonlocal.engine.tensor import SparseTensor, SparseTensorQuantizationMode, cat

__all__ = [
    "CoordinateManager",
    "CoordinateMapKey",
    "MinkowskiAvgPooling",
    "MinkowskiBatchNorm",
    "MinkowskiCELU",
    "MinkowskiConvolution",
    "MinkowskiConvolutionTranspose",
    "MinkowskiDropout",
    "MinkowskiELU",
    "MinkowskiGELU",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalSumPooling",
    "MinkowskiHardswish",
    "MinkowskiInstanceNorm",
    "MinkowskiLeakyReLU",
    "MinkowskiLinear",
    "MinkowskiLogSoftmax",
    "MinkowskiMaxPooling",
    "MinkowskiNetwork",
    "MinkowskiPReLU",
    "MinkowskiReLU",
    "MinkowskiReLU6",
    "MinkowskiSELU",
    "MinkowskiSiLU",
    "MinkowskiSigmoid",
    "MinkowskiSoftmax",
    "MinkowskiSoftplus",
    "MinkowskiSumPooling",
    "MinkowskiTanh",
    "SparseTensor",
    "SparseTensorQuantizationMode",
    "cat",
    "modules",
    "utils",
]
