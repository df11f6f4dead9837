"""From settings to a network on its engine and device, and to its batches."""

import re
from functools import partial
from typing import Any

import torch

from sparse_nonlocal import engine as builtin_engine
from sparse_nonlocal import minkowski
from sparse_nonlocal.data.batches import TrainingBatches
from sparse_nonlocal.data.objects import Objects
from sparse_nonlocal.data.scenes import Scenes
from sparse_nonlocal.data.settings import SceneSettings
from sparse_nonlocal.data.voxelizer import Statistics, Voxelizer
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models import ResNet, UNet
from sparse_nonlocal.training.network import Network
from sparse_nonlocal.training.world import World
from sparse_nonlocal.workflows.config import Runtime, TrainConfig
from sparse_nonlocal.workflows.recipes import instantiate


def choose_device(runtime: Runtime, local_rank: int = 0) -> torch.device:
    name = runtime.device
    if name == "auto":
        usable = torch.cuda.is_available() and (runtime.engine == "builtin" or minkowski.supports_cuda())
        name = "cuda" if usable else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise UserError(f"device={name}: choose auto, cpu, cuda or cuda:N.")
    device = torch.device(f"cuda:{local_rank}" if name == "cuda" else name)
    if device.type == "cuda":
        if device.index >= (count := torch.cuda.device_count()):
            raise UserError(
                f"device={device} was asked for, but torch {torch.__version__} sees {count} CUDA devices. "
                "Use device=cpu, or check the driver and that this is a CUDA build of torch."
            )
        torch.cuda.set_device(device)
    return device


def build_network(config: TrainConfig, runtime: Runtime, device: torch.device, channels: int, classes: int) -> Network:
    engine = minkowski.load(device, runtime.precision) if runtime.engine == "minkowski" else builtin_engine
    settings, block = config.model, config.attention.block
    shape: dict[str, Any] = settings.model_dump(include={"stem_width", "widths", "depths", "attention_stages"})
    shape["attention"] = partial(instantiate, block) if block else None
    model: torch.nn.Module
    if settings.network == "unet":
        model = UNet(engine, channels, classes, **shape)
    else:
        shape |= settings.model_dump(include={"bottleneck", "dropout", "pooled_stages", "head_width"})
        model = ResNet(engine, channels, classes, **shape)
    return Network(model.to(device), engine.SparseTensor, runtime.precision)


def build_batches(
    config: TrainConfig, split: Objects | Scenes, statistics: Statistics, world: World
) -> TrainingBatches:
    data, batch_size = config.data, config.train.batch_size or 1
    return TrainingBatches(
        split,
        Voxelizer(data.voxel_size, data.features, statistics),
        [instantiate(recipe) for recipe in data.augment],
        config.seed,
        batch_size,
        crop_voxels=max(1, data.max_voxels // batch_size) if isinstance(data, SceneSettings) else 0,
        accumulate=config.train.accumulate,
        rank=world.rank,
        ranks=world.size,
    )
