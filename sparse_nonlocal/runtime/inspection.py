"""A look inside any network: the voxels that its modules get, and what each block attends to."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparse_nonlocal.batch.spconv_view import is_spconv_tensor
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.voxelizer import Voxels, collate
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.logits import rows_holding
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.precision import mixed_precision
from sparse_nonlocal.runtime.spconv_models import on_the_input_grid

PROBE_VOXELS = 128


def input_strides(network: Network, sample: Voxels) -> dict[nn.Module, int]:
    """The stride of the sparse tensor that each module gets. A corner of `sample` is enough to tell."""
    corner = sample._replace(cells=sample.cells[:PROBE_VOXELS], features=sample.features[:PROBE_VOXELS])
    inputs = _inputs_of(network.model.modules(), network, [corner, corner])
    strides = {module: x.tensor_stride[0] for module, x in inputs.items() if hasattr(x, "coordinate_map_key")}
    return {module: stride for module, stride in strides.items() if stride}  # 0 is that of whole samples


def voxels_at_stride(coordinates: Tensor, stride: int) -> Tensor:
    """The number of voxels of each sample at `stride`, `[samples]`, for `coordinates` `[rows, 4]`."""
    return (coordinates // coordinates.new_tensor([1, stride, stride, stride])).unique(dim=0)[:, 0].bincount()


def showable_blocks(network: Network) -> dict[str, Any]:
    """The attention blocks that can give the weights of one query, by name."""
    return {name: block for name, block in network.attention_blocks().items() if hasattr(block, "attention_row")}


@torch.no_grad()
def attention_weights(inference: Inference, cloud: Cloud, point: int) -> dict[str, np.ndarray]:
    """For each block that can tell, the weight that `point`'s voxel gives to each point's voxel."""
    network = inference.network
    if not (blocks := showable_blocks(network)):
        return {}
    voxels = inference.voxelizer(cloud)
    inputs = _inputs_of(blocks.values(), network, [voxels])
    weights = {}
    for name, block in blocks.items():
        if (x := inputs.get(block)) is None:
            continue
        row_of_point = rows_holding(collate([voxels])[0], x).numpy()[voxels.voxel_of_point]
        if row_of_point[point] < 0:  # a user's network has pruned it
            continue
        with mixed_precision(network.precision, network.device):
            row = block.attention_row(x, int(row_of_point[point]))
        weights[name] = np.append(row.float().cpu().numpy(), np.float32(0))[row_of_point]
    return weights


@torch.no_grad()
def _inputs_of(modules: Iterable[nn.Module], network: Network, samples: list[Voxels]) -> dict[nn.Module, Any]:
    inputs: dict[nn.Module, Any] = {}
    coordinates, features = collate(samples)

    def note(module: nn.Module, arguments: tuple[Any, ...]) -> None:
        x: Any = arguments[0] if arguments else None
        inputs[module] = x
        if is_spconv_tensor(x):
            inputs[module] = on_the_input_grid(x, coordinates) if len(x.spatial_shape) == 3 else None

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(note))
        network.eval()(coordinates, features)
    return inputs
