import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest
import torch


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def interpret():
    """Triton chooses its interpreter once, on import, so the interpreter gets a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "1")
            pool.submit(int).result()
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture(params=[pytest.param(80, marks=pytest.mark.slow), 90], ids="sm_{}".format)
def compiled(request, monkeypatch):
    """Turn each launch into its compilation for one GPU generation, and collect the results."""
    import triton
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_device=lambda: request.param_index + 100,  # Triton keeps one target per device
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", request.param, 32),
    )
    kernels, run = [], triton.JITFunction.run
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", lambda *a, **k: kernels.append(run(*a, **k | {"warmup": True})))
    yield kernels
    for kernel in kernels:
        assert kernel.asm["cubin"]
        assert f".target sm_{request.param}" in kernel.asm["ptx"]
        assert kernel.metadata.shared <= 99 * 1024  # what the smallest of those GPUs gives a block
