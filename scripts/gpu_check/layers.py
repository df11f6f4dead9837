"""The rest of MinkowskiEngine's interface, in the five programs written for it, against the CPU in float64."""

import copy
from collections.abc import Iterator

import torch

from scripts.benchmark.workloads import PROGRAMS
from scripts.gpu_check.errors import differentiate, error, worst
from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting
from sparse_nonlocal import engine

BOUNDS = {"fp32": 5e-3, "fp16": 0.2, "bf16": 0.5}  # loose, since rounding flips ReLUs and what is pruned


def check(setting: Setting) -> Iterator[Finding]:
    for name, workload in PROGRAMS.items():
        clouds = [torch.randn(n, 3 + (workload.rows == "frames")) * 3 for n in setting.size((900, 2000), (60, 90))]
        points = engine.utils.batched_coordinates(clouds, torch.float32)
        features, network = torch.randn(len(points), 3), workload.model(engine)
        kind = engine.TensorField if workload.rows == "points" else engine.SparseTensor
        exact = differentiate(
            copy.deepcopy(network).double(), kind(features.double(), points), setting.autocast("fp32")
        )
        for precision, bound in BOUNDS.items():
            with setting.kernels(setting.size(setting.tuned, "reference")):  # the interpreter is too slow for these
                x = kind(features, points, device=setting.device)
                results = differentiate(network.to(setting.device), x, setting.autocast(precision))
            yield Finding(f"{name}, {precision}, error", worst(map(error, results, exact)), at_most=bound)
