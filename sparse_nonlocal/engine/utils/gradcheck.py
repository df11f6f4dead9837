"""torch's check of gradients, for a `*Function`."""

from typing import Any

import torch


def gradcheck(func: Any, inputs: Any, **options: Any) -> bool:
    """Run `torch.autograd.gradcheck` on a `*Function` or on any other callable."""
    return torch.autograd.gradcheck(getattr(func, "apply", func), inputs, **options)
