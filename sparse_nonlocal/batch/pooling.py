"""Global pooling that keeps the samples in order."""

from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import Sparse


def pool(x: Sparse, mode: str) -> Tensor:
    """Pool each sample of a sparse tensor to one row.

    Args:
        x: A sparse tensor of `[rows, channels]`.
        mode: "sum", "mean" or "max". Voxels that tie for a maximum share its gradient.

    Returns:
        A plain tensor of `[samples, channels]` in ascending batch order. A batch index without voxels has no row.
    """
    return Groups.of_samples(x).reduce(x.F, mode)
