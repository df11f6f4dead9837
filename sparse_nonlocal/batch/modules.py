"""`view` and `bmm` as modules, after Torch7's nn.View and nn.MM and BigDL's Reshape."""

import math
from typing import Any

from torch import Tensor, nn

from sparse_nonlocal.batch.per_sample import PerSample, bmm, reshaped, split, unpacked


class View(nn.Module):
    """Reshapes each sample of a batch.

    A sparse tensor or a `PerSample` is always a batch. A plain tensor is taken as a batch if it holds `shape` more than
    once. That rule cannot recognize a batch of one, or any batch if `shape` has a -1, so give one of the keywords then.

    Args:
        shape: The new shape of one sample, in which one size may be -1.
        batch_mode: Whether dimension 0 of a plain tensor is the batch.
        num_input_dims: How many trailing dimensions of a plain tensor make up one sample.
    """

    def __init__(self, *shape: Any, batch_mode: bool | None = None, num_input_dims: int | None = None) -> None:
        super().__init__()
        self.shape = unpacked(shape)
        if not self.shape or self.shape.count(-1) > 1 or any(size < 1 and size != -1 for size in self.shape):
            raise ValueError(f"View needs positive sizes and at most one -1; got {list(self.shape)}")
        if batch_mode is not None and num_input_dims is not None:
            raise ValueError("View takes batch_mode or num_input_dims, not both")
        if num_input_dims is not None and num_input_dims < 1:
            raise ValueError(f"num_input_dims must be at least 1; got {num_input_dims}")
        self.batch_mode = batch_mode
        self.num_input_dims = num_input_dims

    def forward(self, x: Any) -> Any:
        """Return `[batch, *shape]`: a `PerSample`, or a plain tensor for a plain one. A lone sample gives `shape`."""
        if not isinstance(x, Tensor):
            samples = x if isinstance(x, PerSample) else split(x)
            return samples.view(len(samples), *self.shape)
        batch_dims = self._batch_dims(x)
        if batch_dims is None:
            count = 1 if -1 in self.shape else x.numel() // math.prod(self.shape)
            if count != 1 and count * math.prod(self.shape) == x.numel():
                return x.reshape(count, *self.shape)
        if not batch_dims:
            return reshaped(x, self.shape, "the input")
        sample = reshaped(x.new_empty(x.shape[batch_dims:], device="meta"), self.shape, "each sample")
        return x.reshape(math.prod(x.shape[:batch_dims]), *sample.shape)

    def _batch_dims(self, x: Tensor) -> int | None:
        if self.num_input_dims is None:
            return None if self.batch_mode is None else int(self.batch_mode)
        if x.dim() < self.num_input_dims:
            raise ValueError(f"an input of shape {list(x.shape)} has fewer than num_input_dims={self.num_input_dims}")
        return x.dim() - self.num_input_dims

    def extra_repr(self) -> str:
        options = {"batch_mode": self.batch_mode, "num_input_dims": self.num_input_dims}
        given = [f"{name}={value}" for name, value in options.items() if value is not None]
        return ", ".join([*map(str, self.shape), *given])


class BMM(nn.Module):
    """`bmm` as a module, which is called as `BMM(transpose_a=True)(a, b)`.

    Args:
        transpose_a: Whether to transpose each sample's first matrix.
        transpose_b: Whether to transpose each sample's second matrix.
    """

    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None:
        super().__init__()
        self.transpose_a = transpose_a
        self.transpose_b = transpose_b

    def forward(self, a: Any, b: Any) -> Any:
        """Multiply each sample's `[n, k]` by its `[k, m]`, after any transposes. `bmm` describes the operands."""
        return bmm(a, b, self.transpose_a, self.transpose_b)

    def extra_repr(self) -> str:
        return f"transpose_a={self.transpose_a}, transpose_b={self.transpose_b}"
