"""`import spconv` and `import torch_scatter` as our own code. Each test starts processes, which lack the real ones."""

import sys

import pytest
import torch

from tests.commands import finish, metrics, on_scenes, start
from tests.minkowski.test_standing_in import SNL_RUN, output

pytestmark = pytest.mark.slow
WHICH = "from sparse_nonlocal.standing_in import is_standing_in as ours; print(ours('spconv'), ours('torch_scatter'))"
NETWORK = """
import spconv.pytorch as spconv
from torch import nn


class Net(nn.Module):
    def __init__(self, channels, outputs):
        super().__init__()
        self.stem = spconv.SparseSequential(spconv.SubMConv3d(channels, 16, 3), nn.BatchNorm1d(16), nn.ReLU())
        self.down = spconv.SparseSequential(spconv.SparseConv3d(16, 16, 3, 2, 1, indice_key="a"), nn.ReLU())
        self.up, self.head = spconv.SparseInverseConv3d(16, 16, 3, "a"), spconv.SubMConv3d(16, outputs, 1)

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.up(self.down(x)))
"""


def test_an_installed_package_is_replaced_only_when_asked(tmp_path):
    for name in ("spconv", "torch_scatter"):
        (tmp_path / f"{name}.py").touch()
    installed, child = (
        {"PYTHONPATH": str(tmp_path)},
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {WHICH!r}])",
    )
    assert output(*SNL_RUN, "python", "-c", WHICH, **installed) == "False False"
    assert output(*SNL_RUN, "--spconv", "python", "-c", child, **installed) == "True False"
    in_a_notebook = "import sparse_nonlocal.spconv as s; s.stand_in()"
    assert output(sys.executable, "-c", f"{in_a_notebook}; {WHICH}; {child}").split() == ["True"] * 4


def test_every_way_to_import_gives_one_class():
    program = """
import importlib.metadata
from spconv.pytorch.conv import SparseConvolution
from spconv.pytorch.modules import SparseModule
from spconv.pytorch.utils import PointToVoxel
from spconv.utils import Point2VoxelCPU3d
from torch_scatter import scatter_max, segment_csr
from torch_scatter.composite import scatter_softmax
import spconv, spconv.pytorch, sparse_nonlocal.spconv as ours
assert spconv.pytorch.SubMConv3d is ours.SubMConv3d and SparseModule is ours.SparseModule
assert spconv.pytorch.modules.is_spconv_module(ours.SubMConv3d(1, 1, 3)) and spconv.constants.ALL_WEIGHT_IS_KRSC
print(spconv.__version__, importlib.metadata.version("spconv"))
"""
    assert output(*SNL_RUN, "--spconv", "python", "-c", program) == "2.3.8 2.3.8"


def test_a_user_s_network_trains_with_added_attention_and_is_shown(scenes, tmp_path):
    (tmp_path / "theirs.py").write_text(NETWORK)
    words = [word for word in on_scenes(scenes) if not word.startswith("model.")]
    words += ["model._target_=theirs.Net", "attention.after=down", "train.steps=60", "train.validate_every=99"]
    log = finish(start("train", *words, "output=run", cwd=tmp_path))
    assert "at stride 2" in log
    assert metrics(tmp_path / "run")["miou"] > 0.95
    assert torch.load(tmp_path / "run" / "best.pt")["model"]["added_attention.after_down.gamma"] != 0
    shown = [f"input={next((scenes / 'val').iterdir())}", "output=page.html", "trust_code=true"]
    finish(start("view", "checkpoint=run/best.pt", *shown, cwd=tmp_path))
    assert "attention of after_down" in (tmp_path / "page.html").read_text()
