"""Channel attention: Hu, Shen and Sun, "Squeeze-and-Excitation Networks", 2018."""

from torch import nn

from sparse_nonlocal.attention.block import Block, bottleneck_width, sparse_input
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import SparseT, with_features


class SqueezeExcite(Block):
    """Gates each channel by its sample's mean. `gamma` blends from the identity (0) to the paper's block (1).

        gate   = sigmoid(W2 ReLU(W1 mean_j x_j))
        result = X + gamma * (gate - 1) * X

    Args:
        channels: The number of channels, in the input and in the output.
        reduction: How many times narrower the hidden layer is. It has at least 8 channels.
    """

    def __init__(self, channels: int, *, reduction: int = 16) -> None:
        super().__init__()
        hidden = bottleneck_width(channels, reduction)
        self.gate = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels), nn.Sigmoid())

    def forward(self, x: SparseT) -> SparseT:
        """Map a sparse tensor of `[rows, channels]` to one of the same shape, on the same coordinates."""
        x = sparse_input(x)
        samples = Groups.of_samples(x)
        gate = self.gate(samples.reduce(x.F, "mean"))
        return with_features(x, self.add(x.F, samples.broadcast(gate - 1) * x.F))
