"""Keeping weights that were trained with one kind of `HYPER_CROSS` out of a real MinkowskiEngine that has the other."""

from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import nn

from sparse_nonlocal.engine.coordinates.crosses import RECORDED, cross_of_weights, has_cross, is_being_loaded
from sparse_nonlocal.errors import UserError

_GUARDED = "_records_its_cross"


def guard_crosses(model: nn.Module, minkowski: ModuleType, device: torch.device) -> None:
    """Have each layer with a cross record the installed kind in its state dict, and refuse the other kind."""
    if layers := [layer for layer in model.modules() if has_cross(layer) and _GUARDED not in vars(layer)]:
        installed = _installed_cross(minkowski, device)
        for layer in layers:
            vars(layer)[_GUARDED] = True  # a live model may be built again
            layer.register_state_dict_post_hook(partial(_record, installed))
            layer.register_load_state_dict_pre_hook(partial(_refuse_the_other, installed))


@torch.no_grad()
def _installed_cross(minkowski: ModuleType, device: torch.device) -> str:
    """Return "git" or "pypi". Both have the same version number, but only Git's has the centre as its first offset."""
    window = minkowski.KernelGenerator(3, region_type=minkowski.RegionType.HYPER_CROSS, dimension=2)
    with torch.random.fork_rng(devices=[]):
        layer = minkowski.MinkowskiConvolution(1, 1, kernel_generator=window, dimension=2)
    layer.kernel.zero_()[0] = 1
    voxel = minkowski.SparseTensor(torch.ones(1, 1), torch.zeros(1, 3, dtype=torch.int32), device=device)
    return "git" if layer.to(device)(voxel).F.item() else "pypi"


def _record(installed: str, _layer: nn.Module, _state_dict: Any, _prefix: str, metadata: dict[str, Any]) -> None:
    metadata[RECORDED] = installed


def _refuse_the_other(installed: str, layer: nn.Module, state_dict: Any, prefix: str, metadata: Any, *_: Any) -> None:
    if is_being_loaded(layer, state_dict, prefix) and (kind := cross_of_weights(metadata)) not in (None, installed):
        raise UserError(
            f"These weights need the HYPER_CROSS of SNL_CROSS={kind}, and the installed MinkowskiEngine has that of "
            f"SNL_CROSS={installed}. Use engine=builtin, which has both."
        )
