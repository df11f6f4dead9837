"""A sparse U-Net, after Ronneberger et al., 2015."""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor, nn

from sparse_nonlocal.batch import with_features
from sparse_nonlocal.models.blocks import Residual, SparseTensor, Unit, conv_unit
from sparse_nonlocal.models.resnet import Encoder
from sparse_nonlocal.models.stages import AttentionFactory, Depth, Stages, Width, Widths


class UpStage(nn.Module):
    """A decoder stage: upsamples to the coordinates of `skip`, and fuses the two sets of features."""

    def __init__(self, engine: ModuleType, in_channels: int, width: int) -> None:
        super().__init__()
        transposed = engine.MinkowskiConvolutionTranspose(in_channels, width, kernel_size=2, stride=2, dimension=3)
        self.upsample = Unit(engine, transposed, width)
        self.mix = nn.Sequential(conv_unit(engine, 2 * width, width, 1), Residual(engine, width, width))

    def forward(self, x: SparseTensor, skip: SparseTensor) -> SparseTensor:
        return self.mix(with_features(skip, torch.cat([self.upsample(x, onto=skip).F, skip.F], 1)))


class UNet(nn.Module):
    """A small sparse U-Net for semantic segmentation. The decoder mirrors the widths of the encoder.

    Args:
        engine: The module that provides the layers: `sparse_nonlocal.engine` or `MinkowskiEngine`.
        in_channels: The number of input features of a voxel.
        num_classes: The number of output columns.
        stem_width: The channels of the first convolution, which works at full resolution.
        widths: The channels of each encoder stage. Each stage first halves the resolution.
        depths: The number of residual blocks in each encoder stage.
        attention: Called as `attention(channels)` to build each attention block, or None for no such blocks.
        attention_stages: The encoder stages that such a block follows, counted from 1.
    """

    def __init__(
        self,
        engine: ModuleType,
        in_channels: int,
        num_classes: int,
        *,
        stem_width: Width = 32,
        widths: Widths = (32, 64, 96, 128),
        depths: Sequence[Depth] = (1, 1, 1, 1),
        attention: AttentionFactory | None = None,
        attention_stages: Stages = (3, 4),
    ) -> None:
        super().__init__()
        self.encoder = Encoder(engine, in_channels, stem_width, widths, depths, False, attention, attention_stages)
        channels = self.encoder.channels
        self.decoder = nn.ModuleList(
            UpStage(engine, channels[i + 1], channels[i]) for i in reversed(range(len(widths)))
        )
        self.head = nn.Linear(stem_width, num_classes)

    def forward(self, x: SparseTensor) -> Tensor:
        """Compute the logits of each voxel.

        Args:
            x: A sparse tensor with features `[rows, in_channels]`.

        Returns:
            Logits `[rows, num_classes]`, in the order of the rows of `x`.
        """
        skips = self.encoder(x)
        x = skips.pop()
        for stage in self.decoder:
            x = stage(x, skips.pop())
        return self.head(x.F)
