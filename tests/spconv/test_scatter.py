"""Each expected value comes from a loop over the groups."""

import pytest
import torch

from sparse_nonlocal.scatter import modules_by_path

scatter = modules_by_path()["torch_scatter"]
INDEX, POINTERS = torch.tensor([0, 0, 2, 2, 2, 3]), torch.tensor([0, 2, 2, 5, 6, 6])
LOOPS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}


@pytest.mark.parametrize("reduce", LOOPS)
def test_reductions_and_their_gradients(reduce):
    src, order = torch.randn(6, 3, requires_grad=True), torch.randperm(6)
    expected = torch.stack(
        [LOOPS[reduce](part, 0) if len(part) else torch.zeros(3) for part in src.split([2, 0, 3, 1, 0])]
    )
    named = getattr(scatter, f"scatter_{reduce}")(src.T, INDEX, dim_size=5)
    for found in (
        scatter.scatter(src[order], INDEX[order], dim=0, dim_size=5, reduce=reduce),
        scatter.segment_coo(src, INDEX, dim_size=5, reduce=reduce),
        scatter.segment_csr(src, POINTERS, reduce=reduce),
        (named[0] if reduce in ("max", "min") else named).T,
    ):
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(y.square().sum(), src, retain_graph=True) for y in (found, expected))
        )


def test_the_first_maximum_is_named_and_an_empty_group_names_none():
    values, places = scatter.scatter_max(torch.tensor([-2, -1, 5, 7, 7, 0]), INDEX)
    assert (values.tolist(), places.tolist()) == ([-1, 0, 7, 0], [1, 6, 3, 5])


def test_an_output_is_added_to_and_the_mean_of_integers_is_floored():
    out = torch.ones(4)
    assert scatter.scatter_add(torch.ones(6), INDEX, out=out) is out
    assert out.tolist() == [3, 1, 4, 2]
    assert scatter.scatter_mean(torch.arange(6), INDEX).tolist() == [0, 0, 3, 5]


def test_softmax_within_groups_and_gathering():
    src = 100 * torch.randn(6, 2)
    expected = torch.cat([part.softmax(0) for part in src.split([2, 3, 1])])
    torch.testing.assert_close(scatter.scatter_softmax(src, INDEX, dim=0), expected)
    assert scatter.gather_csr(torch.arange(5), POINTERS).tolist() == INDEX.tolist()


def test_deviations_logarithms_and_the_places_of_segments_maxima():
    src = torch.randn(6, 2, dtype=torch.float64)
    parts, kept = src.split([2, 3, 1]), [0, 2, 3]
    torch.testing.assert_close(scatter.scatter_std(src, INDEX, 0)[[0, 2]], torch.stack([p.std(0) for p in parts[:2]]))
    expected = torch.stack([part.logsumexp(0) for part in parts])
    torch.testing.assert_close(scatter.scatter_logsumexp(src, INDEX, 0)[kept], expected)
    values, places = scatter.segment_max_csr(torch.tensor([9, 1, 3, 2, 9]), torch.tensor([1, 3, 3, 4]))
    assert (values.tolist(), places.tolist()) == ([3, 0, 2], [2, 5, 3])
