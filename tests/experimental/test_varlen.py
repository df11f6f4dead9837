import pytest
import torch
from torch.testing import assert_close

from sparse_nonlocal import engine
from sparse_nonlocal.batch import attend
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.experimental import varlen
from sparse_nonlocal.export.probes import random_batch

SIZES, KEY_SIZES = (1, 30, 64, 65, 100, 30, 200, 600), (1, 16, 5, 70, 99, 16, 101, 301)


def sparse(sizes):
    coordinates, features = random_batch(sizes, 6, 3, torch.Generator().manual_seed(0))
    return engine.SparseTensor(features.double().requires_grad_(), coordinates)


def test_it_calls_the_flash_kernel_as_torch_documents_it(monkeypatch):
    def by_its_definition(q, k, v, query_bounds, key_bounds, most_queries, most_keys, **options):
        sizes = [bounds.diff().tolist() for bounds in (query_bounds, key_bounds)]
        assert (query_bounds[0], query_bounds.dtype, most_queries, most_keys) == (0, torch.int32, *map(max, sizes))
        assert (options["dropout_p"], options["is_causal"]) == (0, False)
        # On the meta device, torch checks the call against its own schema, and shows that it has a gradient.
        on_meta = [t.half().to("meta") for t in (q, k, v)] + [query_bounds.to("meta"), key_bounds.to("meta")]
        out, *others = real(*on_meta, most_queries, most_keys, **options)
        calls.append((out.shape == q.shape, out.grad_fn.name()))
        groups = zip(q.split(sizes[0]), k.split(sizes[1]), v.split(sizes[1]), strict=True)
        weighted = (((torch.einsum("qhd,khd->hqk", q, k) * options["scale"]).softmax(2), v) for q, k, v in groups)
        return torch.cat([torch.einsum("hqk,khd->qhd", *pair) for pair in weighted]), *others

    query, key, real, calls = sparse(SIZES), sparse(KEY_SIZES), torch.ops.aten._flash_attention_forward, []
    expected = attend(query, key, key, heads=2).F
    monkeypatch.setenv("SNL_ATTENTION", "varlen")
    monkeypatch.setattr(varlen, "has_flash_attention", lambda _: True)
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", by_its_definition)
    assert_close(attend(query, key, key, heads=2).F, expected)
    assert calls == [(True, "FlashAttentionBackward0")]


def test_an_unknown_choice_lists_the_known_ones(monkeypatch):
    monkeypatch.setenv("SNL_ATTENTION", "fast")
    with pytest.raises(UserError, match="buckets or varlen, not 'fast'"):
        attend(*[sparse((3,))] * 3)
