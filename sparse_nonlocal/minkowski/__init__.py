"""Loads, checks and builds the real MinkowskiEngine (ME), or lets the built-in engine stand in for it."""

from sparse_nonlocal.minkowski.loading import load, supports_cuda
from sparse_nonlocal.standing_in import stand_in

__all__ = ["load", "stand_in", "supports_cuda"]
