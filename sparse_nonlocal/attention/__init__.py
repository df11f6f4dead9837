"""Attention blocks for the sparse tensors of either engine. Each is `Block(channels, **options)`."""

from sparse_nonlocal.attention.non_local import NonLocal

__all__ = ["NonLocal"]
