"""A norm whose statistics are known, in the form that kernels apply it."""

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
        return cls._make(value.contiguous() if isinstance(value, Tensor) else value for value in values)
