"""Layers that transform each row of a sparse tensor or a field on its own. Most wrap a torch module."""

from typing import Any, ClassVar

import torch
from torch import nn

from sparse_nonlocal.engine.layers.network import MinkowskiModuleBase
from sparse_nonlocal.engine.tensors.base import Self, Tensor


class MinkowskiLinear(nn.Module):
    """A linear layer on each row, from `[rows, in_features]` to `[rows, out_features]`.

    Args:
        in_features: The number of input channels.
        out_features: The number of output channels.
        bias: Whether to add a learned bias.
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: Self) -> Self:
        return input._with(self.linear(input.F))


class MinkowskiSinusoidal(MinkowskiModuleBase):
    """A learned sinusoidal embedding, `sin(x @ kernel + bias) * coef`. Its parameters start uniform in 0 to 1.

    Args:
        in_channel: The number of input channels.
        out_channel: The number of output channels.
    """

    def __init__(self, in_channel: int, out_channel: int) -> None:
        super().__init__()
        self.in_channel, self.out_channel = in_channel, out_channel
        self.kernel, self.bias, self.coef = (nn.Parameter(torch.rand(n, out_channel)) for n in (in_channel, 1, 1))

    def forward(self, input: Self) -> Self:
        return input._with(torch.sin(input.F @ self.kernel + self.bias) * self.coef)


class MinkowskiNonlinearityBase(MinkowskiModuleBase):
    """Applies the torch module `MODULE` to the features `[rows, channels]`, and takes that module's arguments."""

    MODULE: ClassVar[Any] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)

    def forward(self, input: Self) -> Self:
        return input._with(self.module(input.F))


class MinkowskiAdaptiveLogSoftmaxWithLoss(MinkowskiNonlinearityBase):
    """Applies `nn.AdaptiveLogSoftmaxWithLoss` to the features, and takes its arguments."""

    MODULE = nn.AdaptiveLogSoftmaxWithLoss

    def forward(self, input: Tensor, target: torch.Tensor | None = None) -> Any:
        """Return log-probabilities `[rows, classes]` on the input's coordinates or, given `target`, torch's result."""
        return input._with(self.module.log_prob(input.F)) if target is None else self.module(input.F, target)


class MinkowskiReLU(MinkowskiNonlinearityBase):
    """Applies `nn.ReLU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.ReLU


class MinkowskiReLU6(MinkowskiNonlinearityBase):
    """Applies `nn.ReLU6` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.ReLU6


class MinkowskiLeakyReLU(MinkowskiNonlinearityBase):
    """Applies `nn.LeakyReLU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.LeakyReLU


class MinkowskiPReLU(MinkowskiNonlinearityBase):
    """Applies `nn.PReLU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.PReLU


class MinkowskiRReLU(MinkowskiNonlinearityBase):
    """Applies `nn.RReLU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.RReLU


class MinkowskiELU(MinkowskiNonlinearityBase):
    """Applies `nn.ELU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.ELU


class MinkowskiSELU(MinkowskiNonlinearityBase):
    """Applies `nn.SELU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.SELU


class MinkowskiCELU(MinkowskiNonlinearityBase):
    """Applies `nn.CELU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.CELU


class MinkowskiGELU(MinkowskiNonlinearityBase):
    """Applies `nn.GELU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.GELU


class MinkowskiSiLU(MinkowskiNonlinearityBase):
    """Applies `nn.SiLU` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.SiLU


class MinkowskiHardswish(MinkowskiNonlinearityBase):
    """Applies `nn.Hardswish` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Hardswish


class MinkowskiHardsigmoid(MinkowskiNonlinearityBase):
    """Applies `nn.Hardsigmoid` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Hardsigmoid


class MinkowskiHardtanh(MinkowskiNonlinearityBase):
    """Applies `nn.Hardtanh` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Hardtanh


class MinkowskiHardshrink(MinkowskiNonlinearityBase):
    """Applies `nn.Hardshrink` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Hardshrink


class MinkowskiSoftshrink(MinkowskiNonlinearityBase):
    """Applies `nn.Softshrink` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Softshrink


class MinkowskiTanhshrink(MinkowskiNonlinearityBase):
    """Applies `nn.Tanhshrink` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Tanhshrink


class MinkowskiThreshold(MinkowskiNonlinearityBase):
    """Applies `nn.Threshold` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Threshold


class MinkowskiSigmoid(MinkowskiNonlinearityBase):
    """Applies `nn.Sigmoid` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Sigmoid


class MinkowskiLogSigmoid(MinkowskiNonlinearityBase):
    """Applies `nn.LogSigmoid` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.LogSigmoid


class MinkowskiTanh(MinkowskiNonlinearityBase):
    """Applies `nn.Tanh` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Tanh


class MinkowskiSoftsign(MinkowskiNonlinearityBase):
    """Applies `nn.Softsign` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Softsign


class MinkowskiSoftplus(MinkowskiNonlinearityBase):
    """Applies `nn.Softplus` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Softplus


class MinkowskiSoftmin(MinkowskiNonlinearityBase):
    """Applies `nn.Softmin` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Softmin


class MinkowskiSoftmax(MinkowskiNonlinearityBase):
    """Applies `nn.Softmax` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Softmax


class MinkowskiLogSoftmax(MinkowskiNonlinearityBase):
    """Applies `nn.LogSoftmax` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.LogSoftmax


class MinkowskiDropout(MinkowskiNonlinearityBase):
    """Applies `nn.Dropout` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.Dropout


class MinkowskiAlphaDropout(MinkowskiNonlinearityBase):
    """Applies `nn.AlphaDropout` to the features `[rows, channels]`, and takes its arguments."""

    MODULE = nn.AlphaDropout
