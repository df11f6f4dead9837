"""Places along a space-filling curve, from tables. Traced bit by bit, one curve takes most of a minute to export."""

import torch
from torch import Tensor

from sparse_nonlocal.attention.curves import CURVES, curve_words
from sparse_nonlocal.export.primitives import walk_tables

BITS = 21  # for each of three axes, in one key
_OCTANTS = torch.cartesian_prod(*[torch.arange(2)] * 3)


def _tables(curve: str) -> tuple[list[int], list[int]]:
    """Return the curve as a state machine. A cube's state is the order in which the curve visits its octants.

    Both tables are indexed by `8 * state + octant`. The first gives the octant's place in that order, and the second
    gives 8 times the octant's own state.
    """

    def turns_in(corner: Tensor, side: int) -> tuple[int, ...]:
        return tuple(curve_words(corner + _OCTANTS * (side // 2), BITS, curve)[0].argsort().argsort().tolist())

    cubes = [(torch.zeros(3, dtype=torch.int64), 2**BITS)]  # one in each state
    states, following = [turns_in(*cubes[0])], []
    for corner, side in cubes:  # which grows meanwhile
        for inner in corner + _OCTANTS * (side // 2):
            if (state := turns_in(inner, side // 2)) not in states:
                states.append(state)
                cubes.append((inner, side // 2))
            following.append(8 * states.index(state))
    return [turn for state in states for turn in state], following


_TABLES = {curve: _tables(curve) for curve in CURVES}  # now, since no values can be read while tracing


def curve_keys(positions: Tensor, curve: str) -> Tensor:
    """What `curve_words` gives for `[rows, 3]` positions below `2^BITS`."""
    half_sides = torch.tensor([2**level for level in reversed(range(BITS))])
    octants = (positions // half_sides[:, None, None] % 2 * torch.tensor([4, 2, 1])).sum(2)
    return walk_tables(octants, *map(torch.tensor, _TABLES[curve]))
