import pytest
import torch


@pytest.fixture
def sparse(engine):
    """Builds a float64 tensor with interleaved samples. By default it has gaps and a one-voxel sample."""

    def build(sizes=None, channels=6):
        sizes = sizes or {0: 4, 2: 1, 5: 7}
        rows = [[index, i, -i, 0] for index, size in sizes.items() for i in range(size)]
        coordinates = torch.tensor(rows, dtype=torch.int32)[torch.randperm(len(rows))]
        features = torch.randn(len(rows), channels, dtype=torch.float64, requires_grad=True)
        return engine.SparseTensor(features, coordinates)

    return build


@pytest.fixture
def rows_of():
    """Each sample's `[n, channels]` features, picked by a plain mask."""
    return lambda x: [x.F[x.C[:, 0] == index] for index in sorted(set(x.C[:, 0].tolist()))]
