"""Softmax attention on the CPU's own kernel, which takes all groups in one launch and needs no padding."""

import math
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.batch.pairing import Pairing
from sparse_nonlocal.kernels import kernels_for, tuned_kernels
from sparse_nonlocal.kernels.operator import Operator
from sparse_nonlocal.utils.segments import upcast

MAX_WIDTHS = 72  # of a head's queries and values together; for wider ones, torch is as fast


def has_kernel(q: Tensor, v: Tensor, pairing: Pairing) -> bool:
    """Return whether `fused_attention` can take these queries and values, and is the faster way."""
    return (
        not torch.compiler.is_compiling()
        and q.is_cpu
        and q.shape[2] + v.shape[2] <= MAX_WIDTHS
        and len(q) == len(pairing.queries.rows)
        and torch.backends.cuda.flash_sdp_enabled()  # `sdpa_kernel(MATH)` asks for second derivatives, on a CPU too
        and hasattr(kernels_for(q.device, torch.promote_types(q.dtype, torch.float32)), "attention")
    )


def fused_attention(q: Tensor, k: Tensor, v: Tensor, pairing: Pairing, scale: float) -> Tensor:
    """Return `softmax(scale * q k^T) v` within each group, computed in float32. Tensors are `[rows, heads, width]`."""
    queries, keys = pairing.queries, pairing.keys
    q = upcast(q).index_select(0, queries.rows) * (scale * math.log2(math.e))
    k, values = (upcast(part).index_select(0, keys.rows) for part in (k, v))
    attended, _, _ = attend_in_groups(q, k, values, queries.counts, keys.counts)
    return attended.index_select(0, queries.position).to(v.dtype)


@Operator
def attend_in_groups(
    q: Tensor, k: Tensor, v: Tensor, query_counts: Tensor, key_counts: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute `kernels.cpu.attention.attend`."""
    return tuned_kernels("cpu").attention.attend(q, k, v, query_counts, key_counts)


@Operator
def attention_gradients(
    gradient: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    query_counts: Tensor,
    key_counts: Tensor,
    out: Tensor,
    largest: Tensor,
    total: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute `kernels.cpu.attention.gradients`."""
    return tuned_kernels("cpu").attention.gradients(gradient, q, k, v, query_counts, key_counts, out, largest, total)


def _save(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*inputs, *output)


def _differentiate(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    return *attention_gradients(gradient, *ctx.saved_tensors), None, None


def _refuse_a_second_derivative(*_: Any) -> None:
    raise RuntimeError(
        "Fused attention has no second derivative. Run the forward pass within "
        "torch.nn.attention.sdpa_kernel(SDPBackend.MATH), which stores the attention matrix."
    )


def _empty_results(q: Tensor, k: Tensor, v: Tensor, *_: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return q.new_empty((*q.shape[:2], v.shape[2])), q.new_empty(q.shape[:2]), q.new_empty(q.shape[:2])


def _flops(q: Tensor, k: Tensor, v: Tensor, query_counts: Tensor, key_counts: Tensor, *_: Any, **__: Any) -> int:
    return 2 * int((query_counts * key_counts).sum()) * q.shape[1] * (q.shape[2] + v.shape[2])


attend_in_groups.shapes(_empty_results)
attend_in_groups.gradient(_save, _differentiate)
attend_in_groups.flops(_flops)
attention_gradients.shapes(lambda _, *inputs: tuple(part.new_empty(part.shape) for part in inputs[:3]))
attention_gradients.gradient(lambda *_: None, _refuse_a_second_derivative)
attention_gradients.flops(lambda _, *inputs, **__: 2 * _flops(*inputs))
