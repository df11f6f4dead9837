"""The functions of `reference` for float32 on a CPU: vectorized, threaded, and compiled by Numba on first use."""

# ruff: noqa: F401 (the imports are this module's interface)

import torch

from sparse_nonlocal.kernels.cpu import attention, batch_norm, bfloat16
from sparse_nonlocal.kernels.cpu.convolution import convolve, input_gradient
from sparse_nonlocal.kernels.cpu.links import gather_scatter, largest_sources
from sparse_nonlocal.kernels.cpu.maps import find_neighbours, pack_keys, sort_keys
from sparse_nonlocal.kernels.cpu.outer_products import weight_gradient

DTYPES = (torch.float32,)
