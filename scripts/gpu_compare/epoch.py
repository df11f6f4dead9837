"""The second epoch of `config=modelnet40`, with all opted in: its whole time over the time of its steps."""

import tempfile
import time
from collections.abc import Iterator
from unittest import mock

from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting
from scripts.gpu_compare.runs import words
from sparse_nonlocal import train
from sparse_nonlocal.training.loop import Loop

TARGET = 1.25


def check(setting: Setting) -> Iterator[Finding]:
    ends, save = {}, Loop._save

    def save_and_note(loop: Loop, *arguments: object) -> None:
        save(loop, *arguments)
        counters = loop.trainer.counters
        ends.setdefault(counters.steps, (time.perf_counter(), counters.seconds - counters.data_seconds))

    recipe = setting.size(["config=modelnet40", f"data.root={setting.data}/modelnet40_1024", "train.compile=true"], [])
    with (
        tempfile.TemporaryDirectory() as output,
        mock.patch.object(Loop, "_save", save_and_note),
        setting.kernels(setting.size("tiled", "reference")),
    ):
        train(*recipe, *words(setting, output), "train.epochs=2")
    whole, steps = (second - first for first, second in zip(*list(ends.values())[-2:], strict=True))
    yield Finding("seconds", whole)
    yield Finding("over the sum of its steps", whole / steps, at_most=setting.size(TARGET, None))
