"""How long each trained network takes to label held-out data. It wants quiet cores."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from scripts.attention_study.design import Arm, Run
from sparse_nonlocal.checkpoint.trained import open_trained
from sparse_nonlocal.config.commands import Runtime
from sparse_nonlocal.data.voxelizer import collate
from sparse_nonlocal.report.evaluation import labelled_examples

ROUNDS = 7
SHAPES, SITE = 32, "fi_helsinki"  # what the timed pass gets
RUNTIME = Runtime(device="cpu", engine="builtin", precision="fp32", trust_code=True)


def milliseconds(runs: Sequence[Run], data: Path, output: Path) -> dict[Arm, float]:
    """The median forward pass of each of one task's runs, on one thread and on the same batch."""
    torch.set_num_threads(1)
    batch = _batch(runs[0], data, output)
    networks = [open_trained(output / run.folder / "last.pt", RUNTIME, {}).inference.network.eval() for run in runs]
    # The networks take turns, so that a slow spell falls on all alike. The first round only warms up.
    _, *rounds = [[_seconds(network, batch) for network in networks] for _ in range(1 + ROUNDS)]
    return {run.arm: 1000 * statistics.median(times) for run, *times in zip(runs, *rounds, strict=True)}


def _batch(run: Run, data: Path, output: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """Some shapes, or a whole site. On training's crops, quadratic attention would look cheaper than it is."""
    trained = open_trained(output / run.folder / "last.pt", RUNTIME, {"root": str(run.root(data))})
    examples, _ = labelled_examples(trained, "val")
    names = [name for name in examples if SITE in name] if run.arm.task == "airborne" else list(examples)[:SHAPES]
    return collate([trained.inference.voxelizer(examples[name].open().cloud) for name in names])


@torch.no_grad()
def _seconds(network: Callable[..., object], batch: tuple[torch.Tensor, torch.Tensor]) -> float:
    start = time.perf_counter()
    network(*batch)
    return time.perf_counter() - start
