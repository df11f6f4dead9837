import random

import pytest
import torch


@pytest.fixture
def cloud():
    """Make `(features, coordinates)`: distinct voxels in `low .. high - 1`, unequal samples, rows shuffled."""

    def make(dimension=3, channels=3, samples=3, rows=40, low=-4, high=4):
        batch = (torch.rand(rows, 1) ** 2 * samples).long()
        batch[:samples, 0] = torch.arange(samples)
        coordinates = torch.cat([batch, torch.randint(low, high, (rows, dimension))], 1).unique(dim=0)
        coordinates = coordinates[torch.randperm(len(coordinates))].int()
        return torch.randn(len(coordinates), channels, dtype=torch.float64, requires_grad=True), coordinates

    return make


@pytest.fixture(params=range(32), ids="seed{}".format)
def window(request):
    """Random layer arguments in 1 to 4 dimensions: alike on all axes or not, with size equal to stride or not."""
    torch.manual_seed(request.param)
    draw = random.Random(request.param)
    dimension, alike = 1 + request.param % 4, request.param // 4 % 2

    def per_axis(highest):
        return [draw.randint(1, highest)] * dimension if alike else [draw.randint(1, highest) for _ in range(dimension)]

    size = per_axis(5 if dimension < 3 else 3)
    stride = size if request.param >= 24 else per_axis(3)
    return {"kernel_size": size, "stride": stride, "dilation": per_axis(2), "dimension": dimension}


@pytest.fixture
def by_coordinate():
    """Return a sparse tensor's coordinates and features, in an order that depends on the coordinates alone."""

    def arrange(x):
        rows = sorted(range(len(x.F)), key=x.C.tolist().__getitem__)
        return x.C[rows], x.F[rows]

    return arrange


@pytest.fixture
def assert_same_with_gradients():
    """Compare two results, then their gradients for the leaves of each under one random weighting."""

    def compare(actual, actual_leaves, expected, expected_leaves):
        torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9)
        weights = torch.randn(expected.shape, dtype=expected.dtype)
        torch.testing.assert_close(
            torch.autograd.grad((actual * weights).sum(), actual_leaves, retain_graph=True),
            torch.autograd.grad((expected * weights).sum(), expected_leaves),
            rtol=1e-9,
            atol=1e-9,
        )

    return compare
