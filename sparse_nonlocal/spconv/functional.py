"""Adding sparse tensors on different voxels."""

import torch

from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.spconv.core import SparseConvTensor
from sparse_nonlocal.utils.segments import segment_sum


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """Add tensors of one `spatial_shape` on the union of their voxels. The result has no stored maps."""
    if len({(*x.spatial_shape, x.features.shape[1]) for x in tens}) != 1:
        raise EngineError("Tensors can be added only if they have the same spatial_shape and number of channels")
    indices, voxel_of_row = torch.cat([x.indices for x in tens]).unique(dim=0, return_inverse=True)
    features = segment_sum(torch.cat([x.features for x in tens]), voxel_of_row, len(indices))
    return SparseConvTensor(features, indices, tens[0].spatial_shape, tens[0].batch_size)


sparse_add_hash_based = sparse_add
