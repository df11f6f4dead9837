"""What MinkUNet and PTv3 must both do, as modules and under each command."""

import signal

import laspy
import numpy as np
import pytest
import torch
from plyfile import PlyData, PlyElement
from torch import nn

import sparse_nonlocal.engine as builtin
from sparse_nonlocal.attention import MultiHead
from sparse_nonlocal.config.presets import shipped_options
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.export.probes import random_batch
from sparse_nonlocal.models import MinkUNet, PTv3
from sparse_nonlocal.training.trainer import Trainer
from tests.commands import assert_same_weights, metrics, on_scenes, predict, refusal, snl, stored
from tests.toy_data import NOISE, ROOF, toy_scene

NETWORKS = {"minkunet": MinkUNet, "ptv3": PTv3}
TINY = {"stem_width": 8, "stem_kernel": 3, "widths": [8, 16], "depths": [1, 1], "attention_stages": [2]}
TINY |= {"decoder_widths": [8, 8], "decoder_depths": [1, 1]}
OWN = {"minkunet": {}, "ptv3": {"stem_depth": 1, "channels_per_head": 8, "patch_size": 16, "drop_path": 0.1}}
RECIPES = [name for name in shipped_options("experiment") if name.partition("_")[0] in NETWORKS]


@pytest.fixture(params=NETWORKS)
def name(request):
    return request.param


def build(name, engine, **options):
    return NETWORKS[name](engine, 3, 5, **TINY | OWN[name] | options).double()


def tiny(name):
    return [f"model.{key}={value}" for key, value in (TINY | OWN[name]).items()]


def batch(*sizes):
    coordinates, features = random_batch(sizes, 3, 3, torch.default_generator)
    return features.double(), coordinates


@torch.no_grad()
def test_a_sample_has_the_same_logits_alone_and_in_a_batch_with_a_block(engine, name):
    features, coordinates = batch(40, 1, 150, 9, 75, 2, 40, 21)
    coordinates[coordinates[:, 0] == 4, 1:] += 1000
    model = build(name, engine, attention=MultiHead).eval()
    x = engine.SparseTensor(features, coordinates)
    without_the_block = model(x)
    model.attention["stage2"].gamma.fill_(1)
    together = model(x)
    assert (together - without_the_block).abs().max() > 1e-3
    for sample in range(8):
        rows = coordinates[:, 0] == sample
        alone = model(engine.SparseTensor(features[rows], nn.functional.pad(coordinates[rows, 1:], (1, 0))))
        torch.testing.assert_close(alone, together[rows], rtol=1e-9, atol=1e-9)


def test_training_gives_the_same_logits_and_gradients_on_both_engines(minkowski, name):
    clouds, results = batch(40, 1, 150, 9, 75, 2, 40, 21), []
    options = {"drop_path": 0} if name == "ptv3" else {}  # its draws follow the rows, whose order is the engine's
    weights = build(name, builtin).state_dict()
    for engine in (builtin, minkowski):
        model = build(name, engine, **options)
        model.load_state_dict(weights)
        torch.manual_seed(1)
        logits = model(engine.SparseTensor(*clouds))
        results.append((logits, torch.autograd.grad(logits.square().mean(), list(model.parameters()))))
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)


def test_mixed_precision_stays_close_to_float32(name):
    (features, coordinates), model = batch(150, 40), build(name, builtin).float().eval()
    x = builtin.SparseTensor(features.float(), coordinates)
    with torch.autocast("cpu", torch.bfloat16):
        rough = model(x)
    rough.sum().backward()
    exact = model(x)
    assert 0 < (rough - exact).abs().max() < 0.05 * exact.abs().max()


def test_it_returns_to_its_own_input_when_two_share_a_manager(engine, name):
    model, first, second = build(name, engine).eval(), engine.SparseTensor(*batch(90)), batch(70)
    model(first)
    shared = model(engine.SparseTensor(*second, coordinate_manager=first.coordinate_manager))
    torch.testing.assert_close(shared, model(engine.SparseTensor(*second)))


def test_one_seed_gives_the_same_network_with_and_without_a_block(name):
    states = []
    for block in (None, MultiHead):
        torch.manual_seed(0)
        states.append(build(name, builtin, attention=block).state_dict())
    plain, attentive = states
    torch.testing.assert_close({k: v for k, v in attentive.items() if not k.startswith("attention.")}, plain)


def test_an_empty_input_is_refused_before_minkowski_can_crash(engine, name):
    x = engine.SparseTensor(torch.zeros(0, 3, dtype=torch.float64), torch.zeros(0, 4, dtype=torch.int32))
    with pytest.raises(UserError, match="no voxels"):
        build(name, engine)(x)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("model=minkunet model.decoder_widths=[8]", "decoder_widths"),
        ("model=minkunet model.depths=[1,1,0,1]", "depths"),
        ("model=minkunet model.skip_first_channel=true data.features=[]", "no input channel"),
        ("model=minkunet model.stem_kernel=4", "model.stem_kernel=4"),
        ("model=minkunet model.patch_size=8", "has no key model.patch_size"),
        ("model=ptv3 model.dropout=0.1", "has no key model.dropout"),
        ("model=unet model.decoder_depths=[1]", "has no key model.decoder_depths"),
        ("model=ptv3_small model.channels_per_head=24", "must divide"),
        ("model=ptv3_small model.drop_path=1", "model.drop_path=1"),
        ("model=ptv3_small attention=nonlocal model.attention_stages=[5]", "stages 1 to 4"),
        ("model.network=ptv2", "'ptv3'"),
    ],
)
def test_a_bad_setting_is_named(scenes, tmp_path, words, cause):
    data = [word for word in on_scenes(scenes) if not word.startswith("model.")]
    assert cause in refusal("train", *data, *words.split(), f"output={tmp_path}")


@pytest.mark.slow
def test_objects_are_refused(name):
    assert "or data=scenes" in refusal("train", f"model={name}")


@pytest.mark.slow
@pytest.mark.parametrize("engine_name", ["builtin", "minkowski"])
def test_a_run_learns_and_is_scored_reported_and_used(name, engine_name, scenes, tmp_path, request):
    if engine_name == "minkowski":
        request.getfixturevalue("minkowski")
    run, words = tmp_path / "run", [*on_scenes(scenes), f"model={name}", *tiny(name), f"engine={engine_name}"]
    snl("train", *words, "attention=nonlocal", "train.epochs=6", "train.validate_every=6", f"output={run}")
    assert stored(run / "best.pt")["model"]["attention.stage2.gamma"] != 0
    snl("eval", f"checkpoint={run / 'best.pt'}")
    assert metrics(run / "eval_test")["miou"] > 0.9
    predict(run, scenes / "test/d.laz", tmp_path / "out", "attention_point=20")
    found, truth = (laspy.read(path).classification for path in (tmp_path / "out/d.laz", scenes / "test/d.laz"))
    assert (found == truth)[truth != NOISE].mean() == pytest.approx(metrics(run / "eval_test")["accuracy"])
    snl("report", f"runs={run}")
    assert "| nonlocal | 1 |" in (run / "report_val/report.md").read_text()


@pytest.mark.slow
def test_a_run_with_blocks_placed_by_name_is_exported(name, scenes, tmp_path, capsys):
    after = {"minkunet": "block3", "ptv3": "decoder.0"}[name]
    words = [*on_scenes(scenes), f"model={name}", *tiny(name), f"attention.after={after}", "train.epochs=1"]
    words.append("model.attention_stages=[]")
    snl("train", *words, f"output={tmp_path}")
    assert f"Blocks: after_{after.replace('.', '_')}" in capsys.readouterr().out
    snl("export", f"checkpoint={tmp_path / 'best.pt'}")  # which writes nothing unless onnxruntime agrees
    assert (tmp_path / "best.onnx").is_file()


@pytest.mark.slow
def test_a_stopped_run_ends_as_an_unbroken_one(name, scenes, tmp_path, monkeypatch):
    words = [*on_scenes(scenes), f"model={name}", *tiny(name), "attention=multihead", "train.epochs=2"]
    snl("train", *words, f"output={tmp_path / 'unbroken'}")
    train_step = Trainer.train_step

    def interrupted_in_the_third(trainer, batches):
        if trainer.counters.steps == 2:
            signal.raise_signal(signal.SIGINT)
        return train_step(trainer, batches)

    monkeypatch.setattr(Trainer, "train_step", interrupted_in_the_third)
    with pytest.raises(SystemExit):
        snl("train", *words, f"output={tmp_path / 'stopped'}")
    snl("train", "resume=auto", f"output={tmp_path / 'stopped'}")
    assert_same_weights(tmp_path / "unbroken", tmp_path / "stopped")


def write_imitation(benchmark, root):
    """One small synthetic scene for each of two splits."""
    points, codes = toy_scene(np.random.default_rng(0), rows=400)
    points, raised = (points / 10).round(3), codes == ROOF
    rows = np.column_stack([points, np.where(raised[:, None], [200, 0, 0], [0, 0, 200])])

    def made(name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        return root / name

    for number in (1, 8):
        if benchmark == "semantickitti":
            rows[:, :4].astype("<f4").tofile(made(f"sequences/0{number}/velodyne/000000.bin"))
            np.where(raised, 10, 40).astype("<u4").tofile(made(f"sequences/0{number}/labels/000000.label"))
        elif benchmark == "s3dis":
            for part in ("office_1", "Annotations/floor_1"):
                np.savetxt(made(f"Area_{min(number, 5)}/office_1/{part}.txt"), rows, "%.3f")
        else:
            vertices = np.rec.fromarrays([*rows.T, (raised + 1).astype("u2")], names="x,y,z,red,green,blue,label")
            for suffix in ("ply", "labels.ply"):
                path = made(f"scans/scene000{number}_00/scene000{number}_00_vh_clean_2.{suffix}")
                PlyData([PlyElement.describe(vertices, "vertex")]).write(path)
            made("scannetv2_val.txt").write_text("scene0008_00")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_trains_on_an_imitation_of_its_benchmark(recipe, tmp_path):
    name, _, benchmark = recipe.partition("_")
    write_imitation(benchmark, tmp_path / "data")
    words = [f"config={recipe}", f"data.root={tmp_path / 'data'}", "device=cpu", *tiny(name), "train.epochs=1"]
    snl("train", *words, "model.attention_stages=[]", f"output={tmp_path / 'run'}")
    saved = stored(tmp_path / "run/last.pt")
    assert (saved["config"]["model"]["network"], saved["config"]["attention"]["name"]) == (name, "none")
    assert saved["training"]["progress"]["steps"] == 1
