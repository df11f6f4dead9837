"""Progress reports for long work: a bar in a terminal, and a line in the log about once a minute."""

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
    """A context manager that shows a progress bar and logs the speed and the remaining time.

    Args:
        label: What is being done, such as "Predicting".
        total: The number of units in all.
        unit: The name of a unit, in the singular.
        done: How many units were done before, which do not count towards the speed.
        leave: Whether the bar stays in the terminal at the end.
    """

    def __init__(self, label: str, total: int, unit: str, done: int = 0, leave: bool = False) -> None:
        self.label, self.total, self.unit, self.done = label, total, unit, done
        hidden = None if log.isEnabledFor(logging.INFO) else True  # With None, tqdm shows the bar only in a terminal.
        self._bar = tqdm(desc=label, total=total, initial=done, unit=unit, leave=leave, delay=0.5, disable=hidden)
        self._done_before = done
        self._started_at = self._logged_at = time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, note: str = "", count: int = 1) -> None:
        """Count `count` more units as done, and show `note` beside the bar."""
        self.done += count
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(count)
        if (now := time.monotonic()) - self._logged_at >= SECONDS_BETWEEN_LINES and self.done > self._done_before:
            self._logged_at = now
            speed = (self.done - self._done_before) / (now - self._started_at)
            left = timedelta(seconds=round((self.total - self.done) / speed))
            parts = [
                f"{self.unit} {self.done:,} of {self.total:,}",
                note,
                f"{speed:{'.3g' if speed < 100 else ',.0f'}} {self.unit}s/s",
                f"{left} left",
            ]
            # While a bar is visible, the line goes only to the run's log file.
            level = logging.INFO if self._bar.disable else logging.DEBUG
            log.log(level, f"{self.label}: {', '.join(filter(None, parts))}")


def tracked(items: Iterable[T], label: str, total: int, unit: str) -> Iterator[T]:
    """Yield the items, and report each as done when the next is requested."""
    with Progress(label, total, unit) as progress:
        for item in items:
            yield item
            progress.advance()
