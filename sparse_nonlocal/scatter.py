"""The reductions of torch_scatter that point cloud projects import, on torch's own operators.

As in torch_scatter, a group without members gets 0, and its place among the arguments of a minimum or maximum is the
length of the reduced dimension.
"""

import sys
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.standing_in import VERSIONS, alias

_REDUCTIONS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "amin", "max": "amax", "mul": "prod"}


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the entries of `src` along `dim` that have the same `index`, which is broadcast to `src`."""
    if reduce not in _REDUCTIONS:
        raise EngineError(f"reduce must be one of {', '.join(_REDUCTIONS)}, not {reduce!r}")
    dim, index = dim % src.ndim, _broadcast(index, src, dim)
    if reduce in ("min", "max"):
        return _extreme(reduce, src, index, dim, out, dim_size)[0]
    start = _start(src, index, dim, dim_size, int(reduce == "mul")) if out is None else out
    result = start.scatter_reduce(dim, index, src, "prod") if reduce == "mul" else start.scatter_add(dim, index, src)
    if reduce == "mean":
        counts = torch.zeros_like(start, dtype=torch.int32).scatter_add_(
            dim, index, index.new_ones((), dtype=torch.int32).expand_as(index)
        )
        result = result / counts.clamp(min=1) if src.is_floating_point() else result // counts.clamp(min=1)
    return result if out is None else out.copy_(result)


def _extreme(
    reduce: str, src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The minima or maxima, and their places along `dim`. Among equal entries, the first gets the whole gradient."""
    dim, index = dim % src.ndim, _broadcast(index, src, dim)
    length, start = src.shape[dim], _start(src, index, dim, dim_size, 0) if out is None else out.clone()
    best = start.detach().scatter_reduce(dim, index, src.detach(), _REDUCTIONS[reduce], include_self=out is not None)
    places = _broadcast(torch.arange(length, device=src.device), src, dim)
    places = places.where((src == best.gather(dim, index)) | src.isnan(), length)
    places = torch.full_like(start, length, dtype=torch.int64).scatter_reduce_(dim, index, places, "amin")
    values = src.gather(dim, places.clamp(max=length - 1)).where(places < length, start) if length else start
    return values if out is None else out.copy_(values), places


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 0, dim_size: int | None = None
) -> Tensor:
    """Return the logarithm of a softmax among the entries along `dim` that have the same `index`."""
    index = _broadcast(index, src, dim)
    shifted = src - scatter(src.detach(), index, dim, None, dim_size, "max").gather(dim, index)
    return shifted - (scatter(shifted.exp(), index, dim, None, dim_size).gather(dim, index) + eps).log()


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None) -> Tensor:
    """Return a softmax among the entries along `dim` that have the same `index`."""
    return scatter_log_softmax(src, index, dim, dim_size=dim_size).exp()


def scatter_logsumexp(src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None) -> Tensor:
    """Return the logarithm of the sum of exponentials of each group, or 0 for a group without members."""
    index = _broadcast(index, src, dim)
    largest = scatter(src.detach(), index, dim, None, dim_size, "max")
    sums = scatter((src - largest.gather(dim, index)).exp(), index, dim, None, dim_size)
    return sums.clamp(min=1).log() + largest


def scatter_std(
    src: Tensor, index: Tensor, dim: int = -1, *, dim_size: int | None = None, unbiased: bool = True
) -> Tensor:
    """Return the standard deviation of each group, or 0 for a group of less than two."""
    index = _broadcast(index, src, dim)
    centred = src - scatter(src, index, dim, None, dim_size, "mean").gather(dim, index)
    squares, counts = (scatter(part, index, dim, None, dim_size) for part in (centred**2, torch.ones_like(src)))
    return (squares / (counts - int(unbiased)).clamp(min=1)).sqrt()


def segment_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    """Like `scatter`, along the last dimension of `index`."""
    return scatter(src, index, index.ndim - 1, out, dim_size, reduce)


def segment_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum") -> Tensor:
    """Reduce the rows of `src` from each entry of `indptr` `[segments + 1]` to the next."""
    index = _segments(indptr)
    result = scatter(src.narrow(0, int(indptr[0]), len(index)), index, 0, None, len(indptr) - 1, reduce)
    return result if out is None else out.copy_(result)


def _extreme_csr(reduce: str, src: Tensor, indptr: Tensor) -> tuple[Tensor, Tensor]:
    index, first = _segments(indptr), int(indptr[0])
    values, places = _extreme(reduce, src.narrow(0, first, len(index)), index, 0, None, len(indptr) - 1)
    return values, (places + first).where(places < len(index), len(src))


def gather_csr(src: Tensor, indptr: Tensor) -> Tensor:
    """Repeat each row of `src` `[segments, ...]` as often as its segment is long."""
    return src.index_select(0, _segments(indptr))


def gather_coo(src: Tensor, index: Tensor) -> Tensor:
    """Return the rows of `src` at `index` `[rows]`."""
    return src.index_select(0, index)


def _segments(indptr: Tensor) -> Tensor:
    if indptr.ndim != 1:
        raise EngineError(f"The stand-in for torch_scatter takes an indptr of one dimension, not {list(indptr.shape)}")
    return torch.repeat_interleave(indptr.diff().long())


def _broadcast(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """An index of one dimension lies along `dim`. Any other is aligned with the first dimensions of `src`."""
    index = index.view(*[1] * (dim % src.ndim), len(index)) if index.ndim == 1 else index
    return index[(..., *[None] * (src.ndim - index.ndim))].expand_as(src).long()


def _start(src: Tensor, index: Tensor, dim: int, size: int | None, value: int) -> Tensor:
    size = (int(index.max()) + 1 if index.numel() else 0) if size is None else int(size)
    return src.new_full((*src.shape[:dim], size, *src.shape[dim + 1 :]), value)


def modules_by_path() -> dict[str, ModuleType]:
    """Build the modules of torch_scatter's import paths."""
    own = vars(sys.modules[__name__])
    names: dict[str, Any] = {name: own[name] for name in own if name.startswith(("scatter", "segment_", "gather_"))}
    for reduce in ("sum", "add", "mean"):
        names |= {f"segment_{reduce}_{form}": partial(own[f"segment_{form}"], reduce=reduce) for form in ("coo", "csr")}
    names |= {f"scatter_{reduce}": partial(scatter, reduce=reduce) for reduce in ("sum", "add", "mean", "mul")}
    for reduce in ("min", "max"):
        names |= {
            f"scatter_{reduce}": partial(_extreme, reduce),
            f"segment_{reduce}_csr": partial(_extreme_csr, reduce),
        }
    parts = {part: alias(f"torch_scatter.{part}", names) for part in ("composite", "scatter", "segment_csr")}
    parts["utils"] = alias("torch_scatter.utils", {"broadcast": _broadcast})
    top = alias("torch_scatter", parts | names | {"__version__": VERSIONS["torch_scatter"]}, True)
    return {"torch_scatter": top, **{f"torch_scatter.{name}": part for name, part in parts.items()}}
