"""Sums and maxima along links, tuned and plain, against loops."""

import pytest
import torch

from sparse_nonlocal.kernels import cpu, reference

both = pytest.mark.parametrize("kernels", [cpu, reference], ids=["cpu", "reference"])


@both
@pytest.mark.parametrize("width", [1, 5, 16, 35])
@pytest.mark.parametrize("per_channel", [False, True])
def test_sums(kernels, width, per_channel):
    features, weights = torch.randn(width, 9).T, torch.randn(4, width if per_channel else 1)
    links = [torch.randint(count, (60,)) for count in (9, 4, 6)]
    expected = torch.zeros(7, width)
    for source, slot, target in zip(*links, strict=True):
        expected[target] += features[source] * weights[slot]
    torch.testing.assert_close(kernels.gather_scatter(features, links[0], weights, *links[1:], 7), expected)


@both
def test_the_first_largest_source_wins_and_nan_is_not_hidden(kernels):
    features = torch.tensor([[1, -torch.inf, 5], [3, -torch.inf, torch.nan], [3, -torch.inf, 9]])
    found = kernels.largest_sources(features, torch.tensor([2, 1, 0, 2]), torch.tensor([0, 0, 0, 2]), 3)
    assert found.tolist() == [[1, 0, 1], [3, 3, 3], [2, 2, 2]]


def test_results_are_the_same_bits_for_any_thread_count(threads):
    features, weights = torch.randn(500, 40), torch.randn(27, 40)
    sources, slots, targets = (torch.randint(count, (9000,)) for count in (500, 27, 301))
    found = []
    for count in 1, 2, 3:
        threads(count)
        sums = cpu.gather_scatter(features, sources, weights, slots, targets, 301)
        found.append((sums, cpu.largest_sources(features, sources, targets, 301)))
    torch.testing.assert_close(found[1:], found[:1] * 2, rtol=0, atol=0)
    assert torch.equal(found[0][1], reference.largest_sources(features, sources, targets, 301))
