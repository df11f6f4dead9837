"""A set of distinct voxels, and the searches that relate two such sets.

Coordinates are packed into int64 keys, first axis fastest and batch index slowest. Packing is linear, so a
kernel offset is one number added to every key, and the order of keys is the same in any enclosing box.
"""

import math
import operator
from dataclasses import dataclass

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Ints
from sparse_nonlocal.engine.coordinates.region import Region
from sparse_nonlocal.engine.ops.keys import find_neighbours, pack_keys, sort_keys
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.kernels.kernel_map import KernelMap

MAX_CELLS = 2**62
MARGIN = 48  # voxels added around a set's box, enough for the reach of most kernels at most strides
INT32 = torch.iinfo(torch.int32)


@dataclass(frozen=True)
class Box:
    """Inclusive bounds on each column of some coordinates. As Python integers, they never sync a GPU."""

    low: Ints
    high: Ints

    def __post_init__(self) -> None:
        if min(self.low) < INT32.min or max(self.high) > INT32.max or math.prod(self.sizes) > MAX_CELLS:
            raise UserError(
                f"Coordinates from {self.low} to {self.high} are out of range: each must fit int32, and their "
                "bounding box may hold 2^62 cells. Is the voxel size in the unit of the points?"
            )

    @classmethod
    def around(cls, coordinates: Tensor) -> "Box":
        if not len(coordinates):
            return cls((0,) * coordinates.shape[1], (0,) * coordinates.shape[1])
        low, high = torch.stack([coordinates.amin(0), coordinates.amax(0)]).tolist()
        return cls(tuple(low), tuple(high))

    @property
    def sizes(self) -> Ints:
        return tuple(high - low + 1 for low, high in zip(self.low, self.high, strict=True))

    @property
    def place_values(self) -> Ints:
        spatial = self.sizes[1:]
        return (math.prod(spatial), *(math.prod(spatial[:axis]) for axis in range(len(spatial))))

    def __or__(self, other: "Box") -> "Box":
        return Box(tuple(map(min, self.low, other.low)), tuple(map(max, self.high, other.high)))

    def holds(self, other: "Box") -> bool:
        return all(map(operator.le, (*self.low, *other.high), (*other.low, *self.high)))

    def with_margin(self) -> "Box":
        """Return the box grown by `MARGIN` along each spatial axis, or unchanged if that would be out of range."""
        try:
            return self.moved((-MARGIN,) * (len(self.low) - 1)) | self.moved((MARGIN,) * (len(self.low) - 1))
        except UserError:
            return self

    def moved(self, offset: Ints) -> "Box":
        low, high = (tuple(a + b for a, b in zip(end, (0, *offset), strict=True)) for end in (self.low, self.high))
        return Box(low, high)

    def floored(self, cell: Ints) -> "Box":
        low, high = (tuple(a // b * b for a, b in zip(end, (1, *cell), strict=True)) for end in (self.low, self.high))
        return Box(low, high)

    def pack(self, coordinates: Tensor) -> Tensor:
        """Return the int64 key `[rows]` of each row of `coordinates`, which must lie in the box."""
        return pack_keys(coordinates, list(self.low), list(self.place_values))


@dataclass(frozen=True, eq=False)
class CoordinateMap:
    """An immutable set of distinct voxels, with the sorted order in which neighbours are searched."""

    coordinates: Tensor  # int32 [rows, 1 + D], distinct
    box: Box
    order: Tensor  # the rows by ascending key
    frame: Box | None = None  # the box in which `keys` are packed; strided sets inherit it to avoid repacking
    keys: Tensor | None = None  # ascending

    @classmethod
    def in_given_order(cls, coordinates: Tensor) -> tuple["CoordinateMap", Tensor, Tensor]:
        """Build a set from `[rows, 1 + D]` integers, keeping their order and the first of equal rows.

        Returns:
            The set, the input rows that were kept `[voxels]`, and each input row's voxel `[rows]`.
        """
        box = Box.around(coordinates)
        coordinates, frame = coordinates.int(), box.with_margin()
        rows, starts_run, firsts, keys = _sort(coordinates, frame)
        if len(firsts) == len(rows):
            every_row = torch.arange(len(rows), device=rows.device)
            # A copy: kernel maps are built later, when the caller may have reused its tensor.
            copy = coordinates.clone(memory_format=torch.contiguous_format)
            return cls(copy, box, rows, frame, keys), every_row, every_row
        is_first = torch.zeros_like(starts_run).index_fill_(0, firsts, True)
        kept, order = is_first.nonzero()[:, 0], is_first.cumsum(0)[firsts] - 1
        inverse = torch.empty_like(rows).index_copy_(0, rows, order[starts_run.cumsum(0) - 1])
        return cls(coordinates.index_select(0, kept), box, order, frame, keys), kept, inverse

    @classmethod
    def in_key_order(cls, coordinates: Tensor, box: Box, frame: Box | None = None) -> "CoordinateMap":
        """Build a set from `[rows, 1 + D]` coordinates that lie in `box`, sorted by key and without duplicates."""
        frame = frame if frame and frame.holds(box) else box.with_margin()
        *_, firsts, keys = _sort(coordinates, frame)
        return cls(coordinates.index_select(0, firsts), box, torch.arange(len(keys), device=keys.device), frame, keys)

    def __len__(self) -> int:
        return self.coordinates.shape[0]

    @property
    def device(self) -> torch.device:
        return self.coordinates.device

    def has_the_voxels_of(self, other: "CoordinateMap") -> bool:
        return len(self) == len(other) and torch.equal(self.coordinates[self.order], other.coordinates[other.order])

    def is_on_grid(self, cell: Ints) -> Tensor:
        return (self.coordinates[:, 1:] % self.coordinates.new_tensor(cell).clamp(min=1) == 0).all(1)

    def masked(self, mask: Tensor) -> "CoordinateMap":
        """Return the set of the rows where `mask` (`[rows]`) is true, in their order."""
        order = (mask.cumsum(0) - 1)[self.order[mask[self.order]]]
        return CoordinateMap(self.coordinates[mask], self.box, order)

    def coarsened(self, cell: Ints) -> "CoordinateMap":
        """Return the set of the distinct `floor(c / cell) * cell`."""
        sizes = torch.tensor((1, *cell), dtype=torch.int32).to(self.device, non_blocking=True)
        by_mask = all(size.bit_count() == 1 for size in cell)  # which is much faster than dividing
        floored = self.coordinates & -sizes if by_mask else self.coordinates - self.coordinates % sizes
        return self.in_key_order(floored, self.box.floored(cell), self.frame)

    def expand(self, region: Region) -> "CoordinateMap":
        """Return the set of the distinct `c + offset`, for all offsets of `region`."""
        moves = self.coordinates.new_tensor([(0, *offset) for offset in region.offsets])
        return self.in_key_order((self.coordinates[:, None] + moves).flatten(0, 1), self._reach(region))

    def neighbours_in(self, source: "CoordinateMap", region: Region) -> KernelMap:
        """Return the kernel map that finds `c + offset` in `source`, for each coordinate `c` of this set."""
        device = self.device
        if not len(self) or not len(source):
            return KernelMap(torch.full((len(region), len(self)), -1, dtype=torch.int32, device=device), len(source))
        box = source.box | self.box | self._reach(region)
        box = self.frame if self.frame and self.frame.holds(box) else box
        place_values = box.place_values[1:]
        shifts = [sum(a * b for a, b in zip(offset, place_values, strict=True)) for offset in region.offsets]
        keys = self._sorted_keys(box)
        table = find_neighbours(
            keys if source is self else source._sorted_keys(box),
            source.order,
            keys,
            self.order,
            torch.tensor(shifts).to(device, non_blocking=True),
        )
        return KernelMap(table, len(source), mirrored=source is self and region.mirrored)

    def _reach(self, region: Region) -> Box:
        return self.box.moved(region.low) | self.box.moved(region.high)

    def _sorted_keys(self, box: Box) -> Tensor:
        if self.keys is not None and box == self.frame:
            return self.keys
        return box.pack(self.coordinates).index_select(0, self.order)


def _sort(coordinates: Tensor, box: Box) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the rows by ascending key, a mask of the first in each run of equal keys, those rows, and their keys."""
    keys, rows = sort_keys(box.pack(coordinates))
    starts_run = torch.ones_like(keys, dtype=torch.bool)
    torch.ne(keys[1:], keys[:-1], out=starts_run[1:])
    places = starts_run.nonzero()[:, 0]
    return rows, starts_run, rows.index_select(0, places), keys.index_select(0, places)


def floor_to_integers(coordinates: Tensor) -> Tensor:
    """Floor to int64, so that `Box` can refuse what int32 would wrap around."""
    if not coordinates.is_floating_point():
        return coordinates if coordinates.dtype == torch.int32 else coordinates.long()
    if not coordinates.isfinite().all():
        raise UserError("Coordinates must be finite, but these hold NaN or infinity.")
    return coordinates.double().floor().clamp(-MAX_CELLS, MAX_CELLS).long()
