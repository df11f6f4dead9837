"""Global pooling that keeps the samples in order."""

from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import Sparse


def pool(x: Sparse, mode: str) -> Tensor:
    """The "sum", "mean" or "max" of each sample: `[samples, channels]`, in ascending batch order.

    A batch index without voxels gets no row. Voxels that tie for a maximum share its gradient.
    """
    return Groups.of_samples(x).reduce(x.F, mode)
