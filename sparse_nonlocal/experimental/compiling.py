"""What `train.compile` needs from the machine, and when it can also replay the network as CUDA graphs."""

import os
import shutil
import sys
from contextlib import AbstractContextManager

import torch

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.experimental.masked_layers import takes_padding
from sparse_nonlocal.kernels import chosen_kernels, current_choice, is_tiled, why_not_tuned
from sparse_nonlocal.kernels.toolchain import what_extensions_need, why_triton_cannot_start
from sparse_nonlocal.runtime.network import Network


def require_a_compiler(device: torch.device) -> None:
    """Raise a `UserError` that says what to install if `torch.compile` cannot build code for `device`."""
    if device.type == "cuda":
        if reason := why_triton_cannot_start():
            raise UserError(f"On a GPU, train.compile needs Triton, but {reason}.")
        return
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")  # as torch chooses
    if not shutil.which(compiler):
        raise UserError(f"On a CPU, train.compile needs the C++ compiler {compiler}. Install it, or set CXX.")
    if need := what_extensions_need(compiler):
        raise UserError(f"train.compile needs {need}.")


def kernels_for_compiling(device: torch.device) -> AbstractContextManager[None]:
    """Return a context in which `SNL_KERNELS=auto` means the tiled kernels, the only ones that CUDA graphs replay."""
    wants_graphs = device.type == "cuda" and current_choice() == "auto" and not why_not_tuned(device)
    return chosen_kernels("tiled" if wants_graphs else current_choice())


def why_no_cuda_graphs(network: Network, micro_batches: int, ranks: int) -> str | None:
    """Return the reason why training cannot use CUDA graphs, or None if it can."""
    blocks = network.attention_blocks().values()
    if not is_tiled(network.device) or why_not_tuned(network.device):
        return "they need a GPU and the tiled kernels"
    if network.expected or not all(takes_padding(part) for part in (network.model, *blocks)):
        return "this network or one of its blocks cannot take padded rows"
    if micro_batches > 1 or ranks > 1:
        return "they need train.accumulate=1 and one rank"
    return None
