"""Launching Triton kernels. A step has hundreds of short ones, so the host's time for each one sets its speed."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton

_ALIGNMENT = 16  # bytes; Triton compiles another kernel for a pointer that is not a multiple
_SCALARS = frozenset({type(None), int, float})


class Kernel:
    """Decorates a Triton kernel, which is then called as `kernel(grid, *arguments, **constants)`.

    The grid has three sizes. The arguments are tensors on the device of the first, None, floats, and integers that
    fit int32 and whose names end in `_count`. The constants are the `tl.constexpr` parameters, which come last, and
    options such as `num_warps`.

    Triton's own dispatch takes longer than most of these kernels run. Only the first call with each combination of
    types and constants goes through it, and later calls launch the compiled kernel directly.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        parameters = inspect.signature(function).parameters
        self._constant_names = [
            name for name, each in parameters.items() if each.annotation is triton.language.constexpr
        ]
        counts = [name for name in parameters if name.endswith("_count")]  # or 1 and multiples of 16 would recompile
        self._jit = triton.jit(function, do_not_specialize=counts)
        self._compiled: dict[tuple, tuple[Any, list[Any]]] = {}

    def __call__(self, grid: tuple[int, int, int], *arguments: Any, **constants: Any) -> None:
        values, kinds, addresses, device = [], [], 0, arguments[0].get_device()
        for value in arguments:
            if (kind := type(value)) not in _SCALARS:
                kind, value = value.dtype, value.data_ptr()
                addresses |= value
            kinds.append(kind)
            values.append(value)
        key = device, *kinds, *constants.values()
        known = None if addresses % _ALIGNMENT else self._compiled.get(key)
        if known and device == torch.cuda.current_device():
            compiled, ordered_constants = known
            compiled[grid](*values, *ordered_constants)
            return
        with torch.cuda.device(device):
            compiled = self._jit[grid](*arguments, **constants)
        if compiled is not None and not addresses % _ALIGNMENT:  # Triton's interpreter compiles nothing
            self._compiled[key] = compiled, [constants[name] for name in self._constant_names]


def tile_width(channels: int, widest: int) -> int:
    """Return the narrowest tile, up to `widest`, that holds `channels`. `tl.dot` takes powers of two from 16."""
    return min(max(triton.next_power_of_2(channels), 16), widest)
