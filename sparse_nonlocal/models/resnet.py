"""A sparse ResNet that gives each sample a class."""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor, nn

from sparse_nonlocal.batch import pool
from sparse_nonlocal.models.blocks import SparseTensor
from sparse_nonlocal.models.encoder import AttentionFactory, Encoder


class ResNet(nn.Module):
    """Maps a sparse tensor to logits `[samples, classes]` in ascending batch order. The defaults are ResNet-14.

    `attention(channels)` makes the block that follows each of `attention_stages`.
    """

    def __init__(
        self,
        engine: ModuleType,
        in_channels: int,
        num_classes: int,
        *,
        stem_width: int = 32,
        widths: Sequence[int] = (32, 64, 128, 256),
        depths: Sequence[int] = (1, 1, 1, 1),
        bottleneck: bool = False,
        dropout: float = 0.3,
        attention: AttentionFactory | None = None,
        attention_stages: Sequence[int] = (2, 3),
    ) -> None:
        super().__init__()
        self.encoder = Encoder(engine, in_channels, stem_width, widths, depths, bottleneck, attention, attention_stages)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(2 * self.encoder.channels[-1], num_classes)

    def forward(self, x: SparseTensor) -> Tensor:
        x = self.encoder(x)[-1]
        return self.head(self.dropout(torch.cat([pool(x, "mean"), pool(x, "max")], 1)))
