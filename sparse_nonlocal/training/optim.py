"""The optimizer and its schedule."""

import math

import torch
from torch import nn

from sparse_nonlocal.training.settings import OptimSettings


def build_optimizer(model: nn.Module, settings: OptimSettings) -> torch.optim.Optimizer:
    # Decay would pull each norm's scale and each block's gamma to zero, switching them off.
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.name == "sgd":
        return torch.optim.SGD(groups, settings.lr, settings.momentum, nesterov=settings.momentum > 0, fused=True)
    return torch.optim.AdamW(groups, settings.lr, betas=(settings.momentum, 0.999), fused=True)


def learning_rate(settings: OptimSettings, step: int, total_steps: int) -> float:
    """A linear rise, then a cosine to zero. It keeps no state, so a resumed run may change its length."""
    rising_steps = round(settings.warmup * total_steps)
    if step < rising_steps:
        return settings.lr * (step + 1) / rising_steps
    return settings.lr * (1 + math.cos(math.pi * (step - rising_steps) / (total_steps - rising_steps))) / 2
