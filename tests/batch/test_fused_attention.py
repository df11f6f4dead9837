from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from sparse_nonlocal.batch import attend, buckets, pairing, with_features
from sparse_nonlocal.batch.groups import Groups

SIZES = {0: 1, 2: 30, 3: 64, 5: 65, 6: 100, 7: 30, 8: 200, 11: 150, 12: 300, 13: 400, 14: 600}
KEY_SIZES = {index: size // 2 + 1 for index, size in SIZES.items()} | {3: 5, 5: 70, 6: 99}


@pytest.fixture(params=["cpu", "cuda"])
def device_rule(request, monkeypatch):
    """Sort samples into buckets as on this device."""
    bucket_of = pairing.bucket_of
    monkeypatch.setattr(pairing, "bucket_of", lambda q, k, _: bucket_of(q, k, torch.device(request.param)))
    return request.param


@pytest.mark.parametrize(("heads", "value_channels", "scale"), [(1, 2, 1.0), (2, 10, None)])
def test_matches_the_dense_formula(sparse, rows_of, device_rule, heads, value_channels, scale):
    query, key = sparse(SIZES), sparse(KEY_SIZES)
    value = with_features(key, torch.randn(len(key.F), value_channels, dtype=torch.float64, requires_grad=True))
    got = torch.cat(rows_of(attend(query, key, value, heads=heads, scale=scale)))

    expected = []
    for sample in zip(rows_of(query), rows_of(key), rows_of(value), strict=True):
        by_head = zip(*(t.chunk(heads, dim=1) for t in sample), strict=True)
        expected.append(torch.cat([(q @ k.T * (scale or 3**-0.5)).softmax(1) @ v for q, k, v in by_head], dim=1))
    expected = torch.cat(expected)
    assert_close(got, expected)
    inputs, upstream = [query.F, key.F, value.F], torch.randn_like(got)
    assert_close(torch.autograd.grad(got, inputs, upstream), torch.autograd.grad(expected, inputs, upstream))


def test_small_samples_share_a_batch_and_only_a_gpu_pads_large_ones(sparse, rows_of, device_rule):
    def padded_lengths(q, k, v, key_mask):
        return q.new_tensor([q.shape[2], k.shape[2]]).expand(*q.shape[:3], 2)

    query, key = sparse(SIZES), sparse(KEY_SIZES)
    q, k = query.F[:, None], key.F[:, None]
    lengths = buckets.run_in_buckets(padded_lengths, q, k, k, pairing.pair(*map(Groups.of_samples, (query, key))))

    # A sample is padded to the most queries and the most keys in its batch.
    batches = {"cpu": [(0, 2, 3, 7)], "cuda": [(0, 2, 3, 5, 6, 7, 8, 11), (12, 13)]}[device_rule]
    for index, rows in zip(SIZES, rows_of(with_features(query, lengths[:, 0])), strict=True):
        batch = next((batch for batch in batches if index in batch), [index])
        assert rows.unique(dim=0).tolist() == [[max(SIZES[i] for i in batch), max(KEY_SIZES[i] for i in batch)]]


def test_mistakes_are_named(sparse):
    x = sparse()
    with pytest.raises(ValueError, match="heads=4"):
        attend(x, x, x, heads=4)
    with pytest.raises(ValueError, match="same coordinates"):
        attend(x, x, sparse())
    with pytest.raises(ValueError, match="batch indices differ"):
        attend(sparse({0: 1, 1: 1, 2: 1}), x, x)


@pytest.mark.parametrize("allowed", [True, False])
def test_cudnn_never_computes_and_the_callers_setting_survives(sparse, monkeypatch, request, allowed):
    fused, flags = F.scaled_dot_product_attention, torch.backends.cuda

    def with_faulty_cudnn(*arguments, **options):
        """As on a GPU where torch prefers cuDNN, and with a mark on what cuDNN computed."""
        return fused(*arguments, **options) * (torch.nan if flags.cudnn_sdp_enabled() else 1)

    monkeypatch.setattr(F, "scaled_dot_product_attention", with_faulty_cudnn)
    request.addfinalizer(partial(flags.enable_cudnn_sdp, flags.cudnn_sdp_enabled()))
    flags.enable_cudnn_sdp(allowed)
    x = sparse({0: 9})
    assert_close(attend(x, x, x, scale=1).F, (x.F @ x.F.T).softmax(1) @ x.F)
    assert flags.cudnn_sdp_enabled() == allowed
