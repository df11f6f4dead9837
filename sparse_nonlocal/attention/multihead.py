"""Pre-norm transformer block (Xiong et al. 2020) with rotary positions (Su et al. 2021) on every spatial axis."""

import math

import torch
from torch import Tensor, nn

from sparse_nonlocal.attention.block import Block, require_counts, sparse_input
from sparse_nonlocal.attention.grid import local_positions
from sparse_nonlocal.batch.buckets import softmax_attention
from sparse_nonlocal.batch.pairing import Pairing, within_samples
from sparse_nonlocal.batch.sparse import Sparse, SparseT, cached_geometry, with_features
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.segments import upcast


class MultiHead(Block):
    """A transformer block in which every voxel attends to its whole sample, by content and relative position.

        H      = X + gamma * Attention(LayerNorm(X))
        result = H + gamma * MLP(LayerNorm(H))

    Args:
        channels: The number of channels, in the input and in the output.
        heads: The number of heads. Each is `channels / heads` wide, rounded up to a multiple of 8 so that any number of
            channels works and every axis gets a rotation.
        mlp_ratio: How many times wider the MLP's hidden layer is.
        rotary_base: The rotary embedding's frequencies range from one radian for each voxel towards one radian for this
            many voxels.
    """

    quadratic = True

    def __init__(self, channels: int, *, heads: int = 4, mlp_ratio: int = 2, rotary_base: float = 100.0) -> None:
        super().__init__()
        require_counts(channels=channels, heads=heads, mlp_ratio=mlp_ratio)
        if not isinstance(rotary_base, int | float) or not rotary_base >= 1:
            raise UserError(f"The attention block's rotary_base must be a number of at least 1; got {rotary_base!r}.")
        self.heads = heads
        self.head_width = 8 * math.ceil(channels / (8 * heads))
        self.rotary_base = rotary_base
        self.norm = nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * heads * self.head_width)
        self.out = nn.Linear(heads * self.head_width, channels)
        hidden = mlp_ratio * channels
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels)
        )

    def forward(self, x: SparseT) -> SparseT:
        """Map a sparse tensor of `[rows, channels]` to one of the same shape, on the same coordinates."""
        x = sparse_input(x)
        q, k, v = self._rotated(x.F, local_positions(x))
        attended = softmax_attention(q, k, v, self._pairing(x), self.head_width**-0.5)
        return with_features(x, self._updated(x.F, attended))

    @torch.no_grad()
    def attention_row(self, x: Sparse, row: int) -> Tensor:
        """Return `[rows]`: the weight that voxel `row` gives to each row, averaged over the heads."""
        x = sparse_input(x)
        (q, k, _), pairing = self._rotated(x.F, local_positions(x)), self._pairing(x)
        seen = pairing.keys.members(pairing.queries.group[row])
        scores = (upcast(k[seen]) * upcast(q[row])).sum(2) * self.head_width**-0.5
        return scores.new_zeros(len(k)).index_put((seen,), scores.softmax(0).mean(1))

    def _pairing(self, x: Sparse) -> Pairing:
        return cached_geometry(x, within_samples)

    def _rotated(self, features: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = self.qkv(self.norm(features)).unflatten(1, (3, self.heads, self.head_width)).unbind(1)
        angles = self._angles(positions.to(torch.promote_types(q.dtype, torch.float32)))[:, None]
        cos, sin = angles.cos(), angles.sin()
        return _rotate(q, cos, sin), _rotate(k, cos, sin), v

    def _updated(self, features: Tensor, attended: Tensor) -> Tensor:
        features = self.add(features, self.out(attended.flatten(1)))
        return self.add(features, self.mlp(features))

    def _angles(self, positions: Tensor) -> Tensor:
        """`[rows, head_width / 2]`. The pairs of channels take turns at the axes, each round at a lower frequency."""
        axes = positions.shape[1]
        pairs = torch.arange(self.head_width // 2, device=positions.device)
        exponents = (pairs // axes).to(positions.dtype) / math.ceil(len(pairs) / axes)
        return positions[:, pairs % axes] * self.rotary_base**-exponents

    def extra_repr(self) -> str:
        return f"heads={self.heads}, rotary_base={self.rotary_base}"


def _rotate(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = vectors.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1).to(vectors.dtype)
