"""Residual blocks (He et al., 2016) that load the weights of MinkowskiEngine's."""

from torch import nn

from sparse_nonlocal.engine.layers.convolution import MinkowskiConvolution
from sparse_nonlocal.engine.layers.normalization import MinkowskiBatchNorm
from sparse_nonlocal.engine.layers.rowwise import MinkowskiReLU
from sparse_nonlocal.engine.tensors.sparse import SparseTensor

__all__ = ["BasicBlock", "Bottleneck"]


class _Residual(nn.Module):
    """`relu(branch(x) + downsample(x))`. The branch is `conv1`, `norm1`, `conv2`, ... with ReLUs between."""

    expansion: int
    _kernel_sizes: tuple[int, ...]

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        depth = len(self._kernel_sizes)
        widths = [inplanes, *[planes] * (depth - 1), planes * self.expansion]
        strided = self._kernel_sizes.index(3)
        for i, size in enumerate(self._kernel_sizes):
            convolution = MinkowskiConvolution(
                widths[i], widths[i + 1], size, stride if i == strided else 1, dilation, dimension=dimension
            )
            self.add_module(f"conv{i + 1}", convolution)
            self.add_module(f"norm{i + 1}", MinkowskiBatchNorm(widths[i + 1], momentum=bn_momentum))
        self.relu = MinkowskiReLU(inplace=True)
        self.downsample = downsample

    def forward(self, x: SparseTensor) -> SparseTensor:
        branch = self._branch(x)
        branch += x if self.downsample is None else self.downsample(x)
        return self.relu(branch)

    def _branch(self, x: SparseTensor) -> SparseTensor:
        for i in range(1, len(self._kernel_sizes) + 1):
            x = getattr(self, f"norm{i}")(getattr(self, f"conv{i}")(self.relu(x) if i > 1 else x))
        return x


class BasicBlock(_Residual):
    """A residual block of two size-3 convolutions. Its `expansion` is 1.

    Args:
        inplanes: The number of input channels.
        planes: The block's width. The output has `planes * expansion` channels.
        stride: The stride of the first size-3 convolution.
        dilation: The dilation of the convolutions.
        downsample: The layer that gives the shortcut the output's shape, if the input has another.
        bn_momentum: The momentum of the batch norms.
        dimension: The number of spatial axes, which is required.
    """

    expansion = 1
    _kernel_sizes = (3, 3)


class Bottleneck(_Residual):
    """A residual block of convolutions of sizes 1, 3 and 1. It has `BasicBlock`'s arguments and an `expansion` of 4."""

    expansion = 4
    _kernel_sizes = (1, 3, 1)
