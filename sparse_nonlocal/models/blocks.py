"""Convolutional building blocks, made of the layers of whichever engine they are given."""

from types import ModuleType
from typing import Any

from torch import nn

SparseTensor = Any  # of either engine


def convolve_and_normalize(
    convolution: nn.Module,
    norm: Any,
    x: SparseTensor,
    *,
    shortcut: SparseTensor | None = None,
    onto: SparseTensor | None = None,
    relu: bool = True,
) -> SparseTensor:
    """`relu(norm(convolution(x)) + shortcut)`, on the coordinates of `onto` if that is given."""
    key = None if onto is None else onto.coordinate_map_key
    if getattr(norm, "fuses", False):
        return norm.after(convolution, x, key, shortcut, relu)
    out = norm(convolution(x) if key is None else convolution(x, key))
    if shortcut is not None:
        out += shortcut
    if relu:
        out.F.relu_()
    return out


class Unit(nn.Sequential):
    """`relu(norm(convolution(x)) + shortcut)`, where the ReLU and the shortcut are optional."""

    def __init__(self, engine: ModuleType, convolution: nn.Module, channels: int, relu: bool = True) -> None:
        super().__init__(convolution, engine.MinkowskiBatchNorm(channels))
        self.relu = relu

    def forward(
        self, x: SparseTensor, shortcut: SparseTensor | None = None, onto: SparseTensor | None = None
    ) -> SparseTensor:
        """The result has the coordinates of `onto`, if that is given."""
        convolution, norm = self
        return convolve_and_normalize(convolution, norm, x, shortcut=shortcut, onto=onto, relu=self.relu)

    def extra_repr(self) -> str:
        return f"relu={self.relu}"


def conv_unit(
    engine: ModuleType, in_channels: int, out_channels: int, size: int, stride: int = 1, relu: bool = True
) -> Unit:
    """Return a convolution of kernel size `size`, followed by BatchNorm and optionally by a ReLU."""
    convolution = engine.MinkowskiConvolution(in_channels, out_channels, kernel_size=size, stride=stride, dimension=3)
    return Unit(engine, convolution, out_channels, relu)


def set_batch_norms(model: nn.Module, momentum: float, eps: float) -> None:
    """Set the momentum and the epsilon of every BatchNorm. Both engines' MinkowskiBatchNorm wraps one of torch's."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.momentum, module.eps = momentum, eps


class Residual(nn.Module):
    """`relu(branch(x) + shortcut(x))` (He et al., 2016), on the coordinates of `x`.

    Strides have layers of their own, since a strided size-1 shortcut would see only one voxel in eight.
    """

    def __init__(self, engine: ModuleType, in_channels: int, width: int, bottleneck: bool = False) -> None:
        super().__init__()
        self.out_channels = 4 * width if bottleneck else width
        if bottleneck:
            layers = [(in_channels, width, 1), (width, width, 3), (width, self.out_channels, 1)]
        else:
            layers = [(in_channels, width, 3), (width, width, 3)]
        self.branch = nn.ModuleList(conv_unit(engine, *layer) for layer in layers)
        same_width = in_channels == self.out_channels
        self.shortcut = (
            nn.Identity() if same_width else conv_unit(engine, in_channels, self.out_channels, 1, relu=False)
        )

    def forward(self, x: SparseTensor) -> SparseTensor:
        *first, last = self.branch
        out = x
        for unit in first:
            out = unit(out)
        return last(out, self.shortcut(x))
