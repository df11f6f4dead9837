"""A network's forward passes in training."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor, nn

from sparse_nonlocal.runtime.network import Network


class Passes(nn.Module):
    """The module that DistributedDataParallel wraps. `experimental` has a subclass that compiles and prefetches."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def begin_step(self) -> None:
        """Called before anything of a step is staged."""

    def staging(self) -> AbstractContextManager[list[Any]]:
        """The context in which a step's inputs are prepared. Put all that the step will read in its list."""
        return nullcontext([])

    def prepare(self, coordinates: Tensor, features: Tensor) -> Any:
        """The sparse tensor for `coordinates` `[rows, 4]` and `features` `[rows, channels]`."""
        return self.network.input(coordinates, features)

    def forward(self, x: Any) -> Tensor:
        """The outputs for what `prepare` gave: `[samples, outputs]`, or at least `[rows, outputs]`."""
        return self.network.logits(x, self.network.model)
