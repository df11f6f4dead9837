"""The device that this process works on, and the kernels that run there."""

import logging
import re

import torch

from sparse_nonlocal import minkowski
from sparse_nonlocal.config.commands import Runtime
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.kernels import is_tiled, why_not_tuned
from sparse_nonlocal.kernels.toolchain import why_triton_cannot_start
from sparse_nonlocal.runtime.world import World

log = logging.getLogger(__name__)


def choose_device(runtime: Runtime) -> torch.device:
    """Under torchrun or srun, `cuda` and `auto` mean this process's own GPU."""
    name = runtime.device
    if name == "auto":
        usable = torch.cuda.is_available() and (runtime.engine == "builtin" or minkowski.supports_cuda())
        name = "cuda" if usable else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise UserError(f"device={name}: choose auto, cpu, cuda or cuda:N.")
    device = torch.device(f"cuda:{World.from_environment().local_rank}" if name == "cuda" else name)
    if device.type == "cuda":
        _start_gpu(device)
    return device


def log_kernels(runtime: Runtime, device: torch.device) -> None:
    """Log the kernels in use, with a warning and the reason if they are the slow plain ones."""
    if runtime.engine == "minkowski":
        log.info("Kernels: MinkowskiEngine's")
    elif reason := why_not_tuned(device):
        log.warning(f"Kernels: plain PyTorch, which is slow, since {reason}.")
    elif device.type == "cuda":
        log.info(f"Kernels: Triton{', tiled' * is_tiled(device)}, on {torch.cuda.get_device_name(device)}")
    else:
        log.info(f"Kernels: tuned for the CPU; threads: {torch.get_num_threads()}")


def _start_gpu(device: torch.device) -> None:
    if device.index >= (count := torch.cuda.device_count()):
        raise UserError(
            f"device={device} was asked for, but torch {torch.__version__} sees {count} CUDA devices. "
            "Use device=cpu, or check the driver and that this is a CUDA build of torch."
        )
    torch.cuda.set_device(device)
    try:
        torch.ones(1, device=device)  # only the driver knows all the GPUs that a build's code can run on
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        raise UserError(_no_kernels_message(device)) from error
    # Recent versions of torch run some of their own operators, such as bmm, through Triton if it is installed.
    if (operators := getattr(torch.backends, "python_native", None)) and why_triton_cannot_start():
        operators.triton.enabled = False


def _no_kernels_message(device: torch.device) -> str:
    capability = major, minor = torch.cuda.get_device_capability(device)
    if capability < (5, 0):
        remedy = "No build of torch that we support has any. Use"
    elif capability < (7, 5):  # CUDA 13 has dropped Maxwell, Pascal and Volta
        remedy = "Install torch's build for CUDA 12.6 (cu126), or use"
    else:
        remedy = "Install the latest torch in its build for CUDA 13.0 (cu130) or later, or use"
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} "
        f"(compute capability {major}.{minor}). {remedy} device=cpu."
    )
