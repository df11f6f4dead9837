"""What a model costs, measured on one training batch."""

import json
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.tasks.batches import Batch

TIMED_PASSES = 15


class Costs(NamedTuple):
    """The size, arithmetic, time and memory of one model."""

    parameters: int
    gflops: float  # of matrix products in a forward pass, with any padding
    latency_ms: float  # of a forward pass, with its kernel maps
    peak_mb: float  # of the tensors that a forward and backward pass allocate


def measure_costs(network: Network, batch: Batch) -> Costs:
    """Run `network` on `batch` several times, forward and backward, and measure it."""

    @torch.no_grad()
    def infer() -> None:
        network(batch.coordinates, batch.features).cpu()

    def learn() -> None:
        network(batch.coordinates, batch.features).sum().backward()
        network.zero_grad()

    network.eval()
    parameters = sum(parameter.numel() for parameter in network.parameters())
    flops, seconds = _flops(infer), _median_seconds(infer)
    network.train()
    return Costs(parameters, flops / 1e9, seconds * 1e3, _peak_bytes(learn, network.device) / 1e6)


def _flops(work: Callable[[], None]) -> int:
    def attention(queries: torch.Size, keys: torch.Size, values: torch.Size, *_: object, **__: object) -> int:
        return 2 * math.prod(queries[:-1]) * keys[-2] * (queries[-1] + values[-1])

    def product_in_place(_total: torch.Size, left: torch.Size, right: torch.Size, **_: object) -> int:
        return 2 * math.prod(left) * right[-1]

    aten = torch.ops.aten
    uncounted = {aten._scaled_dot_product_flash_attention_for_cpu: attention, aten.addmm_: product_in_place}
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        work()
    return counter.get_total_flops()


def _median_seconds(work: Callable[[], None]) -> float:
    times = []
    for _ in range(TIMED_PASSES):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _peak_bytes(work: Callable[[], None], device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"]
    changes = sorted((event["ts"], event["args"]["Bytes"]) for event in events if event.get("name") == "[memory]")
    return int(torch.tensor([change for _, change in changes]).cumsum(0).max())
