"""Attention in patches along a space-filling curve: Wu et al., "Point Transformer V3", 2024."""

import torch
from torch import Tensor

from sparse_nonlocal.attention.block import require_choice, require_counts
from sparse_nonlocal.attention.curves import CURVES, curve_order
from sparse_nonlocal.attention.multihead import MultiHead
from sparse_nonlocal.batch.groups import Groups


class Serialized(MultiHead):
    """`MultiHead` within patches of `patch_size` voxels, at a cost that is linear in the voxels.

    Each sample is ordered along a curve from its own lowest corner, and cut into patches. A short last patch also
    sees the voxels just before it, so that every voxel has `patch_size` keys, or its whole sample if that is smaller.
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

    def _neighbourhoods(self, samples: Groups, positions: Tensor) -> tuple[Groups, Groups]:
        order = curve_order(positions, samples.group, self.curve)
        patches_per_sample = (samples.counts + self.patch_size - 1) // self.patch_size
        sample = torch.repeat_interleave(patches_per_sample)
        offsets = _count_up(patches_per_sample, sample) * self.patch_size
        query_counts = (samples.counts[sample] - offsets).clamp(max=self.patch_size)
        key_counts = samples.counts[sample].clamp(max=self.patch_size)
        first_keys = query_counts.cumsum(0) - key_counts
        patch = torch.repeat_interleave(key_counts)
        key_rows = order[first_keys[patch] + _count_up(key_counts, patch)]
        return Groups(order, query_counts), Groups(key_rows, key_counts)

    def extra_repr(self) -> str:
        return f"patch_size={self.patch_size}, curve={self.curve}, {super().extra_repr()}"


def _count_up(counts: Tensor, owner: Tensor) -> Tensor:
    """0 to n - 1 for each n in `counts`, end to end. `owner` is `repeat_interleave(counts)`."""
    return torch.arange(len(owner), device=counts.device) - (counts.cumsum(0) - counts)[owner]
