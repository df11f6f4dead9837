"""The functions of `reference` in Triton, for NVIDIA GPUs.

Each element of a result is summed in a fixed order and written by one program, so every run gives the same bits.
Channel counts and the kernel's volume are compiled in. Row counts never are.
"""

# ruff: noqa: F401 (the imports are this module's interface)

from sparse_nonlocal.kernels.cuda import batch_norm
from sparse_nonlocal.kernels.cuda.convolution import convolve, input_gradient
from sparse_nonlocal.kernels.cuda.launch import DTYPES
from sparse_nonlocal.kernels.cuda.layout import arrange
from sparse_nonlocal.kernels.cuda.maps import find_neighbours
from sparse_nonlocal.kernels.cuda.weight_gradient import weight_gradient
from sparse_nonlocal.kernels.reference import gather_scatter, largest_sources, pack_keys, sort_keys
