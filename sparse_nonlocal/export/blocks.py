"""Exportable versions of the blocks that attend voxel by voxel. The other blocks export as they are."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.attention import MultiHead, NonLocal, Serialized
from sparse_nonlocal.attention.non_local import SOFTMAX_FORMS
from sparse_nonlocal.batch import with_features
from sparse_nonlocal.export.checks import checked
from sparse_nonlocal.export.curves import BITS, curve_keys
from sparse_nonlocal.export.geometry import Segments, distinct, floored
from sparse_nonlocal.export.primitives import attend_by_average, attend_by_softmax, count_up, search, unique
from sparse_nonlocal.models.ptv3 import CurveScales, Order, PatchAttention

QUERIES_AT_ONCE = 128  # of full attention, whose memory is then linear in the voxels


def _in_patches(
    qkv: tuple[Tensor, Tensor, Tensor],
    samples: Segments,
    keys: Segments | None,
    size: int,
    min_score: float | None = None,
) -> Tensor:
    """Attend in patches of `size` queries, each to its sample's `keys` or, without those, to `size` nearby rows.

    Tensors are `[rows, heads, width]`. With a `min_score`, there is no softmax: each weight is the clamped score
    divided by the number of keys.
    """
    patches = Segments(samples.group, (samples.counts + size - 1) // size)
    numbers = count_up(patches.counts.sum())
    owner = search(patches.counts.cumsum(0), numbers + 1)
    start, count = samples.starts[owner], samples.counts[owner]
    first = start + (numbers - patches.starts[owner]) * size
    queries = torch.minimum(first[:, None] + torch.arange(size), (start + count - 1)[:, None])
    if keys is None:
        end = torch.minimum(first + size, start + count)
        spans = torch.stack([torch.maximum(end - size, start), end], 1)
    else:
        spans = torch.stack([keys.starts[owner], (keys.starts + keys.counts)[owner]], 1)
    attend = attend_by_softmax if min_score is None else attend_by_average
    attended = attend(*(part.transpose(0, 1) for part in qkv), queries, spans, torch.tensor(min_score or 0.0))
    slots = torch.arange(samples.group.shape[0]) + samples.broadcast(patches.starts * size - samples.starts)
    return attended.flatten(0, 1).index_select(0, slots)


def _non_local(block: Any, x: Any) -> Any:
    samples = keys = x.coordinate_manager.groups_of_samples(x.coordinate_map_key)
    q, k, v = block.query(x.F), block.key(x.F), block.value(x.F)
    if block.key_stride > 1:
        firsts, cells = distinct(floored(x.C.long(), (1, *(n * block.key_stride for n in x.tensor_stride))))
        k, v, owners = cells.reduce(k, "max"), cells.reduce(v, "max"), samples.group[firsts]
        keys = Segments(owners, torch.zeros_like(samples.counts).scatter_add(0, owners, torch.ones_like(owners)))
    q, k = block._score_terms(q, k)
    min_score = None if block.pairwise in SOFTMAX_FORMS else torch.finfo().min
    if block.pairwise == "concatenation":  # a + b is [a, 1] . [1, b]
        q, k, min_score = torch.cat([q, torch.ones_like(q)], 1), torch.cat([torch.ones_like(k), k], 1), 0
    y = _in_patches((block.scale * q[:, None], k[:, None], v[:, None]), samples, keys, QUERIES_AT_ONCE, min_score)
    return with_features(x, block.add(x.F, block.out(y[:, 0])))


def _local_positions(x: Any, samples: Segments) -> Tensor:
    positions = x.C[:, 1:].long() // torch.tensor(x.tensor_stride)
    highest = positions.amax(0).expand(samples.counts.shape[0], -1)
    corners = highest.scatter_reduce(0, samples.group[:, None].expand_as(positions), positions, "amin")
    return positions - samples.broadcast(corners)


def _along_a_curve(
    qkv: tuple[Tensor, Tensor, Tensor], samples: Segments, positions: Tensor, curve: str, patch_size: int
) -> Tensor:
    q, k, v = qkv
    message = f"a sample must span at most 2^{BITS} voxels along each axis, for serialized attention"
    positions = checked(positions, positions.amax((0, 1)) < 2**BITS, message)
    ranks = unique(curve_keys(positions, curve))[1]
    places = unique(samples.group * (ranks.amax(0) + 1) + ranks)[1]
    order = torch.zeros_like(places).scatter(0, places, torch.arange(places.shape[0]))
    return _in_patches((q[order], k[order], v[order]), samples, None, patch_size)[places]


def _multi_head(block: Any, x: Any) -> Any:
    samples = x.coordinate_manager.groups_of_samples(x.coordinate_map_key)
    positions = _local_positions(x, samples)
    q, k, v = block._rotated(x.F, positions)
    q = q * block.head_width**-0.5
    if isinstance(block, Serialized):
        if x.D != 3:
            raise NotImplementedError("its curve is exported for three axes only")
        attended = _along_a_curve((q, k, v), samples, positions, block.curve, block.patch_size)
    else:
        attended = _in_patches((q, k, v), samples, samples, QUERIES_AT_ONCE)
    return with_features(x, block._updated(x.F, attended))


def _curve_scales(layer: Any, x: Any) -> Tensor:
    samples = x.coordinate_manager.groups_of_samples(x.coordinate_map_key)
    lengths = _local_positions(x, samples).amax(1) + 1
    extents = torch.zeros_like(samples.counts).scatter_reduce(0, samples.group, lengths, "amax")
    bits = (extents[:, None] >= torch.tensor([2**level for level in range(BITS)])).long().sum(1)
    return torch.tensor([1, 4, 2])[bits % 3]


def _patch_attention(layer: Any, x: Any, order: Order, scales: Any = ()) -> Tensor:
    samples = x.coordinate_manager.groups_of_samples(x.coordinate_map_key)
    q, k, v = layer.heads(x.F)
    positions = order.arranged(_local_positions(x, samples))
    if isinstance(scales, Tensor):
        positions = positions * samples.broadcast(scales * x.tensor_stride[0])[:, None]
    attended = _along_a_curve((q * layer.scale, k, v), samples, positions, order.curve, layer.patch_size)
    return layer.out(attended.flatten(1))


FORWARDS: dict[Any, Callable[..., Any]] = {
    NonLocal.forward: _non_local,
    MultiHead.forward: _multi_head,
    CurveScales.forward: _curve_scales,
    PatchAttention.forward: _patch_attention,
}
