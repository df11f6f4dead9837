"""The engine's arithmetic. Each set of kernels is a module with the functions of `reference`. Internal."""

from types import ModuleType

import torch

from sparse_nonlocal.engine.kernels import reference


def kernels_for(device: torch.device, dtype: torch.dtype | None = None) -> ModuleType:
    """Choose the kernels for features of `dtype` on `device`; without `dtype`, those that build its maps."""
    return reference
