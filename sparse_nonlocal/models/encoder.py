"""The encoder that the ResNet and the U-Net share."""

from collections.abc import Sequence
from types import ModuleType

from torch import nn

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models.blocks import Residual, SparseTensor, conv_unit
from sparse_nonlocal.models.stages import (
    AttentionFactory,
    StageAttention,
    require_voxels,
)


class Encoder(nn.Module):
    """A stem at full resolution, followed by stages that each halve it. See `ResNet` for the arguments."""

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
