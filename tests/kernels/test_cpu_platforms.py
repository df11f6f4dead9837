"""The CPU kernels on other processors and in awkward processes."""

import os
import platform
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from llvmlite import binding, ir
from torch.testing import assert_close
from torch.utils.data import DataLoader

import sparse_nonlocal
from sparse_nonlocal import engine
from sparse_nonlocal.kernels import cpu
from sparse_nonlocal.kernels.cpu import launch, tiles, vectors
from sparse_nonlocal.kernels.kernel_map import KernelMap

SEARCH = """
import torch
from sparse_nonlocal.kernels import cpu
rows = torch.arange(3)
assert cpu.find_neighbours(rows, rows, rows, rows, torch.tensor([1])).tolist() == [[1, 2, -1]]
print(cpu.maps._merge.compiled.cache_hits)
"""


def python(*arguments, cwd=None, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "SNL_"))}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=cwd, env=inherited | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.skipif(vectors.TILE not in ("avx2", "avx512"), reason="needs a processor with AVX2")
@pytest.mark.parametrize(
    ("tile", "environment"),
    [
        ("avx2", {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}),
        ("sse", {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}),
        ("neon", {"SNL_TILE": "neon"}),  # Arm's vector width and tile, in this processor's instructions
    ],
)
def test_narrower_targets(tile, environment):
    files = [str(Path(__file__).with_name(f"test_cpu{part}.py")) for part in ("", "_norm", "_attention", "_bfloat16")]
    script = f"""
import sys, pytest
from sparse_nonlocal.kernels.cpu import vectors
assert vectors.TILE == {tile!r}
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *{files!r}]))
"""
    python("-c", script, cwd=Path(__file__).parents[2], **environment)


def test_the_tile_compiles_to_arm_vector_instructions():
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(features="+neon")
    except RuntimeError:
        pytest.skip(f"this llvmlite, for {platform.machine()}, has no Arm back end")
    shape, index, module = vectors.TILE_SHAPES["neon"], ir.IntType(64), ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.FloatType().as_pointer()] * 3 + [index]), "tile")
    builder, (a, b, c, depth) = ir.IRBuilder(function.append_basic_block()), function.args
    a_rows, c_rows = ([builder.gep(matrix, [index(64 * r)]) for r in range(shape.rows)] for matrix in (a, c))
    tiles.emit_tile(builder, shape, a_rows, index(1), b, c_rows, depth)
    builder.ret_void()
    assembly = machine.emit_assembly(binding.parse_assembly(str(module)))
    assert len(re.findall(r"fmla\s+v\d+\.4s", assembly)) >= shape.rows * shape.vectors


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for x86-64")
@pytest.mark.parametrize(("name", "extra", "is_fast"), [("znver4", ",+sse4a", True), ("cooperlake", "", False)])
def test_bfloat16_compiles_to_the_instructions_of_avx512_bf16(name, extra, is_fast):
    script = """
import numba
from sparse_nonlocal.kernels.cpu import bfloat16, convolution, launch
launch._compile = lambda function, *types: numba.cfunc(numba.void(*types), error_model="numpy")(function)
print(bfloat16.IS_FAST, convolution._convolve_bf16.compiled._library.get_asm_str())
"""
    features = "+avx512f,+avx512bw,+avx512vl,+avx512dq,+avx512bf16" + extra
    output = python("-c", script, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
    assert output.startswith(str(is_fast))
    assert "vcvtne2ps2bf16" in output
    shape = vectors.TILE_SHAPES["avx512"]
    assert len(set(re.findall(r"vdpbf16ps\s.*(%zmm\d+)$", output, re.MULTILINE))) >= shape.rows * shape.vectors


def convolved(seed):
    generator = torch.Generator().manual_seed(seed)
    coordinates = torch.randint(12, (3000, 4), generator=generator)
    layer = engine.MinkowskiConvolution(5, 7, 3, dimension=3)
    torch.nn.init.normal_(layer.kernel, generator=generator)
    return layer(engine.SparseTensor(torch.randn(3000, 5, generator=generator), coordinates)).F.detach()


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_in_and_beside_dataloader_workers():
    convolved(0)  # the threads exist before the fork
    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    for seed, found in enumerate(DataLoader(range(4), collate_fn=convolved, **options)):
        assert_close(found, convolved(seed), rtol=0, atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="lists threads in /proc")
@pytest.mark.parametrize("count", [1, 3])
def test_runs_on_torchs_own_threads_and_on_all_of_them(count, threads):
    kernel_map = KernelMap(torch.arange(3000, dtype=torch.int32)[None], 3000)
    operands = torch.ones(3000, 5), torch.ones(1, 5, 7), kernel_map
    cpu.convolve(*operands)  # the map now holds its pairs, so torch has no more work in this call

    def threads_started():
        """OpenMP gives each new thread a team of its own, whose members stay until that thread ends."""
        threads(count)
        before = set(os.listdir("/proc/self/task"))
        cpu.convolve(*operands)
        by_us = set(os.listdir("/proc/self/task")) - before
        torch.ones(1_000_000).relu()
        return by_us, set(os.listdir("/proc/self/task")) - before

    with ThreadPoolExecutor(1) as pool:
        by_us, with_torch = pool.submit(threads_started).result()
    assert len(by_us) == count - 1
    assert with_torch == by_us


def test_without_openmp(monkeypatch, threads):
    expected = convolved(0)
    monkeypatch.setattr(launch, "_openmp_parallel", lambda: None)
    threads(3)
    assert_close(convolved(0), expected, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_read_only_install(tmp_path):
    package = tmp_path / "sparse_nonlocal"
    shutil.copytree(Path(sparse_nonlocal.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder should go stops root too, which permissions do not.
    obstacle = package / "kernels" / "cpu" / "__pycache__"
    obstacle.touch()

    def cache_hits(cache):
        return int(python("-c", SEARCH, cwd=tmp_path, XDG_CACHE_HOME=str(cache)))

    assert [cache_hits(tmp_path / "cache"), cache_hits(tmp_path / "cache"), cache_hits(obstacle)] == [0, 1, 0]
