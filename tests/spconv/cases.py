"""Seeded random layers and inputs."""

import numpy as np
import torch

SEEDS = range(12)


def random_input(library, random, ndim, channels=3, dtype=torch.float32):
    """Three samples of which the second is empty, with shuffled rows."""
    shape = random.integers(7, [60, 16, 10, 9][ndim - 1], ndim).tolist()
    is_occupied = random.random((3, *shape)) < [0.4, 0.25, 0.1, 0.03][ndim - 1]
    is_occupied[1] = False
    indices = torch.tensor(random.permutation(np.argwhere(is_occupied)), dtype=torch.int32)
    return library.SparseConvTensor(
        torch.tensor(random.normal(size=(len(indices), channels)), dtype=dtype), indices, shape, 3
    )


def random_window(random, ndim, odd=False):
    sizes = random.choice([1, 3, 5] if odd else [1, 2, 3, 4], ndim)
    sizes[0] = max(sizes[0], 3 if odd else 2)
    strides, dilations = random.integers(1, 4, ndim), random.integers(1, 3, ndim)
    values = {"kernel_size": sizes, "stride": strides, "padding": random.integers(0, 3, ndim), "dilation": dilations}
    return {key: value.tolist() for key, value in values.items()}


def assert_same_by_coordinate(ours, theirs, tolerance=1e-5):
    assert ours.spatial_shape == list(theirs.spatial_shape)
    first, second = (np.lexsort(x.indices.numpy().T) for x in (ours, theirs))
    assert torch.equal(ours.indices[first], theirs.indices[second])
    torch.testing.assert_close(ours.features[first], theirs.features[second], rtol=tolerance, atol=tolerance)
