"""A sparse matrix, given as `rows`, `cols` and values, times a dense one. Repeated entries add up."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparse_nonlocal.engine.layers.network import Function
from sparse_nonlocal.engine.ops.links import count_links, linked_mean, linked_sum
from sparse_nonlocal.errors import EngineError


def spmm(
    rows: Tensor,
    cols: Tensor,
    vals: Tensor,
    size: Sequence[int],
    mat: Tensor,
    is_sorted: bool = False,
    cuda_spmm_alg: int = 1,
) -> Tensor:
    """Multiply a sparse matrix in coordinate format by a dense one. Repeated entries add up.

    Args:
        rows: Each entry's row, `[entries]`.
        cols: Each entry's column, `[entries]`.
        vals: Each entry's value, `[entries]` or `[entries, 1]`.
        size: The sparse matrix's shape, `(m, n)`.
        mat: The dense matrix, `[n, channels]`.
        is_sorted: Accepted for compatibility, and has no effect.
        cuda_spmm_alg: Accepted for compatibility, and has no effect.

    Returns:
        The product, `[m, channels]`.
    """
    vals = vals.squeeze(1) if vals.ndim == 2 else vals
    _check(size, mat, rows, cols, vals)
    return linked_sum(mat, cols.long(), rows.long(), size[0], vals)


def spmm_average(
    rows: Tensor, cols: Tensor, size: Sequence[int], mat: Tensor, cuda_spmm_alg: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute `spmm` with values that average each row's entries.

    Returns:
        The product `[m, channels]`, and that sparse matrix's indices `[2, entries]` and values, sorted by row.
    """
    product = MinkowskiSPMMAverageFunction.apply(rows, cols, size, mat)
    rows, order = rows.long().sort(stable=True)
    return product, torch.stack([rows, cols[order]]), 1 / count_links(rows, size[0])[rows].to(mat.dtype)


class MinkowskiSPMMFunction(Function):
    """`spmm`, called as `apply(rows, cols, vals, size, mat)`."""

    @staticmethod
    def forward(
        ctx: None, rows: Tensor, cols: Tensor, vals: Tensor, size: Sequence[int], mat: Tensor, cuda_spmm_alg: int = 1
    ) -> Tensor:
        return spmm(rows, cols, vals, size, mat)


class MinkowskiSPMMAverageFunction(Function):
    """`spmm` with values that average each row's entries, called as `apply(rows, cols, size, mat)`."""

    @staticmethod
    def forward(
        ctx: None, rows: Tensor, cols: Tensor, size: Sequence[int], mat: Tensor, cuda_spmm_alg: int = 1
    ) -> Tensor:
        _check(size, mat, rows, cols)
        return linked_mean(mat, cols.long(), rows.long(), size[0])


def _check(size: Sequence[int], mat: Tensor, *entries: Tensor) -> None:
    if mat.ndim != 2 or len(size) != 2 or size[1] != len(mat):
        raise EngineError(f"A sparse matrix of {list(size)} cannot multiply one of {list(mat.shape)}")
    if any(part.shape != (len(entries[0]),) for part in entries):
        raise EngineError(
            f"Rows, columns and values must be equally long lists, not {[list(e.shape) for e in entries]}"
        )
