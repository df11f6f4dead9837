"""A checkpoint, opened for use."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.training.checkpoint import Checkpoint, load_checkpoint
from sparse_nonlocal.training.inference import Inference
from sparse_nonlocal.workflows.building import build_network, choose_device
from sparse_nonlocal.workflows.config import Runtime, TrainConfig, checked
from sparse_nonlocal.workflows.recipes import foreign_targets, instantiate, require_trust

# These say where the data is and how to read it. The others shaped the model.
CHANGEABLE_DATA_KEYS = {"root", "skip_bad_files", "jobs", "label_field", "ignore", "up_axis", "max_voxels"}


@dataclass
class Trained:
    checkpoint: Checkpoint
    config: TrainConfig
    inference: Inference


def stored_config(checkpoint: Checkpoint) -> TrainConfig:
    try:
        return checked(TrainConfig, checkpoint.config)
    except UserError as error:
        raise UserError(f"The checkpoint's config is damaged, or from a newer version.\n{error}") from error


def open_trained(
    path: Path, runtime: Runtime, data: dict[str, Any] | None = None, votes: int = 1, local_rank: int = 0
) -> Trained:
    """`data` replaces the checkpoint's data settings where it is not None."""
    checkpoint = load_checkpoint(path)
    config = _with_data(stored_config(checkpoint), {k: v for k, v in (data or {}).items() if v is not None})
    if votes == 1:
        config.data.augment = []
    require_trust(foreign_targets(config.model_dump()), runtime.trust_code)
    if votes > 1 and not config.data.augment:
        raise UserError("Votes are drawn from data.augment, which was empty in this checkpoint's run.")

    voxelizer = Voxelizer(config.data.voxel_size, config.data.features, checkpoint.field_statistics)
    device = choose_device(runtime, local_rank)
    with torch.random.fork_rng(devices=[]):
        network = build_network(config, runtime, device, voxelizer.channels, len(checkpoint.classes))
    try:
        network.model.load_state_dict(checkpoint.model)
    except RuntimeError as error:
        raise UserError(f"{path}: its weights do not fit its own config. {error!s:.400}") from error
    augment = [instantiate(recipe) for recipe in config.data.augment]
    return Trained(checkpoint, config, Inference(network, voxelizer, augment, votes))


def _with_data(config: TrainConfig, changes: dict[str, Any]) -> TrainConfig:
    if fixed := sorted(changes.keys() - CHANGEABLE_DATA_KEYS):
        raise UserError(f"data.{fixed[0]} cannot be set here: it comes from the checkpoint, whose model depends on it.")
    values = config.model_dump()
    if "download" in values["data"]:
        values["data"]["download"] = False  # a checkpoint does not get to start one
    if values["data"]["kind"] == "synthetic" and "root" in changes:
        changes = changes | {"kind": "objects", "name": "folder"}
    return checked(TrainConfig, values | {"data": values["data"] | changes})
