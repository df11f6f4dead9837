"""Initializing kernels."""

import math
from typing import Any

import torch
from torch import Tensor


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: Any = "fan_in", nonlinearity: Any = "leaky_relu") -> Tensor:
    """Fill a kernel in place as `torch.nn.init.kaiming_normal_` does, with the same arguments, and return it.

    A kernel is `[offsets, in, out]`. A matrix is taken as `[out, in]`, as in MinkowskiEngine.
    """
    # The numbers are drawn in the kernel's own order, so that a seed gives MinkowskiEngine's weights.
    fan = torch.nn.init._calculate_correct_fan(_in_torch_layout(tensor), mode)
    return torch.nn.init.normal_(tensor, 0, torch.nn.init.calculate_gain(nonlinearity, a) / math.sqrt(fan))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    return torch.nn.init._calculate_fan_in_and_fan_out(_in_torch_layout(tensor))


def _in_torch_layout(kernel: Tensor) -> Tensor:
    return kernel.permute(2, 1, 0) if kernel.ndim == 3 else kernel
