"""Finding neighbours among sorted keys."""

# Triton reads a kernel's annotations, and infers the types that are left out.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.kernels.cuda.launch import Kernel
from sparse_nonlocal.utils.integers import ceil_div

_TILE = 256


def find_neighbours(in_keys: Tensor, in_rows: Tensor, out_keys: Tensor, out_rows: Tensor, shifts: Tensor) -> Tensor:
    """Compute `reference.find_neighbours` by a binary search for each offset and key."""
    volume, in_count, out_count = shifts.shape[0], in_keys.shape[0], out_keys.shape[0]
    table = out_keys.new_empty((volume, out_count), dtype=torch.int32)
    inputs = [tensor.contiguous() for tensor in (in_keys, in_rows, out_keys, out_rows, shifts)]
    grid = volume * ceil_div(out_count, _TILE), 1, 1
    _search(grid, *inputs, table, in_count, out_count, in_count.bit_length(), TILE=_TILE)
    return table


@Kernel
def _search(in_keys, in_rows, out_keys, out_rows, shifts, table, in_count, out_count, bit_count, TILE: tl.constexpr):
    """One program looks up one offset of `TILE` consecutive keys, whose searches mostly read the same memory."""
    tiles = tl.cdiv(out_count, TILE)
    k = (tl.program_id(0) // tiles).to(tl.int64)
    j = (tl.program_id(0) % tiles).to(tl.int64) * TILE + tl.arange(0, TILE)
    inside = j < out_count
    wanted = tl.load(out_keys + j, mask=inside, other=0) + tl.load(shifts + k)
    place = tl.zeros((TILE,), tl.int64)  # becomes that of the last key not above `wanted`, one bit a step
    for step in range(bit_count):
        probe = tl.minimum(place + (1 << (bit_count - 1 - step)), in_count - 1)
        place = tl.where(tl.load(in_keys + probe) <= wanted, probe, place)
    source = tl.load(in_rows + place, mask=tl.load(in_keys + place) == wanted, other=-1)
    tl.store(table + k * out_count + tl.load(out_rows + j, mask=inside, other=0), source.to(tl.int32), mask=inside)
