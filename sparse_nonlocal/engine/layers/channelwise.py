"""Channelwise, or depthwise, convolution."""

import torch
from torch import nn

from sparse_nonlocal.engine.arguments import PerAxis
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.layers.windowed import OutputCoordinates, WindowedLayer
from sparse_nonlocal.engine.ops.links import gather_scatter
from sparse_nonlocal.engine.tensors.sparse import SparseTensor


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
        bound = self.kernel.numel() ** -0.5
        for parameter in (self.kernel, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, {super().extra_repr()}"

    def forward(self, input: SparseTensor, coords: OutputCoordinates = None) -> SparseTensor:
        """Map `[rows, channels]` to `[output rows, channels]`. `coords` may give the output's voxels."""
        key = self._output_key(input, coords)
        if input.shape[1] != self.kernel.shape[1]:
            raise ValueError(f"{self} takes {self.kernel.shape[1]} channels, but its input has {input.shape[1]}")
        if not input.F.is_floating_point():
            raise ValueError(f"Features are {input.dtype}, but the kernel is {self.kernel.dtype}")
        manager = input.coordinate_manager
        kernel_map = manager.layer_kernel_map("channelwise", self.kernel_generator, input.coordinate_map_key, key)
        offsets, sources, targets = kernel_map.links
        features = gather_scatter(input.F, sources, self.kernel.to(input.dtype), offsets, targets, kernel_map.out_rows)
        return input._with(features if self.bias is None else features + self.bias.to(input.dtype), key)
