"""spconv's sparse tensors, real or ours, under the attribute names that the rest of `batch` reads."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

from sparse_nonlocal.kernels.compiling import uncompiled
from sparse_nonlocal.utils.tensor_cache import TensorCache

Result = TypeVar("Result")


class SpconvView(NamedTuple):
    """A view of the tensor `source`. spconv divides its coordinates by the stride, so `tensor_stride` is usually 1."""

    F: Tensor
    C: Tensor
    tensor_stride: tuple[int, ...]
    coordinate_manager: "GeometryCache"
    source: Any = None
    coordinate_map_key: None = None  # The cache alone tells two sets of voxels apart.


class GeometryCache:
    """What has been computed from one set of coordinates."""

    def __init__(self, coordinates: Tensor, stride: int = 1) -> None:
        # A detached tensor does not keep the given one alive.
        self._coordinates, self._stride = coordinates.detach(), (stride,) * (coordinates.shape[1] - 1)
        self._results: dict[Hashable, Any] = {}

    def view(self, features: Tensor, source: Any = None) -> SpconvView:
        return SpconvView(features, self._coordinates, self._stride, self, source)

    @uncompiled
    def cached_geometry(self, _key: None, compute: Callable[..., Result], *options: Hashable) -> Result:
        if (compute, options) not in self._results:
            self._results[compute, options] = compute(self.view(self._coordinates[:, :0]), *options)
        return self._results[compute, options]


_cache_of = uncompiled(TensorCache(GeometryCache).__call__)


def is_spconv_tensor(x: Any) -> bool:
    """Return whether `x` is a `SparseConvTensor`, without importing spconv."""
    return hasattr(x, "replace_feature") and hasattr(x, "indices")


def as_sparse(x: Any) -> Any:
    """Return a view of a spconv tensor, and anything else as it is."""
    return _cache_of(x.indices).view(x.features, x) if is_spconv_tensor(x) else x
