"""Choosing the kernels that do the engine's arithmetic. Each set is a module with the functions of `reference`."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

import torch

from sparse_nonlocal import experimental
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.kernels import reference
from sparse_nonlocal.kernels.compiling import is_transformed
from sparse_nonlocal.kernels.precision import bf16_convolutions
from sparse_nonlocal.kernels.toolchain import why_triton_cannot_start

__all__ = ["bf16_convolutions"]

_CHOICES = ("auto", "reference", "triton", "tiled")
_choices: list[str] = []  # the last one holds


def kernels_for(device: torch.device, dtype: torch.dtype | None = None) -> ModuleType:
    """Return the kernels for features of `dtype` on `device`. Without `dtype`, return those that build kernel maps."""
    if is_transformed() or why_not_tuned(device, dtype):
        return reference
    return tuned_kernels("tiled" if is_tiled(device) else device.type)


def is_tiled(device: torch.device) -> bool:
    """Return whether the experimental tiled kernels serve `device`. In Triton's interpreter they serve a CPU too."""
    return current_choice() == "tiled" and (device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1")


def current_choice() -> str:
    """Return the value of `SNL_KERNELS`, unless `chosen_kernels` overrides it."""
    return _choices[-1] if _choices else _choice_of_the_environment()


@cache
def tuned_kernels(name: str) -> ModuleType:
    """Import the kernels "cpu", "cuda" or "tiled". This is done on first use, since Numba and Triton load slowly."""
    return experimental.tiled_kernels() if name == "tiled" else importlib.import_module(f"{__name__}.{name}")


def why_not_tuned(device: torch.device, dtype: torch.dtype | None = None) -> str | None:
    """Return the reason why only the `reference` kernels can serve this device and dtype, or None if others can."""
    if (choice := current_choice()) == "reference":
        return "SNL_KERNELS=reference is set"
    if device.type == "cpu":
        is_served = dtype in (None, torch.float32) or is_tiled(device)
        return None if is_served else "the tuned CPU kernels take only float32"
    if device.type == "cuda":
        return None if choice == "triton" else _why_not_triton(device)
    return f"there are no tuned kernels for {device.type}"


@contextmanager
def chosen_kernels(choice: str) -> Iterator[None]:
    """Override $SNL_KERNELS in every thread, since autograd has threads of its own."""
    _choices.append(choice)
    try:
        yield
    finally:
        _choices.pop()


@cache
def _choice_of_the_environment() -> str:
    """docs/engine.md says what each means."""
    choice = os.environ.get("SNL_KERNELS") or "auto"
    if choice not in _CHOICES:
        raise UserError(f"SNL_KERNELS must be one of {', '.join(_CHOICES)}, not {choice!r}")
    return choice


@cache
def _why_not_triton(device: torch.device) -> str | None:
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return "the Triton kernels need an NVIDIA GPU of compute capability 8.0 or later"
    return why_triton_cannot_start()
