"""Sparse convolution and its transposes (Choy et al., 4D Spatio-Temporal ConvNets, CVPR 2019)."""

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
from sparse_nonlocal.engine.ops.convolution import product_type, sparse_convolution
from sparse_nonlocal.engine.tensors.sparse import SparseTensor


class MinkowskiConvolutionFunction(Function):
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
        keys = in_coordinate_map_key, out_coordinate_map_key
        kernel_map = coordinate_manager.layer_kernel_map("convolution", kernel_generator, *keys, cls._transposed)
        weight = kernel_weights if kernel_weights.ndim == 3 else kernel_weights[None]
        return sparse_convolution(input_features, weight, kernel_map, cls._transposed)


class MinkowskiConvolutionTransposeFunction(MinkowskiConvolutionFunction):
    _transposed = True


class MinkowskiConvolutionBase(WindowedLayer):
    convolution_mode = ConvolutionMode.DEFAULT  # has no effect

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
        return self.kernel.ndim == 2

    @cached_property
    def conv(self) -> type[Function]:
        return MinkowskiConvolutionTransposeFunction if self.is_transpose else MinkowskiConvolutionFunction

    def reset_parameters(self, is_transpose: bool = False) -> None:
        fan = self.out_channels if is_transpose or self.is_transpose else self.in_channels
        bound = (fan * self.kernel_generator.kernel_volume) ** -0.5
        for parameter in (self.kernel, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, out={self.out_channels}, {super().extra_repr()}"

    def forward(self, input: SparseTensor, coordinates: OutputCoordinates = None) -> SparseTensor:
        key, kernel = self._output_key(input, coordinates), self.kernel
        if input.shape[1] != kernel.shape[-2]:
            raise ValueError(f"{self} takes {kernel.shape[-2]} channels, but its input has {input.shape[1]}")
        if kernel.ndim == 2 and (coordinates is None or key == input.coordinate_map_key):
            features, key = input.F @ kernel, input.coordinate_map_key
        else:
            where = input.coordinate_map_key, key, input.coordinate_manager
            features = self.conv.apply(input.F, kernel, self.kernel_generator, None, *where)
        return input._with(features if self.bias is None else features + self.bias.to(features.dtype), key)

    def with_folded_norm(
        self, input: SparseTensor, key: CoordinateMapKey | None, norm: nn.Module, shortcut: Any, relu: bool
    ) -> SparseTensor | None:
        """`relu(norm(self(input, key)) + shortcut)` in one kernel with no gradient, or else None. Internal."""
        key, kernel, manager = self._output_key(input, key), self.kernel, input.coordinate_manager
        if kernel.ndim == 2 or self.bias is not None or input.shape[1] != kernel.shape[1]:
            return None
        kernel_map = manager.layer_kernel_map(
            "convolution", self.kernel_generator, input.coordinate_map_key, key, self.is_transpose
        )
        if shortcut is not None and (shortcut.coordinate_manager is not manager or shortcut.coordinate_key != key):
            return None
        result = (manager.size(key), kernel.shape[2]), product_type(input.F), input.device
        folded = fold(norm, *result, None if shortcut is None else shortcut.F, relu)
        return folded and input._with(sparse_convolution(input.F, kernel, kernel_map, self.is_transpose, folded), key)


class MinkowskiConvolution(MinkowskiConvolutionBase):
    """`out[u] = sum_k in[u + offset_k] @ kernel[k]`, on the distinct `floor(c / S) * S` for output stride `S`.

    With `expand_coordinates`, on every `c + offset_k` that is a multiple of `S`.
    """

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
        super().__init__(*shape, False, expand_coordinates, convolution_mode, dimension)


class MinkowskiConvolutionTranspose(MinkowskiConvolutionBase):
    """`out[u + offset_k] += in[u] @ kernel[k]`, on the manager's first set of the finer stride.

    Without such a set, or with `expand_coordinates`, on all that it reaches.
    """

    is_transpose = True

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
        super().__init__(*shape, True, expand_coordinates, convolution_mode, dimension)


class MinkowskiGenerativeConvolutionTranspose(MinkowskiConvolutionBase):
    """A transposed convolution onto all that it reaches (Gwak et al., ECCV 2020)."""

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
