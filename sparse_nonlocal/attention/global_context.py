"""Global context block: Cao et al., "GCNet: Non-local Networks Meet Squeeze-Excitation Networks and Beyond", 2019."""

import torch
from torch import Tensor, nn

from sparse_nonlocal.attention.block import Block, bottleneck_width, sparse_input
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import Sparse, SparseT, with_features
from sparse_nonlocal.utils.segments import upcast


class GlobalContext(Block):
    """Gathers one context vector for each sample by attention, and adds it to all the sample's voxels.

        context = sum_j softmax_j(w . x_j) x_j
        result  = X + gamma * W2 ReLU(LayerNorm(W1 context))

    Args:
        channels: The number of channels, in the input and in the output.
        reduction: How many times narrower the hidden layer is. It has at least 8 channels.
    """

    def __init__(self, channels: int, *, reduction: int = 4) -> None:
        super().__init__()
        hidden = bottleneck_width(channels, reduction)
        self.score = nn.Linear(channels, 1, bias=False)
        self.transform = nn.Sequential(
            nn.Linear(channels, hidden), nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )

    def forward(self, x: SparseT) -> SparseT:
        """Map a sparse tensor of `[rows, channels]` to one of the same shape, on the same coordinates."""
        x = sparse_input(x)
        samples = Groups.of_samples(x)
        context = samples.reduce(self._weights(x.F, samples) * x.F, "sum").to(x.F.dtype)
        return with_features(x, self.add(x.F, samples.broadcast(self.transform(context))))

    @torch.no_grad()
    def attention_row(self, x: Sparse, row: int) -> Tensor:
        """Return `[rows]`: the weight that voxel `row`, like every other voxel of its sample, gives to each row."""
        x = sparse_input(x)
        samples = Groups.of_samples(x)
        return self._weights(x.F, samples)[:, 0] * (samples.group == samples.group[row])

    def _weights(self, features: Tensor, samples: Groups) -> Tensor:
        scores = upcast(self.score(features))
        weights = (scores - samples.broadcast(samples.reduce(scores.detach(), "max"))).exp()
        return weights / samples.broadcast(samples.reduce(weights, "sum"))
