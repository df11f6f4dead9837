"""Keeping the engine correct under `torch.compile`, `torch.jit.trace` and `torch.func`."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.autograd import forward_ad

P = ParamSpec("P")
Result = TypeVar("Result")


def uncompiled(function: Callable[P, Result]) -> Callable[P, Result]:
    """Decorate a function so that `torch.compile` runs it eagerly.

    It acts as `torch.compiler.disable`, but costs little while the compiler is not at work, and does not import it.
    """
    disabled: list[Callable[P, Result]] = []

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> Result:
        if not is_under_the_compiler():
            return function(*arguments, **options)
        if not disabled:
            disabled.append(torch.compiler.disable(function))
        return disabled[0](*arguments, **options)

    return call


def is_under_the_compiler() -> bool:
    """Return whether `torch.compile` is tracing the caller, or would trace the functions that it calls."""
    return torch.compiler.is_compiling() or get_eval_frame_callback() is not None


def is_transformed() -> bool:
    """Return whether the caller runs under `torch.func` or forward-mode differentiation."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def refuse_tracing() -> None:
    """Raise a `RuntimeError` under `torch.jit.trace`, which would record one input's neighbours as constants."""
    if torch.jit.is_tracing():
        raise RuntimeError(
            "torch.jit.trace would freeze this input's voxels and neighbours into the graph, which would then be wrong "
            "for any other. For exporting, use snl-export or sparse_nonlocal.export_onnx."
        )
