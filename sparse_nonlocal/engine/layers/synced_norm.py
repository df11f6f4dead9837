"""Batch normalization across DDP ranks. Unlike torch's `SyncBatchNorm`, it also runs on a CPU."""

from typing import Any

import torch
from torch import Tensor, distributed, nn

from sparse_nonlocal.engine.layers.fused_norm import update_running_stats
from sparse_nonlocal.utils.segments import upcast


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
    """A batch norm for `[rows, channels]` whose training statistics cover all ranks of `process_group`."""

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
