"""Finding, checking and building the real MinkowskiEngine. No other package of ours imports it."""

from sparse_nonlocal.minkowski.loading import load, supports_cuda

__all__ = ["load", "supports_cuda"]
