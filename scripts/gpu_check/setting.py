"""Where and how a check runs: on a GPU at full size, or in rehearsal on the CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Setting:
    rehearsal: bool
    data: Path | None

    @property
    def device(self) -> torch.device:
        return torch.device("cpu" if self.rehearsal else "cuda")

    @property
    def precisions(self) -> tuple[str, ...]:
        return self.size(("fp32", "fp16", "bf16"), ("fp32", "fp16"))  # Triton's interpreter has no bfloat16

    def size(self, full: Any, tiny: Any) -> Any:
        return tiny if self.rehearsal else full

    def autocast(self, precision: str) -> torch.autocast:
        half = precision != "fp32"
        return torch.autocast(self.device.type, DTYPES[precision] if half else None, enabled=half)

    @contextmanager
    def host_syncs(self, reaction: str) -> Iterator[None]:
        """Have torch "warn", or raise an "error", whenever the host waits for the device."""
        with ExitStack() as undo:
            if not self.rehearsal:
                undo.callback(torch.cuda.set_sync_debug_mode, "default")
                torch.cuda.set_sync_debug_mode(reaction)
            yield
