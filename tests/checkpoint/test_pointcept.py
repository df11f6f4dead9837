"""Weights in the layout of the authors' Point Transformer V3, against that network in dense matrices."""

from collections import defaultdict

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import sparse_nonlocal.engine as builtin
from sparse_nonlocal import export_onnx
from sparse_nonlocal.attention.curves import _hilbert_digits, _interleave
from sparse_nonlocal.checkpoint.fine_tuning import plain_weights
from sparse_nonlocal.checkpoint.pointcept import from_pointcept
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models import PTv3
from tests.commands import on_scenes, refusal, snl, stored

WIDTH, PATCH = 8, 8
SIZES = {"stem_width": WIDTH, "stem_kernel": 3, "stem_depth": 1, "widths": [WIDTH] * 2, "depths": [4, 1]}
SIZES |= {"decoder_widths": [WIDTH] * 2, "decoder_depths": [2, 1], "channels_per_head": WIDTH, "patch_size": PATCH}
SIZES |= {"mlp_ratio": 1, "attention_stages": []}
BLOCKS = {"enc.enc0": 1, "enc.enc1": 4, "enc.enc2": 1, "dec.dec1": 2, "dec.dec0": 1}


def random_weights(classes=5):
    square, cube = (WIDTH, WIDTH), (WIDTH, 3, 3, 3, WIDTH)
    in_a_block = {"cpe.0": cube, "cpe.1": square, "cpe.2": (WIDTH,), "norm1.0": (WIDTH,), "norm2.0": (WIDTH,)}
    in_a_block |= {"attn.qkv": (3 * WIDTH, WIDTH), "attn.proj": square, "mlp.0.fc1": square, "mlp.0.fc2": square}
    shapes, norms = {"seg_head": (classes, WIDTH)}, ["embedding.stem.norm"]
    for stage, count in BLOCKS.items():
        shapes |= {f"{stage}.block{i}.{name}": shape for i in range(count) for name, shape in in_a_block.items()}
    for level in (0, 1):
        down, up = f"enc.enc{level + 1}.down", f"dec.dec{level}.up"
        shapes |= dict.fromkeys([f"{down}.proj", f"{up}.proj.0", f"{up}.proj_skip.0"], square)
        norms += [f"{down}.norm.0", f"{up}.proj.1", f"{up}.proj_skip.1"]
    weights = {"embedding.stem.conv.weight": torch.randn(WIDTH, 3, 3, 3, 3)}
    for name, shape in shapes.items():
        weights |= {f"{name}.weight": torch.randn(shape) / 2, f"{name}.bias": torch.randn(shape[0])}
    for name in norms:
        weights |= {f"{name}.{kind}": torch.rand(WIDTH) for kind in ("weight", "bias", "running_mean", "running_var")}
    weights = {name: tensor.double() for name, tensor in weights.items()}
    return weights | {f"{name}.num_batches_tracked": torch.tensor(7) for name in norms}


def dense_logits(w, cells, features):
    def linear(name, x):
        return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def layer_norm(name, x):
        return F.layer_norm(x, [WIDTH], w[f"{name}.weight"], w[f"{name}.bias"])

    def activated(name, x):
        kinds = ("running_mean", "running_var", "weight", "bias")
        return F.gelu(F.batch_norm(x, *(w[f"{name}.{kind}"] for kind in kinds), eps=1e-3))

    def convolved(name, cells, x):
        grid = x.new_zeros(*(cells.amax(0) + 1), x.shape[1]).index_put(tuple(cells.T), x).movedim(-1, 0)
        out = F.conv3d(grid, w[f"{name}.weight"].movedim(-1, 1), w.get(f"{name}.bias"), padding=1)
        return out.movedim(0, -1)[tuple(cells.T)]

    def blocks(stage, cells, x, encoded):
        depth = levels - int(stage[-1])
        for i in range(BLOCKS[stage]):
            block, axes = f"{stage}.block{i}", list(cells.T[[1, 0, 2] if i % 2 else [0, 1, 2]])
            x = x + layer_norm(f"{block}.cpe.2", linear(f"{block}.cpe.1", convolved(f"{block}.cpe.0", cells, encoded)))
            rank = _interleave(_hilbert_digits(axes, depth) if i > 1 else axes, depth)[0].argsort().argsort()
            end = ((rank // PATCH + 1) * PATCH).clamp(max=len(cells))[:, None]
            q, k, v = linear(f"{block}.attn.qkv", layer_norm(f"{block}.norm1.0", x)).chunk(3, 1)
            scores = (q @ k.T / WIDTH**0.5).where((end - PATCH <= rank) & (rank < end), -torch.inf)
            x = x + linear(f"{block}.attn.proj", scores.softmax(1) @ v)
            hidden = F.gelu(linear(f"{block}.mlp.0.fc1", layer_norm(f"{block}.norm2.0", x)))
            x = encoded = x + linear(f"{block}.mlp.0.fc2", hidden)
        return x

    levels, skips = int(cells.max() + 1).bit_length(), []
    x = activated("embedding.stem.norm", convolved("embedding.stem.conv", cells, features))
    x = blocks("enc.enc0", cells, x, x)
    for stage in ("enc.enc1", "enc.enc2"):
        coarse, cell = (cells // 2).unique(dim=0, return_inverse=True)
        skips.append((cells, x, cell))
        pooled = torch.stack([linear(f"{stage}.down.proj", x[cell == i]).amax(0) for i in range(len(coarse))])
        cells, x = coarse, activated(f"{stage}.down.norm.0", pooled)
        x = blocks(stage, cells, x, x)
    for stage in ("dec.dec1", "dec.dec0"):
        cells, skip, cell = skips.pop()
        skip = activated(f"{stage}.up.proj_skip.1", linear(f"{stage}.up.proj_skip.0", skip))
        x = blocks(stage, cells, skip + activated(f"{stage}.up.proj.1", linear(f"{stage}.up.proj.0", x))[cell], skip)
    return linear("seg_head", x)


def loaded(engine, weights):
    model = PTv3(engine, 3, 5, as_pointcept=True, norm_eps=1e-3, **SIZES).double().eval()
    model.load_state_dict(from_pointcept(weights))
    return model


def test_each_sample_has_the_authors_logits_whatever_its_extent(engine):
    # These have 3, 4, 5 and 5 levels, each of which turns the Hilbert curve.
    corners = [torch.tensor([[0, 0, 0], [side - 1, 1, 1]]) for side in (7, 12, 16, 20)]
    samples = [torch.cat([ends, torch.randint(int(ends.max()), (150, 3))]).unique(dim=0) for ends in corners]
    features, weights = [torch.randn(len(cells), 3).double() for cells in samples], random_weights()
    x = engine.SparseTensor(torch.cat(features), builtin.utils.batched_coordinates(samples))
    expected = [dense_logits(weights, *sample) for sample in zip(samples, features, strict=True)]
    torch.testing.assert_close(loaded(engine, weights)(x), torch.cat(expected))


@pytest.mark.parametrize("name", ["enc.enc0.block0.attn.rpe.rpe_table", "embedding.stem.norm.norm.0.weight"])
def test_a_variant_with_other_layers_is_refused(name):
    with pytest.raises(UserError, match=name):
        from_pointcept(random_weights() | {name: torch.zeros(1)})


class Scheduler:
    def __init__(self, optimizer):
        self.optimizer, self.anneal = optimizer, self.__init__

    def __setstate__(self, state):
        raise AssertionError("The file's code ran.")


def save_as_pointcept_does(weights, path):
    optimizer = torch.optim.AdamW([parameter := nn.Parameter(torch.ones(1))])
    optimizer.state = defaultdict(dict, {parameter: {"step": 1}})
    names = {name: f"module.{'' if name.startswith('seg_head') else 'backbone.'}{name}" for name in weights}
    content = {"state_dict": {names[name]: tensor for name, tensor in weights.items()}}
    torch.save(content | {"scheduler": vars(Scheduler(optimizer)), "best_metric_value": np.float64(0.7)}, path)


def test_the_objects_beside_the_weights_are_not_built(tmp_path):
    save_as_pointcept_does(weights := random_weights(), tmp_path / "best.pth")
    torch.testing.assert_close(from_pointcept(plain_weights(tmp_path / "best.pth")), from_pointcept(weights))


@pytest.mark.slow
def test_init_from_takes_every_weight_and_the_authors_options(scenes, tmp_path):
    save_as_pointcept_does(weights := random_weights(classes=2), tmp_path / "best.pth")
    words = [word for word in on_scenes(scenes) if not word.startswith("model.")]
    words += [f"init_from={tmp_path / 'best.pth'}", f"output={tmp_path / 'run'}", "data.features=[offset]"]
    assert "Add model=ptv3" in refusal("train", *words)
    sizes = [f"model.{key}={value}" for key, value in SIZES.items()]
    snl("train", *words, "model=ptv3", *sizes, "optim.lr=1e-12", "train.steps=1")
    saved, expected = stored(tmp_path / "run/last.pt"), from_pointcept(weights)
    assert saved["config"]["model"]["as_pointcept"]
    assert saved["config"]["model"]["norm_eps"] == 1e-3
    expected["stem.entry.unit.0.kernel"] = F.pad(expected["stem.entry.unit.0.kernel"], (0, 0, 1, 0))
    for name, _ in loaded(builtin, random_weights()).named_parameters():
        torch.testing.assert_close(saved["model"][name], expected[name].float())


@pytest.mark.slow
def test_it_is_exported(tmp_path):
    sizes = SIZES | {"widths": [WIDTH], "depths": [3], "decoder_widths": [WIDTH], "decoder_depths": [1]}
    model = PTv3(builtin, 3, 5, as_pointcept=True, **sizes).eval()
    export_onnx(model, tmp_path / "model.onnx", in_channels=3)  # which writes nothing unless onnxruntime agrees
    assert (tmp_path / "model.onnx").is_file()
