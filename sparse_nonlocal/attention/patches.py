"""Cutting each sample into patches along a space-filling curve. Internal."""

import torch

from sparse_nonlocal.attention.curves import curve_order
from sparse_nonlocal.attention.grid import local_positions
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.pairing import Pairing, pair
from sparse_nonlocal.batch.sparse import Sparse, cached_geometry


def patches_of(x: Sparse, curve: str, size: int, axes: tuple[int, ...] = ()) -> Pairing:
    """Return the pairing that cuts each sample into patches of `size` rows along a space-filling curve.

    A short last patch also attends to the rows just before it, up to `size` keys. `axes` reorders the curve's axes.
    """
    return cached_geometry(x, _patches, curve, size, axes)


def _patches(x: Sparse, curve: str, size: int, axes: tuple[int, ...]) -> Pairing:
    samples, positions = Groups.of_samples(x), local_positions(x)
    rows = curve_order(positions[:, list(axes)] if axes else positions, samples.group, curve)
    sample = samples.group[rows]
    rank = torch.arange(len(rows), device=rows.device) - samples.starts[sample]
    opens_patch = rank % size == 0
    sample_sizes = samples.counts[sample[opens_patch]]
    queries = Groups(rows, (sample_sizes - rank[opens_patch]).clamp(max=size))
    key_counts = sample_sizes.clamp(max=size)
    # A patch's keys end where its queries do.
    shifts = (queries.counts.cumsum(0) - key_counts.cumsum(0)).repeat_interleave(key_counts)
    return pair(queries, Groups(rows[torch.arange(len(shifts), device=rows.device) + shifts], key_counts))
