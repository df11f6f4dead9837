"""Orders of grid points along space-filling curves. Internal."""

from functools import cache

import torch
from torch import Tensor

from sparse_nonlocal.batch.groups import lexsort

CURVES = ("hilbert", "z")
MAX_TABLE_BITS = 18


def curve_order(positions: Tensor, sample: Tensor, curve: str) -> Tensor:
    """Rows by `sample`, then along the curve. `positions` is `[rows, axes]` and never negative."""
    if not len(positions):
        return sample
    dimension = positions.shape[1]
    depth = max(int(positions.max()).bit_length(), 1)
    if curve == "hilbert":
        # Each further level turns the curve by one axis. With whole turns, other samples change nothing.
        depth += -depth % dimension
    if (bits := depth * dimension) <= MAX_TABLE_BITS:
        places = _table(curve, depth, dimension, positions.device)[positions.unbind(1)]
        return (sample << bits | places).argsort(stable=True)
    return lexsort([sample, *_places(positions, curve, depth)])


@cache
def _table(curve: str, depth: int, dimension: int, device: torch.device) -> Tensor:
    """Each cell's place on the curve. Working it out takes hundreds of small operations, each a launch on a GPU."""
    shape = (2**depth,) * dimension
    cells = torch.ones(shape, dtype=torch.bool, device=device).nonzero()
    return _places(cells, curve, depth)[0].view(shape)


def _places(positions: Tensor, curve: str, depth: int) -> list[Tensor]:
    axes = list(positions.T.contiguous())
    return _interleave(_hilbert_digits(axes, depth) if curve == "hilbert" else axes, depth)


def _hilbert_digits(axes: list[Tensor], depth: int) -> list[Tensor]:
    """Numbers whose interleaved bits are the Hilbert index: Skilling, "Programming the Hilbert curve", 2004."""
    axes = [axis.clone() for axis in axes]
    for level in range(depth - 1, 0, -1):
        below = (1 << level) - 1
        for axis in axes:
            reflect = (axis >> level & 1) * below
            exchange = (axes[0] ^ axis) & (below ^ reflect)
            axes[0] ^= reflect | exchange
            axis ^= exchange
    for i in range(1, len(axes)):
        axes[i] ^= axes[i - 1]
    parity = torch.zeros_like(axes[0])
    for shift in range(1, depth):
        parity ^= axes[-1] >> shift
    return [axis ^ parity for axis in axes]


def _interleave(axes: list[Tensor], depth: int) -> list[Tensor]:
    """The axes' bits in turn, highest first, in as many 63-bit words as they need."""
    bits = [(axis, level) for level in reversed(range(depth)) for axis in axes]
    words = []
    for start in range(0, len(bits), 63):
        word = torch.zeros_like(axes[0])
        for axis, level in bits[start : start + 63]:
            word = word << 1 | axis >> level & 1
        words.append(word)
    return words
