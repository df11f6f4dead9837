import pytest
import torch
from torch import nn
from torch.testing import assert_close

from sparse_nonlocal.batch import BMM, View, split


@pytest.mark.parametrize(
    ("view", "before", "after"),
    [
        (View(2, 3), (6,), (2, 3)),
        (View((2, 3)), (4, 6), (4, 2, 3)),
        (View(4), (2, 8), (4, 4)),
        (View(2, 3), (1, 6), (2, 3)),
        (View(-1), (4, 6), (24,)),
        (View(2, 3, batch_mode=True), (1, 6), (1, 2, 3)),
        (View(-1, 3, batch_mode=True), (4, 6), (4, 2, 3)),
        (View(-1, 3, batch_mode=True), (0, 6), (0, 2, 3)),
        (View(-1, 3, batch_mode=False), (4, 6), (8, 3)),
        (View(6, num_input_dims=2), (1, 2, 3), (1, 6)),
        (View(6, num_input_dims=2), (2, 3), (6,)),
        (View(-1, num_input_dims=1), (4, 5, 6), (20, 6)),
    ],
)
def test_view_of_plain_tensors(view, before, after):
    x = torch.randn(before[::-1]).permute(*reversed(range(len(before))))
    assert torch.equal(view(x), x.reshape(after))


def test_view_of_each_sample(sparse, rows_of):
    x = sparse()
    for given in (x, split(x)):
        assert_close(list(View(2, 3, -1)(given)), [rows.T.reshape(2, 3, -1) for rows in rows_of(x)])


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("batch", [(), (5,)])
def test_bmm_of_plain_tensors(transpose_a, transpose_b, batch):
    a, b = torch.randn(*batch, 2, 3), torch.randn(*batch, 3, 4)
    product = BMM(transpose_a, transpose_b)(a.mT if transpose_a else a, b.mT if transpose_b else b)
    assert_close(product, torch.einsum("...ij,...jk->...ik", a, b))


def test_modules_survive_saving(tmp_path):
    torch.save(nn.ModuleList([View(-1, 3, batch_mode=True), BMM(transpose_b=True)]), tmp_path / "modules.pt")
    view, multiply = torch.load(tmp_path / "modules.pt", weights_only=False)
    assert repr(view) == "View(-1, 3, batch_mode=True)"
    assert repr(multiply) == "BMM(transpose_a=False, transpose_b=True)"
    viewed = view(torch.ones(1, 6))
    assert multiply(viewed, viewed).shape == (1, 2, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: View(-1, -1), "at most one -1"),
        (lambda: View(0, 2), "positive sizes"),
        (lambda: View(2, batch_mode=True, num_input_dims=1), "not both"),
        (lambda: View(5)(torch.ones(2, 6)), r"the input, of shape \[2, 6\], as \[5\]"),
        (lambda: View(6, batch_mode=False)(torch.ones(2, 6)), r"\[2, 6\], as \[6\]"),
        (lambda: View(3, batch_mode=True)(torch.ones(2, 6)), r"each sample, of shape \[6\], as \[3\]"),
        (lambda: View(6, num_input_dims=2)(torch.ones(6)), "fewer than num_input_dims=2"),
        (lambda: BMM()(torch.ones(2, 2), torch.ones(1, 2, 2)), "got 2 and 3"),
        (lambda: BMM()(torch.ones(2), torch.ones(2)), "got 1 and 1"),
        (lambda: BMM()(torch.ones(1, 2, 2), torch.ones(3, 2, 2)), "batch counts differ: 1 and 3"),
        (lambda: BMM()(torch.ones(2, 3), torch.ones(2, 3)), "inner sizes differ"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
