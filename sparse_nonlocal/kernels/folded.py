"""A batch norm's tensors, in the form that kernels take them."""

from typing import Any, NamedTuple

from torch import Tensor


class FoldedNorm(NamedTuple):
    """`(x - mean) / sqrt(variance + eps) * weight + bias + shortcut`, followed by a ReLU if `relu` is set.

    The shortcut is `[rows, channels]`, and the other tensors are `[channels]`. Kernels need all of them contiguous.
    """

    mean: Tensor
    variance: Tensor
    weight: Tensor
    bias: Tensor
    shortcut: Tensor | None
    eps: float
    relu: bool

    @classmethod
    def of(cls, *values: Any) -> "FoldedNorm":
        *tensors, eps, relu = values
        return cls._make([*(None if tensor is None else tensor.contiguous() for tensor in tensors), eps, relu])


class RunningStats(NamedTuple):
    """A batch norm's buffers, which a kernel moves towards a batch's mean and unbiased variance.

    As in torch, a `momentum` of None gives the plain average over all `batches`.
    """

    mean: Tensor
    variance: Tensor
    batches: Tensor
    momentum: float | None

    def update(self, mean: Tensor, variance: Tensor) -> None:
        """Do the kernel's work in plain PyTorch, given the batch's statistics, each `[channels]`."""
        batches, dtype = self.batches.add_(1), self.mean.dtype
        momentum: Any = 1 / batches.to(dtype) if self.momentum is None else self.momentum
        self.mean.lerp_(mean.to(dtype), momentum)
        self.variance.lerp_(variance.to(self.variance.dtype), momentum)
