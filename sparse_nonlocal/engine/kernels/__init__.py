"""The engine's arithmetic. Each set of kernels is a module with the functions of `reference`. Internal."""

import importlib
import os
from types import ModuleType

import torch

from sparse_nonlocal.engine.kernels import reference
from sparse_nonlocal.errors import UserError

_CHOICES = ("auto", "reference", "triton")


def kernels_for(device: torch.device, dtype: torch.dtype | None = None) -> ModuleType:
    """Choose the kernels for features of `dtype` on `device`; without `dtype`, those that build its maps.

    $SNL_KERNELS is "auto" (tuned kernels on a CPU, the reference elsewhere), "reference", or "triton" (as "auto",
    with Triton kernels on CUDA).
    """
    choice = os.environ.get("SNL_KERNELS") or "auto"
    if choice not in _CHOICES:
        raise UserError(f"SNL_KERNELS must be one of {', '.join(_CHOICES)}, not {choice!r}")
    # Imported on first use, since Numba and Triton are slow to load.
    if device.type == "cpu" and choice != "reference" and dtype in (None, torch.float32):
        return importlib.import_module(f"{__name__}.cpu")
    if device.type == "cuda" and choice == "triton":
        return importlib.import_module(f"{__name__}.cuda")
    return reference
