"""A network's passes in training: first the geometry, which waits for the device, then arithmetic that never does."""

import os
import shutil
import sys
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal import engine
from sparse_nonlocal.engine.coordinates.lookahead import Capacities, look_ahead
from sparse_nonlocal.engine.coordinates.questions import Plan
from sparse_nonlocal.engine.kernels import is_tiled, why_not_tuned
from sparse_nonlocal.engine.kernels.toolchain import what_extensions_need, why_triton_cannot_start
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.experimental.side_stream import SideStream
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.passes import Passes


class PrefetchingPasses(Passes):
    """The first pass runs as any other, and shows what the network asks about its voxels."""

    def __init__(self, network: Network, compiles: bool = False, pads: bool = False, overlaps: bool = False) -> None:
        super().__init__(network)
        self.plan, self._side = Plan(), SideStream(network.device, overlaps)
        self.capacities = Capacities() if pads else None
        self.compiled = None
        if compiles:
            mode = "reduce-overhead" if pads and network.device.type == "cuda" else None
            self.compiled = torch.compile(self._run_model, dynamic=True, mode=mode)

    def begin_step(self) -> None:
        self._side.next_step()

    def staging(self) -> AbstractContextManager[list[Any]]:
        return self._side.working()

    def prepare(self, coordinates: Tensor, features: Tensor) -> Any:
        x = self.network.input(coordinates, features)
        return look_ahead(x, self.plan, bool(self.compiled), self.capacities) if self.plan else x

    def forward(self, x: Any) -> Tensor:
        """Logits for each voxel go on past the input's rows, if those were padded."""
        if self.compiled and self.plan:
            torch.compiler.cudagraph_mark_step_begin()
            # Sizes may be equal by chance, and a float that is taken to vary has the graph compiled twice.
            shapes, tracing = map(import_module, ("torch.fx.experimental._config", "torch._dynamo.config"))
            with shapes.patch(use_duck_shape=False), tracing.patch(specialize_float=True):
                return self.network.logits(x, self.compiled)
        if not self.plan and isinstance(x, engine.SparseTensor):
            x.coordinate_manager.plan = self.plan  # which the pass fills in
        return self.network.logits(x, self.network.model)

    def _run_model(self, x: Any) -> Any:
        return self.network.model(x)


def require_a_compiler(device: torch.device) -> None:
    if device.type == "cuda":
        if reason := why_triton_cannot_start():
            raise UserError(f"On a GPU, train.compile needs Triton, but {reason}.")
        return
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")  # as torch chooses
    if not shutil.which(compiler):
        raise UserError(f"On a CPU, train.compile needs the C++ compiler {compiler}. Install it, or set CXX.")
    if need := what_extensions_need(compiler):
        raise UserError(f"train.compile needs {need}.")


def why_no_cuda_graphs(network: Network, parts: int, ranks: int) -> str | None:
    """They need padding, and only networks and blocks of our own are known to leave that out of their sums."""
    blocks = network.attention_blocks().values()
    if not is_tiled(network.device) or why_not_tuned(network.device):
        return "they need a GPU and the tiled kernels"
    if network.expected or not all(takes_padding(part) for part in (network.model, *blocks)):
        return "this network or one of its blocks cannot take padded rows"
    if parts > 1 or ranks > 1:
        return "they need train.accumulate=1 and one rank"
    return None


def takes_padding(module: nn.Module) -> bool:
    """A subclass may compute anything."""
    return type(module).__module__.startswith("sparse_nonlocal.") and getattr(module, "_takes_padding", False)
