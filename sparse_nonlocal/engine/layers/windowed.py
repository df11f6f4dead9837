"""What convolution and pooling share: a window that slides over the voxels."""

from typing import Any

from torch import Tensor

from sparse_nonlocal.engine.arguments import PerAxis
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.enums import RegionType
from sparse_nonlocal.engine.layers.network import MinkowskiModuleBase
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError

OutputCoordinates = Tensor | CoordinateMapKey | SparseTensor | None


class WindowedLayer(MinkowskiModuleBase):
    """The base class of convolutions and poolings. A `kernel_generator` replaces the size, stride and dilation."""

    is_transpose = False
    kernel_generator: KernelGenerator

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis,
        dilation: PerAxis,
        kernel_generator: KernelGenerator | None,
        dimension: int | None,
    ) -> None:
        super().__init__()
        if not isinstance(kernel_generator, KernelGenerator | None):
            raise TypeError(f"kernel_generator must be the built-in engine's KernelGenerator, not {kernel_generator!r}")
        self.kernel_generator = kernel_generator or KernelGenerator(kernel_size, stride, dilation, dimension=dimension)
        self.dimension = self.kernel_generator.dimension
        if dimension not in (self.dimension, None, -1):
            raise EngineError(f"dimension is {dimension}, but the kernel generator's is {self.dimension}")
        window = self.kernel_generator
        self.kernel_size, self.stride, self.dilation = map(
            tuple, (window.kernel_size, window.kernel_stride, window.kernel_dilation)
        )

    def extra_repr(self) -> str:
        window = self.kernel_generator
        shape = "" if window.region_type == RegionType.HYPER_CUBE else f"region_type={window.region_type!s}, "
        return (
            f"{shape}kernel_size={window.kernel_size}, stride={window.kernel_stride}, dilation={window.kernel_dilation}"
        )

    def _output_key(self, x: SparseTensor, coordinates: OutputCoordinates) -> CoordinateMapKey:
        """Return the key of the output voxels that the caller asks for, or else an unset key."""
        check_sparse(self, x)
        if self.dimension != x.D:
            raise EngineError(f"{type(self).__name__} has dimension {self.dimension}, but its input has {x.D}")
        if isinstance(coordinates, Tensor):
            stride = self.kernel_generator.output_stride(x.coordinate_map_key.tensor_stride, self.is_transpose)
            return _get_coordinate_map_key(x, coordinates, stride)
        return _get_coordinate_map_key(x, coordinates)


def check_sparse(layer: Any, x: Any) -> None:
    """Raise a `TypeError` that names `layer` unless `x` is a `SparseTensor` of the built-in engine."""
    if not isinstance(x, SparseTensor):
        advice = ". Call its sparse() first." if type(x).__name__ == "TensorField" else ""
        raise TypeError(f"{type(layer).__name__} takes the built-in engine's SparseTensor, not {type(x)}{advice}")


def _get_coordinate_map_key(
    input: SparseTensor,
    coordinates: OutputCoordinates = None,
    tensor_stride: PerAxis = 1,
    expand_coordinates: Any = None,
) -> CoordinateMapKey:
    """Return the key for a layer's `coordinates` argument. MinkowskiEngine's users call it by this name."""
    if coordinates is None:
        return CoordinateMapKey(1 + input.D)
    if isinstance(coordinates, Tensor):
        return input.coordinate_manager.insert_output(input.coordinate_map_key, coordinates, tensor_stride)
    if isinstance(coordinates, SparseTensor):
        input._check_same_manager(coordinates)
        return coordinates.coordinate_map_key
    if not isinstance(coordinates, CoordinateMapKey):
        raise TypeError(f"coordinates must be a tensor, a sparse tensor or its key, not {type(coordinates)}")
    return coordinates
