from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from sparse_nonlocal.batch import attend, buckets, with_features

SIZES = {0: 1, 2: 30, 3: 64, 5: 65, 6: 100, 7: 30, 8: 200, 11: 150, 12: 300, 13: 400, 14: 600}


@pytest.mark.parametrize(("device_rule", "calls"), [("cpu", 8), ("cuda", 3)])
@pytest.mark.parametrize(("heads", "value_channels", "scale"), [(1, 2, 1.0), (2, 10, None)])
def test_matches_the_dense_formula(sparse, rows_of, monkeypatch, device_rule, calls, heads, value_channels, scale):
    bucket_of = buckets.bucket_of
    monkeypatch.setattr(buckets, "bucket_of", lambda q, k, _: bucket_of(q, k, torch.device(device_rule)))
    query, key = sparse(SIZES), sparse({index: size // 2 + 1 for index, size in SIZES.items()} | {3: 5, 5: 70, 6: 99})
    value = with_features(key, torch.randn(len(key.F), value_channels, dtype=torch.float64, requires_grad=True))
    with mock.patch.object(F, "scaled_dot_product_attention", wraps=F.scaled_dot_product_attention) as fused:
        got = torch.cat(rows_of(attend(query, key, value, heads=heads, scale=scale)))
    assert fused.call_count == calls

    expected = []
    for sample in zip(rows_of(query), rows_of(key), rows_of(value), strict=True):
        by_head = zip(*(t.chunk(heads, dim=1) for t in sample), strict=True)
        expected.append(torch.cat([(q @ k.T * (scale or 3**-0.5)).softmax(1) @ v for q, k, v in by_head], dim=1))
    expected = torch.cat(expected)
    assert_close(got, expected)
    inputs, upstream = [query.F, key.F, value.F], torch.randn_like(got)
    assert_close(torch.autograd.grad(got, inputs, upstream), torch.autograd.grad(expected, inputs, upstream))


def test_mistakes_are_named(sparse):
    x = sparse()
    with pytest.raises(ValueError, match="heads=4"):
        attend(x, x, x, heads=4)
    with pytest.raises(ValueError, match="same coordinates"):
        attend(x, x, sparse())
    with pytest.raises(ValueError, match="batch indices differ"):
        attend(sparse({0: 1, 1: 1, 2: 1}), x, x)


def test_cudnn_is_off_during_the_call_alone(sparse, monkeypatch):
    fused, enabled = F.scaled_dot_product_attention, []

    def spy(*arguments, **options):
        enabled.append(torch.backends.cuda.cudnn_sdp_enabled())
        return fused(*arguments, **options)

    monkeypatch.setattr(F, "scaled_dot_product_attention", spy)
    x = sparse()
    attend(x, x, x)
    assert set(enabled) == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()
