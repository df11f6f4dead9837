"""A sparse ResNet: He et al., "Deep Residual Learning for Image Recognition", 2016."""

from collections.abc import Sequence
from types import ModuleType
from typing import Annotated

import torch
from torch import Tensor, nn

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models.blocks import Residual, SparseTensor, conv_unit
from sparse_nonlocal.models.stages import (
    AttentionFactory,
    Bounds,
    Depth,
    DropRate,
    StageAttention,
    Stages,
    Width,
    Widths,
    require_voxels,
)


class Encoder(nn.Module):
    """The encoder that the ResNet and the U-Net share: a stem at full resolution, and stages that each halve it.

    See `ResNet` for the arguments.
    """

    def __init__(
        self,
        engine: ModuleType,
        in_channels: int,
        stem_width: int,
        widths: Sequence[int],
        depths: Sequence[int],
        bottleneck: bool,
        attention: AttentionFactory | None,
        attention_stages: Sequence[int],
    ) -> None:
        super().__init__()
        if not widths or len(widths) != len(depths) or min(stem_width, *widths) < 1 or min(depths) < 0:
            raise UserError(f"widths {list(widths)} and depths {list(depths)} must give each stage a size")
        self.stem = conv_unit(engine, in_channels, stem_width, 3)
        self.channels = [stem_width]  # of the stem, then of each stage
        self.stages = nn.ModuleList()
        for width, depth in zip(widths, depths, strict=True):
            stage = nn.Sequential(conv_unit(engine, self.channels[-1], width, 2, stride=2))
            channels = width
            for _ in range(depth):
                stage.append(block := Residual(engine, channels, width, bottleneck))
                channels = block.out_channels
            self.stages.append(stage)
            self.channels.append(channels)

        self.attention = StageAttention(attention, attention_stages, self.channels[1:])

    def forward(self, x: SparseTensor) -> list[SparseTensor]:
        """Return the output of the stem, then of each stage."""
        require_voxels(x)
        levels = [self.stem(x)]
        for number, stage in enumerate(self.stages, start=1):
            levels.append(self.attention.after(number, stage(levels[-1])))
        return levels


class ResNet(nn.Module):
    """A sparse ResNet for object classification. The defaults are ResNet-14.

    Args:
        engine: The module that provides the layers: `sparse_nonlocal.engine` or `MinkowskiEngine`.
        in_channels: The number of input features of a voxel.
        num_classes: The number of output columns.
        stem_width: The channels of the first convolution, which works at full resolution.
        widths: The channels of each encoder stage. Each stage first halves the resolution.
        depths: The number of residual blocks in each encoder stage.
        bottleneck: Whether to use bottleneck blocks, whose output is four times as wide as `widths` says.
        dropout: The dropout probability before the last layer.
        pooled_stages: The head sees the global mean and maximum of each of this many last stages.
        head_width: The width of a hidden layer in the head, or 0 for none.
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
        widths: Widths = (32, 64, 128, 256),
        depths: Sequence[Depth] = (1, 1, 1, 1),
        bottleneck: bool = False,
        dropout: DropRate = 0.3,
        pooled_stages: Annotated[int, Bounds(ge=1)] = 1,
        head_width: Annotated[int, Bounds(ge=0, le=8192)] = 0,
        attention: AttentionFactory | None = None,
        attention_stages: Stages = (2, 3),
    ) -> None:
        super().__init__()
        self.encoder = Encoder(engine, in_channels, stem_width, widths, depths, bottleneck, attention, attention_stages)
        if not 1 <= pooled_stages <= len(widths):
            raise UserError(f"pooled_stages must be from 1 to {len(widths)}, not {pooled_stages}")
        self.pooled_stages = pooled_stages
        width = 2 * sum(self.encoder.channels[-pooled_stages:])
        self.hidden = nn.Sequential()
        if head_width:
            self.hidden.extend([nn.Linear(width, head_width, bias=False), nn.BatchNorm1d(head_width), nn.ReLU()])
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(head_width or width, num_classes)

    def forward(self, x: SparseTensor) -> Tensor:
        """Compute the logits of each sample.

        Args:
            x: A sparse tensor with features `[rows, in_channels]`.

        Returns:
            Logits `[samples, num_classes]`, in ascending order of batch index.
        """
        pooled = []
        for stage in self.encoder(x)[-self.pooled_stages :]:
            samples = Groups.of_samples(stage)
            pooled += [samples.reduce(stage.F, "mean"), samples.reduce(stage.F, "max")]
        return self.head(self.dropout(self.hidden(torch.cat(pooled, 1))))
