"""Files in onnxruntime against the engine, on batches that the export's own check has not seen."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import sparse_nonlocal.engine as ME
from sparse_nonlocal import add_attention, attention, export_onnx, train
from sparse_nonlocal.data import Cloud
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models import ResNet, UNet
from sparse_nonlocal.predict import Predictor
from tests.commands import TINY, refusal, snl

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/release/format_1"
PROGRAM, OWN = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)


def batch(sizes):
    """Interleaved, about the origin, with gaps among the batch indices."""
    coordinates = ME.utils.batched_coordinates([torch.randint(-7, 6, (size, 3)).unique(dim=0) for size in sizes])
    coordinates[:, 0] *= 2
    return coordinates[torch.randperm(len(coordinates))], torch.randn(len(coordinates), 3)


def trained_looking(network):
    for name, tensor in network.state_dict().items():
        if name.endswith(("gamma", "running_var", "running_mean", "bn.weight", "bn.bias")):
            tensor.uniform_(*((-0.3, 0.3) if name.endswith(("mean", "bias")) else (0.5, 1.5)))
    return network.eval()


@torch.no_grad()
def assert_exports(network, path):
    export_onnx(network, path, 3)
    session = onnxruntime.InferenceSession(path)
    for sizes in (1,), (900,), (1, 300, 2, 1, 1400, 129, 17, 128, 60):
        coordinates, features = batch(sizes)
        (found,) = session.run(None, {"coordinates": coordinates.numpy(), "features": features.numpy()})
        expected = network(ME.SparseTensor(features, coordinates))
        np.testing.assert_allclose(found, getattr(expected, "F", expected), rtol=0, atol=1e-4)
    return onnx.load(path)


def nodes(graph):
    for node in graph.node:
        yield node
        yield from (inner for attribute in node.attribute for inner in nodes(attribute.g))


@pytest.mark.parametrize("kind", [ResNet, UNet])
def test_our_networks_with_every_block(kind, tmp_path):
    shape = {"stem_width": 8, "widths": [16, 16], "depths": [1, 0], "attention_stages": [1, 2]}
    network = kind(ME, 3, 5, attention=partial(attention.NonLocal, latent=2), **shape)
    blocks = {
        ResNet: [attention.MultiHead, attention.SqueezeExcite, partial(attention.Serialized, patch_size=16, curve="z")],
        UNet: [attention.GlobalContext, partial(attention.Serialized, patch_size=16)],
    }[kind]
    forms = ["gaussian", "dot_product", "concatenation"]
    blocks += [
        partial(attention.NonLocal, latent=2, pairwise=form, scaled=True, key_stride=1 + (kind is UNet))
        for form in forms
    ]
    for block in blocks:
        add_attention(network, ME.SparseTensor(*batch([9])[::-1]), "encoder.stages.0", block)
    model = assert_exports(trained_looking(network), tmp_path / "model.onnx")
    onnx.checker.check_model(model)
    assert not model.functions
    assert {node.domain for node in nodes(model.graph)} == {""}
    assert "BatchNormalization" not in {node.op_type for node in nodes(model.graph)}
    assert str(ROOT).encode() not in model.SerializeToString()


class Theirs(nn.Module):
    """Its first convolution has a reader besides its norm."""

    def __init__(self):
        super().__init__()
        cross = ME.KernelGenerator(3, dilation=2, region_type=ME.RegionType.HYPER_CROSS, dimension=3)
        self.first, self.norm = ME.MinkowskiConvolution(3, 4, kernel_generator=cross), ME.MinkowskiBatchNorm(4)
        self.branches = ME.MinkowskiStackCat(
            nn.Sequential(ME.MinkowskiMaxPooling(3, 3, dimension=3), ME.MinkowskiPoolingTranspose(3, 3, dimension=3)),
            nn.Sequential(
                ME.MinkowskiAvgPooling(3, 2, dimension=3), ME.MinkowskiConvolutionTranspose(4, 4, 3, 2, dimension=3)
            ),
            nn.Sequential(
                ME.MinkowskiChannelwiseConvolution(4, 3, bias=True, dimension=3), ME.MinkowskiInstanceNorm(4)
            ),
            ME.modules.senet_block.SEBasicBlock(4, 4, reduction=2, D=3),
        )

    def forward(self, x):
        x = self.first(x)
        return self.branches(ME.MinkowskiFunctional.elu(self.norm(x)) + x)


def test_a_users_network(tmp_path):
    assert_exports(trained_looking(Theirs()), tmp_path / "model.onnx")


class Counts(nn.Module):
    def forward(self, x):
        return x / len(x)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (
            ME.MinkowskiStackCat(ME.MinkowskiConvolution(3, 3, 1, expand_coordinates=True, dimension=3), Counts()),
            r"1.1 \(Counts\).*row count",
        ),
        (ME.MinkowskiGenerativeConvolutionTranspose(3, 3, 2, 2, dimension=3), r"1 \(MinkowskiGenerative.*new voxels"),
    ],
)
def test_a_layer_that_cannot_be_exported_is_named(tmp_path, layer, message):
    network = nn.Sequential(ME.MinkowskiSumPooling(2, 2, dimension=3), layer, ME.MinkowskiGlobalPooling())
    with pytest.raises(UserError, match=f"Cannot export {message}"):
        export_onnx(network, tmp_path / "model.onnx", 3)
    assert not list(tmp_path.iterdir())


def test_a_file_that_differs_is_not_written(tmp_path):
    network = nn.Sequential(ME.MinkowskiLinear(3, 2))
    network.register_forward_hook(lambda _, __, out: out + float(torch.compiler.is_exporting()))
    with pytest.raises(UserError, match=r"Nothing was written.* off by 1"):
        export_onnx(network, tmp_path / "model.onnx", 3)
    assert not list(tmp_path.iterdir())


@torch.no_grad()
def test_neighbours_are_exact_in_a_box_of_nearly_the_most_cells(tmp_path):
    network = nn.Sequential(ME.MinkowskiConvolution(3, 4, 3, dimension=3), ME.MinkowskiMaxPooling(3, dimension=3))
    export_onnx(network, tmp_path / "model.onnx", 3)
    coordinates, features = batch([900])
    coordinates[::2, 1:] += 1_600_000
    inputs = {"coordinates": coordinates.numpy(), "features": features.numpy()}
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    np.testing.assert_allclose(found, network(ME.SparseTensor(features, coordinates)).F, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("ending", "arguments", "message"),
    [
        (lambda x: x.F - x.F.mean(0) if x.F.shape[0] > 1 else x.F, {}, "branch on a row count"),
        (lambda x: x.F.log(), {}, "own logits are not finite"),
        (lambda x: (x, x), {}, "one tensor"),
        (lambda x: x.F[:7], {}, "a row for each input voxel"),
        (lambda x: x.dense(), {}, "fails on random voxels"),
        (lambda x: x, {"metadata": {"mean": np.zeros(3)}}, "tolist"),
        (lambda x: x, {"in_channels": 0}, "in_channels must"),
        (lambda x: x, {"network": "best.pt"}, "snl-export"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, ending, arguments, message):
    network = ME.MinkowskiLinear(3, 2)
    network.register_forward_hook(lambda _, __, out: ending(out))
    with pytest.raises(UserError, match=message):
        export_onnx(**{"network": network, "path": tmp_path / "model.onnx", "in_channels": 3} | arguments)
    assert not list(tmp_path.iterdir())


def run_without_torch(folder, ending):
    program = f"import sys; sys.modules.update(torch=None, sparse_nonlocal=None)\n{PROGRAM}\n{ending}"
    return subprocess.run(
        [sys.executable, "-c", program], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def test_a_released_checkpoint_names_objects_through_the_documented_program(objects, tmp_path):
    words = [f"checkpoint={RELEASED / 'objects.pt'}", f"output={tmp_path / 'model.onnx'}"]
    snl("export", *words)
    assert "overwrite=true" in refusal("export", *words)
    paths = sorted(objects.glob("*/test/*"))
    found = run_without_torch(tmp_path, f"for path in {list(map(str, paths))}: print(label(np.loadtxt(path)))").split()
    assert found == [next(iter(Predictor(RELEASED / "objects.pt").classify(path))) for path in paths]
    assert len(set(found)) > 1


def test_a_released_scene_checkpoint_says_what_it_needs(tmp_path):
    snl("export", f"checkpoint={RELEASED / 'scenes.pt'}", f"output={tmp_path / 'model.onnx'}")
    meta = {entry.key: json.loads(entry.value) for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert (meta["task"], meta["codes"], list(meta["statistics"])) == ("scenes", [2, 6], ["intensity"])
    assert [name for name in meta["features"] if "height" not in name] == [
        "one",
        "offset_x",
        "offset_y",
        "offset_z",
        "intensity",
    ]


@pytest.mark.parametrize("scaling", [{}, {"field_scale": {"intensity": 0.1}}, {"standardize": ["intensity"]}])
def test_the_documented_program_labels_a_scene(tmp_path, scaling):
    random = np.random.default_rng(0)
    # One point for each half voxel, so that thinning changes nothing.
    points = np.unique(random.integers([80, 80, 4], size=(3000, 3)), axis=0) * 0.25
    points += random.uniform(0.05, 0.2, points.shape) * (np.arange(len(points)) > 0)[:, None]
    points[0] = points.min(0) // 0.25 * 0.25
    cloud = Cloud(points, {"intensity": 100 + 10 * np.sin(points[:, 0])})
    scenes, features = [(cloud, 3 + (cloud.fields["intensity"] > 100))], ["offset", "moments", "intensity"]
    data = {"train": scenes, "val": scenes, "features": features, "voxel_size": 0.5} | scaling
    run = train(
        *TINY, "data=scenes", "train.epochs=30", "train.validate_every=30", "optim.lr=0.02", data=data, output=tmp_path
    )
    snl("export", f"checkpoint={run.checkpoint}", f"output={tmp_path / 'model.onnx'}")
    np.savez(tmp_path / "scene.npz", points=cloud.points, intensity=cloud.fields["intensity"])
    found = np.array(json.loads(run_without_torch(tmp_path, "print(label(**np.load('scene.npz')).tolist())")))
    expected = Predictor(tmp_path / "best.pt").segment(cloud)
    assert np.mean(found == expected) > 0.995
    assert len(set(expected)) == 2


def test_the_documented_function(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(OWN, {})
    assert onnxruntime.InferenceSession("own.onnx").get_modelmeta().custom_metadata_map["voxel_size"] == "0.05"
