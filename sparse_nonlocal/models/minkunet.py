"""MinkUNet: Choy, Gwak and Savarese, "4D Spatio-Temporal ConvNets: Minkowski Convolutional Neural Networks", 2019.

Layers have the names of MinkowskiEngine's example, so that its weights load.
"""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor, nn

from sparse_nonlocal.batch import with_features
from sparse_nonlocal.models.blocks import SparseTensor, Unit, convolve_and_normalize, set_batch_norms
from sparse_nonlocal.models.stages import (
    AttentionFactory,
    Depth,
    KernelSize,
    NormEps,
    NormMomentum,
    StageAttention,
    Stages,
    Width,
    Widths,
    require_at_least,
    require_stages,
    require_voxels,
)


class BasicBlock(nn.Module):
    """A residual block of two convolutions. `downsample` projects the shortcut to the block's width."""

    def __init__(self, engine: ModuleType, in_channels: int, width: int) -> None:
        super().__init__()
        self.conv1 = _convolution(engine, in_channels, width, 3)
        self.norm1 = engine.MinkowskiBatchNorm(width)
        self.conv2 = _convolution(engine, width, width, 3)
        self.norm2 = engine.MinkowskiBatchNorm(width)
        self.downsample: nn.Module = nn.Identity()
        if in_channels != width:
            self.downsample = Unit(engine, _convolution(engine, in_channels, width, 1), width, relu=False)

    def forward(self, x: SparseTensor) -> SparseTensor:
        branch = convolve_and_normalize(self.conv1, self.norm1, x)
        return convolve_and_normalize(self.conv2, self.norm2, branch, shortcut=self.downsample(x))


class MinkUNet(nn.Module):
    """MinkUNet for semantic segmentation. The defaults are MinkUNet34C.

    Args:
        engine: The module that provides the layers: `sparse_nonlocal.engine` or `MinkowskiEngine`.
        in_channels: The number of input features of a voxel.
        num_classes: The number of output columns.
        stem_width: The channels of the first convolution, which works at full resolution.
        stem_kernel: The kernel size of the first convolution.
        widths: The channels of each encoder stage. Each stage first halves the resolution.
        depths: The number of residual blocks in each encoder stage.
        decoder_widths: The channels of each decoder stage. Each stage first doubles the resolution.
        decoder_depths: The number of residual blocks in each decoder stage.
        skip_first_channel: Whether to leave out the first of several input channels. `snl-train` puts a channel of
            ones there, which published weights were trained without.
        norm_momentum: The momentum of each BatchNorm outside the blocks of `attention`.
        norm_eps: The epsilon of the same BatchNorms.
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
        stem_kernel: KernelSize = 5,
        widths: Widths = (32, 64, 128, 256),
        depths: Sequence[Depth] = (2, 3, 4, 6),
        decoder_widths: Sequence[Width] = (256, 128, 96, 96),
        decoder_depths: Sequence[Depth] = (2, 2, 2, 2),
        skip_first_channel: bool = False,
        norm_momentum: NormMomentum = 0.1,
        norm_eps: NormEps = 1e-5,
        attention: AttentionFactory | None = None,
        attention_stages: Stages = (3, 4),
    ) -> None:
        super().__init__()
        self.stage_count = stages = len(widths)
        require_stages(widths=widths, depths=depths, decoder_widths=decoder_widths, decoder_depths=decoder_depths)
        require_at_least(1, stem_width=stem_width, stem_kernel=stem_kernel)
        self.skip_first_channel = skip_first_channel and in_channels > 1
        self.conv0p1s1 = _convolution(engine, in_channels - self.skip_first_channel, stem_width, stem_kernel)
        self.bn0 = engine.MinkowskiBatchNorm(stem_width)

        channels, skip_widths = stem_width, []
        for stage, (width, depth) in enumerate(zip(widths, depths, strict=True), start=1):
            downsample = _convolution(engine, channels, channels, 2, stride=2)
            self._add_stage(
                stage, downsample, engine.MinkowskiBatchNorm(channels), _blocks(engine, channels, width, depth)
            )
            skip_widths.append(channels)
            channels = width
        for stage, (width, depth) in enumerate(zip(decoder_widths, decoder_depths, strict=True), start=stages + 1):
            upsample = engine.MinkowskiConvolutionTranspose(channels, width, kernel_size=2, stride=2, dimension=3)
            blocks = _blocks(engine, width + skip_widths.pop(), width, depth)
            self._add_stage(stage, upsample, engine.MinkowskiBatchNorm(width), blocks)
            channels = width
        self.final = _convolution(engine, channels, num_classes, 1, bias=True)
        set_batch_norms(self, norm_momentum, norm_eps)
        self.attention = StageAttention(attention, attention_stages, widths)

    def forward(self, x: SparseTensor) -> Tensor:
        """Compute the logits of each voxel.

        Args:
            x: A sparse tensor with features `[rows, in_channels]`.

        Returns:
            Logits `[rows, num_classes]`, in the order of the rows of `x`.
        """
        require_voxels(x)
        if self.skip_first_channel:
            x = with_features(x, x.F[:, 1:])
        x, skips = convolve_and_normalize(self.conv0p1s1, self.bn0, x), []
        for stage in range(1, self.stage_count + 1):
            downsample, norm, blocks = map(self.get_submodule, self._names_in(stage))
            skips.append(x)
            x = self.attention.after(stage, blocks(convolve_and_normalize(downsample, norm, x)))
        for stage, skip in enumerate(reversed(skips), start=self.stage_count + 1):
            upsample, norm, blocks = map(self.get_submodule, self._names_in(stage))
            x = convolve_and_normalize(upsample, norm, x, onto=skip)
            x = blocks(with_features(skip, torch.cat([x.F, skip.F], 1)))
        return self.final(x).F

    def _add_stage(self, stage: int, *parts: nn.Module) -> None:
        for name, part in zip(self._names_in(stage), parts, strict=True):
            self.add_module(name, part)

    def _names_in(self, stage: int) -> tuple[str, str, str]:
        """Return the names of a stage's strided convolution, norm and blocks. `p` precedes the input's stride."""
        if stage <= self.stage_count:
            return f"conv{stage}p{2 ** (stage - 1)}s2", f"bn{stage}", f"block{stage}"
        in_stride = 2 ** (2 * self.stage_count + 1 - stage)
        return f"convtr{stage - 1}p{in_stride}s2", f"bntr{stage - 1}", f"block{stage}"


def _blocks(engine: ModuleType, in_channels: int, width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(BasicBlock(engine, width if i else in_channels, width) for i in range(depth)))


def _convolution(
    engine: ModuleType, in_channels: int, out_channels: int, size: int, stride: int = 1, bias: bool = False
) -> nn.Module:
    layer = engine.MinkowskiConvolution(in_channels, out_channels, size, stride, bias=bias, dimension=3)
    engine.utils.kaiming_normal_(layer.kernel, mode="fan_out", nonlinearity="relu")
    return layer
