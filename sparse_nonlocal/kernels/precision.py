"""The switch for mixed precision in the CPU kernels. `torch.autocast` would cast the tensors between them instead."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

bf16_is_allowed = ContextVar("bf16_is_allowed", default=False)


@contextmanager
def bf16_convolutions(enabled: bool = True) -> Iterator[None]:
    """Let this thread's sparse convolutions multiply in bfloat16, on the CPUs where that is faster.

    Tensors and sums stay in float32. Unlike `torch.autocast`, the block should hold the backward pass too.
    """
    token = bf16_is_allowed.set(enabled)
    try:
        yield
    finally:
        bf16_is_allowed.reset(token)
