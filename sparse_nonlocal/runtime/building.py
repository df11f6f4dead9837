"""Builds the network that a config describes. This is the only place that chooses the engine."""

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
from sparse_nonlocal.runtime.crosses import guard_crosses
from sparse_nonlocal.runtime.custom_models import build_custom_model
from sparse_nonlocal.runtime.logits import Expected
from sparse_nonlocal.runtime.network import Network, marked_as_block
from sparse_nonlocal.runtime.precision import choose_precision
from sparse_nonlocal.spconv import SparseConvTensor

# For each entry of `config.added_attention`, the output width of each module that one of its blocks follows.
Placements = list[dict[str, int]]
_ADDED = "_blocks_from_settings"  # the attribute of a model that holds its `_AddedBlocks`
log = logging.getLogger(__name__)


class _AddedBlocks(NamedTuple):
    """The blocks that a run attached to a model, with the settings that they came from."""

    entries: list[AttentionSettings]
    placements: Placements
    blocks: list[nn.Module]


def choose_engine(runtime: Runtime, device: torch.device) -> ModuleType:
    """Return the module of the configured engine. Both engines have MinkowskiEngine's names."""
    return minkowski.load(device, runtime.precision) if runtime.engine == "minkowski" else builtin_engine


def build_model(config: TrainConfig, runtime: Runtime, device: torch.device, channels: int, outputs: int) -> nn.Module:
    """Build the model on the CPU, without the blocks that `attention.after` places.

    Args:
        config: The training config, which describes the model.
        runtime: The engine and the precision, which may differ from those of the training run.
        device: The device that the model will run on, which the engine must support.
        channels: The number of input features of a voxel.
        outputs: The number of columns of the model's output, such as the number of classes.
    """
    settings, engine = config.model, choose_engine(runtime, device)
    if isinstance(settings, CustomModel):
        model = build_custom_model(settings, runtime.engine, channels, outputs)
        earlier = vars(model).get(_ADDED)  # a live model keeps the blocks of an earlier run
        if earlier and earlier.entries != config.added_attention:
            log.warning("The blocks that an earlier run added to this model are removed, since `attention` differs.")
            detach_blocks(model, vars(model).pop(_ADDED).blocks)
        return model
    attention = {"attention": _block_factory(block)} if (block := config.staged_attention) else {}
    return settings.network_class(engine, channels, outputs, **attention, **settings.options)


def build_network(
    config: TrainConfig, runtime: Runtime, device: torch.device, channels: int, outputs: int, per_point: bool
) -> Network:
    """Build the model as `build_model` does, move it to `device`, and wrap it to take coordinates and features.

    A custom model's output is checked to have a row for each voxel if `per_point`, and otherwise for each sample.
    """
    model, engine = build_model(config, runtime, device, channels, outputs), choose_engine(runtime, device)
    precision = choose_precision(runtime.precision, device)
    if not isinstance(config.model, CustomModel):
        return Network(model.to(device), engine.SparseTensor, precision)
    if runtime.engine == "minkowski":
        guard_crosses(model, engine, device)
        if device.type == "cpu" and keep_samples_in_order(model, engine):
            log.info("Global pooling is put in batch order, since MinkowskiEngine's mixes up samples on a CPU.")

    def input_with_new_manager(features: Tensor, coordinates: Tensor) -> Any:
        engine.clear_global_coordinate_manager()  # which the user's file may have switched on
        return engine.SparseTensor(features, coordinates)

    expected = Expected(outputs, per_voxel=per_point)
    network = Network(model.to(device), input_with_new_manager, precision, expected)
    if network.spconv_tensor is SparseConvTensor:
        log.info("The network's spconv layers run on the built-in engine.")
    return network


def find_placements(config: TrainConfig, network: Network, coordinates: Tensor, features: Tensor) -> Placements:
    """Run the network once, and return the modules that the patterns of `attention.after` match.

    `coordinates` is `[rows, 4]` with the batch index first, and `features` is `[rows, channels]`.
    """
    if not config.added_attention:
        return []
    if earlier := vars(network.model).get(_ADDED):
        return earlier.placements
    places = find_places(network.model, network.for_the_model(network.input(coordinates, features)))
    try:
        return [matching_widths(places, entry.after or []) for entry in config.added_attention]
    except UserError as error:
        raise UserError(f"attention.after: {error}") from error


def place_attention(config: TrainConfig, network: Network, placements: Placements) -> None:
    """Attach the blocks of `attention.after` to the network, unless an earlier run has attached them."""
    if not config.added_attention or _ADDED in vars(network.model):
        return
    added = vars(network.model)[_ADDED] = _AddedBlocks(config.added_attention, placements, [])
    for entry, widths in zip(config.added_attention, placements, strict=True):
        added.blocks.extend(attach_blocks(network.model, widths, _block_factory(entry.block or {})).values())
    network.spare_single_rows(nn.ModuleList(added.blocks))


def _block_factory(block: Values) -> Callable[[int], nn.Module]:
    return lambda width: marked_as_block(instantiate(block, width))
