"""Logging which kernels do a run's arithmetic."""

import logging

import torch

from sparse_nonlocal.config.commands import Runtime
from sparse_nonlocal.engine.kernels import is_tiled, why_not_tuned
from sparse_nonlocal.runtime.network import HALF_TYPES

log = logging.getLogger(__name__)


def log_kernels(runtime: Runtime, device: torch.device) -> None:
    """Log the kernels in use, with a warning and the reason if they are the slow plain ones."""
    if runtime.engine == "minkowski":
        log.info("Kernels: MinkowskiEngine's")
    elif reason := why_not_tuned(device, HALF_TYPES.get(runtime.precision, torch.float32)):
        log.warning(f"Kernels: plain PyTorch, which is slow, since {reason}.")
    elif device.type == "cuda":
        log.info(f"Kernels: Triton{', tiled' * is_tiled(device)}, on {torch.cuda.get_device_name(device)}")
    else:
        log.info(f"Kernels: tuned for the CPU; threads: {torch.get_num_threads()}")
