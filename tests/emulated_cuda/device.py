"""Gives a CPU build of torch one device, cuda:0, whose kernels are the CPU's. It cannot be undone within a process.

Tensors carry the real CUDA dispatch keys, so autocast, `GradScaler`, `is_cuda` and `.numpy()` behave as on a GPU. Each
operator makes the checks of devices that CUDA's would, relabels its tensors as the host's, and runs the CPU's kernel.
"""

import ctypes
import os
import subprocess
import threading
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
import triton.runtime

from sparse_nonlocal.kernels import cuda, reference
from sparse_nonlocal.kernels.kernel_map import KernelMap

DEVICE_MISMATCH = "Expected all tensors to be on the same device"
DTYPE_MISMATCH = "Both operands of tl.dot must have the same dtype"
TRITON_LAUNCHES = Counter()  # by the kernel's name and the dtype of its first argument

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # their indices may lie on the host
# These take a tensor without dimensions from the host, as all pointwise operators do.
_TAKING_HOST_SCALARS = {
    "fill_",
    "masked_fill_",
    "index_fill_",
    "where",
    "floor_divide",
    "_foreach_mul_",
    "_foreach_add_",
}
_AUTOCAST = torch.DispatchKeySet(torch.DispatchKey.AutocastCPU) | torch.DispatchKeySet(torch.DispatchKey.AutocastCUDA)
_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_capability": (9, 0),
    "get_device_name": "an emulated GPU",
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "memory_allocated": 0,
    "max_memory_allocated": 1,
    "_exchange_device": 0,
    "_maybe_exchange_device": 0,
} | dict.fromkeys(["_lazy_init", "_lazy_call", "set_device", "synchronize", "reset_peak_memory_stats", "empty_cache"])

_library = torch.library.Library("aten", "IMPL")  # its kernels last as long as it does
_one_at_a_time = threading.RLock()  # no other thread may see a tensor while it is labelled as the host's
_pid, _shim = os.getpid(), None


def install(build_folder: Path) -> None:
    global _shim
    _shim = _build_shim(build_folder)
    _shim.install()
    for name in [*torch._C._dispatch_get_registrations_for_dispatch_key("CPU"), "aten::copy_"]:
        namespace, _, rest = name.partition("::")
        name, _, overload = rest.partition(".")
        # Without a `_fused_sdp_choice`, attention takes its path of plain operators.
        if namespace == "aten" and name != "_fused_sdp_choice":
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            _library.impl(operator, partial(_run_operator, operator, name), "CUDA")
    for name, answer in _ANSWERS.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False
    _allow_cloning_storage()
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: None))
    for name in ("find_neighbours", "convolve", "weight_gradient"):
        setattr(cuda, name, partial(_launch_triton, name))


def _build_shim(folder):
    source, library, root = Path(__file__).with_name("shim.cpp"), folder / "shim.so", Path(torch.__file__).parent
    linking = [f"-L{root}/lib", "-lc10", "-ltorch_cpu", f"-Wl,-rpath,{root}/lib"]
    command = ["g++", "-std=c++20", "-shared", "-fPIC", source, "-o", library, f"-I{root}/include", *linking]
    subprocess.run(command, check=True)
    shim = ctypes.PyDLL(library)
    shim.relabel_tensor.argtypes = shim.relabel_storage.argtypes = ctypes.c_void_p, ctypes.c_bool
    return shim


def _tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _on_host(function, given):
    """Call `function` with the tensors `given` labelled as the host's, and put its new tensors on the GPU."""
    with _one_at_a_time:
        on_gpu = [tensor for tensor in given if tensor.is_cuda]
        for tensor in on_gpu:
            _shim.relabel_tensor(tensor._cdata, False)
        try:
            with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST), torch._C._AutoDispatchBelowADInplaceOrView():
                result = function()
        finally:
            for tensor in on_gpu:
                _shim.relabel_tensor(tensor._cdata, True)
        old = {tensor._cdata for tensor in given}
        for tensor in _tensors_in([result]):
            if tensor._cdata not in old:
                _shim.relabel_tensor(tensor._cdata, True)
        return result


def _run_operator(operator, name, *args, **kwargs):
    if os.getpid() != _pid:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    given = list(_tensors_in([*args, *kwargs.values()]))
    _check_devices(operator, name, args, given)
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name.startswith("_fused_") and name.endswith("_"):
        _check_fused_optimizer(args)
    return _on_host(partial(_cpu_kernel, operator, name, args, kwargs), given)


def _check_devices(operator, name, args, given):
    if name == "copy_" or all(tensor.is_cuda for tensor in given):
        return
    if name in _INDEXING:
        strays = [tensor for tensor in _tensors_in(args[2:3]) if tensor.ndim] + [args[0]]
    elif torch.Tag.pointwise in operator.tags or name in _TAKING_HOST_SCALARS:
        strays = [tensor for tensor in given if tensor.ndim] + list(_tensors_in(args[:1] if name[-1] == "_" else []))
    else:
        strays = given
    if not all(tensor.is_cuda for tensor in strays):
        raise RuntimeError(f"{DEVICE_MISMATCH}, but {operator} got {[(str(t.device), *t.shape) for t in given]}")


def _check_fused_optimizer(args):
    """CUDA's kernels walk a parameter, its gradient and its state as flat memory."""
    lists = [tensors for tensors in args[:4] if tensors and tensors[0].shape == args[0][0].shape]
    for alike in zip(*lists, strict=True):
        layouts = {
            (t.dtype, *(step for step, size in zip(t.stride(), t.shape, strict=True) if size > 1)) for t in alike
        }
        if len(layouts) > 1:
            raise RuntimeError("params, grads and their state must have same dtype, device, and layout")


def _cpu_kernel(operator, name, args, kwargs):
    # Only CUDA's softmax goes from half precision to float32 by itself.
    if name in ("_softmax", "_log_softmax") and args[2]:
        return operator(args[0].float(), args[1], False)
    if name in ("_softmax_backward_data", "_log_softmax_backward_data"):
        return operator(*args[:3], args[0].dtype).to(args[3])
    if name == "set_" and len(args) > 1 and torch.is_storage(args[1]):
        _shim.relabel_storage(args[1]._cdata, False)
    if name.startswith(("bitwise", "remainder", "fmod", "__")):
        operator = operator.overloadpacket  # a number that was wrapped as a tensor reaches Python as a number again
    return operator(*args, **kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))


def _launch_triton(name, *args):
    """The plain kernel, after the checks that Triton would make."""
    given = [arg.table if isinstance(arg, KernelMap) else arg for arg in args]
    if not all(tensor.is_cuda for tensor in given):
        raise RuntimeError(f"{DEVICE_MISMATCH}, but Triton's {name} got a tensor on the host")
    if len({tensor.dtype for tensor in given if tensor.is_floating_point()}) > 1:
        raise RuntimeError(DTYPE_MISMATCH)
    TRITON_LAUNCHES[name, given[0].dtype] += 1
    # A new map, since the plain kernel would leave tensors of the host's in the cache of the caller's.
    args = [KernelMap(arg.table, arg.in_rows) if isinstance(arg, KernelMap) else arg for arg in args]
    return _on_host(partial(getattr(reference, name), *args), given)


def _allow_cloning_storage():
    """`deepcopy` asks for new CUDA storage, which a CPU build cannot allocate."""
    clone_on_host = torch.UntypedStorage.clone

    def clone(storage):
        if storage.device.type == "cpu":
            return clone_on_host(storage)
        return torch.empty(0, dtype=torch.uint8, device="cuda").set_(storage).clone().untyped_storage()

    torch.UntypedStorage.clone = clone
