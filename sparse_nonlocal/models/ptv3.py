"""Point Transformer V3: Wu et al., "Point Transformer V3: Simpler, Faster, Stronger", 2024."""

from collections.abc import Sequence
from types import ModuleType
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sparse_nonlocal.attention.grid import local_positions
from sparse_nonlocal.attention.serialized import patches_of
from sparse_nonlocal.batch import with_features
from sparse_nonlocal.batch.buckets import softmax_attention
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.pairing import one_of
from sparse_nonlocal.batch.sparse import cached_geometry
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models.blocks import SparseTensor, conv_unit, set_batch_norms
from sparse_nonlocal.models.stages import (
    AttentionFactory,
    Bounds,
    Depth,
    DropRate,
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


class Order(NamedTuple):
    """A serialization order: a space-filling curve, and the order in which it takes the axes."""

    curve: str
    axes: tuple[int, int, int]

    def arranged(self, positions: Tensor) -> Tensor:
        """Return `positions`, of shape `[rows, 3]`, with their columns in the order of `axes`."""
        return torch.stack([positions[:, axis] for axis in self.axes], 1)


ORDERS = tuple(Order(curve, axes) for curve in ("z", "hilbert") for axes in ((0, 1, 2), (1, 0, 2)))


class CurveScales(nn.Module):
    """Gives each sample the factor on its coordinates under which our Hilbert curve runs as Pointcept's does.

    Each level of the curve turns it by one axis. Pointcept's has just enough levels for the sample's extent in voxels,
    and ours a multiple of three.
    """

    def forward(self, x: SparseTensor) -> tuple[int, ...]:
        return cached_geometry(x, _curve_scales)


def _curve_scales(x: SparseTensor) -> tuple[int, ...]:
    extents = Groups.of_samples(x).reduce(local_positions(x), "max").amax(1) + 1
    return tuple(2 ** (-extent.bit_length() % 3) for extent in extents.tolist())


class PatchAttention(nn.Module):
    """Multi-head self-attention within patches of consecutive voxels along a space-filling curve."""

    def __init__(self, channels: int, channels_per_head: int, patch_size: int) -> None:
        super().__init__()
        self.channels_per_head, self.patch_size = channels_per_head, patch_size
        self.scale = channels_per_head**-0.5
        self.norm = nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.out = nn.Linear(channels, channels)

    def forward(self, x: SparseTensor, order: Order | Tensor, scales: tuple[int, ...] = ()) -> Tensor:
        """Return `[rows, channels]`. In training, `order` is a random index into `ORDERS` that stays on the device."""
        orders = ORDERS if isinstance(order, Tensor) else (order,)
        patches = [patches_of(x, each.curve, self.patch_size, each.axes, scales) for each in orders]
        pairing = one_of(patches, order) if isinstance(order, Tensor) else patches[0]
        attended = softmax_attention(*self.heads(x.F), pairing, self.scale)
        return self.out(attended.flatten(1))

    def heads(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the queries, keys and values, each `[rows, heads, channels_per_head]`."""
        q, k, v = self.qkv(self.norm(features)).unflatten(1, (3, -1, self.channels_per_head)).unbind(1)
        return q, k, v


class TransformerBlock(nn.Module):
    """A block of three residual steps. Stochastic depth drops each of the last two, for each voxel separately.

    X += LayerNorm(Linear(Convolution(X)))      the position encoding
    X += Attention(LayerNorm(X))
    X += MLP(LayerNorm(X))
    """

    def __init__(
        self, engine: ModuleType, channels: int, attention: PatchAttention, mlp_ratio: int, drop_path: float
    ) -> None:
        super().__init__()
        self.convolution = engine.MinkowskiConvolution(channels, channels, kernel_size=3, bias=True, dimension=3)
        self.position = nn.Sequential(nn.Linear(channels, channels), nn.LayerNorm(channels))
        self.attention = attention
        hidden = mlp_ratio * channels
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels)
        )
        self.drop_path = drop_path

    def forward(
        self, x: SparseTensor, order: Order | Tensor, scales: tuple[int, ...] = (), encoded: SparseTensor | None = None
    ) -> SparseTensor:
        """The position encoding is that of `encoded`, if that is given."""
        x = with_features(x, x.F + self.position(self.convolution(x if encoded is None else encoded).F))
        features = x.F + self._dropped(self.attention(x, order, scales))
        return with_features(x, features + self._dropped(self.mlp(features)))

    def _dropped(self, update: Tensor) -> Tensor:
        if not self.training or not self.drop_path:
            return update
        return update * F.dropout(torch.ones_like(update[:, :1]), self.drop_path)


class Projection(nn.Module):
    """`GELU(BatchNorm(Convolution(X)))`."""

    def __init__(self, engine: ModuleType, in_channels: int, width: int, size: int = 1) -> None:
        super().__init__()
        self.unit = conv_unit(engine, in_channels, width, size, relu=False)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return _gelu(self.unit(x))


class GridPooling(nn.Module):
    """Downsamples: each cell of a grid twice as coarse takes the maximum of its projected voxels."""

    def __init__(self, engine: ModuleType, in_channels: int, width: int) -> None:
        super().__init__()
        self.linear = engine.MinkowskiLinear(in_channels, width, bias=False)
        self.pool = engine.MinkowskiMaxPooling(kernel_size=2, stride=2, dimension=3)
        self.norm = engine.MinkowskiBatchNorm(width)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return _gelu(self.norm(self.pool(self.linear(x))))


class GridUnpooling(nn.Module):
    """Upsamples: each voxel of `skip` adds the projection of its coarse cell to its own projection."""

    def __init__(self, engine: ModuleType, in_channels: int, skip_channels: int, width: int) -> None:
        super().__init__()
        self.coarse = Projection(engine, in_channels, width)
        self.fine = Projection(engine, skip_channels, width)
        self.unpool = engine.MinkowskiPoolingTranspose(kernel_size=2, stride=2, dimension=3)

    def forward(self, x: SparseTensor, skip: SparseTensor) -> SparseTensor:
        return self.added_to(self.fine(skip), x)

    def added_to(self, fine: SparseTensor, x: SparseTensor) -> SparseTensor:
        """Add the projection of each coarse cell of `x` to its voxels in `fine`."""
        return with_features(fine, fine.F + self.unpool(self.coarse(x), fine.coordinate_map_key).F)


class Stage(nn.Module):
    """A layer, `entry`, that changes the resolution, followed by transformer blocks.

    The blocks cycle through the serialization orders, starting at `first_turn`. Training shuffles the orders.
    """

    def __init__(self, entry: nn.Module, blocks: Sequence[TransformerBlock], first_turn: int) -> None:
        super().__init__()
        self.entry, self.blocks, self.first_turn = entry, nn.ModuleList(blocks), first_turn

    def forward(self, *inputs: SparseTensor, scales: tuple[int, ...] = ()) -> SparseTensor:
        x, encoded = self._entered(*inputs)
        orders = torch.rand(len(ORDERS), device=x.F.device).argsort().split(1) if self.training else ORDERS
        for turn, block in enumerate(self.blocks, start=self.first_turn):
            x, encoded = block(x, orders[turn % len(orders)], scales, encoded), None
        return x

    def _entered(self, *inputs: SparseTensor) -> tuple[SparseTensor, SparseTensor | None]:
        return self.entry(*inputs), None


class PointceptDecoderStage(Stage):
    """A decoder stage whose first position encoding sees the skip connection alone, as in the authors' code."""

    entry: GridUnpooling

    def _entered(self, *inputs: SparseTensor) -> tuple[SparseTensor, SparseTensor]:
        x, skip = inputs
        fine = self.entry.fine(skip)
        return self.entry.added_to(fine, x), fine


class PTv3(nn.Module):
    """Point Transformer V3 for semantic segmentation. The default sizes are the paper's.

    Args:
        engine: The module that provides the layers: `sparse_nonlocal.engine` or `MinkowskiEngine`.
        in_channels: The number of input features of a voxel.
        num_classes: The number of output columns.
        stem_width: The channels of the first convolution, which works at full resolution.
        stem_kernel: The kernel size of the first convolution.
        stem_depth: The number of transformer blocks at full resolution.
        widths: The channels of each encoder stage. Each stage first halves the resolution.
        depths: The number of transformer blocks in each encoder stage.
        decoder_widths: The channels of each decoder stage. Each stage first doubles the resolution.
        decoder_depths: The number of transformer blocks in each decoder stage.
        channels_per_head: The channels of one attention head. It must divide every width.
        patch_size: The number of consecutive voxels on a space-filling curve that attend to each other.
        mlp_ratio: The hidden width of each MLP, as a multiple of its block's width.
        drop_path: The highest stochastic depth rate. The rate rises along the encoder, and falls along the decoder.
        norm_momentum: The momentum of each BatchNorm outside the blocks of `attention`.
        norm_eps: The epsilon of the same BatchNorms. The paper's values are 0.01 and 0.001.
        as_pointcept: Whether to follow the authors' code in three details, which weights from that code need: each
            stage starts at the first order, the Hilbert curve is fitted to the sample's extent, and the first position
            encoding of a decoder stage sees only the skip connection.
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
        stem_depth: Depth = 2,
        widths: Widths = (64, 128, 256, 512),
        depths: Sequence[Depth] = (2, 2, 6, 2),
        decoder_widths: Sequence[Width] = (256, 128, 64, 64),
        decoder_depths: Sequence[Depth] = (2, 2, 2, 2),
        channels_per_head: Width = 16,
        patch_size: Annotated[int, Bounds(ge=1, le=100_000)] = 1024,
        mlp_ratio: Annotated[int, Bounds(ge=1, le=16)] = 4,
        drop_path: DropRate = 0.3,
        norm_momentum: NormMomentum = 0.1,
        norm_eps: NormEps = 1e-5,
        as_pointcept: bool = False,
        attention: AttentionFactory | None = None,
        attention_stages: Stages = (3, 4),
    ) -> None:
        super().__init__()
        require_stages(widths=widths, depths=depths, decoder_widths=decoder_widths, decoder_depths=decoder_depths)
        require_at_least(1, stem_width=stem_width, stem_kernel=stem_kernel, channels_per_head=channels_per_head)
        require_at_least(1, patch_size=patch_size, mlp_ratio=mlp_ratio)
        require_at_least(0, stem_depth=stem_depth)
        if not 0 <= drop_path < 1:
            raise UserError(f"drop_path must be at least 0 and below 1, not {drop_path}")
        rising = torch.linspace(0, drop_path, stem_depth + sum(depths)).tolist()
        falling = torch.linspace(drop_path, 0, sum(decoder_depths)).tolist()
        drop_paths, blocks_before = [*rising, *falling], 0

        def stage(entry: nn.Module, width: int, depth: int, kind: type[Stage] = Stage) -> Stage:
            nonlocal blocks_before
            if depth and width % channels_per_head:
                raise UserError(f"channels_per_head={channels_per_head} must divide each width, but one is {width}")
            first, blocks_before = blocks_before, blocks_before + depth
            blocks = [
                TransformerBlock(engine, width, PatchAttention(width, channels_per_head, patch_size), mlp_ratio, rate)
                for rate in drop_paths[first:blocks_before]
            ]
            return kind(entry, blocks, 0 if as_pointcept else first)

        self.stem = stage(Projection(engine, in_channels, stem_width, stem_kernel), stem_width, stem_depth)
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        channels, skip_widths = stem_width, []
        for width, depth in zip(widths, depths, strict=True):
            self.encoder.append(stage(GridPooling(engine, channels, width), width, depth))
            skip_widths.append(channels)
            channels = width
        for width, depth in zip(decoder_widths, decoder_depths, strict=True):
            unpooling = GridUnpooling(engine, channels, skip_widths.pop(), width)
            self.decoder.append(stage(unpooling, width, depth, PointceptDecoderStage if as_pointcept else Stage))
            channels = width
        self.head = nn.Linear(channels, num_classes)
        self.curve_scales = CurveScales() if as_pointcept else None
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
        scales = self.curve_scales(x) if self.curve_scales else ()
        x, skips = self.stem(x, scales=scales), []
        for number, stage in enumerate(self.encoder, start=1):
            skips.append(x)
            x = self.attention.after(number, stage(x, scales=scales))
        for stage in self.decoder:
            x = stage(x, skips.pop(), scales=scales)
        return self.head(x.F)


def _gelu(x: SparseTensor) -> SparseTensor:
    return with_features(x, F.gelu(x.F))
