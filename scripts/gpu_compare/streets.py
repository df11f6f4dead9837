"""MinkUNet34C on two street scans in float16, against spconv and spconv-triton, by the benchmark's method."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import torch

from scripts.benchmark import measure
from scripts.benchmark.workloads import Batch, make_batches
from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting

TARGET = 1.2
TASKS = measure.TASKS[:2]


def check(setting: Setting) -> Iterator[Finding]:
    batches = make_batches("minkunet", setting.data, setting.size(10, 2))
    batches = [Batch(*(array[: setting.size(None, 2000)] for array in batch)) for batch in batches]
    entrants = _entrants(setting)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        arguments = "minkunet", Path(folder, "weights.pt"), setting.device.type
        with measure.process(entrants[1], *arguments) as call:
            call("prepare", batches[:1], arguments[1])
        processes = [measure.process(entrant, *arguments, not setting.rehearsal) for entrant in entrants]
        rows = measure.compare(entrants, list(map(stack.enter_context, processes)), batches)
    yield Finding("voxels in a batch", len(batches[1].features))
    peers = [row for row in rows if row["name"].startswith("spconv")]
    yield Finding("builds of spconv that took part", len(peers), at_least=setting.size(2, None))
    for task in TASKS:
        for row in (row for row in rows if task in row):
            yield Finding(f"{row['name']}, {task}, ms", 1e3 * row[task])
            yield Finding(f"{row['name']}, {task}, peak MiB", row[f"{task}_bytes"] / 2**20)
        if peer := min((row for row in peers if task in row), key=lambda row: row[task], default=None):
            speed, memory = peer[task] / rows[0][task], rows[0][f"{task}_bytes"] / peer[f"{task}_bytes"]
            yield Finding(f"{task}, speed over {peer['name']}", speed, at_least=setting.size(TARGET, None))
            yield Finding(f"{task}, memory over {peer['name']}", memory, at_most=setting.size(1, None))


def _entrants(setting: Setting) -> list[measure.Contender]:
    """The tiled kernels; the plain path, whose logits all must give; the default kernels; and the peers."""
    tiled, plain, *peers = measure.contenders(setting.device.type, setting.size(torch.get_num_threads(), 1), "tiled")
    default = measure.contenders(setting.device.type, torch.get_num_threads())[: setting.size(1, 0)]
    timed = [tiled, *default, *(peer for peer in peers if peer.name.startswith("spconv"))]
    first, *others = (entrant._replace(tasks=entrant.tasks[:2]) for entrant in timed)
    return [first, plain._replace(tasks=()), *others]
