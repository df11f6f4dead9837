"""How far a result, and its gradients, lie from the exact ones."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


def error(actual: Tensor, expected: Tensor) -> float:
    """Relative, in the Euclidean norm. Rows in the wrong order give about 1."""
    return float((actual.to(expected) - expected).norm() / expected.norm())


def worst(errors: Iterable[float]) -> float:
    return float(torch.tensor(list(errors)).max())  # unlike Python's, it keeps a NaN


def differentiate(module: nn.Module, x: Any, autocast: torch.autocast) -> tuple[Tensor, Tensor]:
    """Return a module's result, and the gradient of all its parameters under a fixed weighting of that result."""
    with autocast:
        y = module(x)
    weights = torch.arange(y.numel(), dtype=torch.float64, device=y.device).sin().view_as(y) / len(y) ** 0.5
    gradients = torch.autograd.grad((y * weights).sum(), list(module.parameters()))
    return y.detach(), torch.cat([gradient.flatten() for gradient in gradients])
