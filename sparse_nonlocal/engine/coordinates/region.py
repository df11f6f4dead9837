"""The shape of a kernel: which offsets it has, and in which order its weights are stored."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from sparse_nonlocal.engine.arguments import Ints, times
from sparse_nonlocal.errors import EngineError


@dataclass(frozen=True)
class Region:
    """A kernel's offsets in the order of its weights. It is hashable, so it can be part of a cache key."""

    offsets: tuple[Ints, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.offsets)  # kept, since each layer looks its region up on every pass

    def __len__(self) -> int:
        return len(self.offsets)

    @cached_property
    def low(self) -> Ints:
        return tuple(map(min, zip(*self.offsets, strict=True)))

    @cached_property
    def high(self) -> Ints:
        return tuple(map(max, zip(*self.offsets, strict=True)))

    @cached_property
    def mirrored(self) -> bool:
        """Whether offset `K - 1 - k` undoes offset `k`."""
        return scaled(self, (-1,) * len(self.low)).offsets == self.offsets[::-1]


@cache
def scaled(region: Region, step: Ints) -> Region:
    """Return `region` with each offset multiplied by `step`, axis by axis."""
    return Region(tuple(times(offset, step) for offset in region.offsets))


@cache
def cube(size: Ints, centred: bool = True) -> Region:
    """Return a full cube, with the first axis varying fastest. An odd size may be centred; any other starts at 0."""
    axes = [range(-(n // 2), n // 2 + 1) if centred and n % 2 else range(n) for n in size]
    return Region(tuple(offset[::-1] for offset in itertools.product(*reversed(axes))))


@cache
def cube_with_arms(size: Ints, arms: Sequence[int]) -> Region:
    """Return a cube over the axes that are not in `arms`, followed by `1 .. r, -r .. -1` along each axis in `arms`.

    If every axis is an arm, the result is a cross.
    """
    if any(size[axis] % 2 == 0 for axis in arms):
        raise EngineError(f"kernel_size must be odd along the arms of a cross, not {list(size)}")
    offsets = list(cube(tuple(1 if axis in arms else n for axis, n in enumerate(size))).offsets)
    for axis in arms:
        reach = size[axis] // 2
        for step in (*range(1, reach + 1), *range(-reach, 0)):
            offsets.append(tuple(step if other == axis else 0 for other in range(len(size))))
    return Region(tuple(offsets))
