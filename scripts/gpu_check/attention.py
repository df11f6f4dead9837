"""The attention blocks, which group samples differently on a GPU and use other kernels of torch's there."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from scripts.gpu_check.errors import differentiate, error, worst
from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting
from sparse_nonlocal import attention, engine

BOUNDS = {"fp32": 5e-3, "fp16": 0.1, "bf16": 0.3}  # loose, since rounding flips ReLUs


class Update(nn.Module):
    """What an attention block adds to its input, with gamma at 1: at 0, any block would pass."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block
        nn.init.ones_(block.gamma)

    def forward(self, x: engine.SparseTensor) -> Tensor:
        return self.block(x).F - x.F


def check(setting: Setting) -> Iterator[Finding]:
    yield from check_blocks(setting)
    if not setting.rehearsal:
        yield check_memory(setting.device)


def check_blocks(setting: Setting) -> Iterator[Finding]:
    """Each block on eight unequal, interleaved samples, against itself on the CPU in float64."""
    sizes = torch.tensor(setting.size([1, 7, 60, 130, 200, 255, 700, 900], [1, 3, 5, 8, 13, 21, 34, 70]))
    cells = torch.stack(torch.unravel_index(torch.randperm(16**3)[: sizes.sum()], (16, 16, 16)), 1)
    coordinates = torch.cat([torch.repeat_interleave(sizes)[:, None], cells], 1)[torch.randperm(len(cells))]
    on_cpu = engine.SparseTensor(torch.randn(len(cells), 64).double(), coordinates)
    on_device = engine.SparseTensor(on_cpu.F.float(), coordinates, device=setting.device)
    for name in attention.__all__:
        update = Update(getattr(attention, name)(64))
        exact = differentiate(copy.deepcopy(update).double(), on_cpu, setting.autocast("fp32"))
        for precision, bound in BOUNDS.items():
            results = differentiate(update.to(setting.device), on_device, setting.autocast(precision))
            yield Finding(f"{name}, {precision}, error", worst(map(error, results, exact)), at_most=bound)


def check_memory(device: torch.device, voxels: int = 50_000) -> Finding:
    line = nn.functional.pad(torch.arange(voxels)[:, None], (3, 0))
    x = engine.SparseTensor(torch.randn(voxels, 64), line, device=device)
    update = Update(attention.NonLocal(64)).to(device)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    update(x).sum().backward()
    added = torch.cuda.max_memory_allocated() - before
    return Finding(f"NonLocal, {voxels:,} voxels, MB added", added / 1e6, at_most=500)
