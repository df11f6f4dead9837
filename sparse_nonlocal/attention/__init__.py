"""Attention blocks for the sparse tensors of either engine. Each is `Block(channels, **options)`."""

from sparse_nonlocal.attention.global_context import GlobalContext
from sparse_nonlocal.attention.multihead import MultiHead
from sparse_nonlocal.attention.non_local import NonLocal
from sparse_nonlocal.attention.serialized import Serialized
from sparse_nonlocal.attention.squeeze_excite import SqueezeExcite

__all__ = ["GlobalContext", "MultiHead", "NonLocal", "Serialized", "SqueezeExcite"]
