"""Exportable versions of the layers that combine several rows. The other layers export as they are."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal import engine
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.layers.convolution import MinkowskiConvolutionBase
from sparse_nonlocal.engine.layers.pooling import MinkowskiPoolingBase
from sparse_nonlocal.export.primitives import gather_multiply

_MODES = {"SUM": "sum", "AVG": "mean", "MAX": "max"}


def _window(layer: Any, x: Any, coordinates: Any, pools: bool = False) -> tuple[CoordinateMapKey, Tensor]:
    """The output's key, and its table of neighbours."""
    window, manager, key = layer.kernel_generator, x.coordinate_manager, layer._output_key(x, coordinates)
    if window.expand_coordinates and not key.is_key_set():
        raise NotImplementedError("it makes new voxels")
    if not key.is_key_set() and layer.is_transpose:
        key = CoordinateMapKey(window.output_stride(x.coordinate_map_key.tensor_stride, transposed=True))
    elif not key.is_key_set():
        key = manager.stride(x.coordinate_map_key, window.kernel_stride)
    return key, manager.table(window, x.coordinate_map_key, key, layer.is_transpose, pools)


def _prepend_row(value: float, features: Tensor) -> Tensor:
    return torch.cat([features.new_full((1, features.shape[1]), value), features])


def _convolution(layer: Any, input: Any, coordinates: Any = None) -> Any:
    if layer.kernel.ndim == 2 and coordinates is None:
        return MinkowskiConvolutionBase.forward(layer, input)
    key, table = _window(layer, input, coordinates)
    features = gather_multiply(_prepend_row(0, input.F), layer.kernel.flatten(0, -2), table)
    return input._with(features if layer.bias is None else features + layer.bias, key)


def _channelwise(layer: Any, input: Any, coords: Any = None) -> Any:
    key, table = _window(layer, input, coords)
    features = (_prepend_row(0, input.F)[table] * layer.kernel).sum(1)
    return input._with(features if layer.bias is None else features + layer.bias, key)


def _pooling(layer: Any, input: Any, coordinates: Any = None) -> Any:
    key, table = _window(layer, input, coordinates, pools=True)
    mode = "sum" if layer.is_transpose else _mode_of(layer)
    if mode == "max":
        return input._with(_prepend_row(torch.finfo().min, input.F)[table].amax(1), key)
    total = _prepend_row(0, input.F)[table].sum(1)
    return input._with(total if mode == "sum" else total / (table > 0).sum(1, keepdim=True).clamp(min=1), key)


def _global_pooling(layer: Any, input: Any, coordinates: Any = None) -> Any:
    manager = input.coordinate_manager
    samples = manager.groups_of_samples(input.coordinate_map_key)
    return input._with(samples.reduce(input.F, _mode_of(layer)), manager.pooled_key)


def _instance_norm(layer: Any, x: Any) -> Any:
    samples = x.coordinate_manager.groups_of_samples(x.coordinate_map_key)
    centred = x.F - samples.broadcast(samples.reduce(x.F, "mean"))
    # In units of epsilon, since the exporter takes a sum with so small a number for a sum with zero.
    scale = (samples.reduce(centred * centred, "mean") / layer.eps + 1).rsqrt() * layer.eps**-0.5
    return x._with(centred * samples.broadcast(scale) * layer.weight + layer.bias)


def _mode_of(layer: Any) -> str:
    return _MODES[layer.pooling_mode.name.split("_")[1]]


# By the `forward` that each replaces, so that a subclass with one of its own is not taken for its parent.
FORWARDS: dict[Any, Callable[..., Any]] = {
    MinkowskiConvolutionBase.forward: _convolution,
    engine.MinkowskiChannelwiseConvolution.forward: _channelwise,
    MinkowskiPoolingBase.forward: _pooling,
    engine.MinkowskiGlobalPooling.forward: _global_pooling,
    engine.MinkowskiInstanceNorm.forward: _instance_norm,
    engine.MinkowskiStableInstanceNorm.forward: _instance_norm,
}
