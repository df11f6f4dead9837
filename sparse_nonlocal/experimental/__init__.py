"""Internal: the GPU paths that no GPU has measured. The rest of the package reaches them through this module alone."""

from __future__ import annotations

import logging
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from sparse_nonlocal.config.commands import TrainConfig
    from sparse_nonlocal.config.training import TrainSettings
    from sparse_nonlocal.runtime.network import Network
    from sparse_nonlocal.runtime.passes import Passes
    from sparse_nonlocal.runtime.world import World
    from sparse_nonlocal.tasks.batches import TrainingBatches

log = logging.getLogger(__name__)


def training_context(config: TrainConfig, device: torch.device) -> AbstractContextManager[None]:
    """Refuse the experimental settings that cannot work here, and choose the kernels that the others need."""
    from sparse_nonlocal.errors import UserError
    from sparse_nonlocal.experimental.passes import require_a_compiler
    from sparse_nonlocal.runtime.kernels import kernels_for_training

    if (config.train.compile or config.train.overlap) and config.engine == "minkowski":
        raise UserError("train.compile and train.overlap need engine=builtin, whose geometry can be worked out ahead.")
    if config.train.compile:
        require_a_compiler(device)
    if config.train.overlap and device.type != "cuda":  # not refused, since a run may move between devices
        log.info("train.overlap needs a GPU, so here each step is prepared in turn. The results are the same.")
    return kernels_for_training(config.train.compile, device)


def training_passes(network: Network, settings: TrainSettings, world: World) -> Passes | None:
    """The passes for `train.compile` and `train.overlap`, or None if neither is set."""
    if not (settings.compile or settings.overlap):
        return None
    from sparse_nonlocal.experimental.passes import PrefetchingPasses, why_no_cuda_graphs

    reason = why_no_cuda_graphs(network, settings.accumulate, world.size)
    if settings.compile:
        graphs = f"There are no CUDA graphs, since {reason}." if reason else "It is then replayed as CUDA graphs."
        log.info(f"The second step compiles the network, which takes minutes. {graphs}")
    return PrefetchingPasses(network, settings.compile, settings.compile and not reason, settings.overlap)


def training_batches(settings: TrainSettings) -> type[TrainingBatches] | None:
    """The batches for `train.voxelize_on_device`, or None if that is not set."""
    if not settings.voxelize_on_device:
        return None
    from sparse_nonlocal.experimental.device_batches import DeviceBatches

    return DeviceBatches
