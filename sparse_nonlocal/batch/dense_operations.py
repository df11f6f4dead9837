"""Runs torch's operations on each sample of a `PerSample`, as they would run on a dense batch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from sparse_nonlocal.batch.sparse import require_same_samples

if TYPE_CHECKING:
    from sparse_nonlocal.batch.per_sample import PerSample

# These treat each element or each last dimension by itself, so their further arguments hold for one sample too.
_ELEMENTWISE = """abs bfloat16 clamp clip clone contiguous cos cpu cuda detach double dropout elu exp float gelu half
hardswish layer_norm leaky_relu linear log log1p mish neg ones_like relu rsqrt sigmoid silu sin softplus sqrt square
tanh to zeros_like"""
# For each operation along dimensions, the position of its argument `dim`, and that argument's default.
_ALONG_DIMENSIONS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("amax", "amin", "argmax", "argmin", "cumsum", "log_softmax", "logsumexp", "max"), (1, None)),
    **dict.fromkeys(("mean", "min", "softmax", "squeeze", "std", "sum", "unsqueeze", "var"), (1, None)),
    **{"chunk": (2, 0), "flatten": (1, 0), "norm": (2, None), "normalize": (2, 1), "split": (2, 0), "unbind": (1, 0)},
}
_OVER_ALL_ELEMENTS = {"amax", "amin", "max", "mean", "min", "norm", "std", "sum", "var"}
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


def operation_named(name: str) -> Callable[..., Any] | None:
    """Return the form of torch's operation `name` that is called as `(function, batch, *arguments)`, if it has one."""
    if name in _ELEMENTWISE.split():
        return _elementwise
    operation = _along_dimensions if name in _ALONG_DIMENSIONS else _OTHERS.get(name)
    return partial(_in_torch_spelling, operation) if operation else None


def _in_torch_spelling(operation: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return operation(*arguments, **{_NUMPY_SPELLINGS.get(name, name): value for name, value in options.items()})


def _elementwise(function: Any, batch: PerSample, x: Any, *arguments: Any, **options: Any) -> PerSample:
    if function.__name__ in ("linear", "layer_norm") and x is batch and _mixes_samples(function, batch, *arguments):
        raise ValueError(f"{function.__name__} over all dimensions of {batch.shape} would mix the samples")
    return batch.map(lambda sample: function(sample, *arguments, **options))


def _mixes_samples(function: Any, batch: PerSample, first: Any, *_: Any) -> bool:
    return (len(first) if function.__name__ == "layer_norm" else 1) >= batch.dim()


def _along_dimensions(function: Any, batch: PerSample, *arguments: Any, **options: Any) -> Any:
    name, (position, default) = function.__name__, _ALONG_DIMENSIONS[function.__name__]
    dims = arguments[position] if position < len(arguments) else options.get("dim", options.get("start_dim", default))
    if name in ("max", "min") and isinstance(other := options.get("other", dims), Tensor | type(batch)):
        return _broadcasting(function, batch, arguments[0], other)
    if dims is None and name in _OVER_ALL_ELEMENTS:
        return function(torch.cat([sample.flatten() for sample in batch]), *arguments[1:], **options)
    rank, listed = batch.dim() + (name == "unsqueeze"), dims if isinstance(dims, tuple | list) else [dims]
    if not listed or any(type(dim) is not int or not 0 < abs(dim) < rank for dim in listed):
        raise ValueError(
            f"{name} needs a dimension other than the batch: use 1 to {rank - 1}, or negatives; got {dims}"
        )
    return _as_batches_of_one(function, batch, *arguments, **options)


def _gathered(batch: PerSample, results: list[Any]) -> Any:
    """Each sample's result has a batch dimension of 1, or is a tuple of such tensors."""
    if isinstance(first := results[0], Tensor):
        return type(batch)((result[0] for result in results), batch.batch_indices)
    if len({len(result) for result in results}) > 1:
        raise ValueError(f"the samples of {batch.shape} fall into different numbers of parts")
    return type(first)([_gathered(batch, list(parts)) for parts in zip(*results, strict=True)])


def _samples_of(operand: Any, batch: PerSample, is_batched: bool) -> list[Tensor]:
    """An operand's tensor for each sample. If it `is_batched`, each keeps a batch dimension of 1."""
    if not isinstance(operand, Tensor):
        require_same_samples(batch.batch_indices, operand.batch_indices)
        return [sample[None] for sample in operand]
    if not is_batched or len(operand) == 1:
        return [operand] * len(batch)
    require_same_samples(range(len(batch)), range(len(operand)))
    return list(operand.split(1))


def _matmul(function: Any, batch: PerSample, *operands: Any) -> PerSample:
    """A plain tensor of a lower rank, such as a weight, serves every sample."""
    rank = max(operand.dim() for operand in operands)
    is_vectors_by_weight = operands[0] is batch and isinstance(operands[1], Tensor) and rank == batch.dim() == 2
    if not is_vectors_by_weight and (rank < 3 or any(not isinstance(x, Tensor) and x.dim() < rank for x in operands)):
        raise ValueError(f"a product of ranks {[x.dim() for x in operands]} would mix the samples")
    pairs = zip(*(_samples_of(x, batch, x.dim() == rank > 2) for x in operands), strict=True)
    return _gathered(batch, [torch.matmul(*pair) for pair in pairs])


def _einsum(function: Any, batch: PerSample, equation: str, *operands: Any) -> PerSample:
    operands = tuple(operands[0]) if isinstance(operands[0], list | tuple) else operands
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = list(zip(inputs.split(","), operands, strict=True))
    first = {term[0] for term, operand in terms if not isinstance(operand, Tensor)}
    letter = min(first)  # which is a dot if the batch is among the dimensions of an ellipsis
    is_elsewhere = letter != "." and any(letter in term[1:] for term, _ in terms)
    if len(first) > 1 or is_elsewhere or not (output.startswith(letter) or (letter == "." and not arrow)):
        raise ValueError(f"einsum needs the batch's letter first in each batch and after '->'; got {equation!r}")
    spans = {operand.dim() - len(term) for term, operand in terms if not isinstance(operand, Tensor)}
    if letter == "." and (len(spans) > 1 or min(spans) < -2):
        raise ValueError(f"einsum needs the batch to be the first dimension of each ellipsis; got {equation!r}")
    samples = (
        _samples_of(operand, batch, term[0] == letter and (letter != "." or operand.dim() - len(term) in spans))
        for term, operand in terms
    )
    return _gathered(batch, [function(equation, *parts) for parts in zip(*samples, strict=True)])


def _joined(function: Any, batch: PerSample, tensors: Any, dim: int = 0) -> PerSample:
    if dim in (0, -batch.dim() - (function is torch.stack)):
        raise ValueError(f"{function.__name__} needs a dimension other than the batch; got {dim}")
    samples = zip(*(_samples_of(operand, batch, True) for operand in tensors), strict=True)
    return _gathered(batch, [function(parts, dim) for parts in samples])


def _pointwise_convolution(
    function: Any, batch: PerSample, x: Any, weight: Tensor, *arguments: Any, **options: Any
) -> PerSample:
    if weight.shape[2] > 1:
        raise ValueError("a sample's voxels are in no particular order, so Conv1d needs kernel_size=1")
    return _as_batches_of_one(function, batch, x, weight, *arguments, **options)


def _as_batches_of_one(function: Any, batch: PerSample, x: Any, *arguments: Any, **options: Any) -> Any:
    """A sample gets a batch dimension of 1 meanwhile, so that the dimensions keep their numbers."""
    return _gathered(batch, [function(sample[None], *arguments, **options) for sample in batch])


def _broadcasting(function: Any, batch: PerSample, *operands: Any, **options: Any) -> PerSample:
    """Any of the operands, given by position or by keyword, may be a batch, a plain tensor or a number."""
    columns = [batch.parts_of(operand) for operand in operands]
    named = {name: batch.parts_of(x) for name, x in options.items() if isinstance(x, Tensor | type(batch))}

    def of_sample(number: int) -> Tensor:
        keywords = options | {name: parts[number] for name, parts in named.items()}
        return function(*(parts[number] for parts in columns), **keywords)

    return type(batch)(map(of_sample, range(len(batch))), batch.batch_indices)


def _type_as(function: Any, batch: PerSample, x: Any, other: Any) -> Any:
    return x.to(other.device, other.dtype)


_OTHERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("add", "div", "maximum", "minimum", "mul", "pow", "sub"), _broadcasting),
    **dict.fromkeys(("eq", "ge", "gt", "le", "lt", "ne", "expand_as", "masked_fill", "where"), _broadcasting),
    **dict.fromkeys(("cat", "concat", "stack"), _joined),
    **{"conv1d": _pointwise_convolution, "prelu": _as_batches_of_one, "type_as": _type_as},
    **{"einsum": _einsum, "matmul": _matmul},
}
