"""The CPU's attention kernel, against the dense formula in float64."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from sparse_nonlocal.batch import fused
from sparse_nonlocal.batch.buckets import softmax_attention
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.pairing import pair
from sparse_nonlocal.kernels import chosen_kernels

QUERIES, KEYS = [1, 15, 16, 17, 33, 130], [200, 1, 95, 96, 97, 7]  # around the sizes of the panels and the chunks


def inputs(heads=1, depth=8, width=8):
    """Shuffled queries, and groups of keys that overlap."""
    queries = Groups(torch.randperm(sum(QUERIES)), torch.tensor(QUERIES))
    keys = Groups(torch.cat([torch.randperm(250)[:count] for count in KEYS]), torch.tensor(KEYS))
    q, k, v = torch.randn(sum(QUERIES), heads, depth), torch.randn(250, heads, depth), torch.randn(250, heads, width)
    return q, k, v, pair(queries, keys)


def dense(q, k, v, pairing, scale):
    out = q.new_empty(*q.shape[:2], v.shape[2])
    for group in range(len(pairing.queries)):
        rows, seen = pairing.queries.members(group), pairing.keys.members(group)
        weights = (scale * torch.einsum("ihd,jhd->hij", q[rows], k[seen])).softmax(2)
        out[rows] = torch.einsum("hij,jhd->ihd", weights, v[seen])
    return out


def results(attention, q, k, v, pairing, scale=1.0, dtype=torch.float32):
    leaves = [part.to(dtype, copy=True).requires_grad_() for part in (q, k, v)]
    out = attention(*leaves, pairing, scale)
    return out.detach(), *torch.autograd.grad(out, leaves, torch.arange(out.numel()).sin().view_as(out).to(dtype))


def uses_the_kernel(*arguments):
    with FlopCounterMode(display=False) as counter:
        softmax_attention(*arguments, 1.0)
    return fused.attend_in_groups.overload.overloadpacket in counter.get_flop_counts().get("Global", {})


@pytest.mark.parametrize(("heads", "depth", "width"), [(1, 1, 1), (1, 8, 8), (3, 5, 7), (2, 16, 16), (1, 64, 3)])
def test_results_and_gradients_match_the_formula(heads, depth, width):
    given = inputs(heads, depth, width)
    assert uses_the_kernel(*given)
    found, exact = results(softmax_attention, *given, 0.4), results(dense, *given, 0.4, torch.float64)
    assert_close(found, exact, rtol=2e-5, atol=2e-5, check_dtype=False)


@pytest.mark.parametrize("offset", [-1e4, 1e4])
def test_scores_far_from_zero(offset):
    """Adding a constant to all scores changes nothing, but float32 then holds them only to about 0.001."""
    q, k, v, pairing = inputs()
    q[..., 0], k[..., 0] = offset, 1
    (out, _, _, for_v), exact = (
        results(softmax_attention, q, k, v, pairing),
        results(dense, q.double(), k, v, pairing, dtype=torch.float64),
    )
    assert_close((out, for_v), exact[::3], rtol=0.02, atol=0.02, check_dtype=False)


@pytest.mark.parametrize("scale", [1e6, 1e30])
def test_huge_scores_choose_one_key(scale):
    given = inputs()
    out, for_q, for_k, for_v = results(softmax_attention, *given, scale)
    assert_close((out, for_v), results(dense, *given, scale, torch.float64)[::3], check_dtype=False)
    assert for_q.isfinite().all()
    assert for_k.isfinite().all()


@pytest.mark.parametrize("spoiled", range(3), ids="qkv")
def test_a_nan_reaches_the_rows_that_it_should(spoiled):
    *parts, pairing = inputs()
    parts[spoiled][(pairing.keys if spoiled else pairing.queries).members(2)[5], 0, 1] = torch.nan
    expected = dense(*parts, pairing, 1.0)
    assert 0 < expected.isnan().sum() < expected.numel()
    assert_close(softmax_attention(*parts, pairing, 1.0), expected, equal_nan=True, rtol=1e-4, atol=1e-4)


def test_any_number_of_threads_gives_the_same_bits(threads):
    given, found = inputs(heads=2), []
    for count in 1, 2, 5:
        threads(count)
        found.append(results(softmax_attention, *given))
    assert_close(found[1:], [found[0]] * 2, rtol=0, atol=0)


def test_no_rows():
    nothing, q = Groups(*torch.zeros(2, 0, dtype=torch.int64)), torch.zeros(0, 2, 4)
    assert [part.shape for part in results(softmax_attention, q, q, q, pair(nothing, nothing))] == [q.shape] * 4


def test_half_precision_is_computed_in_float32():
    *parts, pairing = inputs()
    halves = [part.bfloat16() for part in parts]
    expected = softmax_attention(*(part.float() for part in halves), pairing, 1.0).bfloat16()
    assert_close(softmax_attention(*halves, pairing, 1.0), expected, rtol=0, atol=0)


def test_torch_takes_what_the_kernel_should_not():
    *parts, pairing = inputs()
    assert not uses_the_kernel(*(part.double() for part in parts), pairing)
    assert not uses_the_kernel(*inputs(depth=64, width=64))
    with chosen_kernels("reference"):
        assert not uses_the_kernel(*parts, pairing)


def test_a_second_derivative_is_refused_with_a_remedy_that_works():
    q, k, v, pairing = inputs()

    def second_derivative(attention):
        (first,) = torch.autograd.grad(attention(q.requires_grad_(), k, v, pairing, 1.0).sum(), q, create_graph=True)
        return torch.autograd.grad(first.square().sum() + q.sum(), q)

    with pytest.raises(RuntimeError, match=r"no second derivative.*SDPBackend.MATH"):
        second_derivative(softmax_attention)
    with sdpa_kernel(SDPBackend.MATH):
        assert_close(second_derivative(softmax_attention), second_derivative(dense), rtol=1e-3, atol=1e-3)


def test_counts_that_do_not_fit_the_rows_are_refused():
    q = torch.randn(5, 1, 4)
    with pytest.raises(RuntimeError, match=r"expected torch.float32 \[6, 1, 4\]"):
        fused.attend_in_groups(q, q, q, torch.tensor([5]), torch.tensor([6]))


@pytest.mark.slow
def test_the_operators_pass_opcheck():
    arguments = *(torch.randn(5, 2, width, requires_grad=True) for width in (4, 4, 3)), *torch.tensor([[2, 3], [4, 1]])
    assert set(torch.library.opcheck(fused.attend_in_groups.overload, arguments).values()) == {"SUCCESS"}
