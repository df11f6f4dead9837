"""Making a function that calls kernels into an operator, which torch's tools treat as one opaque step."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch.utils.flop_counter import register_flop_formula

from sparse_nonlocal.engine.compiling import is_transformed, uncompiled

_library = torch.library.Library("sparse_nonlocal", "DEF")
P = ParamSpec("P")
Result = TypeVar("Result")


class Operator(Generic[P, Result]):
    """Decorates an annotated function that changes no argument and returns new, contiguous tensors.

    It does the work of `torch.library.custom_op`, which costs more on each call and imports the compiler.
    """

    def __init__(self, function: Callable[P, Result]) -> None:
        name = function.__name__
        _library.define(name + torch.library.infer_schema(function, mutates_args=()), tags=torch.Tag.pt2_compliant_tag)
        _library.impl(name, uncompiled(function), "CompositeExplicitAutograd")
        self.function = function
        self.overload = getattr(torch.ops.sparse_nonlocal, name).default

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> Result:
        # Forward mode would take an operator for a constant, so there torch differentiates the plain kernels.
        return (self.function if is_transformed() else self.overload)(*arguments, **options)

    def shapes(self, empty_results: Callable[..., Result]) -> None:
        """Register the function that returns empty results of the right shapes, which tracing uses."""
        torch.library.register_fake(self.overload, empty_results, lib=_library)

    def gradient(self, save: Callable[..., None], backward: Callable[..., Any]) -> None:
        """Register the backward pass. `torch.library.register_autograd` would add 5% to a small network's step."""

        def compute(*arguments: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return self.overload(*arguments)

        def forward(ctx: Any, *arguments: Any) -> Any:
            save(ctx, arguments, result := compute(*arguments))
            return result

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        step: Any = type(self.overload.name().replace("::", "_"), (torch.autograd.Function,), methods)
        _library.impl(
            self.overload, lambda *given: (step.apply if torch.is_grad_enabled() else compute)(*given), "Autograd"
        )

    def flops(self, count: Callable[..., int]) -> None:
        """Register the function that counts floating-point operations for `FlopCounterMode`."""
        register_flop_formula(self.overload.overloadpacket, get_raw=True)(count)
