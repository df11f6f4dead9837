"""Preparing a step on a second CUDA stream (`train.overlap`), while the previous step still runs on the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class SideStream:
    """A high-priority CUDA stream for preparing inputs. Unless it is enabled, all work stays on the current stream."""

    def __init__(self, device: torch.device, enabled: bool) -> None:
        self._stream = torch.cuda.Stream(device, priority=-1) if enabled and device.type == "cuda" else None
        self._held: list[Any] = []
        self._held_before: list[Any] = []
        self._end_of_step_before: torch.cuda.Event | None = None

    def next_step(self) -> None:
        """Start a step, and release the inputs of the step before the previous one.

        A freed tensor's memory returns to this stream at once, so inputs are held until the step that reads them has
        run.
        """
        if self._stream:
            if self._end_of_step_before:
                self._stream.wait_event(self._end_of_step_before)
            self._end_of_step_before = torch.cuda.current_stream().record_event()
            self._held_before, self._held = self._held, []

    @contextmanager
    def staging(self) -> Iterator[list[Any]]:
        """Run the block on the side stream. Append everything that the step will read to the list that it yields."""
        if not self._stream:
            yield []
            return
        with torch.cuda.stream(self._stream):
            yield self._held
        torch.cuda.current_stream().wait_stream(self._stream)
