"""What runs inside each engine's own process."""

import copy
import re
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scripts.benchmark.workloads import WORKLOADS, Batch
from sparse_nonlocal import minkowski


class Runner:
    def __init__(self, engine: str, workload: str, weights: Path | None, device: str, half: bool = False) -> None:
        self.device = torch.device(device)
        self.engine = minkowski.load(self.device) if engine == "MinkowskiEngine" else import_module(engine)
        torch.manual_seed(0)
        self.model = WORKLOADS[workload].model(self.engine)
        self.tensor = self.engine.TensorField if WORKLOADS[workload].rows == "points" else self.engine.SparseTensor
        if weights and weights.exists():
            self.model.load_state_dict(torch.load(weights, weights_only=True))
        self.model.to(self.device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.half, self.scaler = half, torch.GradScaler(device, init_scale=1024, enabled=half)
        self._inference_model: nn.Module | None = None

    def _seconds(self, function: Callable[[], Any]) -> float:
        synchronize = torch.get_device_module(self.device).synchronize
        synchronize(self.device)
        start = time.perf_counter()
        function()
        synchronize(self.device)
        return time.perf_counter() - start

    def _tensors(self, batch: Batch) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in batch]

    def _forward(self, coordinates: Tensor, features: Tensor) -> Tensor:
        return self.model(self.tensor(features, coordinates))

    def _infer(self, coordinates: Tensor, features: Tensor) -> Tensor:
        """In half precision, on a converted copy with float32 norms, since spconv heeds autocast only in training."""
        if not self.half:
            return self._forward(coordinates, features)
        if self._inference_model is None:
            self._inference_model = copy.deepcopy(self.model).eval()
            for module in self._inference_model.modules():
                for parameter in () if isinstance(module, nn.BatchNorm1d) else module.parameters(recurse=False):
                    parameter.data = parameter.data.half()
        return self._inference_model(self.tensor(features.half(), coordinates))

    def prepare(self, batches: list[Batch], weights: Path) -> dict[str, float]:
        """Save the weights that all engines get, and return the mean FLOP of each kind of step's matrix products."""
        from torch.utils.flop_counter import FlopCounterMode  # here, to keep it out of the peers' memory

        for layer in self.model.modules():
            if isinstance(layer, nn.BatchNorm1d):
                layer.momentum = None  # true statistics, or the signal fades and any two networks' logits agree
        flop = {"inference": 0.0, "training": 0.0}
        for batch in batches:
            with FlopCounterMode(display=False) as counter:
                logits = self._forward(*self._tensors(batch)[:2])
                flop["inference"] += counter.get_total_flops() / len(batches)
                logits.sum().backward()
            flop["training"] += counter.get_total_flops() / len(batches)
        torch.save(self.model.state_dict(), weights)
        return flop

    @torch.no_grad()
    def logits(self, batch: Batch) -> np.ndarray:
        self.model.eval()
        return self._infer(*self._tensors(batch)[:2]).float().cpu().numpy()

    @torch.no_grad()
    def inference(self, batch: Batch) -> float:
        coordinates, features, _ = self._tensors(batch)
        self.model.eval()
        return self._seconds(lambda: self._infer(coordinates, features))

    def training(self, batch: Batch) -> float:
        coordinates, features, labels = self._tensors(batch)
        self.model.train()
        self._inference_model = None

        def step() -> None:
            with torch.autocast(self.device.type, torch.float16, enabled=self.half):
                loss = nn.functional.cross_entropy(self._forward(coordinates, features), labels)
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()

        return self._seconds(step)

    @torch.no_grad()
    def maps(self, batch: Batch) -> float:
        """What one-channel layers with the network's windows cost on new coordinates, less their cost on known ones."""
        coordinates, features, _ = self._tensors(batch)
        kinds = self.engine.MinkowskiConvolution, self.engine.MinkowskiConvolutionTranspose
        windows = [layer for layer in self.model.modules() if isinstance(layer, kinds) and layer.kernel.ndim == 3]
        sizes = {27: {"kernel_size": 3}, 8: {"kernel_size": 2, "stride": 2}}
        skeleton = nn.Sequential(*(type(layer)(1, 1, **sizes[len(layer.kernel)], dimension=3) for layer in windows))
        skeleton.to(self.device)
        features, known = features[:, :1].contiguous(), []

        def first_pass() -> None:
            known.append(self.engine.SparseTensor(features, coordinates))
            skeleton(known[0])

        return self._seconds(first_pass) - self._seconds(lambda: skeleton(known[0]))

    def peak_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)
        # Not getrusage, whose peak is inherited from the parent process.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def dense_flops(self) -> float:
        """The best rate of a large float32 matrix product."""
        size = 2048 if self.device.type == "cpu" else 8192
        matrix = torch.randn(size, size, device=self.device)
        return 2 * size**3 / min(self._seconds(lambda: matrix @ matrix) for _ in range(8))


_runner: Runner


def start(*arguments: Any) -> None:
    global _runner
    _runner = Runner(*arguments)


def call(method: str, *arguments: Any) -> Any:
    return getattr(_runner, method)(*arguments)
