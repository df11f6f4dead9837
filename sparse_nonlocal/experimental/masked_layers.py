"""Which modules can take padded rows, and the versions of their batch norms that leave the padding out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.attention import GlobalContext, MultiHead, NonLocal, Serialized, SqueezeExcite
from sparse_nonlocal.batch import with_features
from sparse_nonlocal.engine import MinkowskiBatchNorm
from sparse_nonlocal.engine.layers.fused_norm import update_running_stats
from sparse_nonlocal.models import MinkUNet, ResNet, UNet
from sparse_nonlocal.utils.segments import upcast


def takes_padding(module: nn.Module) -> bool:
    """Return whether a model or an attention block is known to give the same results with padded rows.

    Types must match exactly, since a subclass may compute anything.
    """
    if type(module) is NonLocal:
        return module.key_stride == 1
    return type(module) in (ResNet, UNet, MinkUNet, GlobalContext, MultiHead, Serialized, SqueezeExcite)


@contextmanager
def masked_norms(network: nn.Module) -> Iterator[None]:
    """Within the context, the modules of `network` that normalize over rows leave the padded rows out.

    Only their classes are swapped, so their parameters, buffers and hooks stay, and validation sees the usual modules.
    """
    originals = {module: type(module) for module in network.modules() if type(module) in _MASKED}
    try:
        for module, original in originals.items():
            module.__class__ = _MASKED[original]
        yield
    finally:
        for module, original in originals.items():
            module.__class__ = original


class _MaskedBatchNorm(MinkowskiBatchNorm):
    def forward(self, input: Any, *, shortcut: Any = None, relu: bool = False) -> Any:
        out = _masked_batch_norm(self.bn, input.F, _valid_mask(input))
        if shortcut is not None:
            out += input._aligned_features(shortcut)
        return input._with(out.relu_() if relu else out)


class _MaskedNonLocal(NonLocal):
    def forward(self, x: Any) -> Any:
        valid_mask = _valid_mask(x)
        q, k, v = (_masked_projection(part, x.F, valid_mask) for part in (self.query, self.key, self.value))
        return with_features(x, self.add(x.F, _masked_projection(self.out, self._attend(x, q, k, v), valid_mask)))


_MASKED: dict[type, type[nn.Module]] = {MinkowskiBatchNorm: _MaskedBatchNorm, NonLocal: _MaskedNonLocal}


def _valid_mask(x: Any) -> Tensor:
    return x.coordinate_manager.valid_masks[x.coordinate_map_key.name]


def _masked_projection(projection: nn.Module, features: Tensor, valid_mask: Tensor) -> Tensor:
    if isinstance(projection, nn.Identity):
        return features
    linear, norm, relu = projection.children()
    return relu(_masked_batch_norm(norm, linear(features), valid_mask))


def _masked_batch_norm(norm: Any, features: Tensor, valid_mask: Tensor) -> Tensor:
    """Return `norm(features)` as if only the rows in `valid_mask` (`[rows, 1]`) were there. The others become 0."""
    if not norm.training:
        return norm(features).where(valid_mask, 0)
    x, rows = upcast(features).where(valid_mask, 0), valid_mask.sum()
    mean = x.sum(0) / rows
    centred = (x - mean).where(valid_mask, 0)
    variance = centred.square().sum(0) / rows
    update_running_stats(norm, mean.detach(), variance.detach() * rows / (rows - 1))
    out = centred * ((variance + norm.eps).rsqrt() * norm.weight) + norm.bias
    return torch.where(valid_mask, out, 0).to(features.dtype)
