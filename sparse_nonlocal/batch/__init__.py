"""Per-sample operations on the sparse tensors of either engine."""

from sparse_nonlocal.batch.pooling import pool
from sparse_nonlocal.batch.sparse import with_features

__all__ = ["pool", "with_features"]
