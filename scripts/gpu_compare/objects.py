"""The ResNet's step on 32 ModelNet40 shapes, against that of the first release. Each runs in a process of its own."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from scripts.benchmark.workloads import make_batches
from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting

RELEASE, TARGET = "f74782a", 3
CHECKOUT = Path(__file__).parents[2]


def check(setting: Setting) -> Iterator[Finding]:
    batches = [
        list(map(torch.from_numpy, batch)) for batch in make_batches("resnet", setting.data, setting.size(60, 2))
    ]
    with tempfile.TemporaryDirectory() as folder:
        torch.save(batches, saved := Path(folder, "batches.pt"))

        def milliseconds(package_root: Path, way: str, kernels: str) -> float:
            command = [sys.executable, Path(__file__).with_name("time_steps.py"), saved, setting.device.type, way]
            environment = os.environ | {"PYTHONPATH": _before_the_path(package_root), "SNL_KERNELS": kernels}
            return float(subprocess.check_output(command, env=environment).split()[-1])

        before = milliseconds(_release(Path(folder)), "plain", "auto")
        yield Finding(f"{RELEASE}, ms", before)
        for way in setting.size(("prefetched", "compiled"), ("prefetched",)):
            yield Finding(f"{way}, ms", now := milliseconds(CHECKOUT, way, setting.size("tiled", "auto")))
    yield Finding(f"speed over {RELEASE}", before / now, at_least=setting.size(TARGET, None))


def _before_the_path(folder: Path) -> str:
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def _release(folder: Path) -> Path:
    """Where there is no Git history, $SNL_RELEASE names a copy of that commit."""
    if copy := os.environ.get("SNL_RELEASE"):
        return Path(copy)
    archive = subprocess.check_output(["git", "archive", RELEASE, "sparse_nonlocal"], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder
