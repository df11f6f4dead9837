"""Orders of grid points along space-filling curves. Internal."""

import torch
from torch import Tensor

from sparse_nonlocal.batch.groups import lexsort

CURVES = ("hilbert", "z")


def curve_order(positions: Tensor, sample: Tensor, curve: str) -> Tensor:
    """Return the permutation that sorts rows by `sample` (`[rows]`), and then along the curve.

    `positions` is `[rows, axes]`, and must not be negative.
    """
    if not len(positions):
        return sample
    return lexsort([sample, *curve_words(positions, max(int(positions.max()).bit_length(), 1), curve)])


def curve_words(positions: Tensor, depth: int, curve: str) -> list[Tensor]:
    """Return each row's index along the curve as int64 words `[rows]`, highest first, for positions below `2^depth`."""
    axes = list(positions.T.contiguous())
    if curve == "hilbert":
        # Each further level turns the curve by one axis. With whole turns, other samples change nothing.
        depth += -depth % len(axes)
        axes = _hilbert_digits(axes, depth)
    return _interleave(axes, depth)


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
