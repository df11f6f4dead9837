"""Sparse-voxel networks with pluggable attention, on MinkowskiEngine or a built-in engine."""

__version__ = "0.1.0"
