"""The little that this package needs from an engine's sparse tensor."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

from torch import Tensor

from sparse_nonlocal.batch.spconv_view import SpconvView, as_sparse


class Sparse(Protocol):
    """A `SparseTensor` of MinkowskiEngine or of the built-in engine."""

    @property
    def F(self) -> Tensor: ...
    @property
    def C(self) -> Tensor: ...
    @property
    def tensor_stride(self) -> Any: ...
    @property
    def coordinate_map_key(self) -> Any: ...
    @property
    def coordinate_manager(self) -> Any: ...


SparseT = TypeVar("SparseT", bound=Sparse)
Result = TypeVar("Result")


def with_features(x: SparseT, features: Tensor) -> SparseT:
    """Put new features on the voxels of a sparse tensor.

    Args:
        x: A sparse tensor of either engine, or of spconv.
        features: `[rows, channels]`, in the row order of `x` and with any number of channels.

    Returns:
        A sparse tensor of the same type as `x`, which shares its coordinates.
    """
    view = as_sparse(x)
    if features.dim() != 2 or features.shape[0] != view.F.shape[0]:
        raise ValueError(f"features must be [{len(view.F)}, channels], one row per voxel; got {list(features.shape)}")
    if isinstance(view, SpconvView):
        return view.source.replace_feature(features.contiguous())
    construct: Any = type(x)
    # MinkowskiEngine's kernels refuse strided features.
    return construct(
        features.contiguous(), coordinate_map_key=x.coordinate_map_key, coordinate_manager=x.coordinate_manager
    )


def cached_geometry(x: Sparse, compute: Callable[..., Result], *options: Hashable) -> Result:
    """Return `compute(x, *options)`, which must not read features. The built-in engine caches it for `x`'s voxels."""
    if hasattr(x.coordinate_manager, "cached_geometry") and hasattr(x, "coordinate_map_key"):
        return x.coordinate_manager.cached_geometry(x.coordinate_map_key, compute, *options)
    return compute(x, *options)


def batch_indices_of(x: Sparse) -> list[int]:
    """Return the batch indices that have a voxel in `x`, in ascending order."""
    return list(cached_geometry(x, _batch_indices))


def _batch_indices(x: Sparse) -> list[int]:
    return x.C[:, 0].unique().tolist()


def share_voxels(a: Sparse, b: Sparse) -> bool:
    """Return whether two tensors lie on the same set of voxels, so that their rows match without a lookup."""
    return a.coordinate_manager is b.coordinate_manager and a.coordinate_map_key == b.coordinate_map_key


def require_same_samples(a: Sequence[int], b: Sequence[int]) -> None:
    """Raise a `ValueError` unless two lists of batch indices are equal."""
    if len(a) != len(b):
        raise ValueError(f"the batch counts differ: {len(a)} and {len(b)} samples")
    if list(a) != list(b):
        raise ValueError(f"the batch indices differ: {list(a)} and {list(b)}")
