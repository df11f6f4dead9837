"""What the blocks share. Internal: a user's own block can be any module."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from sparse_nonlocal.errors import UserError


class Block(nn.Module):
    """A residual block that starts as the identity, because `gamma` scales its update and starts at 0."""

    quadratic = False

    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.zeros(1))

    def add(self, features: Tensor, update: Tensor) -> Tensor:
        return features + (self.gamma * update).to(features.dtype)


def require_counts(**options: int) -> None:
    for name, value in options.items():
        if not isinstance(value, int) or isinstance(value, bool) or value < 1:
            raise UserError(f"The attention block's {name} must be a whole number of at least 1; got {value!r}.")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise UserError(f"The attention block's {name} must be one of {', '.join(map(str, choices))}; got {value!r}.")


def bottleneck_width(channels: int, reduction: int) -> int:
    require_counts(channels=channels, reduction=reduction)
    # In a narrower layer, every ReLU may well be shut from the start.
    return max(channels // reduction, 8)
