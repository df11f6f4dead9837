"""From settings to an engine and a network on it. The engine is chosen here alone."""

import logging
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sparse_nonlocal import engine as builtin_engine
from sparse_nonlocal import minkowski
from sparse_nonlocal.attention.adding import attach_blocks, detach_blocks, find_places, matching_widths
from sparse_nonlocal.config.commands import Runtime, TrainConfig
from sparse_nonlocal.config.model import AttentionSettings, CustomModel
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.config.targets import instantiate
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.minkowski.global_pooling import keep_samples_in_order
from sparse_nonlocal.models import MinkUNet, PTv3, ResNet, UNet
from sparse_nonlocal.runtime.crosses import guard_crosses
from sparse_nonlocal.runtime.custom_models import build_custom_model
from sparse_nonlocal.runtime.logits import Expected
from sparse_nonlocal.runtime.network import Network, marked_as_block

Placements = list[dict[str, int]]  # for each of `config.added_attention`, the width after each module that it follows
_ADDED = "_blocks_from_settings"
_NETWORKS = {"resnet": ResNet, "unet": UNet, "minkunet": MinkUNet, "ptv3": PTv3}
log = logging.getLogger(__name__)


class _Added(NamedTuple):
    entries: list[AttentionSettings]
    placements: Placements
    blocks: list[nn.Module]


def choose_engine(runtime: Runtime, device: torch.device) -> ModuleType:
    return minkowski.load(device, runtime.precision) if runtime.engine == "minkowski" else builtin_engine


def build_model(config: TrainConfig, runtime: Runtime, device: torch.device, channels: int, classes: int) -> nn.Module:
    """On the CPU, and without the blocks that `after` places."""
    settings, engine = config.model, choose_engine(runtime, device)
    if isinstance(settings, CustomModel):
        model = build_custom_model(settings, runtime.engine, channels, classes)
        earlier = vars(model).get(_ADDED)  # of a live model, after another run
        if earlier and earlier.entries != config.added_attention:
            log.warning("The blocks that an earlier run added to this model are removed, since `attention` differs.")
            detach_blocks(model, vars(model).pop(_ADDED).blocks)
        return model
    attention = _block_maker(block) if (block := config.staged_attention) else None
    return _NETWORKS[settings.network](engine, channels, classes, attention=attention, **settings.options)


def build_network(
    config: TrainConfig, runtime: Runtime, device: torch.device, channels: int, classes: int, per_point: bool
) -> Network:
    model, engine = build_model(config, runtime, device, channels, classes), choose_engine(runtime, device)
    if device.type == "cpu" and runtime.precision != "fp32":
        log.warning(f"On a CPU, precision={runtime.precision} will be slower than fp32.")
    if not isinstance(config.model, CustomModel):
        return Network(model.to(device), engine.SparseTensor, runtime.precision)
    if runtime.engine == "minkowski":
        guard_crosses(model, engine, device)
        if device.type == "cpu" and keep_samples_in_order(model, engine):
            log.info("Global pooling is put in batch order, since MinkowskiEngine's mixes up samples on a CPU.")

    def input_of_a_new_pass(features: Tensor, coordinates: Tensor) -> Any:
        engine.clear_global_coordinate_manager()  # which the user's file may have switched on
        return engine.SparseTensor(features, coordinates)

    expected = Expected(classes, per_voxel=per_point)
    return Network(model.to(device), input_of_a_new_pass, runtime.precision, expected)


def find_placements(config: TrainConfig, network: Network, coordinates: Tensor, features: Tensor) -> Placements:
    """Where the patterns of `after` lead, for a network that runs once on this batch."""
    if not config.added_attention:
        return []
    if earlier := vars(network.model).get(_ADDED):
        return earlier.placements
    places = find_places(network.model, network.input(coordinates, features))
    try:
        return [matching_widths(places, entry.after or []) for entry in config.added_attention]
    except UserError as error:
        raise UserError(f"attention.after: {error}") from error


def place_attention(config: TrainConfig, network: Network, placements: Placements) -> None:
    if not config.added_attention or _ADDED in vars(network.model):
        return
    added = vars(network.model)[_ADDED] = _Added(config.added_attention, placements, [])
    for entry, widths in zip(config.added_attention, placements, strict=True):
        added.blocks.extend(attach_blocks(network.model, widths, _block_maker(entry.block or {})).values())
    network.spare_single_rows(nn.ModuleList(added.blocks))


def _block_maker(block: Values) -> Callable[[int], nn.Module]:
    return lambda width: marked_as_block(instantiate(block, width))
