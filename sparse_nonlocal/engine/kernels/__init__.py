"""The engine's arithmetic. Each set of kernels is a module with the functions of `reference`. Internal."""

import importlib
import importlib.util
import os
import shutil
from functools import cache
from types import ModuleType

import torch

from sparse_nonlocal.engine.kernels import reference
from sparse_nonlocal.errors import UserError

_CHOICES = ("auto", "reference", "triton")


def kernels_for(device: torch.device, dtype: torch.dtype | None = None) -> ModuleType:
    """Choose the kernels for features of `dtype` on `device`; without `dtype`, those that build its maps.

    $SNL_KERNELS is "auto" (tuned kernels wherever they can run), "reference", or "triton" (as "auto", but Triton on
    any CUDA device).
    """
    choice = os.environ.get("SNL_KERNELS") or "auto"
    if choice not in _CHOICES:
        raise UserError(f"SNL_KERNELS must be one of {', '.join(_CHOICES)}, not {choice!r}")
    # Imported on first use, since Numba and Triton are slow to load.
    if device.type == "cpu" and choice != "reference" and dtype in (None, torch.float32):
        return importlib.import_module(f"{__name__}.cpu")
    if device.type == "cuda" and (choice == "triton" or (choice == "auto" and _suits_triton(device))):
        return importlib.import_module(f"{__name__}.cuda")
    return reference


@cache
def _suits_triton(device: torch.device) -> bool:
    """Triton supports NVIDIA's Ampere and later, and builds its launchers with a C compiler."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    installed = compiler and importlib.util.find_spec("triton") and not torch.version.hip
    return bool(installed) and torch.cuda.get_device_capability(device) >= (8, 0)
