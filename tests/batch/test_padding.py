import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from sparse_nonlocal.batch import pad, unpad


def test_pad_matches_torch(sparse, rows_of):
    x = sparse()
    dense, mask = pad(x, value=-9.0)
    assert_close(dense, pad_sequence(rows_of(x), batch_first=True, padding_value=-9.0).mT)
    assert torch.equal(mask, dense[:, 0] != -9.0)


def test_unpad_restores_rows_and_passes_gradients(sparse):
    x = sparse()
    y = unpad(x, pad(x)[0].repeat(1, 2, 1))
    assert torch.equal(y.F, x.F.repeat(1, 2))
    assert_close(torch.autograd.grad(y.F.square().sum(), x.F)[0], 4 * x.F)


def test_unpad_names_the_shape_it_needs(sparse):
    x = sparse()
    with pytest.raises(ValueError, match=r"needs \[3, channels, 7\]; got \[3, 7, 6\]"):
        unpad(x, pad(x)[0].mT)
