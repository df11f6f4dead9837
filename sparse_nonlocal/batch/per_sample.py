"""A sparse batch as the dense `(b, c, n)` tensor that it would be if every sample had the same `n`."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.batch.dense_operations import operation_named
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import Sparse, SparseT, batch_indices_of, require_same_samples, with_features
from sparse_nonlocal.batch.spconv_view import as_sparse

# One size for all samples, or one for each.
Size = int | tuple[int, ...]

_INSTEAD = {
    "batch_norm": "Use batch.with_features(x, layer(x.F)), which takes its statistics over all samples",
    "scaled_dot_product_attention": "Use batch.attend(q, k, v)",
}


def _operator(operation: Callable[[Any, Any], Tensor]) -> Any:
    return lambda batch, other: batch.combine(other, operation)


class PerSample:
    """A ragged batch, which behaves like a dense one although its samples differ in size.

    Dimensions are numbered as in a dense batch, so 0 is the batch. Arithmetic, matrix products, activations,
    reductions and the other operations that docs/porting.md lists work on each sample separately.

    Args:
        tensors: One tensor for each sample, without a batch dimension. All must have the same rank.
        batch_indices: The batch index of each sample, by default 0, 1, 2 and so on.
    """

    def __init__(self, tensors: Iterable[Tensor], batch_indices: Iterable[int] | None = None) -> None:
        self._tensors = tuple(tensors)
        self.batch_indices = tuple(range(len(self)) if batch_indices is None else batch_indices)
        if len({t.dim() for t in self}) != 1:
            raise ValueError(f"PerSample needs one or more tensors of equal rank; got {[list(t.shape) for t in self]}")
        if len(self.batch_indices) != len(self):
            raise ValueError(f"PerSample got {len(self)} tensors but {len(self.batch_indices)} batch indices")

    def __len__(self) -> int:
        return len(self._tensors)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._tensors)

    def __getitem__(self, position: Any) -> Any:
        """A number gives that sample's tensor. An index that starts with `:` or `...` applies to each sample."""
        if isinstance(position, slice):
            return PerSample(self._tensors[position], self.batch_indices[position])
        if not isinstance(position, tuple):
            return self._tensors[position]
        first, *inner = position
        if not (first is ... or (isinstance(first, slice) and first == slice(None))):
            return self._tensors[operator.index(first)][tuple(inner)]
        return self.map(lambda t: t[position if first is ... else tuple(inner)])

    def __getattr__(self, name: str) -> Any:
        """A tensor's other methods, such as `sum` and `relu`, and its `dtype` and `device`."""
        if name in ("dtype", "device", "requires_grad"):
            return getattr(self[0], name)
        if not hasattr(Tensor, name) or not (operation := operation_named(name)):
            raise AttributeError(_unsupported(name))
        return partial(operation, getattr(Tensor, name), self, self)

    def __repr__(self) -> str:
        return f"PerSample(shape={self.shape}, batch_indices={self.batch_indices})"

    @property
    def shape(self) -> tuple[Size, ...]:
        """The dense shape, with a tuple in place of each size that differs between samples. `view` accepts it."""
        dimensions = zip(*(t.shape for t in self), strict=True)
        return len(self), *(sizes[0] if len(set(sizes)) == 1 else sizes for sizes in dimensions)

    def size(self, dim: int | None = None) -> Any:
        """Return `shape`, or its entry for `dim`."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        """Return the number of dimensions, including the batch."""
        return self[0].dim() + 1

    def map(self, function: Callable[[Tensor], Tensor]) -> "PerSample":
        """Apply `function` to each sample's tensor, which has no batch dimension."""
        return PerSample(map(function, self), self.batch_indices)

    def permute(self, *dims: Any) -> "PerSample":
        """Reorder the dimensions as `Tensor.permute` does. The batch, 0, must stay first."""
        dims = unpacked(dims)
        if len(dims) != self.dim() or dims[0] not in (0, -self.dim()):
            raise ValueError(f"permute needs {self.dim()} dimensions, the batch (0) first; got {dims}")
        inner = [self._inner(dim) for dim in dims[1:]]
        return self.map(lambda t: t.permute(inner))

    def transpose(self, dim0: int, dim1: int) -> "PerSample":
        """Swap two dimensions, neither of which may be the batch."""
        return self.map(lambda t: t.transpose(self._inner(dim0), self._inner(dim1)))

    @property
    def mT(self) -> "PerSample":
        """The batch with its last two dimensions swapped."""
        return self.transpose(-2, -1)

    def softmax(self, dim: int, dtype: torch.dtype | None = None) -> "PerSample":
        """Apply a softmax along `dim` within each sample, after casting to `dtype` if that is given."""
        return self.map(lambda t: t.softmax(self._inner(dim), dtype=dtype))

    def view(self, *shape: Any) -> "PerSample":
        """Reshape each sample, whether or not it is contiguous.

        Args:
            shape: The number of samples, and then the sizes of a sample. A size is one integer, a tuple with an integer
                for each sample, or a single -1, which is inferred for each sample.
        """
        batch, *sizes = unpacked(shape)
        if batch != len(self) and (batch != -1 or -1 in sizes):
            raise ValueError(f"view takes the number of samples first, here {len(self)}, and one -1; got {shape}")
        if any(isinstance(size, Sequence) and len(size) != len(self) for size in sizes):
            raise ValueError(f"view needs each size once, or once for each of {len(self)} samples; got {shape}")
        return PerSample(
            (
                reshaped(t, [size[i] if isinstance(size, Sequence) else size for size in sizes], f"sample {index}")
                for i, (t, index) in enumerate(zip(self, self.batch_indices, strict=True))
            ),
            self.batch_indices,
        )

    reshape = view

    def bmm(self, other: "PerSample | Tensor") -> "PerSample":
        """Multiply `(b, n, k)` by `other`, which is `(b, k, m)`, sample by sample."""
        return _multiply(self, other)

    def _inner(self, dim: int) -> int:
        if not 0 < abs(dim) < self.dim():
            raise ValueError(f"dimension {dim} is the batch or out of range: use 1 to {self.dim() - 1}, or negatives")
        return dim - 1 if dim > 0 else dim

    def combine(self, other: Any, operation: Callable[[Any, Any], Tensor]) -> "PerSample":
        """Apply an elementwise `operation` to each sample and to its part of `other`."""
        return PerSample(map(operation, self, self.parts_of(other)), self.batch_indices)

    def parts_of(self, other: Any) -> list[Any]:
        """Return each sample's part of a number, of a size from `shape`, of a plain tensor or of a batch."""
        if isinstance(other, int | float):
            return [other] * len(self)
        if isinstance(other, tuple) and len(other) == len(self) and all(isinstance(size, int) for size in other):
            return list(other)
        if isinstance(other, Tensor):
            other = self._expanded(other)
        if not isinstance(other, PerSample):
            raise TypeError(f"expected a number, a tensor or a PerSample (see split); got {type(other).__name__}")
        require_same_samples(self.batch_indices, other.batch_indices)
        for index, a, b in zip(self.batch_indices, self, other, strict=True):
            if a.dim() != b.dim() or any(m != n and 1 not in (m, n) for m, n in zip(a.shape, b.shape, strict=True)):
                raise ValueError(f"shapes {list(a.shape)} and {list(b.shape)} of sample {index} do not match")
        return list(other)

    def _expanded(self, tensor: Tensor) -> "PerSample":
        """Broadcast a dense tensor to the samples. No sample may grow: `[c]` must not make one voxel `[c, c]`."""
        try:
            aligned = tensor[(None,) * (self.dim() - tensor.dim())]
            parts = aligned.expand(len(self), *[-1] * (self.dim() - 1))
            return PerSample((part.expand_as(t) for part, t in zip(parts, self, strict=True)), self.batch_indices)
        except RuntimeError:
            raise ValueError(
                f"a tensor of shape {list(tensor.shape)} does not broadcast to {self.shape}. "
                "On (b, c, n), use [c, 1] for a value per channel and [b, 1, 1] for a value per sample"
            ) from None

    def __add__(self, other: Any) -> "PerSample":
        return self.combine(other, operator.add)

    def __sub__(self, other: Any) -> "PerSample":
        return self.combine(other, operator.sub)

    def __mul__(self, other: Any) -> "PerSample":
        return self.combine(other, operator.mul)

    def __truediv__(self, other: Any) -> "PerSample":
        return self.combine(other, operator.truediv)

    def __rsub__(self, other: Any) -> "PerSample":
        return self.combine(other, lambda a, b: b - a)

    def __rtruediv__(self, other: Any) -> "PerSample":
        return self.combine(other, lambda a, b: b / a)

    def __pow__(self, other: Any) -> "PerSample":
        return self.combine(other, operator.pow)

    def __rpow__(self, other: Any) -> "PerSample":
        return self.combine(other, lambda a, b: b**a)

    def __matmul__(self, other: Any) -> "PerSample":
        return torch.matmul(self, other)  # type: ignore[arg-type,return-value]

    def __rmatmul__(self, other: Any) -> "PerSample":
        return torch.matmul(other, self)  # type: ignore[arg-type,return-value]

    def __neg__(self) -> "PerSample":
        return self.map(operator.neg)

    def __invert__(self) -> "PerSample":
        return self.map(operator.invert)

    def __bool__(self) -> bool:
        raise TypeError("A PerSample has many values, so it is neither true nor false")

    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __and__, __or__ = _operator(operator.and_), _operator(operator.or_)
    __hash__ = object.__hash__  # as for a tensor
    __radd__ = __add__
    __rmul__ = __mul__

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Let dense code keep its torch functions and modules."""
        options = {name: value for name, value in (kwargs or {}).items() if name != "_stacklevel"}
        if function in (torch.bmm, Tensor.bmm):
            return _multiply(*args, **options)
        name = getattr(function, "__name__", str(function))
        if name.startswith("__"):  # Python then tries the reflected operator.
            return NotImplemented
        operands = (item for value in args for item in (value if isinstance(value, list | tuple) else [value]))
        batch = next((operand for operand in operands if isinstance(operand, cls)), None)
        if batch is None or not (operation := operation_named(name)):
            raise TypeError(_unsupported(name))
        return operation(function, batch, *args, **options)


def _unsupported(name: str) -> str:
    advice = _INSTEAD.get(name, "Use .map(function), which applies a function to each sample's tensor")
    return f"PerSample has no form of {name}. {advice}"


def split(x: Sparse) -> PerSample:
    """Split a sparse tensor into its samples.

    Args:
        x: A sparse tensor of `[rows, channels]`.

    Returns:
        A `PerSample` that holds `[channels, n]` for each sample of `n` voxels, in ascending batch order.
    """
    x = as_sparse(x)
    samples = Groups.of_samples(x)
    parts = x.F.index_select(0, samples.rows).split(samples.sizes)
    return PerSample((part.T for part in parts), batch_indices_of(x))


def merge(x: SparseT, samples: PerSample) -> SparseT:
    """Undo `split`.

    Args:
        x: The sparse tensor that was split.
        samples: `[channels, n]` for each sample of `n` voxels, with any number of channels.

    Returns:
        A sparse tensor of `[rows, channels]`, with the coordinates and the row order of `x`.
    """
    x = as_sparse(x)
    require_same_samples(batch_indices_of(x), samples.batch_indices)
    groups = Groups.of_samples(x)
    for index, t, count in zip(samples.batch_indices, samples, groups.sizes, strict=True):
        if t.shape != (*samples[0].shape[:1], count):
            raise ValueError(f"merge needs sample {index} as [channels, {count}]; got {list(t.shape)}")
    return with_features(x, torch.cat([t.T for t in samples]).index_select(0, groups.position))


def bmm(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    """Multiply each sample's matrices.

    Args:
        a: `(b, n, k)` after any transpose, as a `PerSample`, a plain tensor, or a sparse tensor, which is `split`.
        b: `(b, k, m)` after any transpose, in any of the same forms.
        transpose_a: Whether to transpose each matrix of `a` first.
        transpose_b: Whether to transpose each matrix of `b` first.

    Returns:
        `(b, n, m)`, as a plain tensor if both operands are plain and otherwise as a `PerSample`. Two plain 2-D operands
        give their single product.
    """
    a, b = (operand if isinstance(operand, Tensor | PerSample) else split(operand) for operand in (a, b))
    plain = isinstance(a, Tensor) and isinstance(b, Tensor)
    _require_ranks(a, b, 2 if plain and a.dim() == 2 else 3)
    a = a.transpose(-1, -2) if transpose_a else a
    b = b.transpose(-1, -2) if transpose_b else b
    if not plain:
        return _multiply(a, b)
    if a.dim() == 3:
        require_same_samples(range(len(a)), range(len(b)))
    _require_inner_size(a, b, "")
    return a @ b


def _multiply(a: Any, b: Any) -> PerSample:
    _require_ranks(a, b, 3)
    indices = [operand.batch_indices for operand in (a, b) if isinstance(operand, PerSample)]
    require_same_samples(range(len(a)), range(len(b)))
    require_same_samples(indices[0], indices[-1])
    products = []
    for index, left, right in zip(indices[0], a, b, strict=True):
        _require_inner_size(left, right, f" in sample {index}")
        products.append(left @ right)
    return PerSample(products, indices[0])


def _require_ranks(a: Tensor | PerSample, b: Tensor | PerSample, rank: int) -> None:
    if a.dim() != rank or b.dim() != rank:
        raise ValueError(f"bmm needs two operands of rank 3, or two plain ones of rank 2; got {a.dim()} and {b.dim()}")


def _require_inner_size(a: Tensor, b: Tensor, where: str) -> None:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"bmm cannot multiply {list(a.shape)} by {list(b.shape)}{where}: the inner sizes differ")


def reshaped(tensor: Tensor, shape: Sequence[int], what: str) -> Tensor:
    """Reshape `tensor`, or raise a `ValueError` that calls it `what`."""
    known = math.prod(size for size in shape if size != -1)
    inferred = list(shape).count(-1)
    fits = tensor.numel() == known if inferred == 0 else inferred == 1 and known > 0 and tensor.numel() % known == 0
    if not fits:
        raise ValueError(f"cannot view {what}, of shape {list(tensor.shape)}, as {list(shape)}")
    return tensor.reshape(tuple(shape))


def unpacked(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Take `f((1, 2))` as `f(1, 2)`, as torch does."""
    return tuple(arguments[0]) if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments
