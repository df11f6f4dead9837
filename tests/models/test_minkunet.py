"""MinkUNet against the layout of MinkowskiEngine's example, spelled out here with the engine's own residual blocks."""

import importlib

import pytest
import torch
import yaml
from torch import nn

import sparse_nonlocal.engine as builtin
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.export.probes import random_batch
from sparse_nonlocal.models import MinkUNet
from tests.commands import on_scenes, snl, stored

PUBLISHED = {  # each of the eight stages' width and depth
    "minkunet14a": ((32, 64, 128, 256, 128, 128, 96, 96), (1,) * 8),
    "minkunet18a": ((32, 64, 128, 256, 128, 128, 96, 96), (2,) * 8),
    "minkunet34c": ((32, 64, 128, 256, 256, 128, 96, 96), (2, 3, 4, 6, 2, 2, 2, 2)),
}
DOWN = [("conv1p1s2", "bn1", "block1"), ("conv2p2s2", "bn2", "block2")]
DOWN += [("conv3p4s2", "bn3", "block3"), ("conv4p8s2", "bn4", "block4")]
UP = [("convtr4p16s2", "bntr4", "block5"), ("convtr5p8s2", "bntr5", "block6")]
UP += [("convtr6p4s2", "bntr6", "block7"), ("convtr7p2s2", "bntr7", "block8")]
WIDTHS, DEPTHS = (4, 6, 8, 10, 9, 7, 5, 5), (1, 2, 1, 1, 1, 1, 2, 1)
SMALL = {"stem_width": 4, "widths": WIDTHS[:4], "depths": DEPTHS[:4]}
SMALL |= {"decoder_widths": WIDTHS[4:], "decoder_depths": DEPTHS[4:]}


class Example(nn.ModuleDict):
    def __init__(self, engine, in_channels, classes, stem, widths, depths):
        super().__init__()
        self.engine = engine
        block = importlib.import_module(f"{engine.__name__}.modules.resnet_block").BasicBlock
        self["conv0p1s1"] = engine.MinkowskiConvolution(in_channels, stem, 5, dimension=3)
        self["bn0"] = engine.MinkowskiBatchNorm(stem)
        entering, skipped = [stem, *widths], [0, 0, 0, 0, widths[2], widths[1], widths[0], stem]
        for i, (convolution, norm, blocks) in enumerate(DOWN + UP):
            kind = engine.MinkowskiConvolution if i < 4 else engine.MinkowskiConvolutionTranspose
            strided = entering[i] if i < 4 else widths[i]
            self[convolution] = kind(entering[i], strided, 2, stride=2, dimension=3)
            self[norm] = engine.MinkowskiBatchNorm(strided)
            joined, width = strided + skipped[i], widths[i]
            widening = engine.MinkowskiConvolution(joined, width, 1, dimension=3), engine.MinkowskiBatchNorm(width)
            first = block(joined, width, downsample=nn.Sequential(*widening) if joined != width else None, dimension=3)
            self[blocks] = nn.Sequential(first, *(block(width, width, dimension=3) for _ in range(depths[i] - 1)))
        self["final"] = engine.MinkowskiConvolution(widths[-1], classes, 1, bias=True, dimension=3)

    def forward(self, x):
        relu = self.engine.MinkowskiReLU()
        levels = [relu(self["bn0"](self["conv0p1s1"](x)))]
        for convolution, norm, blocks in DOWN:
            levels.append(self[blocks](relu(self[norm](self[convolution](levels[-1])))))
        x = levels.pop()
        for convolution, norm, blocks in UP:
            x = self[blocks](self.engine.cat(relu(self[norm](self[convolution](x))), levels.pop()))
        return self["final"](x).F


def shapes(model):
    return [(key, value.shape) for key, value in model.state_dict().items()]


@pytest.mark.slow
@pytest.mark.parametrize("preset", [*PUBLISHED, "minkunet"])
def test_a_preset_has_the_keys_and_shapes_of_the_example(engine, preset, capsys):
    snl("train", "data=scenes", f"model={preset}", "--cfg", "job")
    config = TrainConfig(**yaml.safe_load(capsys.readouterr().out))
    assert config.attention.block is None
    with torch.device("meta"):
        example = Example(engine, 3, 20, 32, *PUBLISHED.get(preset, PUBLISHED["minkunet34c"]))
        assert shapes(MinkUNet(engine, 3, 20, **config.model.options)) == shapes(example)


def test_the_defaults_are_34c_with_its_published_size():
    with torch.device("meta"):
        model = MinkUNet(builtin, 3, 20)
        assert shapes(model) == shapes(Example(builtin, 3, 20, 32, *PUBLISHED["minkunet34c"]))
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6, 1) == 37.9


@pytest.mark.parametrize("skip", [False, True])
@torch.no_grad()
def test_weights_from_minkowski_give_their_logits(minkowski, engine, skip):
    coordinates, features = random_batch((300, 40, 500), 3, 3, torch.default_generator)
    example, features = Example(minkowski, 3, 5, 4, WIDTHS, DEPTHS).double(), features.double()
    for parameter in example.parameters():
        parameter.normal_()
    model = MinkUNet(engine, 3 + skip, 5, skip_first_channel=skip, **SMALL).double()
    model.load_state_dict(example.state_dict())
    found = model(engine.SparseTensor(nn.functional.pad(features, (int(skip), 0), value=1), coordinates))
    torch.testing.assert_close(found, example(minkowski.SparseTensor(features, coordinates)))


@pytest.mark.slow
def test_init_from_takes_every_tensor_of_a_bare_state_dict(minkowski, scenes, tmp_path):
    weights = Example(minkowski, 3, 2, 4, WIDTHS, DEPTHS).state_dict()
    torch.save(weights, tmp_path / "weights.pth", _use_new_zipfile_serialization=False)
    sizes = [f"model.{key}={list(value) if isinstance(value, tuple) else value}" for key, value in SMALL.items()]
    model = ["model=minkunet", *sizes, "model.skip_first_channel=true", "data.features=[offset]", "attention=none"]
    standing_still = ["optim.lr=1e-12", "train.freeze_norm=true", "train.epochs=1"]
    start = f"init_from={tmp_path / 'weights.pth'}"
    snl("train", *on_scenes(scenes), *model, *standing_still, start, f"output={tmp_path / 'run'}")
    torch.testing.assert_close(stored(tmp_path / "run/last.pt")["model"], weights)
