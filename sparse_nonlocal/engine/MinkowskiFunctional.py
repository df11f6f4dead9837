"""`torch.nn.functional` on the features of a sparse tensor or a field. Losses give plain tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F

from sparse_nonlocal.engine.tensors.base import Self, Tensor


def _wrap_tensor(input: Self, F: torch.Tensor) -> Self:
    """Put the features `F` on the coordinates of `input`. Projects written for MinkowskiEngine call it by this name."""
    return input._with(F)


def _rowwise(name: str) -> Callable[..., Any]:
    def apply(input: Self, *args: Any, **kwargs: Any) -> Self:
        return _wrap_tensor(input, getattr(F, name)(input.F, *args, **kwargs))

    apply.__name__ = apply.__qualname__ = name  # by which it is pickled
    apply.__doc__ = f"Apply `torch.nn.functional.{name}` to the features, and keep the coordinates."
    return apply


def _loss(name: str) -> Callable[..., torch.Tensor]:
    def apply(input: Tensor, target: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        return getattr(F, name)(input.F, target, *args, **kwargs)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"Return `torch.nn.functional.{name}` of the features and `target`, as a plain tensor."
    return apply


alpha_dropout = _rowwise("alpha_dropout")
batch_norm = _rowwise("batch_norm")
celu = _rowwise("celu")
dropout = _rowwise("dropout")
elu = _rowwise("elu")
gelu = _rowwise("gelu")
glu = _rowwise("glu")
gumbel_softmax = _rowwise("gumbel_softmax")
hardshrink = _rowwise("hardshrink")
hardsigmoid = _rowwise("hardsigmoid")
hardswish = _rowwise("hardswish")
hardtanh = _rowwise("hardtanh")
leaky_relu = _rowwise("leaky_relu")
linear = _rowwise("linear")
log_softmax = _rowwise("log_softmax")
logsigmoid = _rowwise("logsigmoid")
normalize = _rowwise("normalize")
prelu = _rowwise("prelu")
relu = _rowwise("relu")
relu6 = _rowwise("relu6")
rrelu = _rowwise("rrelu")
selu = _rowwise("selu")
sigmoid = _rowwise("sigmoid")
silu = _rowwise("silu")
softmax = _rowwise("softmax")
softmin = _rowwise("softmin")
softplus = _rowwise("softplus")
softshrink = _rowwise("softshrink")
softsign = _rowwise("softsign")
tanh = _rowwise("tanh")
tanhshrink = _rowwise("tanhshrink")
threshold = _rowwise("threshold")

binary_cross_entropy = _loss("binary_cross_entropy")
binary_cross_entropy_with_logits = _loss("binary_cross_entropy_with_logits")
cross_entropy = _loss("cross_entropy")
hinge_embedding_loss = _loss("hinge_embedding_loss")
kl_div = _loss("kl_div")
l1_loss = _loss("l1_loss")
mse_loss = _loss("mse_loss")
multi_margin_loss = _loss("multi_margin_loss")
multilabel_margin_loss = _loss("multilabel_margin_loss")
multilabel_soft_margin_loss = _loss("multilabel_soft_margin_loss")
nll_loss = _loss("nll_loss")
poisson_nll_loss = _loss("poisson_nll_loss")
smooth_l1_loss = _loss("smooth_l1_loss")
soft_margin_loss = _loss("soft_margin_loss")
