"""Imports the real MinkowskiEngine, or explains why it cannot run."""

from __future__ import annotations

import importlib
import importlib.util
import warnings
from types import ModuleType
from typing import TYPE_CHECKING

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.standing_in import NAME, refuse_the_stand_in

if TYPE_CHECKING:  # snl-run imports this module, and should not wait for torch.
    import torch


def load(device: torch.device, precision: str = "fp32") -> ModuleType:
    """Import the real MinkowskiEngine.

    Args:
        device: The device on which it must compute.
        precision: The precision in which it must compute. It supports only "fp32".

    Returns:
        The `MinkowskiEngine` module, which a model takes as its `engine`.

    Raises:
        UserError: If it is missing, broken, hidden by the stand-in, or unable to use `device` or `precision`.
    """
    if precision != "fp32":
        raise UserError(f"{NAME} cannot compute in {precision}. Use fp32, or engine=builtin.")
    if device.type not in ("cpu", "cuda"):
        raise UserError(f"{NAME} cannot run on {device.type}. Use device=cpu, or engine=builtin.")
    if device.type == "cuda" and not supports_cuda():
        raise UserError(
            f"This {NAME} was built without CUDA. Use device=cpu or engine=builtin, or install a CUDA build of it."
        )
    return _module()


def supports_cuda() -> bool:
    """Check the installed MinkowskiEngine for CUDA support.

    Returns:
        Whether it is a CUDA build.

    Raises:
        UserError: If it is missing, broken or hidden by the stand-in.
    """
    return bool(_module().is_cuda_available())


def _module() -> ModuleType:
    refuse_the_stand_in("Use engine=builtin, or run")
    if importlib.util.find_spec(NAME) is None:
        raise UserError(f"{NAME} is not installed. Run snl-install-minkowski, or use engine=builtin.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* compiled with CPU_ONLY")  # `load` says so when it matters.
            return importlib.import_module(NAME)
    except Exception as error:  # A stale build fails in the dynamic linker, and old source can fail in any way.
        raise UserError(
            f"{NAME} is installed but cannot be imported: {error}. Run snl-install-minkowski, or use engine=builtin."
        ) from error
