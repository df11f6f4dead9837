"""The commands, installed as users would and run away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import TINY, metrics, stored

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[2]


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_trains_and_evaluates(kind, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("sparse_nonlocal", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if kind == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        for words in (["init"], ["add", "."], ["commit", "--message=test"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=source)
        package = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    shutil.rmtree(source)

    def files(folder, pattern):
        return {path.relative_to(folder) for path in folder.rglob(pattern)}

    assert files(site / "sparse_nonlocal", "*.py") == files(ROOT / "sparse_nonlocal", "*.py")
    assert files(site / "sparse_nonlocal/configs", "*.yaml") == files(ROOT / "configs", "*.yaml")
    assert files(ROOT / "sparse_nonlocal", "*.yaml") == set()
    assert files(site / "sparse_nonlocal/view/assets", "*") == files(ROOT / "sparse_nonlocal/view/assets", "*")
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site), "SNL_KERNELS": "reference"}}
    where = run(sys.executable, "-c", "from sparse_nonlocal.config.presets import DEFAULTS; print(DEFAULTS)", **there)
    assert Path(where.strip()) == site / "sparse_nonlocal/configs"
    assert "airborne" in run(site / "bin/snl-config", **there)
    run(site / "bin/snl-config", "data/synthetic", "my.yaml", **there)
    copy = tmp_path / "my.yaml"
    copy.write_text(copy.read_text().replace("voxel_size: 0.08 #", "voxel_size: 0.3 #"))
    run(site / "bin/snl-train", "config=my.yaml", *TINY, "train.epochs=1", "output=run", **there)
    assert stored(tmp_path / "run/best.pt")["config"]["data"]["voxel_size"] == 0.3
    run(site / "bin/snl-eval", "checkpoint=run/best.pt", **there)
    assert metrics(tmp_path / "run/eval_test")["count"] == 180
