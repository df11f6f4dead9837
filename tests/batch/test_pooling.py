import pytest
import torch
from torch.testing import assert_close

from sparse_nonlocal.batch import pool, with_features


@pytest.mark.parametrize("sizes", [{i * 3: 1 + i * 5 % 7 for i in range(9)}, {0: 5}, {0: 1, 1: 1}])
@pytest.mark.parametrize(("mode", "reduce"), [("sum", torch.sum), ("mean", torch.mean), ("max", torch.amax)])
def test_values_and_gradients_in_batch_order(sparse, rows_of, sizes, mode, reduce):
    x = sparse(sizes)
    x = with_features(x, x.F.detach().round().requires_grad_())  # ties, at 0 too
    got, expected = pool(x, mode), torch.stack([reduce(rows, 0) for rows in rows_of(x)])
    assert_close(got, expected)
    upstream = torch.randn_like(got)
    assert_close(torch.autograd.grad(got, x.F, upstream), torch.autograd.grad(expected, x.F, upstream))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_mean_of_many_voxels(sparse, dtype):
    x = with_features(sparse({0: 3000}), torch.full((3000, 1), 100, dtype=dtype))
    assert_close(pool(x, "mean"), torch.full((1, 1), 100, dtype=dtype))


def test_unknown_mode(sparse):
    with pytest.raises(ValueError, match="got 'avg'"):
        pool(sparse(), "avg")
