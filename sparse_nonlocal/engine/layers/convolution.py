"""Sparse convolution, its transposes and its depthwise form (Choy et al., 4D Spatio-Temporal ConvNets, CVPR 2019)."""

import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.engine.arguments import PerAxis
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.enums import ConvolutionMode
from sparse_nonlocal.engine.layers.fused_norm import fold
from sparse_nonlocal.engine.layers.network import Function
from sparse_nonlocal.engine.layers.windowed import OutputCoordinates, WindowedLayer
from sparse_nonlocal.engine.old_spellings import naming_new_spellings
from sparse_nonlocal.engine.ops.convolution import (
    pointwise_convolution,
    product_type,
    sparse_convolution,
    suits_the_cpu_kernels,
)
from sparse_nonlocal.engine.ops.links import gather_scatter
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.kernel_map import KernelMap


class MinkowskiConvolutionFunction(Function):
    """The functional form of `MinkowskiConvolution`."""

    _transposed = False

    @classmethod
    def forward(
        cls,
        ctx: None,
        input_features: Tensor,
        kernel_weights: Tensor,
        kernel_generator: KernelGenerator,
        convolution_mode: ConvolutionMode | None,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: Any = None,
    ) -> Tensor:
        """Convolve `[rows, in]` with `[offsets, in, out]`, and return `[output rows, out]`.

        An unset `out_coordinate_map_key` is set to the key of the output's voxels.
        """
        keys = in_coordinate_map_key, out_coordinate_map_key
        kernel_map = coordinate_manager.layer_kernel_map("convolution", kernel_generator, *keys, cls._transposed)
        weight = kernel_weights if kernel_weights.ndim == 3 else kernel_weights[None]
        return sparse_convolution(input_features, weight, kernel_map, cls._transposed)


class MinkowskiConvolutionTransposeFunction(MinkowskiConvolutionFunction):
    """The functional form of `MinkowskiConvolutionTranspose`."""

    _transposed = True


class MinkowskiConvolutionBase(WindowedLayer):
    """The base class of the convolutions, whose docstrings describe the arguments.

    `kernel` is `[offsets, in_channels, out_channels]`, or `[in_channels, out_channels]` for size 1 and stride 1.
    """

    convolution_mode = ConvolutionMode.DEFAULT  # has no effect

    @naming_new_spellings
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode | None = None,
        dimension: int | None = None,
    ) -> None:
        # A copy, since other layers may have the same generator and expand otherwise.
        super().__init__(kernel_size, stride, dilation, copy.copy(kernel_generator), dimension)
        self.kernel_generator.expand_coordinates = expand_coordinates
        self.in_channels, self.out_channels, self.is_transpose = in_channels, out_channels, is_transpose
        pointwise = self.kernel_generator.region.offsets == ((0,) * self.dimension,) and max(self.stride) == 1
        offsets = () if pointwise else (self.kernel_generator.kernel_volume,)
        self.kernel = nn.Parameter(torch.empty(*offsets, in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(1, out_channels)) if bias else None
        self.reset_parameters()

    @cached_property
    def use_mm(self) -> bool:
        """Whether the convolution is a plain matrix product."""
        return self.kernel.ndim == 2

    @cached_property
    def conv(self) -> type[Function]:
        """The functional form of this layer."""
        return MinkowskiConvolutionTransposeFunction if self.is_transpose else MinkowskiConvolutionFunction

    def reset_parameters(self, is_transpose: bool = False) -> None:
        """Draw the kernel and the bias uniformly within `1 / sqrt(fan)`, which is the fan-out if transposed."""
        fan = self.out_channels if is_transpose or self.is_transpose else self.in_channels
        _init_uniform(self.kernel, self.bias, fan * self.kernel_generator.kernel_volume)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, out={self.out_channels}, {super().extra_repr()}"

    def forward(self, input: SparseTensor, coordinates: OutputCoordinates = None) -> SparseTensor:
        """Convolve a sparse tensor.

        Args:
            input: A sparse tensor of `[rows, in_channels]`.
            coordinates: The output's voxels, as a sparse tensor, a coordinate map key or `[output rows, 1 + D]`
                integers. By default they follow from the input and the stride.

        Returns:
            A sparse tensor of `[output rows, out_channels]`.
        """
        key, kernel = self._output_key(input, coordinates), self.kernel
        if input.shape[1] != kernel.shape[-2]:
            raise EngineError(f"{self} takes {kernel.shape[-2]} channels, but its input has {input.shape[1]}")
        if kernel.ndim == 2 and (coordinates is None or key == input.coordinate_map_key):
            features, key = pointwise_convolution(input.F, kernel), input.coordinate_map_key
        else:
            where = input.coordinate_map_key, key, input.coordinate_manager
            features = self.conv.apply(input.F, kernel, self.kernel_generator, None, *where)
        return input._with(features if self.bias is None else features + self.bias.to(features.dtype), key)

    def with_folded_norm(
        self, input: SparseTensor, key: CoordinateMapKey | None, norm: nn.Module, shortcut: Any, relu: bool
    ) -> SparseTensor | None:
        """`relu(norm(self(input, key)) + shortcut)` in one kernel with no gradient, or else None. Internal."""
        kernel: Tensor = self.kernel
        key, manager = self._output_key(input, key), input.coordinate_manager
        if self.bias is not None or input.shape[1] != kernel.shape[-2]:
            return None
        if kernel.ndim == 3:
            kernel_map = manager.layer_kernel_map(
                "convolution", self.kernel_generator, input.coordinate_map_key, key, self.is_transpose
            )
        elif not key.is_key_set() and suits_the_cpu_kernels(input.F, kernel):
            key, kernel = input.coordinate_map_key, kernel[None]
            kernel_map = KernelMap.identity(len(input), input.device)
        else:
            return None
        if shortcut is not None and (shortcut.coordinate_manager is not manager or shortcut.coordinate_key != key):
            return None
        result = (manager.size(key), kernel.shape[2]), product_type(input.F), input.device
        folded = fold(norm, *result, None if shortcut is None else shortcut.F, relu)
        return folded and input._with(sparse_convolution(input.F, kernel, kernel_map, self.is_transpose, folded), key)


class _Convolution(MinkowskiConvolutionBase):
    """MinkowskiEngine's signature for the two convolutions whose class decides `is_transpose`."""

    @naming_new_spellings
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode | None = None,
        dimension: int | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        super().__init__(*shape, self.is_transpose, expand_coordinates, convolution_mode, dimension)


class MinkowskiConvolution(_Convolution):
    """Sparse convolution: `out[u] = sum_k in[u + offset_k] @ kernel[k]`.

    The output's voxels are the distinct `floor(c / S) * S`, where `S` is the output's tensor stride.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        bias: Whether to add a learned bias of `[1, out_channels]`.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        expand_coordinates: Whether to output every `c + offset_k` that is a multiple of `S` instead.
        convolution_mode: Accepted for compatibility, and has no effect.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """


class MinkowskiConvolutionTranspose(_Convolution):
    """Transposed sparse convolution, which upsamples: `out[u + offset_k] += in[u] @ kernel[k]`.

    The output's voxels are the manager's first set of the finer stride. If there is no such set, they are all the
    places that the kernel reaches.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        bias: Whether to add a learned bias of `[1, out_channels]`.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        expand_coordinates: Whether to output all the places that the kernel reaches, even if a finer set exists.
        convolution_mode: Accepted for compatibility, and has no effect.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """

    is_transpose = True


class MinkowskiGenerativeConvolutionTranspose(MinkowskiConvolutionBase):
    """A transposed convolution that creates a voxel at every place that it reaches (Gwak et al., ECCV 2020).

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        bias: Whether to add a learned bias of `[1, out_channels]`.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        convolution_mode: Accepted for compatibility, and has no effect.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """

    @naming_new_spellings
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: ConvolutionMode | None = None,
        dimension: int | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        super().__init__(*shape, True, True, convolution_mode, dimension)


class MinkowskiChannelwiseConvolution(WindowedLayer):
    """Depthwise convolution: `out[u] = sum_k in[u + offset_k] * kernel[k]`, for a kernel of `[offsets, channels]`.

    Args:
        in_channels: The number of channels, in the input and in the output.
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        bias: Whether to add a learned bias of `[1, channels]`.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """

    @naming_new_spellings
    def __init__(
        self,
        in_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = -1,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, dimension)
        self.in_channels = in_channels
        self.kernel = nn.Parameter(torch.empty(self.kernel_generator.kernel_volume, in_channels))
        self.bias = nn.Parameter(torch.empty(1, in_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self, is_transpose: bool = False) -> None:
        """Draw the kernel and the bias uniformly, within one over the square root of the kernel's element count."""
        _init_uniform(self.kernel, self.bias, self.kernel.numel())

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, {super().extra_repr()}"

    def forward(self, input: SparseTensor, coords: OutputCoordinates = None) -> SparseTensor:
        """Map `[rows, channels]` to `[output rows, channels]`. `coords` may give the output's voxels."""
        key = self._output_key(input, coords)
        if input.shape[1] != self.kernel.shape[1]:
            raise EngineError(f"{self} takes {self.kernel.shape[1]} channels, but its input has {input.shape[1]}")
        if not input.F.is_floating_point():
            raise EngineError(f"Features are {input.dtype}, but the kernel is {self.kernel.dtype}")
        manager = input.coordinate_manager
        kernel_map = manager.layer_kernel_map("channelwise", self.kernel_generator, input.coordinate_map_key, key)
        offsets, sources, targets = kernel_map.links
        features = gather_scatter(input.F, sources, self.kernel.to(input.dtype), offsets, targets, kernel_map.out_rows)
        return input._with(features if self.bias is None else features + self.bias.to(input.dtype), key)


class MinkowskiDepthwiseConvolution(MinkowskiChannelwiseConvolution):
    """The channelwise convolution, under its name in the fork of MinkowskiEngine that ConvNeXt V2 uses."""


def _init_uniform(kernel: Tensor, bias: Tensor | None, fan: int) -> None:
    bound = fan**-0.5
    nn.init.uniform_(kernel, -bound, bound)
    if bias is not None:
        nn.init.uniform_(bias, -bound, bound)
