"""Training passes in two phases: the geometry, which waits for the device, and then arithmetic that never waits."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal import engine
from sparse_nonlocal.experimental.masked_layers import masked_norms
from sparse_nonlocal.experimental.padding import Capacities, merge_buckets, pad_rows
from sparse_nonlocal.experimental.prefetch import Plan, PrefetchingManager
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.passes import Passes


class PrefetchingPasses(Passes):
    """The first pass runs eagerly and records which geometry the network needs. Each later pass prefetches it.

    Args:
        network: A network on the built-in engine.
        compiles: Whether to run every pass after the first through `torch.compile`.
        pads: Whether to pad the rows to sizes that seldom change, which lets a GPU replay CUDA graphs.
        overlaps: Whether to prepare each step on a second CUDA stream, which has a high priority.
    """

    def __init__(self, network: Network, compiles: bool = False, pads: bool = False, overlaps: bool = False) -> None:
        super().__init__(network)
        self.plan = Plan()
        self.capacities = Capacities() if pads else None
        self.compiled = None
        if compiles:
            mode = "reduce-overhead" if pads and network.device.type == "cuda" else None
            self.compiled = torch.compile(self._run_model, dynamic=True, mode=mode)
        self._is_first_pass = True
        overlaps = overlaps and network.device.type == "cuda"
        self._side_stream = torch.cuda.Stream(network.device, priority=-1) if overlaps else None
        self._held: list[Any] = []
        self._held_before: list[Any] = []
        self._end_of_step_before: torch.cuda.Event | None = None

    def begin_step(self) -> None:
        """Release the inputs of the step before the previous one.

        A freed tensor's memory returns to the side stream at once, so inputs are held until the step that reads them
        has run.
        """
        if self._side_stream:
            if self._end_of_step_before:
                self._side_stream.wait_event(self._end_of_step_before)
            self._end_of_step_before = torch.cuda.current_stream().record_event()
            self._held_before, self._held = self._held, []

    @contextmanager
    def staging(self) -> Iterator[list[Any]]:
        """Run the block on the side stream, if there is one, while the previous step still runs on the main stream."""
        if not self._side_stream:
            yield []
            return
        with torch.cuda.stream(self._side_stream):
            yield self._held
        torch.cuda.current_stream().wait_stream(self._side_stream)

    def prepare(self, coordinates: Tensor, features: Tensor) -> Any:
        if engine.sparse_tensor_operation_mode() == engine.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER:
            return super().prepare(coordinates, features)  # the model relies on the global manager
        manager = PrefetchingManager(coordinates.shape[1] - 1, self.plan if self._is_first_pass else None)
        on_device = (part.to(self.network.device, non_blocking=True) for part in (features, coordinates))
        x = self.network.sparse_tensor(*on_device, coordinate_manager=manager)
        if self._is_first_pass:
            return x
        manager.prefetch(self.plan)
        if self.compiled or self.capacities:
            merge_buckets(manager)
        if self.capacities:
            x = pad_rows(x, self.plan, self.capacities)
        manager.prepare_kernel_maps(self.plan)
        return x

    def forward(self, x: Any) -> Tensor:
        """Run the network. If `x` is padded, outputs for each voxel have rows for the padding too."""
        is_first_pass, self._is_first_pass = self._is_first_pass, False
        is_padded = getattr(x.coordinate_manager, "valid_masks", None)
        with masked_norms(self.network) if is_padded else nullcontext():
            if is_first_pass or not self.compiled:
                return super().forward(x)
            torch.compiler.cudagraph_mark_step_begin()
            # The compiler must not assume that sizes are equal because they happen to be in this batch, nor treat a
            # float as variable. Either would make it compile the graph a second time.
            shapes, tracing = map(import_module, ("torch.fx.experimental._config", "torch._dynamo.config"))
            with shapes.patch(use_duck_shape=False), tracing.patch(specialize_float=True):
                return self.network.logits(x, self.compiled)

    def _run_model(self, x: Any) -> Any:
        return self.network.model(x)
