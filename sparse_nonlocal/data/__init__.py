"""Reading, cleaning, caching and augmenting point clouds. Only the names below and `transforms` are public."""

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_cloud

__all__ = ["Cloud", "read_cloud"]
