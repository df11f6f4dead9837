"""A batch's geometry, worked out before its pass. For CUDA graphs, all of it is padded to sizes that seldom change."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sparse_nonlocal.engine.coordinates.map import CoordinateMap
from sparse_nonlocal.engine.coordinates.questions import Plan
from sparse_nonlocal.engine.coordinates.sets import VoxelSets
from sparse_nonlocal.engine.coordinates.windows import find_map
from sparse_nonlocal.engine.kernels.kernel_map import KernelMap
from sparse_nonlocal.engine.ops.convolution import arrange
from sparse_nonlocal.utils.integers import round_up

HEADROOM = 1.15


class Capacities:
    """A size that has never varied stays as it is. Any other gets some headroom, and grows only when it must."""

    def __init__(self) -> None:
        self._first: dict[Hashable, int] = {}
        self._grown: dict[Hashable, int] = {}

    def room(self, owner: Hashable, part: str, size: int) -> int:
        name = owner, part
        first = self._first.setdefault(name, size)
        if size > self._grown[name] if name in self._grown else size != first:
            self._grown[name] = round_up(int(HEADROOM * max(size, first)), 8)
        return self._grown.get(name, size)


def look_ahead(x: Any, plan: Plan, is_compiled: bool = False, capacities: Capacities | None = None) -> Any:
    """Return the sparse tensor `x` with `plan` answered; padded, given `capacities`.

    Padded rows feed no other row, so they change nothing as long as norms and sums over rows leave them out.
    """
    sets: VoxelSets = x.coordinate_manager
    sets.is_for_the_compiler = is_compiled
    sets.follow(plan)
    if not is_compiled:
        return x
    if capacities and all(len(voxels) > 1 for voxels in sets.ready_sets.values()):  # a lone row is normalized otherwise
        _pad(sets, plan, capacities)
        return x._with(_grown(x.F, sets.size(x.coordinate_map_key)))
    for name, (work, arguments) in plan.items():
        if work is find_map and name in sets.ready and arguments[-1]:
            arrange(sets.ready[name].answer[1])
    return x


def _pad(sets: VoxelSets, plan: Plan, capacities: Capacities) -> None:
    rows = {name: capacities.room(name, "rows", len(voxels)) for name, voxels in sets.ready_sets.items()}
    maps: dict[KernelMap, KernelMap] = {}
    for name, (work, arguments) in plan.items():
        room, answer = partial(capacities.room, name), sets.ready[name].answer
        if work is find_map:
            (_, in_key, _, transposed, *_), (out_key, kernel_map) = arguments, answer
            if kernel_map not in maps:
                ends = (out_key, in_key) if transposed else (in_key, out_key)
                maps[kernel_map] = _padded_map(kernel_map, rows[ends[0].name], rows[ends[1].name], room)
            answer = out_key, maps[kernel_map]
        else:
            count = rows[arguments[0].name]
            answer = _grown(answer, count) if isinstance(answer, Tensor) else answer.padded(count, room)
        sets.ready[name] = sets.ready[name]._replace(answer=answer)
    for name, voxels in sets.ready_sets.items():
        sets.padding[name] = torch.arange(rows[name], device=voxels.device)[:, None] < len(voxels)
        sets.ready_sets[name] = CoordinateMap(_grown(voxels.coordinates, rows[name]), voxels.box, voxels.order)


def _padded_map(kernel_map: KernelMap, in_rows: int, out_rows: int, room: Callable[[str, int], int]) -> KernelMap:
    table = F.pad(kernel_map.table, (0, out_rows - kernel_map.out_rows), value=-1)
    arrange(padded := KernelMap(table, in_rows, kernel_map.mirrored))
    padded.pair_lists[1:] = [_grown(rows, room("pairs", len(rows))) for rows in padded.pair_lists[1:]]
    return padded


def _grown(values: Tensor, rows: int) -> Tensor:
    return F.pad(values, (0, 0) * (values.ndim - 1) + (0, rows - len(values)))
