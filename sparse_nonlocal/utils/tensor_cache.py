"""Caching what is computed from a tensor, for as long as that tensor lives and is not changed."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

Result = TypeVar("Result")


class TensorCache(Generic[Result]):
    """Wraps a function of one tensor. Its result must not hold that tensor, which would then live forever."""

    def __init__(self, compute: Callable[[Tensor], Result]) -> None:
        self._compute, self._entries = compute, WeakIdKeyDictionary()

    def __call__(self, tensor: Tensor) -> Result:
        if (entry := self._entries.get(tensor)) is None or not _is_unchanged(tensor, entry[0]):
            # A version misses changes through NumPy, and a tensor made in inference mode has none. A GPU would have
            # to be waited for to compare the values.
            state = tensor.clone() if tensor.is_cpu or tensor.is_inference() else tensor._version
            entry = self._entries[tensor] = state, self._compute(tensor)
        return entry[1]


def _is_unchanged(tensor: Tensor, state: Tensor | int) -> bool:
    return torch.equal(tensor, state) if isinstance(state, Tensor) else tensor._version == state
