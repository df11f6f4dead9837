"""Initializing kernels."""

from typing import Any

import torch
from torch import Tensor


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: Any = "fan_in", nonlinearity: Any = "leaky_relu") -> Tensor:
    """Fill a kernel in place as `torch.nn.init.kaiming_normal_` does, with the same arguments, and return it.

    A kernel is `[offsets, in, out]`. A matrix is taken as `[out, in]`, as in MinkowskiEngine.
    """
    torch.nn.init.kaiming_normal_(_in_torch_layout(tensor), a, mode, nonlinearity)
    return tensor


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    return torch.nn.init._calculate_fan_in_and_fan_out(_in_torch_layout(tensor))


def _in_torch_layout(kernel: Tensor) -> Tensor:
    return kernel.permute(2, 1, 0) if kernel.ndim == 3 else kernel
