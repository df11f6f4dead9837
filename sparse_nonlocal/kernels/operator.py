"""Making a function that calls kernels into an operator, which torch's tools treat as one opaque step."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.utils.flop_counter import register_flop_formula

from sparse_nonlocal.kernels.compiling import is_transformed, is_under_the_compiler, uncompiled

_library = torch.library.Library("sparse_nonlocal", "DEF")
P = ParamSpec("P")
Result = TypeVar("Result")
# Dispatch modes, tracers and vmap each add a key of their own to these.
_USUAL_KEYS = DispatchKeySet(DispatchKey.BackendSelect) | DispatchKeySet(DispatchKey.ADInplaceOrView)
_PLAIN_TENSORS = frozenset({torch.Tensor, torch.nn.Parameter})
_PLAIN_VALUES = frozenset({type(None), bool, int, float, list})


class Operator(Generic[P, Result]):
    """Decorates an annotated function that returns new, contiguous tensors, and changes only the arguments named.

    It does the work of `torch.library.custom_op`, which costs more on each call and imports the compiler. Where none
    of torch's tools could notice, a call skips the dispatcher, which takes longer than a GPU does to run most kernels.
    """

    def __init__(self, function: Callable[P, Result], changes: tuple[str, ...] = ()) -> None:
        name, schema = function.__name__, torch.library.infer_schema(function, mutates_args=changes)
        _library.define(name + schema, tags=torch.Tag.pt2_compliant_tag)
        _library.impl(name, uncompiled(function), "CompositeExplicitAutograd")
        self.function = function
        self.overload = getattr(torch.ops.sparse_nonlocal, name).default
        self._with_gradient: Callable[P, Result] = function

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> Result:
        # Forward mode would take an operator for a constant, so there torch differentiates the plain kernels.
        if is_transformed():
            return self.function(*arguments, **options)
        if _needs_the_dispatcher(arguments):
            return self.overload(*arguments, **options)
        return (self._with_gradient if torch.is_grad_enabled() else self.function)(*arguments, **options)

    def shapes(self, empty_results: Callable[..., Result]) -> None:
        """Register the function that returns empty results of the right shapes, which tracing uses."""
        _library.impl(self.overload, empty_results, "Meta")  # `register_fake` would look up every module's file first

    def gradient(self, save: Callable[..., None], backward: Callable[..., Any]) -> None:
        """Register the backward pass. `torch.library.register_autograd` would add 5% to a small network's step."""

        def compute(*arguments: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return self.overload(*arguments)

        def differentiable(function: Callable[..., Any]) -> Callable[..., Any]:
            def forward(ctx: Any, *arguments: Any) -> Any:
                save(ctx, arguments, result := function(*arguments))
                return result

            methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
            step: Any = type(self.overload.name().replace("::", "_"), (torch.autograd.Function,), methods)
            return step.apply

        self._with_gradient, dispatched = differentiable(self.function), differentiable(compute)
        _library.impl(
            self.overload, lambda *given: (dispatched if torch.is_grad_enabled() else compute)(*given), "Autograd"
        )

    def flops(self, count: Callable[..., int]) -> None:
        """Register the function that counts floating-point operations for `FlopCounterMode`."""
        register_flop_formula(self.overload.overloadpacket, get_raw=True)(count)


def _needs_the_dispatcher(arguments: tuple) -> bool:
    """Return whether the compiler, a mode, the profiler or an unusual tensor would miss a direct call."""
    if (
        is_under_the_compiler()
        or (torch._C._dispatch_tls_local_include_set() - _USUAL_KEYS).raw_repr() != 0
        or torch._C._is_torch_function_mode_enabled()
        or torch.autograd._profiler_enabled()
    ):
        return True
    for value in arguments:
        if (kind := type(value)) in _PLAIN_VALUES:
            continue
        # The last three have no values in memory, or not the ones that they stand for.
        if kind not in _PLAIN_TENSORS or value.is_meta or value._is_zerotensor() or value.is_neg():
            return True
    return False
