"""Runs `cases.py` in a process of its own, since the emulated GPU changes torch for good."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.slow
@pytest.mark.skipif(
    torch.backends.cuda.is_built(),
    reason="only a CPU build of torch has room for an emulated GPU: run scripts.gpu_check",
)
@pytest.mark.skipif(
    not os.environ.get("CI") and not (shutil.which("g++") and importlib.util.find_spec("triton")),
    reason="the emulated GPU needs g++ and Triton",
)
def test_the_commands_on_an_emulated_gpu(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("cases.py"), f"--basetemp={tmp_path}"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SNL_", "PYTEST_"))}
    result = subprocess.run(command, env=environment | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
