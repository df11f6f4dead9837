"""Attention in patches along a space-filling curve: Wu et al., "Point Transformer V3", 2024."""

import torch

from sparse_nonlocal.attention.block import require_choice, require_counts
from sparse_nonlocal.attention.curves import CURVES, curve_order
from sparse_nonlocal.attention.grid import local_positions
from sparse_nonlocal.attention.multihead import MultiHead
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.pairing import Pairing, pair
from sparse_nonlocal.batch.sparse import Sparse, cached_geometry


class Serialized(MultiHead):
    """`MultiHead` within patches of voxels, at a cost that is linear in the number of voxels.

    Each sample is ordered along a curve from its lowest corner, and cut into patches. A short last patch also sees the
    voxels just before it, so that every voxel has `patch_size` keys, or its whole sample if that is smaller.

    Args:
        channels: The number of channels, in the input and in the output.
        patch_size: The number of voxels in a patch.
        curve: The space-filling curve, "hilbert" or "z".
        heads: As in `MultiHead`, and so are `mlp_ratio` and `rotary_base`.
    """

    quadratic = False

    def __init__(
        self,
        channels: int,
        *,
        patch_size: int = 128,
        curve: str = "hilbert",
        heads: int = 4,
        mlp_ratio: int = 2,
        rotary_base: float = 100.0,
    ) -> None:
        super().__init__(channels, heads=heads, mlp_ratio=mlp_ratio, rotary_base=rotary_base)
        require_counts(patch_size=patch_size)
        require_choice("curve", curve, CURVES)
        self.patch_size = patch_size
        self.curve = curve

    def _pairing(self, x: Sparse) -> Pairing:
        return patches_of(x, self.curve, self.patch_size)

    def extra_repr(self) -> str:
        return f"patch_size={self.patch_size}, curve={self.curve}, {super().extra_repr()}"


def patches_of(x: Sparse, curve: str, size: int, axes: tuple[int, ...] = (), scales: tuple[int, ...] = ()) -> Pairing:
    """Return the pairing that cuts each sample into patches of `size` rows along a space-filling curve.

    A short last patch also attends to the rows just before it, up to `size` keys. `axes` reorders the curve's axes.
    With `scales`, the curve runs through each sample's coordinates at full resolution, multiplied by its scale.
    """
    return cached_geometry(x, _patches, curve, size, axes, scales)


def _patches(x: Sparse, curve: str, size: int, axes: tuple[int, ...], scales: tuple[int, ...]) -> Pairing:
    samples, positions = Groups.of_samples(x), local_positions(x)
    if scales:
        positions = positions * samples.broadcast(positions.new_tensor(scales)[:, None] * x.tensor_stride[0])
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
