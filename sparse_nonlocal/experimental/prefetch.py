"""Prefetching a batch's geometry: its strided sets, kernel maps, samples and attention layouts.

A forward pass usually needs the same geometry as the previous one. The first pass therefore records its lookups as a
plan, and each later batch computes the plan's lookups before its pass starts. A lookup that was not prefetched is
computed on demand.

A lookup's result can depend on which sets of voxels exist, and on the order in which they were made. A prefetched
result is therefore used only after the pass has reached the sets that were made before it. Any other use of the manager
first discards the sets that the pass has not reached, so the pass gets exactly what it would get without prefetching.
"""

import copy
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.manager import CoordinateManager, LayerKind
from sparse_nonlocal.engine.coordinates.map import CoordinateMap
from sparse_nonlocal.engine.coordinates.sets import Result
from sparse_nonlocal.engine.enums import RegionType
from sparse_nonlocal.kernels import kernels_for
from sparse_nonlocal.kernels.compiling import uncompiled
from sparse_nonlocal.kernels.kernel_map import KernelMap

# A method of `CoordinateManager` and its arguments, by the name of each lookup. A name is a tuple of constants, so that
# `torch.compile` can find the prefetched result while it traces.
Plan = dict[Hashable, tuple[Callable[..., Any], tuple]]
FIND_KERNEL_MAP = CoordinateManager._find_kernel_map


class NewestSets(NamedTuple):
    """The names of the manager's newest set of voxels before a lookup was computed, and afterwards."""

    before: str
    after: str


class PrefetchingManager(CoordinateManager):
    """A coordinate manager that can record its lookups into `recording`, or prefetch those of an earlier pass.

    Recording stops at the first layer that makes or prunes voxels, since its output may depend on the features.
    """

    def __init__(self, D: int, recording: Plan | None = None) -> None:
        super().__init__(D)
        self.recording = recording
        self.prefetched: dict[Hashable, Any] = {}
        self.prefetched_sets: dict[str, CoordinateMap] = {}  # by name, since the compiler cannot hash a key
        self.valid_masks: dict[str, Tensor] = {}  # for each padded set, `[rows, 1]` and False at the padding
        self._newest_sets: dict[Hashable, NewestSets] = {}
        self._reached: dict[str, bool] = {}  # the sets that the pass has reached, in order
        # The dictionaries of `_state` only grow, so their lengths identify an earlier state. These are the last lengths
        # that they had while each set was the newest.
        self._lengths: dict[str, list[int]] = {}

    def prefetch(self, plan: Plan) -> None:
        """Compute the lookups that a pass over another batch has recorded."""
        first, results, lengths = self._newest, {}, {self._newest: list(map(len, self._state))}
        for name, (method, arguments) in plan.items():
            if all(key in self._sets for key in arguments if isinstance(key, CoordinateMapKey)):
                before = self._newest
                results[name] = method(self, *arguments)
                _compute_lazy_fields(results[name])
                self._newest_sets[name] = NewestSets(before, self._newest)
                lengths[self._newest] = list(map(len, self._state))
        self.prefetched, self._lengths, self._reached = results, lengths, {first: True}
        self.prefetched_sets = {key.name: voxels for key, voxels in self._sets.items()}

    def prepare_kernel_maps(self, plan: Plan) -> None:
        """Derive from each prefetched kernel map what its layer would otherwise wait for during the pass."""
        for name, result in self.prefetched.items():
            method, (kind, *_) = plan[name]
            if method is FIND_KERNEL_MAP and kind == "convolution":
                arrange(result[1])
            elif method is FIND_KERNEL_MAP:
                _ = result[1].links

    # The three lookups that can be prefetched.

    def cached_geometry(self, key: CoordinateMapKey, compute: Callable[..., Result], *options: Hashable) -> Result:
        return self._look_up((compute, key.name, options), CoordinateManager.cached_geometry, key, compute, *options)

    def samples(self, key: CoordinateMapKey) -> tuple[CoordinateMapKey, Tensor]:
        return self._look_up(("samples", key.name), CoordinateManager.samples, key)

    def _find_kernel_map(
        self,
        kind: LayerKind,
        window: KernelGenerator,
        in_key: CoordinateMapKey,
        out_key: CoordinateMapKey | None,
        transposed: bool,
    ) -> tuple[CoordinateMapKey, KernelMap]:
        name = kind, _name_of(window), in_key.name, None if out_key is None else out_key.name, transposed
        return self._look_up(name, FIND_KERNEL_MAP, kind, window, in_key, out_key, transposed)

    def _look_up(self, name: Hashable, method: Callable[..., Result], *arguments: Any) -> Result:
        if name in self.prefetched and self._newest_sets[name].before in self._reached:
            self._reached[self._newest_sets[name].after] = True
            return self.prefetched[name]
        return self._compute_on_demand(name, method, arguments)

    @uncompiled
    def _compute_on_demand(self, name: Hashable, method: Callable[..., Result], arguments: tuple) -> Result:
        self._discard_unreached()
        result = method(self, *arguments)
        if self.recording is not None and name not in self.recording and self._has_only_strides_of_the_input():
            self.recording[name] = method, copy.deepcopy(arguments)  # a layer may change its kernel generator later
        return result

    def _has_only_strides_of_the_input(self) -> bool:
        _input, *others = self._sets
        return all(key in self._unstrided or not any(key.tensor_stride) for key in others)  # stride 0 is for samples

    # All other uses of the manager go through these three.

    def voxels(self, key: CoordinateMapKey) -> CoordinateMap:
        return self.prefetched_sets[key.name] if key.name in self.prefetched_sets else super().voxels(key)

    def get_or_compute(self, cache_key: Hashable, compute: Callable[[], Result]) -> Result:
        self._discard_unreached()
        return super().get_or_compute(cache_key, compute)

    @property
    def _maps(self) -> dict[CoordinateMapKey, CoordinateMap]:
        self._discard_unreached()
        return self._sets

    @_maps.setter
    def _maps(self, sets: dict[CoordinateMapKey, CoordinateMap]) -> None:
        self._sets = sets

    @property
    def _newest(self) -> str:
        return next(reversed(self._sets)).name

    @property
    def _state(self) -> tuple[dict, ...]:
        return self._sets, self._parents, self._unstrided, self._cache

    def _discard_unreached(self) -> None:
        if len(self._reached) >= len(self._lengths):
            return
        for entries, length in zip(self._state, self._lengths[next(reversed(self._reached))], strict=True):
            while len(entries) > length:
                entries.popitem()
        self._lengths = {}
        self.prefetched = {
            name: result for name, result in self.prefetched.items() if self._newest_sets[name].after in self._reached
        }
        self.prefetched_sets = {key.name: self.prefetched_sets[key.name] for key in self._sets}


def arrange(kernel_map: KernelMap) -> None:
    """Fill `kernel_map.precomputed`, if the chosen kernels derive anything from a map."""
    if arrange_for_kernels := getattr(kernels_for(kernel_map.table.device), "arrange", None):
        arrange_for_kernels(kernel_map)


def _compute_lazy_fields(result: Any) -> None:
    for part in result if type(result) is tuple else (result,):
        if isinstance(part, Groups):
            _ = part.sizes, part.group


def _name_of(window: KernelGenerator) -> tuple:
    shape = window.region_type, tuple(window.kernel_size), tuple(window.axis_types or ()), window._loaded_cross
    offsets = tuple(window.region_offsets.flatten().tolist()) if window.region_type == RegionType.CUSTOM else ()
    return *shape, offsets, tuple(window.kernel_stride), tuple(window.kernel_dilation), window.expand_coordinates
