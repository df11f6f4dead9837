"""Starting a process for each contender, and giving them the same batches in turn."""

import importlib.util
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from scripts.benchmark import runner
from scripts.benchmark.workloads import PROGRAMS, Batch, join, make_batches
from sparse_nonlocal import engine, minkowski

TASKS = ("inference", "training", "maps")
TURN = 3  # timed steps before the next engine has its turn
HOPELESS = 1.3  # a thread setting this much slower than the same engine's best gets no further turn
GROWTH = 10
LOGIT_TOLERANCE = 1e-2  # of the largest logit; a wrong layout or map gives errors near 1
AS_SPCONV = f"{__package__}.spconv_engine"


class Contender(NamedTuple):
    name: str
    module: str
    environment: dict[str, str]
    tasks: tuple[str, ...] = TASKS


def contenders(device: str, threads: int, gpu_kernels: str = "triton") -> list[Contender]:
    """Our tuned kernels first, then the plain path and each installed peer at each of its thread settings."""
    on_cpu = device == "cpu"
    counts = sorted({str(threads), "1"} if on_cpu else {str(threads)})
    ours = {"built-in": "auto"} if on_cpu else {f"built-in, {gpu_kernels}": gpu_kernels}
    found = [
        Contender(name, engine.__name__, {"SNL_KERNELS": kernels, "OMP_NUM_THREADS": str(threads)})
        for name, kernels in (ours | {"plain PyTorch": "reference"}).items()
    ]
    if importlib.util.find_spec("MinkowskiEngine") and (on_cpu or minkowski.supports_cuda()):
        settings = [{"OMP_NUM_THREADS": omp, "OPENBLAS_NUM_THREADS": blas} for omp in counts for blas in counts]
        if len(counts) > 1:  # two full pools get on better when idle threads sleep
            settings.append({**dict.fromkeys(settings[0], str(threads)), "OMP_WAIT_POLICY": "passive"})
        found += [Contender("MinkowskiEngine", "MinkowskiEngine", setting) for setting in settings]
    tasks = TASKS[:1] if on_cpu else TASKS[:2]  # spconv's backward pass needs CUDA
    for name in filter(partial(_has_spconv, on_cpu), ("spconv", "spconv_triton")):
        settings = [{"OMP_NUM_THREADS": n, "SPCONV_MODULE": f"{name}.pytorch"} for n in counts]
        found += [Contender(name, AS_SPCONV, setting, tasks) for setting in settings]
    if on_cpu and importlib.util.find_spec("spconv"):
        setting = {"OMP_NUM_THREADS": str(threads), "SPCONV_MODULE": "sparse_nonlocal.spconv"}
        found.append(Contender("built-in, as spconv", AS_SPCONV, setting, TASKS[:2]))
    return found


def _has_spconv(on_cpu: bool, package: str) -> bool:
    if not importlib.util.find_spec(package):
        return False
    if package == "spconv_triton":
        return not on_cpu
    return on_cpu or not importlib.import_module("spconv.cppconstants").CPU_ONLY_BUILD


@contextmanager
def process(contender: Contender, *arguments: Any) -> Iterator[Any]:
    """Yield a function that calls a method of `Runner(contender.module, *arguments)` in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, contender.environment):
            started = pool.submit(runner.start, contender.module, *arguments)  # not awaited, so that all start at once

        def call(*method_and_arguments: Any) -> Any:
            started.result()
            return pool.submit(runner.call, *method_and_arguments).result()

        yield call


def measure_growth(call: Any, batches: list[Batch], task: str) -> float:
    """The time for `GROWTH` batches joined into one, over the mean time of the same batches alone."""
    call(task, join(batches))
    ratios = []
    for _ in range(3):
        call(task, batches[0])
        alone = mean(call(task, batch) for batch in batches)
        ratios.append(call(task, join(batches)) / alone)
    return median(ratios)


def is_hopeless(i: int, entrants: list[Contender], seconds: dict[int, list[float]]) -> bool:
    best = min(median(times) for j, times in seconds.items() if entrants[j].name == entrants[i].name)
    return best > 0 and min(seconds[i]) > HOPELESS * best


def is_right(row: dict[str, Any]) -> bool:
    return row["logit_error"] < LOGIT_TOLERANCE


def compare(entrants: list[Contender], calls: list[Any], batches: list[Batch]) -> list[dict[str, Any]]:
    """Warm up on the first batch and time the others. Return a row for each contender."""
    rows: list[dict[str, Any]] = [{"name": entrant.name, "environment": entrant.environment} for entrant in entrants]
    logits = [call("logits", batches[0]) for call in calls]
    for row, found in zip(rows, logits, strict=True):
        row["logit_error"] = float(np.abs(found - logits[1]).max() / np.abs(logits[1]).max())
    for row in rows:
        # A peer may be wrong at one thread setting only. It is timed all the same, and the report says so.
        if not any(is_right(other) for other in rows if other["name"] == row["name"]):
            raise RuntimeError(f"This engine does not compute the same network as plain PyTorch: {row}")
    for task in TASKS:
        seconds: dict[int, list[float]] = {i: [] for i, entrant in enumerate(entrants) if task in entrant.tasks}
        for first in range(1, len(batches), TURN):
            for i, times in seconds.items():
                if first > 1 and is_hopeless(i, entrants, seconds):
                    continue
                time.sleep(0.1)  # for the last engine's threads to stop spinning
                calls[i](task, batches[0])
                times += [calls[i](task, batch) for batch in batches[first : first + TURN]]
        for i, times in seconds.items():
            rows[i][task] = median(times)
            if task != "maps":
                rows[i][f"{task}_bytes"] = calls[i]("peak_bytes")
    return rows


def measure(workload: str, data: Path, device: str, threads: int, steps: int) -> dict[str, Any]:
    batches = make_batches(workload, data, 1 + max(steps, GROWTH))
    timed = batches[1 : 1 + steps]
    entrants = contenders(device, threads)
    if workload in PROGRAMS:  # PyPI's cross has other neighbours, and all must do the same work
        entrants = [
            entrant._replace(environment=entrant.environment | {"SNL_CROSS": "pypi"}, tasks=TASKS[:2])
            for entrant in entrants
            if entrant.module != AS_SPCONV
        ]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        weights = Path(folder, "weights.pt")
        # This process also fills the cache of compiled kernels, so that no compiler counts towards peak memory.
        with process(entrants[0], workload, weights, device) as call:
            flop = call("prepare", timed, weights)
            growth = {task: measure_growth(call, batches[1 : 1 + GROWTH], task) for task in flop}
            dense_flops = call("dense_flops")
        calls = [stack.enter_context(process(entrant, workload, weights, device)) for entrant in entrants]
        rows = compare(entrants, calls, [batches[0], *timed])
    voxels = mean(len(batch.features) for batch in timed)
    return {"voxels": voxels, "flop": flop, "dense_flops": dense_flops, "growth": growth, "engines": rows}
