"""Convolutional pieces, built from whichever engine's layers they are given."""

from types import ModuleType
from typing import Any

from torch import nn

SparseTensor = Any  # of either engine


def conv_norm(engine: ModuleType, in_channels: int, out_channels: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        engine.MinkowskiConvolution(in_channels, out_channels, kernel_size=size, stride=stride, dimension=3),
        engine.MinkowskiBatchNorm(out_channels),
    )


def conv_norm_relu(
    engine: ModuleType, in_channels: int, out_channels: int, size: int, stride: int = 1
) -> nn.Sequential:
    return conv_norm(engine, in_channels, out_channels, size, stride).append(engine.MinkowskiReLU(inplace=True))


class Residual(nn.Module):
    """`relu(branch(x) + shortcut(x))` (He et al., 2016), on the coordinates of `x`.

    Strides have layers of their own, since a strided size-1 shortcut would see only one voxel in eight.
    """

    def __init__(self, engine: ModuleType, in_channels: int, width: int, bottleneck: bool = False) -> None:
        super().__init__()
        self.out_channels = 4 * width if bottleneck else width
        if bottleneck:
            self.branch = nn.Sequential(
                conv_norm_relu(engine, in_channels, width, 1),
                conv_norm_relu(engine, width, width, 3),
                conv_norm(engine, width, self.out_channels, 1),
            )
        else:
            self.branch = nn.Sequential(
                conv_norm_relu(engine, in_channels, width, 3), conv_norm(engine, width, width, 3)
            )
        same_width = in_channels == self.out_channels
        self.shortcut = nn.Identity() if same_width else conv_norm(engine, in_channels, self.out_channels, 1)
        self.relu = engine.MinkowskiReLU(inplace=True)

    def forward(self, x: SparseTensor) -> SparseTensor:
        out = self.branch(x)
        out += self.shortcut(x)
        return self.relu(out)
