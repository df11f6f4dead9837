"""The benchmark's contenders and method, on batches that need no LiDAR reader."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import Tensor

from scripts.benchmark import measure
from scripts.benchmark.workloads import Batch
from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting
from scripts.gpu_check.shapes import load_shapes, synthetic_shapes, voxelize

TARGET = 3  # times the speed of the plain path


def check(setting: Setting) -> Iterator[Finding]:
    count = setting.size(13, 2)  # the first batch warms up
    name, shapes, _ = load_shapes(setting, "train")
    batches = [batch(points, 0.05, per_voxel=False) for points in shapes.split(setting.size(32, 4))[:count]]
    yield from compare(setting, "resnet", name, batches)
    surfaces, _ = synthetic_shapes(count, setting.size(200_000, 50))
    batches = [batch(points[None], 0.005, per_voxel=True) for points in surfaces]
    yield from compare(setting, "unet", "a synthetic surface", batches)


def batch(points: Tensor, voxel_size: float, per_voxel: bool) -> Batch:
    x = voxelize(points - points.amin(), voxel_size)  # spconv takes no negative coordinates
    return Batch(x.C.numpy(), x.F.numpy(), torch.randint(4, (len(x.F if per_voxel else points),)).numpy())


def compare(setting: Setting, workload: str, data_name: str, batches: list[Batch]) -> Iterator[Finding]:
    entrants = measure.contenders(setting.device.type, torch.get_num_threads(), setting.tuned)[: setting.size(None, 2)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        weights = Path(folder, "weights.pt")
        with measure.process(entrants[1], workload, weights, setting.device.type) as call:
            call("prepare", batches[:1], weights)
        processes = [measure.process(entrant, workload, weights, setting.device.type) for entrant in entrants]
        rows = measure.compare(entrants, list(map(stack.enter_context, processes)), batches)
    title = f"{workload}, {len(batches[1].features):,} voxels of {data_name}"
    for row, task in itertools.product(rows, measure.TASKS):
        if task in row:
            yield Finding(f"{title}, {row['name']}, {task}, ms", 1e3 * row[task])
    tuned, plain = (row["training"] for row in rows[:2])
    yield Finding(f"{title}, training speed over the plain path", plain / tuned, at_least=setting.size(TARGET, None))
