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


def _nonlinearity(module: type[nn.Module]) -> type[MinkowskiNonlinearityBase]:
    """Return the layer class `Minkowski<name>` for the torch module `nn.<name>`. It is pickled by that name."""
    doc = f"Applies `nn.{module.__name__}` to the features `[rows, channels]`, and takes its arguments."
    return type(f"Minkowski{module.__name__}", (MinkowskiNonlinearityBase,), {"MODULE": module, "__doc__": doc})


MinkowskiAlphaDropout = _nonlinearity(nn.AlphaDropout)
MinkowskiCELU = _nonlinearity(nn.CELU)
MinkowskiDropout = _nonlinearity(nn.Dropout)
MinkowskiELU = _nonlinearity(nn.ELU)
MinkowskiGELU = _nonlinearity(nn.GELU)
MinkowskiHardshrink = _nonlinearity(nn.Hardshrink)
MinkowskiHardsigmoid = _nonlinearity(nn.Hardsigmoid)
MinkowskiHardswish = _nonlinearity(nn.Hardswish)
MinkowskiHardtanh = _nonlinearity(nn.Hardtanh)
MinkowskiLeakyReLU = _nonlinearity(nn.LeakyReLU)
MinkowskiLogSigmoid = _nonlinearity(nn.LogSigmoid)
MinkowskiLogSoftmax = _nonlinearity(nn.LogSoftmax)
MinkowskiPReLU = _nonlinearity(nn.PReLU)
MinkowskiRReLU = _nonlinearity(nn.RReLU)
MinkowskiReLU = _nonlinearity(nn.ReLU)
MinkowskiReLU6 = _nonlinearity(nn.ReLU6)
MinkowskiSELU = _nonlinearity(nn.SELU)
MinkowskiSiLU = _nonlinearity(nn.SiLU)
MinkowskiSigmoid = _nonlinearity(nn.Sigmoid)
MinkowskiSoftmax = _nonlinearity(nn.Softmax)
MinkowskiSoftmin = _nonlinearity(nn.Softmin)
MinkowskiSoftplus = _nonlinearity(nn.Softplus)
MinkowskiSoftshrink = _nonlinearity(nn.Softshrink)
MinkowskiSoftsign = _nonlinearity(nn.Softsign)
MinkowskiTanh = _nonlinearity(nn.Tanh)
MinkowskiTanhshrink = _nonlinearity(nn.Tanhshrink)
MinkowskiThreshold = _nonlinearity(nn.Threshold)
