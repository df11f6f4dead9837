"""Per-sample operations on the sparse tensors of either engine. docs/porting.md is their guide."""

from sparse_nonlocal.batch.buckets import attend
from sparse_nonlocal.batch.groups import pool
from sparse_nonlocal.batch.modules import BMM, View
from sparse_nonlocal.batch.padding import pad, unpad
from sparse_nonlocal.batch.per_sample import PerSample, bmm, merge, split
from sparse_nonlocal.batch.sparse import with_features

__all__ = ["BMM", "PerSample", "View", "attend", "bmm", "merge", "pad", "pool", "split", "unpad", "with_features"]
