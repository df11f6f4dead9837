"""A user's network, through every command."""

import shutil
import sys

import numpy as np
import pytest
import torch

import sparse_nonlocal.engine as builtin
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.runtime.logits import Expected
from tests.commands import (
    assert_same_weights,
    curve,
    metrics,
    on_objects,
    on_scenes,
    own_network,
    predict,
    refusal,
    snl,
    stored,
    table,
)

AFTER = ["attention=nonlocal", "attention.after=[stem,down]"]
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def run(objects, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    snl("train", *own_network(on_objects(objects)), *AFTER, "train.epochs=3", f"output={folder}")
    return folder


@slow
def test_it_is_scored_and_predicts_only_if_trusted(run, objects, tmp_path):
    best = f"checkpoint={run / 'best.pt'}"
    assert "tests.own_code.Net" in refusal("eval", best)
    snl("eval", best, "split=val", "trust_code=true", f"output={tmp_path / 'scores'}")
    assert metrics(tmp_path / "scores")["accuracy"] == metrics(run)["accuracy"]
    predict(run, objects, tmp_path / "named", "model._target_=tests.own_code.Net")  # by the user, so trusted
    assert len(table(tmp_path / "named/predictions.csv")) == len(list(objects.rglob("*.*")))


@slow
def test_it_resumes_bit_for_bit_with_its_own_optimizer_and_schedule(objects, tmp_path):
    optim = ["optim._target_=torch.optim.RMSprop", "optim.rates={final:0.001}"]
    optim += ["optim.schedule={_target_:torch.optim.lr_scheduler.ExponentialLR,gamma:0.9}"]
    words = [*own_network(on_objects(objects)), *AFTER, *optim, "loss=[focal,dice]"]
    snl("train", *words, "train.epochs=2", f"output={tmp_path / 'whole'}")
    snl("train", *words, "train.epochs=1", f"output={tmp_path / 'parts'}")
    snl("train", "resume=auto", "trust_code=true", "train.epochs=2", f"output={tmp_path / 'parts'}")
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")


@slow
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_plain_state_dict_is_a_starting_point_that_new_blocks_leave_unchanged(run, objects, tmp_path, wrapped):
    weights = {name: tensor for name, tensor in stored(run / "best.pt")["model"].items() if "attention" not in name}
    content = {"epoch": 3, "state_dict": {f"module.{name}": tensor for name, tensor in weights.items()}}
    torch.save(content if wrapped else weights, tmp_path / "w.pth", _use_new_zipfile_serialization=wrapped)
    words = [*own_network(on_objects(objects)), f"init_from={tmp_path / 'w.pth'}", "train.epochs=1"]
    snl("train", *words, "optim.frozen=[stem]", f"output={tmp_path / 'plain'}")
    snl("train", *words, "optim.frozen=[stem]", *AFTER, f"output={tmp_path / 'blocks'}")
    assert curve(tmp_path / "plain", "train/loss")[0] == curve(tmp_path / "blocks", "train/loss")[0]
    after = stored(tmp_path / "blocks/last.pt")["model"]
    same = {name.partition(".")[0] for name in weights if torch.equal(after[name], weights[name])}
    changed = {name.partition(".")[0] for name in weights if not torch.equal(after[name], weights[name])}
    assert (same, changed) == ({"stem", "unused"}, {"down", "up", "final"})


@slow
def test_other_classes_get_a_new_head(run, objects, tmp_path, capsys):
    root = shutil.copytree(objects, tmp_path / "data")
    next(root.iterdir()).rename(root / "renamed")
    snl(
        "train",
        f"init_from={run / 'best.pt'}",
        "trust_code=true",
        f"data.root={root}",
        "train.epochs=1",
        f"output={tmp_path / 'run'}",
    )
    assert "newly initialized: final.linear\n" in capsys.readouterr().out


@slow
def test_the_import_gives_each_runs_engine_and_rows_may_come_in_any_order(minkowski, scenes, tmp_path):
    words = [*own_network(on_scenes(scenes)), "train.epochs=1", "train.log_every=1", *AFTER]
    for name, changes in {"a": ["model.gives=voxels"], "b": ["model.gives=reversed", "engine=minkowski"]}.items():
        snl("train", *words, *changes, f"output={tmp_path / name}")
    np.testing.assert_allclose(*(curve(tmp_path / name, "train/loss") for name in "ab"), rtol=1e-3)
    for engine, module in ("builtin", builtin), ("minkowski", minkowski):
        network = Predictor(tmp_path / "a/best.pt", engine=engine, trust_code=True).network
        assert type(network.final) is module.MinkowskiLinear
    assert sys.modules["MinkowskiEngine"] is minkowski


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["model.gives=voxels"], "a row for each sample.* That is a row for each voxel"),
        (["model.gives=pair"], r"logits of \[2, 3\].* It returned a tuple"),
        (["model.depth=3"], "own_code.Net: .*unexpected keyword argument 'depth'"),
        (["attention=nonlocal"], r"No module is named.*\n  stem.0 +width 8, stride 1, \d+ voxels"),
        ([*AFTER, "attention.after=[down,relu]"], r"(?s)'relu' matches no module.*down +width 16, stride 2"),
    ],
)
def test_mistakes_are_named_before_a_folder_is_made(objects, tmp_path, changes, message):
    with pytest.raises(SystemExit, match=message):
        snl("train", *own_network(on_objects(objects)), *changes, f"output={tmp_path}")
    assert not list(tmp_path.glob("*.pt"))


def test_pooled_rows_are_put_in_batch_order_and_other_voxels_refused():
    x = builtin.SparseTensor(torch.ones(3, 1), torch.tensor([[0, 0], [1, 0], [2, 0]]))
    pooled = builtin.SparseTensor(torch.tensor([[2.0], [0], [1]]), torch.tensor([[2, 0], [0, 0], [1, 0]]))
    assert Expected(1, per_voxel=False).logits(pooled, x).flatten().tolist() == [0, 1, 2]
    elsewhere = builtin.SparseTensor(torch.ones(3, 1), torch.tensor([[0, 0], [1, 0], [1, 5]]))
    for per_voxel, message in (True, "other voxels"), (False, r"batch indices \[0, 1, 1\]"):
        with pytest.raises(UserError, match=message):
            Expected(1, per_voxel).logits(elsewhere, x)
