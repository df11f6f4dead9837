"""MinkowskiEngine's enumerations, with its names and numbers."""

from enum import Enum, IntEnum


class _BackendEnum(IntEnum):
    """An enum that behaves as MinkowskiEngine's compiled ones do: equal to its number, always true, printed by name."""

    __str__ = Enum.__str__

    def __bool__(self) -> bool:
        return True


class RegionType(_BackendEnum):
    """The shape of a kernel: a full cube, a cross along the axes, or custom offsets."""

    HYPER_CUBE = 0
    HYPER_CROSS = 1
    CUSTOM = 2


class PoolingMode(_BackendEnum):
    """A pooling's reduction. Only SUM, AVG or MAX matters: the rest of a name selects a kernel of MinkowskiEngine's."""

    LOCAL_SUM_POOLING = 0
    LOCAL_AVG_POOLING = 1
    LOCAL_MAX_POOLING = 2
    GLOBAL_SUM_POOLING_DEFAULT = 3
    GLOBAL_AVG_POOLING_DEFAULT = 4
    GLOBAL_MAX_POOLING_DEFAULT = 5
    GLOBAL_SUM_POOLING_KERNEL = 6
    GLOBAL_AVG_POOLING_KERNEL = 7
    GLOBAL_MAX_POOLING_KERNEL = 8
    GLOBAL_SUM_POOLING_PYTORCH_INDEX = 9
    GLOBAL_AVG_POOLING_PYTORCH_INDEX = 10
    GLOBAL_MAX_POOLING_PYTORCH_INDEX = 11


class BroadcastMode(_BackendEnum):
    """How a broadcast combines each row with its sample's row."""

    ELEMENTWISE_ADDITON = 0  # MinkowskiEngine's spelling
    ELEMENTWISE_MULTIPLICATION = 1


class SparseTensorQuantizationMode(Enum):
    """How the features of several rows that lie in one voxel are merged."""

    RANDOM_SUBSAMPLE = 0  # keeps the first, as MinkowskiEngine does on the CPU
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3  # no two rows may lie in one voxel
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5  # stands for `TensorField.splat`


class SparseTensorOperationMode(Enum):
    """Whether each new tensor gets a coordinate manager of its own, or all share a global one."""

    SEPARATE_COORDINATE_MANAGER = 0
    SHARE_COORDINATE_MANAGER = 1


class ConvolutionMode(_BackendEnum):
    """MinkowskiEngine's choice of convolution algorithm, which has no effect here."""

    DEFAULT = 0
    DIRECT_GEMM = 1
    COPY_GEMM = 2


class MinkowskiAlgorithm(_BackendEnum):
    """MinkowskiEngine's trade-off between speed and memory, which has no effect here."""

    DEFAULT = 0
    MEMORY_EFFICIENT = 1
    SPEED_OPTIMIZED = 2


class CUDAKernelMapMode(_BackendEnum):
    """MinkowskiEngine's way of building kernel maps on a GPU, which has no effect here."""

    MEMORY_EFFICIENT = 0
    SPEED_OPTIMIZED = 1


class GPUMemoryAllocatorType(_BackendEnum):
    """MinkowskiEngine's choice of GPU memory allocator, which has no effect here."""

    PYTORCH = 0
    CUDA = 1


class CoordinateMapType(_BackendEnum):
    """The device on which MinkowskiEngine stores coordinates, which has no effect here."""

    CPU = 0
    CUDA = 1
