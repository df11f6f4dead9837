"""An exponential moving average of a network's weights and statistics."""

import copy

import torch
from torch import Tensor

from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.training.guard import writable_buffers


class ModelEma:
    """An exponential moving average (EMA) of a network's weights and buffers, which validation and best.pt use."""

    def __init__(self, network: Network, decay: float) -> None:
        self.network, self.decay = copy.deepcopy(network), decay
        self.steps = torch.zeros((), dtype=torch.int64, device=network.device)
        buffers = writable_buffers(network)
        self._copied = {name for name, b in buffers.items() if not (b.is_floating_point() and b.isfinite().all())}

    @torch.no_grad()
    def update_if(self, is_finite: Tensor, source: Network) -> None:
        """The first step is taken whole. Counts and masks of infinities are copied, as is a buffer that was resized."""
        share = torch.where(self.steps == 0, 1, 1 - self.decay) * is_finite
        self.steps += is_finite
        averaged: list[tuple[Tensor, Tensor]] = list(zip(self.network.parameters(), source.parameters(), strict=True))
        copied: list[tuple[Tensor, Tensor]] = []
        own = dict(self.network.named_buffers())
        for name, buffer in writable_buffers(source).items():
            if own[name].shape != buffer.shape:
                own[name].data = buffer.clone()
            (copied if name in self._copied else averaged).append((own[name], buffer))
        averages = [average for average, _ in averaged]
        moves = torch._foreach_sub([value for _, value in averaged], averages)
        torch._foreach_mul_(moves, share)
        torch._foreach_add_(averages, moves)
        if copied:
            torch._foreach_copy_([target for target, _ in copied], [value for _, value in copied])
