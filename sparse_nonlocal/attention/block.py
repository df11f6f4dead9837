"""What the built-in attention blocks share. A custom block can be any module, and needs none of this."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.batch.spconv_view import as_sparse
from sparse_nonlocal.errors import UserError


class Block(nn.Module):
    """A residual block that starts as the identity, because `gamma` scales its update and starts at 0."""

    quadratic = False  # whether the block's cost grows with the square of a sample's voxels
    takes_sparse_tensors = True  # so that our `SparseSequential` does not pass it the features alone

    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.zeros(1))

    def add(self, features: Tensor, update: Tensor) -> Tensor:
        """Return `features + gamma * update` in the dtype of `features`. Both are `[rows, channels]`."""
        return features + (self.gamma * update).to(features.dtype)


def sparse_input(x: Any) -> Any:
    """Return a block's input with MinkowskiEngine's attribute names, even if it is a tensor of spconv."""
    if isinstance(x, Tensor):
        raise UserError(
            "An attention block takes a sparse tensor, since it must tell the samples apart. The real spconv's "
            "SparseSequential passes it only the features, so call the block yourself, or use add_attention."
        )
    return as_sparse(x)


def require_counts(**options: int) -> None:
    """Raise a `UserError` that names the first option that is not a positive integer."""
    for name, value in options.items():
        if not isinstance(value, int) or isinstance(value, bool) or value < 1:
            raise UserError(f"The attention block's {name} must be a whole number of at least 1; got {value!r}.")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise a `UserError` that names the option unless `value` is one of `choices`."""
    if value not in list(choices):
        raise UserError(f"The attention block's {name} must be one of {', '.join(map(str, choices))}; got {value!r}.")


def bottleneck_width(channels: int, reduction: int) -> int:
    """Return the width of a hidden layer that is `reduction` times narrower than `channels`, and at least 8."""
    require_counts(channels=channels, reduction=reduction)
    # In a narrower layer, all the ReLUs could be dead at initialization.
    return max(channels // reduction, 8)
