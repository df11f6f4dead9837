import importlib.util
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from sparse_nonlocal import kernels
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.experimental import compiling
from sparse_nonlocal.kernels import chosen_kernels, kernels_for, toolchain, why_not_tuned

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture(autouse=True)
def nothing_chosen(monkeypatch):
    monkeypatch.delenv("SNL_KERNELS", raising=False)
    monkeypatch.setattr(kernels, "_choice_of_the_environment", kernels._choice_of_the_environment.__wrapped__)


@pytest.fixture
def headers(tmp_path, monkeypatch):
    """The folder in which Python says that its headers are. A real compiler looks for them there."""
    if not (shutil.which("cc") and shutil.which("g++")):
        pytest.skip("there is no C and C++ compiler")
    (folder := tmp_path / "include").mkdir()
    (folder / "Python.h").touch()
    monkeypatch.setattr(toolchain, "sysconfig", SimpleNamespace(**vars(sysconfig) | {"get_path": lambda *_: folder}))
    return folder


def assert_choice(device, dtype, reason):
    """The tuned kernels if there is no `reason`, and otherwise the reference with that reason."""
    found = why_not_tuned(device, dtype)
    assert reason in found if reason else found is None
    assert kernels_for(device, dtype).__name__ == f"{kernels.__name__}.{'reference' if reason else device.type}"


@pytest.mark.parametrize(
    ("choice", "device", "dtype", "reason"),
    [
        ("", "cpu", None, None),
        ("auto", "cpu", torch.float32, None),
        ("triton", "cpu", torch.float32, None),
        ("auto", "cpu", torch.float64, "only float32"),
        ("auto", "cpu", torch.bfloat16, "only float32"),
        ("reference", "cpu", torch.float32, "SNL_KERNELS=reference"),
        ("triton", "mps", torch.float32, "no tuned kernels for mps"),
    ],
)
def test_the_choice_without_a_gpu(monkeypatch, choice, device, dtype, reason):
    monkeypatch.setenv("SNL_KERNELS", choice)
    assert_choice(torch.device(device), dtype, reason)


@pytest.mark.parametrize(
    ("choice", "machine", "reason"),
    [
        ("auto", {}, None),
        ("auto", {"capability": (7, 5)}, "compute capability 8.0"),
        ("auto", {"hip": "6.2"}, "NVIDIA GPU"),
        ("auto", {"installed": ["gcc"]}, "Triton is not installed"),
        ("auto", {"installed": ["triton"]}, "install gcc or clang, or set CC"),
        ("auto", {"installed": ["triton", "clang"]}, None),
        ("auto", {"installed": ["triton"], "CC": "cc"}, None),
        ("auto", {"CC": "no-such-compiler"}, "no-such-compiler does not run"),
        ("auto", {"headers": "absent"}, f"Python.h: install python{sysconfig.get_python_version()}-dev"),
        ("auto", {"headers": "in CPATH"}, None),
        ("auto", {"driver": "libcuda.so cannot found!\nRun ldconfig"}, "(libcuda.so cannot found! Run ldconfig)"),
        ("reference", {}, "SNL_KERNELS=reference"),
        ("triton", {"capability": (7, 5)}, None),
    ],
    ids=str,
)
def test_triton_is_the_default_where_it_can_run(monkeypatch, headers, choice, machine, reason):
    def target():
        if "driver" in machine:
            raise AssertionError(machine["driver"])

    pytest.importorskip("sparse_nonlocal.kernels.cuda")
    installed = dict.fromkeys(machine.get("installed", ["triton", "gcc"]), "cc")
    if machine.get("headers"):
        moved = (headers / "Python.h").rename(headers.parent / "Python.h")
        monkeypatch.setenv("CPATH", str(moved.parent) if machine["headers"] == "in CPATH" else "")
    monkeypatch.setattr("triton.runtime.driver", SimpleNamespace(active=SimpleNamespace(get_current_target=target)))
    monkeypatch.setattr(kernels, "why_triton_cannot_start", toolchain.why_triton_cannot_start.__wrapped__)
    monkeypatch.setenv("SNL_KERNELS", choice)
    monkeypatch.setenv("CC", machine.get("CC", ""))
    monkeypatch.setattr(kernels, "_why_not_triton", kernels._why_not_triton.__wrapped__)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: machine.get("capability", (8, 0)))
    monkeypatch.setattr(torch.version, "hip", machine.get("hip"))
    monkeypatch.setattr(shutil, "which", installed.get)
    monkeypatch.setattr(importlib.util, "find_spec", installed.get)
    assert_choice(CUDA, torch.float16, reason)


@pytest.mark.parametrize("device", [CPU, CUDA], ids=str)
def test_compiling_without_pythons_headers_is_refused(monkeypatch, headers, device):
    pytest.importorskip("triton")
    (headers / "Python.h").unlink()
    monkeypatch.delenv("CPATH", raising=False)
    monkeypatch.setattr(compiling, "why_triton_cannot_start", toolchain.why_triton_cannot_start.__wrapped__)
    with pytest.raises(UserError, match=r"train.compile needs .* Python.h: install python3"):
        compiling.require_a_compiler(device)


def test_an_unknown_choice_lists_the_known_ones(monkeypatch):
    monkeypatch.setenv("SNL_KERNELS", "fast")
    with pytest.raises(UserError, match=r"SNL_KERNELS .* auto, reference, triton, tiled, not 'fast'"):
        kernels_for(CPU)


def test_a_choice_overrides_the_variable_in_every_thread_until_its_block_ends(monkeypatch):
    monkeypatch.setenv("SNL_KERNELS", "triton")
    with pytest.raises(ZeroDivisionError), chosen_kernels("reference"), ThreadPoolExecutor(1) as pool:  # noqa: PT012
        with chosen_kernels("auto"):
            assert why_not_tuned(CPU) is None
        assert kernels_for(CUDA) is pool.submit(kernels_for, CPU).result() is kernels.reference
        raise ZeroDivisionError
    assert why_not_tuned(CPU) is why_not_tuned(CUDA) is None
