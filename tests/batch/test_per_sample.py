import operator

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from sparse_nonlocal.batch import PerSample, bmm, merge, split, with_features


def test_split_gives_channels_first_samples_in_batch_order(sparse, rows_of):
    x = sparse()
    samples = split(x)
    assert_close(list(samples), [rows.T for rows in rows_of(x)])
    assert samples.size() == (3, 6, (4, 1, 7))
    assert repr(samples) == "PerSample(shape=(3, 6, (4, 1, 7)), batch_indices=(0, 2, 5))"


def test_merge_restores_rows_and_coordinates(sparse, engine):
    x = sparse()
    y = merge(x, split(x).map(lambda t: t[:2]))
    assert type(y) is engine.SparseTensor
    assert y.coordinate_map_key == x.coordinate_map_key
    assert y.coordinate_manager is x.coordinate_manager
    assert torch.equal(y.F, x.F[:, :2])


def test_dense_operations_hold_for_each_sample(sparse, rows_of):
    def dense_code(t):
        b, _, n = t.size()
        t = t.view(b, 2, -1, n).permute(0, 3, 1, 2).softmax(1).reshape((b, -1, 3)).transpose(1, -1).contiguous()
        t = nn.Softmax(dim=-1)(torch.bmm(t.transpose(2, 1), -t))
        return torch.softmax(t.bmm(t), dim=1)

    x = sparse()
    assert_close(list(dense_code(split(x))), [dense_code(rows.T[None])[0] for rows in rows_of(x)])


def test_view_infers_a_size_per_sample_without_contiguity(sparse, rows_of):
    x = sparse()
    assert not split(x)[0].is_contiguous()
    assert_close(list(split(x).view(3, -1, 2)), [rows.T.reshape(-1, 2) for rows in rows_of(x)])
    assert split(x).view(-1, 3, 2, (4, 1, 7)).shape == (3, 3, 2, (4, 1, 7))


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_with_parameters_matches_dense_gradients(sparse, rows_of, operation):
    x = sparse()
    for shape in [(), (1,), (6, 1), (1, 6, 1), (3, 1, 1), (3, 6, 1)]:
        parameter = nn.Parameter(torch.rand(shape, dtype=torch.float64) + 1)
        for apply in (operation, lambda a, b: operation(b, a)):
            got = list(apply(split(x), parameter))
            expected = [apply(rows.T, own) for rows, own in zip(rows_of(x), parameter.expand(3, 6, 1), strict=True)]
            assert_close(got, expected)
            losses = [sum(t.square().sum() for t in result) for result in (got, expected)]
            assert_close(*(torch.autograd.grad(loss, [parameter, x.F]) for loss in losses))
    assert_close(list(operation(2, split(x))), [operation(2, rows.T) for rows in rows_of(x)])
    assert_close(list(operation(split(x), split(x) + 1)), [operation(rows.T, rows.T + 1) for rows in rows_of(x)])


def test_a_bare_channel_vector_does_not_inflate_one_voxel_samples(sparse):
    with pytest.raises(ValueError, match=r"use \[c, 1\]"):
        split(sparse({0: 1, 1: 1})) * torch.ones(6)


def test_bmm_takes_sparse_and_plain_operands(sparse, rows_of):
    x = sparse()
    matrices = torch.randn(3, 6, 2, dtype=torch.float64)
    assert_close(list(bmm(x, x, transpose_a=True)), [rows @ rows.T for rows in rows_of(x)])
    assert_close(list(bmm(x, split(x), transpose_b=True)), [rows.T @ rows for rows in rows_of(x)])
    expected = [(rows @ matrix).T for rows, matrix in zip(rows_of(x), matrices, strict=True)]
    assert_close(list(bmm(matrices, x, transpose_a=True)), expected)
    assert_close(list(torch.bmm(matrices.mT, split(x))), expected)


def test_gradcheck(sparse):
    x = sparse(channels=2)

    def attend(features):
        s = split(with_features(x, features))
        return merge(x, bmm(s, bmm(s, s, transpose_a=True).softmax(-1), transpose_b=True)).F

    assert torch.autograd.gradcheck(attend, x.F)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x, s: s.view(3, 4, -1), r"sample 2, of shape \[6, 1\], as \[4, -1\]"),
        (lambda x, s: s.view(3, -1, -1), "cannot view sample 0"),
        (lambda x, s: s.view(6, -1), "number of samples first, here 3"),
        (lambda x, s: s.view(3, 6, (4, 1)), "once for each of 3 samples"),
        (lambda x, s: s.permute(1, 0, 2), r"the batch \(0\) first"),
        (lambda x, s: s.softmax(0), "dimension 0 is the batch"),
        (lambda x, s: s.transpose(-3, 1), "dimension -3 is the batch"),
        (lambda x, s: s * torch.ones(2, 1, 1), r"\[2, 1, 1\] does not broadcast"),
        (lambda x, s: s * torch.ones(1, 1, 1, 1), "does not broadcast"),
        (lambda x, s: s + s.transpose(1, 2), r"\[6, 4\] and \[4, 6\] of sample 0"),
        (lambda x, s: s + PerSample(s), r"batch indices differ: \[0, 2, 5\] and \[0, 1, 2\]"),
        (lambda x, s: bmm(s, PerSample(s), transpose_a=True), "batch indices differ"),
        (lambda x, s: bmm(s, s), r"\[6, 4\] by \[6, 4\] in sample 0"),
        (lambda x, s: bmm(s, s.view(3, -1)), "got 3 and 2"),
        (lambda x, s: bmm(torch.ones(2, 6, 6), s), "batch counts differ: 2 and 3"),
        (lambda x, s: merge(x, s.transpose(1, 2)), r"sample 0 as \[channels, 4\]; got \[4, 6\]"),
        (lambda x, s: merge(x, PerSample([s[0]])), "batch counts differ"),
        (lambda x, s: with_features(x, torch.ones(5, 2)), r"\[12, channels\]"),
        (lambda x, s: PerSample([]), "one or more tensors"),
    ],
)
def test_mistakes_are_named(sparse, mistake, message):
    x = sparse()
    with pytest.raises(ValueError, match=message):
        mistake(x, split(x))
