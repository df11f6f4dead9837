"""Compiling kernels, and running their tasks on torch's own threads.

A second pool of threads would fight torch's, which spin between operations. So we enter torch's OpenMP runtime the
way that compiled C does, and Numba's threading layer is never started.
"""

import ctypes
import hashlib
import inspect
import threading
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, get_args

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from torch import Tensor

from sparse_nonlocal.kernels.cpu.vectors import TILE, instruction
from sparse_nonlocal.utils.integers import round_up

Floats = Annotated[Any, types.CPointer(types.float32)]
Ints = Annotated[Any, types.CPointer(types.int32)]
Longs = Annotated[Any, types.CPointer(types.int64)]

# A job is an array of int64: these fields, the kernel's own arguments, and a count of started tasks for each thread.
_NEXT_THREAD, _THREADS, _SCRATCH, _SCRATCH_BYTES, _TASKS, _FUNCTION = range(6)
_MAX_ARGUMENTS = 25
_CACHE_LINE = 64
_COUNTS, _COUNT_STEP = _FUNCTION + _MAX_ARGUMENTS + _CACHE_LINE // 8, _CACHE_LINE // 8
_NUMBERS = frozenset({int, bool, type(None)})
_scratch = threading.local()
_WORD = ir.IntType(64)
_job = types.CPointer(types.int64)


@cache
def _fingerprint() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return f"{TILE}_{hashlib.sha256(sources).hexdigest()[:12]}"


def _compile(function: Callable[..., None], *parameters: types.Type) -> Any:
    # Numba's cache watches only the function's own file, so the name carries all else that shapes the code.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    signature = types.void(*parameters)
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function)
    except (RuntimeError, OSError):  # neither the install nor the user's cache folder can be written
        return numba.cfunc(signature, error_model="numpy")(function)


@instruction(types.int64(_job, types.int64, types.int64))
def _fetch_add(builder: ir.IRBuilder, job: ir.Value, field: ir.Value, amount: ir.Value) -> ir.Value:
    return builder.atomic_rmw("add", builder.gep(job, [field]), amount, "monotonic")


@instruction(types.void(_job, types.int64, types.int64))
def _run_task(builder: ir.IRBuilder, job: ir.Value, task: ir.Value, scratch: ir.Value) -> None:
    # C calling conventions pass pointers and int64 alike, and let a function ignore surplus arguments.
    address, *arguments = (builder.load(builder.gep(job, [_WORD(_FUNCTION + i)])) for i in range(1 + _MAX_ARGUMENTS))
    function = builder.inttoptr(address, ir.FunctionType(ir.VoidType(), [_WORD] * (2 + _MAX_ARGUMENTS)).as_pointer())
    builder.call(function, [task, scratch, *arguments])


def _work(job: Longs) -> None:
    """Run this thread's range of tasks, whose rows its cache may still hold, and then help with the other ranges."""
    thread, threads, tasks = _fetch_add(job, _NEXT_THREAD, 1), job[_THREADS], job[_TASKS]
    for turn in range(threads):
        owner = (thread + turn) % threads
        while True:
            task = owner * tasks // threads + _fetch_add(job, _COUNTS + owner * _COUNT_STEP, 1)
            if task >= (owner + 1) * tasks // threads:
                break
            _run_task(job, task, job[_SCRATCH] + thread * job[_SCRATCH_BYTES])


@cache
def _worker() -> Any:
    return _compile(_work, _job)


@cache
def _openmp_parallel() -> Any:
    """The entry to the OpenMP runtime that torch is linked with, or None if it offers none (as on Windows)."""
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if entry is not None:
        entry.argtypes, entry.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return entry


def _run(job: int, threads: int) -> None:
    work = _worker()
    if threads == 1:  # as in a forked DataLoader worker, where OpenMP would hang
        work.ctypes(ctypes.c_int64.from_address(job))
    elif parallel := _openmp_parallel():
        # The whole team even for a few tasks: libgomp ends the threads that a smaller team leaves out.
        parallel(work.address, job, threads, 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(_run, [job] * threads, [1] * threads))


def _as_word(argument: Any) -> int:
    if type(argument) in _NUMBERS:  # first, since asking whether something is a tensor is slow
        return argument or 0
    return argument.buffer_info()[0] if type(argument) is array else argument.data_ptr()


def _scratch_address(size: int) -> int:
    """Each calling thread keeps its memory from one kernel to the next."""
    if size > getattr(_scratch, "size", -1):
        _scratch.memory, _scratch.size = np.empty(size + _CACHE_LINE, np.uint8), size
        _scratch.address = round_up(_scratch.memory.ctypes.data, _CACHE_LINE)
    return _scratch.address


def require_floats(matrix: Tensor, *shape: int) -> None:
    """Refuse all but float32 of this `shape` on the CPU. Kernels do not check their pointers."""
    if matrix.shape != shape or matrix.dtype != torch.float32 or not matrix.is_cpu:
        found = f"{matrix.dtype} {list(matrix.shape)} on {matrix.device}"
        raise RuntimeError(f"A sparse kernel expected torch.float32 {list(shape)} on cpu, but got {found}")


def checked(matrix: Tensor, *shape: int) -> Tensor:
    """Return `matrix` ready for a kernel that takes no strides, after checking it against `shape`."""
    require_floats(matrix, *shape)
    return matrix.contiguous()


class Kernel:
    """Decorates `function(task, scratch, *arguments)`, whose parameters are `int`, `Floats`, `Ints` or `Longs`.

    It is compiled on first use. Tasks run in any order on any thread, so each must write its own part of the result.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function

    def variant(self, flag: str) -> "Kernel":
        """Return the kernel with its module's global `flag` set to True. Numba compiles globals as constants."""
        name = f"{self.function.__name__}_{flag}"
        function = FunctionType(self.function.__code__, self.function.__globals__ | {flag: True}, name)
        function.__annotations__ = self.function.__annotations__
        return Kernel(function)

    @cached_property
    def compiled(self) -> Any:
        annotations = [parameter.annotation for parameter in inspect.signature(self.function).parameters.values()]
        return _compile(self.function, *(types.int64 if kind is int else get_args(kind)[1] for kind in annotations))

    def __call__(self, *arguments: Tensor | array | int | None, tasks: int, scratch: int = 0) -> None:
        """Run tasks `0 .. tasks - 1`, with `scratch` floats for each thread. A tensor is passed as its address."""
        threads = torch.get_num_threads() if tasks > 1 else 1
        scratch_bytes = round_up(4 * scratch, _CACHE_LINE)
        fields = [0, threads, _scratch_address(threads * scratch_bytes), scratch_bytes, tasks, self.compiled.address]
        job = array("q", [*fields, *map(_as_word, arguments)])
        job.frombytes(bytes(8 * (_COUNTS + threads * _COUNT_STEP - len(job))))  # zeros
        _run(job.buffer_info()[0], threads)
