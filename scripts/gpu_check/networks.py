"""Whole networks in each precision. Against float64, Triton may err about as much as the plain path does."""

import copy
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from scripts.gpu_check.errors import differentiate, error
from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting
from scripts.gpu_check.shapes import synthetic_shapes, voxelize
from sparse_nonlocal import engine
from sparse_nonlocal.models import ResNet, UNet


def check(setting: Setting) -> Iterator[Finding]:
    x = voxelize(synthetic_shapes(8, setting.size(1024, 8))[0].to(setting.device), 0.05)
    sizes = setting.size({}, {"stem_width": 4, "widths": (4,), "depths": (0,)})
    for network in (ResNet(engine, 3, 10, dropout=0, **sizes), UNet(engine, 3, 10, **sizes)):
        yield from check_network(setting, network.to(setting.device), x)


def check_network(setting: Setting, network: nn.Module, x: engine.SparseTensor) -> Iterator[Finding]:
    def run(network: nn.Module, features: Tensor, choice: str, precision: str) -> tuple[Tensor, Tensor]:
        with setting.kernels(choice):  # on a new tensor, so that these kernels also build the maps
            return differentiate(network, engine.SparseTensor(features, x.C), setting.autocast(precision))

    name = type(network).__name__
    exact = run(copy.deepcopy(network).to(torch.float64), x.F.double(), "reference", "fp32")
    for precision in ("fp32", "fp16", "bf16"):
        plain, tuned = (run(network, x.F, choice, precision) for choice in ("reference", setting.tuned))
        for part, ours, theirs, truth in zip(("logits", "gradients"), tuned, plain, exact, strict=True):
            bound = min(2 * error(theirs, truth) + 5e-3, 0.7)
            yield Finding(f"{name}, {precision}, error of {part}", error(ours, truth), at_most=bound)

    with setting.host_syncs("warn"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(network, x.F, setting.tuned, "bf16")
    yield Finding(f"{name}, host syncs forward and backward", sum("synchroniz" in str(w.message) for w in caught))

    if setting.tuned == "tiled":
        with torch.no_grad(), setting.autocast("fp16"):
            logits = []
            for choice in "reference", "tiled":
                with setting.kernels(choice):
                    logits.append(network.eval()(engine.SparseTensor(x.F, x.C)))
        yield Finding(f"{name}, fp16, error with folded norms", error(logits[1], logits[0].double()), at_most=2e-2)
