"""Geometry on NumPy arrays: voxel grids, tiling, downsampling, outliers and the height above ground."""
