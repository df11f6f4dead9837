"""Attention in patches along a space-filling curve: Wu et al., "Point Transformer V3", 2024."""

from sparse_nonlocal.attention.block import require_choice, require_counts
from sparse_nonlocal.attention.curves import CURVES
from sparse_nonlocal.attention.multihead import MultiHead
from sparse_nonlocal.attention.patches import patches_of
from sparse_nonlocal.batch.pairing import Pairing
from sparse_nonlocal.batch.sparse import Sparse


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
