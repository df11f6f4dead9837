"""Residual blocks with squeeze-and-excitation (Hu et al., 2018), at MinkowskiEngine's import path."""

from torch import nn

from sparse_nonlocal.engine.layers.broadcast import MinkowskiBroadcastMultiplication
from sparse_nonlocal.engine.layers.pooling import MinkowskiGlobalPooling
from sparse_nonlocal.engine.layers.rowwise import MinkowskiLinear, MinkowskiReLU, MinkowskiSigmoid
from sparse_nonlocal.engine.modules.resnet_block import BasicBlock, Bottleneck
from sparse_nonlocal.engine.tensors.sparse import SparseTensor

__all__ = ["SEBasicBlock", "SEBottleneck", "SELayer"]


class SELayer(nn.Module):
    """Squeeze-and-excitation, which scales each channel by a gate that is computed from its sample's mean.

    Args:
        channel: The number of channels.
        reduction: How many times narrower the gate's hidden layer is.
        D: Accepted for compatibility, and has no effect.
    """

    def __init__(self, channel: int, reduction: int = 16, D: int = -1) -> None:
        super().__init__()
        narrow = channel // reduction
        squeeze, excite = MinkowskiLinear(channel, narrow), MinkowskiLinear(narrow, channel)
        self.fc = nn.Sequential(squeeze, MinkowskiReLU(), excite, MinkowskiSigmoid())
        self.pooling, self.broadcast_mul = MinkowskiGlobalPooling(), MinkowskiBroadcastMultiplication()

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.broadcast_mul(x, self.fc(self.pooling(x)))


class SEBasicBlock(BasicBlock):
    """A `BasicBlock` whose branch ends in an `SELayer` with this `reduction`. `D` is the number of spatial axes."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        reduction: int = 16,
        D: int = -1,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes, reduction)

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.se(super()._branch(x))


class SEBottleneck(Bottleneck):
    """A `Bottleneck` whose branch ends in an `SELayer` with this `reduction`. `D` is the number of spatial axes."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        D: int = 3,
        reduction: int = 16,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=D)
        self.se = SELayer(planes * self.expansion, reduction)

    def _branch(self, x: SparseTensor) -> SparseTensor:
        return self.se(super()._branch(x))
