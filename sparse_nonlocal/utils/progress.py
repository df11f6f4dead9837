"""How long work is going: a bar in a terminal, and a line in the log about once a minute."""

import logging
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
log = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 60


class Progress:
    def __init__(self, label: str, total: int, unit: str, done: int = 0, leave: bool = False) -> None:
        self.label, self.total, self.unit, self.done = label, total, unit, done
        hidden = None if log.isEnabledFor(logging.INFO) else True  # None hides it unless there is a terminal
        self._bar = tqdm(desc=label, total=total, initial=done, unit=unit, leave=leave, delay=0.5, disable=hidden)
        self._done_before = done
        self._started_at = self._told_at = time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, note: str = "", count: int = 1) -> None:
        self.done += count
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(count)
        if (now := time.monotonic()) - self._told_at >= SECONDS_BETWEEN_LINES and self.done > self._done_before:
            self._told_at = now
            speed = (self.done - self._done_before) / (now - self._started_at)
            left = timedelta(seconds=round((self.total - self.done) / speed))
            parts = [
                f"{self.unit} {self.done:,} of {self.total:,}",
                note,
                f"{speed:{'.3g' if speed < 100 else ',.0f'}} {self.unit}s/s",
                f"{left} left",
            ]
            # Beside a bar, the line is for the run's text log alone.
            level = logging.INFO if self._bar.disable else logging.DEBUG
            log.log(level, f"{self.label}: {', '.join(filter(None, parts))}")


def tracked(items: Iterable[T], label: str, total: int, unit: str) -> Iterator[T]:
    with Progress(label, total, unit) as progress:
        for item in items:
            yield item
            progress.advance()
