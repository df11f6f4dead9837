"""Triton kernels that skip absent neighbours and fuse norms, with the functions of `reference`.

Each element of a result is summed in a fixed order and written by one program, so every run gives the same bits.
Channel counts and the kernel's volume are compiled in. Row counts never are.
"""

# ruff: noqa: F401 (the imports are this module's interface)

from sparse_nonlocal.experimental.tiled import batch_norm
from sparse_nonlocal.experimental.tiled.convolution import convolve, input_gradient
from sparse_nonlocal.experimental.tiled.layout import arrange
from sparse_nonlocal.experimental.tiled.weight_gradient import weight_gradient
from sparse_nonlocal.kernels.cuda import (
    DTYPES,
    find_neighbours,
    gather_scatter,
    largest_sources,
    pack_keys,
    sort_keys,
)
