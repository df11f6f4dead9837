"""Keeps the real MinkowskiEngine's samples in ascending batch order on a CPU.

Each coordinate manager has an origin map with one row for each sample, which global pooling, broadcasts and instance
norms all follow. MinkowskiEngine creates the map on first use, in hash order, but some of its code then takes a row's
index for its batch index. Creating the map beforehand, in ascending order, makes all of that code correct.
"""

from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.batch import pool
from sparse_nonlocal.errors import UserError

_MODES = {"SUM": "sum", "AVG": "mean", "MAX": "max"}
_ORDERED = "_has_ordered_origins"


def keep_samples_in_order(model: nn.Module, minkowski: ModuleType) -> bool:
    """Add the fix to `model` in place, and return whether the model has a global pooling layer.

    No class in the module `minkowski` is changed, and no key of the state dict.
    """
    forwards = minkowski.MinkowskiGlobalPooling.forward, minkowski.MinkowskiGlobalMaxPooling.forward
    for module in model.modules():
        # Every module gets the hook, since a network may create further managers, such as that of a tensor field.
        if _order_origins not in module._forward_pre_hooks.values():
            module.register_forward_pre_hook(_order_origins)
        if type(module).forward in forwards:
            module.forward = partial(_global_pooling, minkowski, module)
    return any(isinstance(module, minkowski.MinkowskiGlobalPooling) for module in model.modules())


def _order_origins(_module: nn.Module, inputs: tuple[Any, ...]) -> None:
    for x in inputs:
        manager = getattr(x, "coordinate_manager", None)
        if manager is not None and _ORDERED not in vars(manager) and len(x.F) and not x.F.is_cuda:
            vars(manager)[_ORDERED] = True
            manager.insert_and_map(_origins(x), tensor_stride=0)


def _origins(x: Any) -> Tensor:
    return torch.nn.functional.pad(x.C[:, :1].int().unique(dim=0), (0, x.D))


def _global_pooling(minkowski: ModuleType, layer: Any, input: Any, coordinates: Any = None) -> Any:
    """Replace ME's global pooling.

    ME's version has a wrong gradient for the maximum of a single sample, and fails if each sample is one voxel.
    """
    _order_origins(layer, (input,))  # The hook does not see an input that is passed by keyword.
    manager, key = input.coordinate_manager, minkowski.CoordinateMapKey([0] * input.D, "")
    if not torch.equal(manager.get_coordinates(key), _origins(input)):
        raise UserError(
            "MinkowskiEngine's global pooling would mix up the samples here: the network has dropped a sample, or has "
            "used a coordinate manager of its own before giving it to any layer. Use engine=builtin."
        )
    features = pool(input, _MODES[layer.pooling_mode.name.split("_")[1]])
    return minkowski.SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)
