"""GPU paths that no GPU has measured yet. Each is opt-in, and will either become the default or be deleted.

The rest of the package may import only this module, which import-linter enforces. Each function here imports its path
when that path is asked for, so a default run loads none of them.
"""

from __future__ import annotations

import logging
import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    from types import ModuleType

    import torch
    from torch import Tensor

    from sparse_nonlocal.batch.pairing import Pairing
    from sparse_nonlocal.config.commands import TrainConfig
    from sparse_nonlocal.config.training import TrainSettings
    from sparse_nonlocal.runtime.network import Network
    from sparse_nonlocal.runtime.passes import Passes
    from sparse_nonlocal.runtime.world import World
    from sparse_nonlocal.tasks.batches import TrainingBatches

log = logging.getLogger(__name__)


def tiled_kernels() -> ModuleType:
    """Return the kernels of `SNL_KERNELS=tiled`, a module with the functions of `engine.kernels.reference`."""
    from sparse_nonlocal.experimental import tiled

    return tiled


def varlen_attention(q: Tensor, k: Tensor, v: Tensor, pairing: Pairing, scale: float) -> Tensor | None:
    """Attend with the kernel of `SNL_ATTENTION=varlen`. Return None if it is not chosen, or cannot take the inputs.

    The queries, keys, values and result are `[rows, heads, width]`.
    """
    choice = os.environ.get("SNL_ATTENTION") or "buckets"
    if choice == "buckets":
        return None
    if choice != "varlen":
        raise UserError(f"SNL_ATTENTION must be buckets or varlen, not {choice!r}.")
    from sparse_nonlocal.experimental import varlen

    return varlen.attend(q, k, v, pairing, scale)


def training_context(config: TrainConfig, device: torch.device) -> AbstractContextManager[None]:
    """Refuse the experimental settings that cannot work here, and return a context that selects their kernels."""
    if (config.train.compile or config.train.overlap) and config.engine == "minkowski":
        raise UserError("train.compile and train.overlap need engine=builtin, whose kernel maps can be prefetched.")
    if config.train.overlap and device.type != "cuda":  # not refused, since a run may move between devices
        log.info("train.overlap needs a GPU, so here each step is prepared in turn. The results are the same.")
    if not config.train.compile:
        return nullcontext()
    from sparse_nonlocal.experimental.compiling import kernels_for_compiling, require_a_compiler

    require_a_compiler(device)
    return kernels_for_compiling(device)


def training_passes(network: Network, settings: TrainSettings, world: World) -> Passes | None:
    """Return the passes for `train.compile` and `train.overlap`, or None if neither is set."""
    if not (settings.compile or settings.overlap):
        return None
    from sparse_nonlocal.experimental.compiling import why_no_cuda_graphs
    from sparse_nonlocal.experimental.passes import PrefetchingPasses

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
