"""MinkowskiEngine's queries about the machine, and its GPU memory settings, which have no effect here."""

import platform

import torch

from sparse_nonlocal import __version__
from sparse_nonlocal.engine.enums import CoordinateMapType, GPUMemoryAllocatorType
from sparse_nonlocal.kernels import why_not_tuned


def is_cuda_available() -> bool:
    """Return whether torch can use a CUDA device."""
    return torch.cuda.is_available()


def cuda_version() -> int:
    """Return the CUDA version that torch was built with, such as 12010 for 12.1, or -1 for a build without CUDA."""
    major, minor, *_ = map(int, (torch.version.cuda or "0.0").split("."))
    return 1000 * major + 10 * minor or -1


cudart_version = cuda_version


def get_gpu_memory_info() -> tuple[int, int]:
    """Return the current GPU's free and total memory in bytes, or zeros if there is no GPU."""
    return torch.cuda.mem_get_info() if is_cuda_available() else (0, 0)


def print_diagnostics() -> None:
    """Print the versions in use, and which kernels each device gets."""
    print(f"sparse_nonlocal {__version__}, built-in engine; torch {torch.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    for device in ("cpu", "cuda")[: 1 + is_cuda_available()]:
        reason = why_not_tuned(torch.device(device))
        print(f"Kernels on {device}: {f'plain PyTorch, since {reason}' if reason else 'tuned'}")


def set_gpu_allocator(backend: GPUMemoryAllocatorType) -> None:
    """Check that `backend` is a `GPUMemoryAllocatorType`. It has no effect, since torch allocates all memory."""
    GPUMemoryAllocatorType(backend)


set_memory_manager_backend = set_gpu_allocator


def set_coordinate_map_type(coordinate_map_type: CoordinateMapType) -> None:
    """Check that the argument is a `CoordinateMapType`. It has no effect, since coordinates follow their features."""
    CoordinateMapType(coordinate_map_type)
