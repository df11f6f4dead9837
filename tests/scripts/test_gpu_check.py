"""The GPU check, rehearsed on the CPU so that it still runs on the day that there is a GPU."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.gpu_check.finding import Finding

# A GPU machine may have little more than torch.
WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["hydra", "omegaconf", "open3d", "numba", "h5py", "laspy", "pydantic"]))
{}
runpy.run_module("scripts.gpu_check", run_name="__main__")
"""
DOUBLED_GRADIENT = """
import os
os.environ["TRITON_INTERPRET"] = "1"
from sparse_nonlocal.kernels import cuda
right = cuda.input_gradient
cuda.input_gradient = lambda *arguments: 2 * right(*arguments)
"""


def rehearse(*options, prelude=""):
    pytest.importorskip("triton")
    command = [sys.executable, "-c", WITHOUT_EXTRAS.format(prelude), "--rehearse", *options]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)


@pytest.mark.slow
def test_every_check_runs(tmp_path):
    done = rehearse("--json", tmp_path / "found.json")
    assert done.returncode == 0, done.stdout + done.stderr
    findings = json.loads((tmp_path / "found.json").read_text())["findings"]
    assert [name for name in findings if findings[name]] == [
        "kernels",
        "layers",
        "networks",
        "attention",
        "training",
        "speed",
    ]


@pytest.mark.slow
def test_a_wrong_kernel_fails_the_check():
    done = rehearse("--only", "kernels", prelude=DOUBLED_GRADIENT)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "Failed: kernels")
    assert "fp32, error: 1 " in done.stdout


@pytest.mark.parametrize("bound", ["at_most", "at_least"])
def test_nan_breaks_either_bound(bound):
    assert Finding("error", math.nan, **{bound: 1}).verdict == "FAILED"


@pytest.mark.slow
def test_the_tiled_kernels_are_checked_too():
    prelude = DOUBLED_GRADIENT.replace(".kernels", ".experimental").replace("cuda", "tiled")
    done = rehearse("--kernels", "tiled", "--only", "kernels", prelude=prelude)
    assert "fp32, error: 1 " in done.stdout
    assert "features, wrong values: 0 " in done.stdout


@pytest.mark.slow
def test_the_comparison_runs(shared_data, tmp_path):
    pytest.importorskip("triton")
    checkout, found = Path(__file__).parents[2], tmp_path / "found.json"
    command = [sys.executable, "-m", "scripts.gpu_compare", "--rehearse", "--data", shared_data, "--json", found]
    environment = os.environ | {"SNL_RELEASE": str(checkout)}  # a shallow clone has no other
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    findings = json.loads(found.read_text())["findings"]
    assert [name for name in findings if findings[name]] == ["streets", "objects", "resume", "group", "epoch"]
