"""Where and how a check runs: on a GPU at full size, or in rehearsal on the CPU."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from sparse_nonlocal import kernels

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Setting:
    rehearsal: bool
    data: Path | None
    tuned: str = "triton"  # or "tiled"

    @property
    def device(self) -> torch.device:
        return torch.device("cpu" if self.rehearsal else "cuda")

    @property
    def module(self) -> ModuleType:
        return kernels.tuned_kernels("tiled" if self.tuned == "tiled" else "cuda")

    def size(self, full: Any, tiny: Any) -> Any:
        return tiny if self.rehearsal else full

    def autocast(self, precision: str) -> torch.autocast:
        half = precision != "fp32"
        return torch.autocast(self.device.type, DTYPES[precision] if half else None, enabled=half)

    def kernels(self, choice: str) -> Any:
        if self.rehearsal:  # interpreted, the Triton kernels stand in for the CPU's, which serve maps and float32
            sys.modules[f"{kernels.__name__}.cpu"] = import_module(f"{kernels.__name__}.cuda")
        return kernels.chosen_kernels(choice)

    @contextmanager
    def host_syncs(self, reaction: str) -> Iterator[None]:
        """Have torch "warn", or raise an "error", whenever the host waits for the device."""
        with ExitStack() as undo:
            if not self.rehearsal:
                undo.callback(torch.cuda.set_sync_debug_mode, "default")
                torch.cuda.set_sync_debug_mode(reaction)
            yield
