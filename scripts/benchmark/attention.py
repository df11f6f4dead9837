"""Time the attention blocks' training step on our CPU kernel, against the same blocks on torch's fused attention."""

import argparse
import time
from collections.abc import Sequence
from statistics import median

import torch
from torch import nn

from sparse_nonlocal import engine
from sparse_nonlocal.attention import MultiHead, NonLocal, Serialized
from sparse_nonlocal.kernels import chosen_kernels

CHANNELS = 64
SMALL_SAMPLES = range(284, 316)
CASES = [
    (NonLocal, [5_000]),
    (NonLocal, [16_000]),
    (NonLocal, SMALL_SAMPLES),
    (MultiHead, [5_000]),
    (MultiHead, SMALL_SAMPLES),
    (Serialized, [16_000]),
]


def synthetic_batch(sizes: Sequence[int]) -> engine.SparseTensor:
    cells = [torch.stack(torch.unravel_index(torch.randperm(40**3)[:size], [40] * 3), 1) for size in sizes]
    features = torch.randn(sum(sizes), CHANNELS, requires_grad=True)
    return engine.SparseTensor(features, engine.utils.batched_coordinates(cells))


def step_seconds(block: nn.Module, sizes: Sequence[int], kernels: str) -> float:
    """One forward and backward pass on new voxels, so that grouping them is timed too."""
    x = synthetic_batch(sizes)
    gradient = torch.randn_like(x.F)
    with chosen_kernels(kernels):
        start = time.perf_counter()
        block(x).F.backward(gradient)
        return time.perf_counter() - start


def table(steps: int, cases: Sequence[tuple[type[nn.Module], Sequence[int]]] = CASES) -> str:
    """Markdown, with the median times. The two take turns, and the first step of each warms up."""
    lines = ["| Block | Samples | Voxels in each | Our kernel, ms | torch's, ms |", "|---" * 5 + "|"]
    for kind, sizes in cases:
        block = kind(CHANNELS)
        nn.init.ones_(block.get_parameter("gamma"))
        times = [[step_seconds(block, sizes, kernels) for kernels in ("auto", "reference")] for _ in range(1 + steps)]
        ours, theirs = (1e3 * median(column) for column in zip(*times[1:], strict=True))
        name, voxels = f"`{kind.__name__}({CHANNELS})`", sum(sizes) / len(sizes)
        lines.append(f"| {name} | {len(sizes)} | {voxels:,.0f} | {ours:.1f} | {theirs:.1f} ({theirs / ours:.2f}x) |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark.attention", description=__doc__)
    parser.add_argument("--steps", type=int, default=9, help="timed steps behind each median")
    torch.manual_seed(0)
    print(table(parser.parse_args().steps))
