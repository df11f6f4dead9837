"""Normalization over the whole batch, over all ranks' batches, and over each sample."""

from typing import Any

import torch
from torch import Tensor, distributed, nn

from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.enums import PoolingMode
from sparse_nonlocal.engine.layers.convolution import MinkowskiConvolutionBase
from sparse_nonlocal.engine.layers.fused_norm import has_hooks, normalize, update_running_stats
from sparse_nonlocal.engine.layers.network import Function, MinkowskiModuleBase
from sparse_nonlocal.engine.tensors.base import Self
from sparse_nonlocal.utils.segments import segment_mean, upcast


class MinkowskiBatchNorm(nn.Module):
    """Batch normalization over all rows of a sparse tensor or a field. `bn` is the `nn.BatchNorm1d` inside.

    Args:
        num_features: The number of channels.
        eps: Added to the variance before its square root is taken.
        momentum: The weight of each batch in the running statistics.
        affine: Whether to learn a scale and a shift for each channel.
        track_running_stats: Whether to keep running statistics for evaluation.
    """

    fuses = True

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn: nn.Module = nn.BatchNorm1d(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, input: Self, *, shortcut: Self | None = None, relu: bool = False) -> Self:
        """Normalize `input`. The two keywords are extensions that MinkowskiEngine lacks.

        Args:
            input: A sparse tensor or a field of `[rows, num_features]`.
            shortcut: A tensor on the same coordinates, which is added in the same pass over memory.
            relu: Whether to apply a ReLU last.

        Returns:
            A tensor of the same shape, on the same coordinates.
        """
        addend = None if shortcut is None else input._aligned_features(shortcut)
        return input._with(normalize(self.bn, input.F, addend, relu))

    def after(
        self, convolution: Any, input: Any, key: CoordinateMapKey | None, shortcut: Any = None, relu: bool = False
    ) -> Any:
        """Return `self(convolution(input, key), ...)`. At inference, the norm is folded into the convolution."""
        is_inference = not (self.training or self.bn.training or torch.is_grad_enabled())
        if (
            is_inference
            and _is_unmodified(convolution, MinkowskiConvolutionBase)
            and _is_unmodified(self, MinkowskiBatchNorm)
        ):
            out = convolution.with_folded_norm(input, key, self.bn, shortcut, relu)
            if out is not None:
                return out
        return self(convolution(input) if key is None else convolution(input, key), shortcut=shortcut, relu=relu)


def _is_unmodified(module: nn.Module, kind: type[nn.Module]) -> bool:
    if torch.compiler.is_compiling() or nn.modules.module._has_any_global_hook():
        return False
    return type(module).forward is kind.forward and not has_hooks(module)


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, group: Any) -> Tensor:
        ctx.group, total = group, values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _SumOverRanks.apply(gradient, ctx.group), None


class SyncedBatchNorm(nn.BatchNorm1d):
    """A batch norm for `[rows, channels]` whose training statistics cover all ranks of `process_group`.

    Unlike torch's `SyncBatchNorm`, it also runs on a CPU.
    """

    process_group: Any = None

    def forward(self, input: Tensor) -> Tensor:
        in_a_group = distributed.is_available() and distributed.is_initialized()
        if not (self.training and in_a_group and distributed.get_world_size(self.process_group) > 1):
            return super().forward(input)
        x = upcast(input)
        mean, variance, rows = self._moments(x)
        if self.track_running_stats:
            update_running_stats(self, mean.detach(), (variance * rows / (rows - 1).clamp(min=1)).detach())
        out = (x - mean) * (variance + self.eps).rsqrt()
        return (out * self.weight + self.bias if self.affine else out).to(input.dtype)

    def _moments(self, x: Tensor) -> tuple[Tensor, ...]:
        """Squares are summed about this rank's mean and joined in float64, or a large mean would swamp them."""
        rows = len(x)
        local_mean = x.sum(0) / max(rows, 1)  # a rank may have no rows
        squares, local_mean = (x - local_mean).square().sum(0).double(), local_mean.double()
        sums = torch.stack([rows * local_mean, squares + rows * local_mean.square(), torch.full_like(squares, rows)])
        total, squares, count = _SumOverRanks.apply(sums, self.process_group)
        count = count.detach().clamp(min=1)
        variance = (squares / count - (total / count).square()).clamp(min=0)
        return tuple(part.to(x.dtype) for part in (total / count, variance, count))


class MinkowskiSyncBatchNorm(MinkowskiBatchNorm):
    """Batch normalization whose training statistics cover the rows of all DDP ranks, on any device.

    Args:
        num_features: The number of channels.
        eps: Added to the variance before its square root is taken.
        momentum: The weight of each batch in the running statistics.
        affine: Whether to learn a scale and a shift for each channel.
        track_running_stats: Whether to keep running statistics for evaluation.
        process_group: The ranks that share their statistics, by default all.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
    ) -> None:
        super().__init__(num_features)
        self.bn = SyncedBatchNorm(num_features, eps, momentum, affine, track_running_stats)
        self.bn.process_group = process_group

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: Any = None) -> nn.Module:
        """Return `module` with each `MinkowskiBatchNorm` in it replaced by a synchronized one.

        The new norms take over the same parameters, buffers and training mode. torch's dense norms are not replaced.
        """
        if not isinstance(module, MinkowskiBatchNorm):
            for name, child in module.named_children():
                setattr(module, name, cls.convert_sync_batchnorm(child, process_group))
            return module
        old: Any = module.bn
        synced = cls(old.num_features, old.eps, old.momentum, old.affine, old.track_running_stats, process_group)
        for name, tensor in (*old.named_parameters(), *old.named_buffers()):
            setattr(synced.bn, name, tensor)
        synced.training, synced.bn.training = module.training, old.training
        return synced


def _standardize(features: Tensor, samples: Tensor, count: int, eps: float) -> Tensor:
    features = upcast(features)  # 1e-8 is 0 in float16
    centred = features - segment_mean(features, samples, count).index_select(0, samples)
    return centred * (segment_mean(centred.square(), samples, count) + eps).rsqrt().index_select(0, samples)


class MinkowskiInstanceNorm(MinkowskiModuleBase):
    """Instance normalization: `(x - mean) / sqrt(variance + eps) * weight + bias`.

    The mean and the biased variance are those of each sample and channel. It takes a sparse tensor or a field.

    Args:
        num_features: The number of channels.
    """

    eps = 1e-8

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features
        self.weight = nn.Parameter(torch.ones(1, num_features))
        self.bias = nn.Parameter(torch.zeros(1, num_features))

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0."""
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return str(self.num_features)

    def forward(self, input: Self) -> Self:
        key, samples = input._samples()
        standard = _standardize(input.F, samples, input.coordinate_manager.size(key), self.eps)
        return input._with((standard * self.weight + self.bias).to(input.dtype))


class MinkowskiStableInstanceNorm(MinkowskiInstanceNorm):
    """`MinkowskiInstanceNorm` with an `eps` of 1e-6 instead of 1e-8."""

    eps = 1e-6

    def forward(self, x: Self) -> Self:  # MinkowskiEngine's name for the argument
        return super().forward(x)


class MinkowskiInstanceNormFunction(Function):
    """The functional form of `MinkowskiInstanceNorm`, without its weight and bias."""

    @staticmethod
    def forward(
        ctx: None,
        in_feat: Tensor,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey | None = None,
        coords_manager: Any = None,
        gpooling_mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_KERNEL,
    ) -> Tensor:
        """Standardize `in_feat` (`[rows, channels]`) within each sample."""
        key, samples = coords_manager.samples(in_coords_key)
        return _standardize(in_feat, samples, coords_manager.size(key), MinkowskiInstanceNorm.eps).to(in_feat.dtype)
