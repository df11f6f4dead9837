"""Instance segmentation and regression with other networks and engines, resumed, on two ranks, and as ONNX files."""

import json

import numpy as np
import onnxruntime
import pytest

from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.data.voxelizer import collate
from sparse_nonlocal.predict import Predictor
from tests.commands import assert_same_weights, finish, metrics, on_domes, snl, start

TASKS = {"pq": "data.instance_field=object", "normalized_rmse": "data.target_field=[depth,speed]"}
TWO_RANKS = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("score", TASKS)]


@pytest.mark.parametrize("network", [["model=ptv3_small"], ["model=minkunet14a", "attention=serialized"]])
def test_other_networks(domes, tmp_path, score, network):
    words = [word for word in on_domes(domes) if not word.startswith(("model", "attention"))]
    snl("train", *words, *network, TASKS[score], "data.mix=0.5", "train.steps=2", f"output={tmp_path}")
    assert metrics(tmp_path)["loss"] > 0
    assert metrics(tmp_path)["count"] > 2000


def test_minkowski_engine_learns_what_the_builtin_one_does(minkowski, domes, tmp_path, score):
    for engine in ("builtin", "minkowski"):
        words = [TASKS[score], f"engine={engine}", "optim=sgd", "train.steps=3", f"output={tmp_path / engine}"]
        snl("train", *on_domes(domes), *words)
    assert metrics(tmp_path / "minkowski")["loss"] == pytest.approx(metrics(tmp_path / "builtin")["loss"], rel=1e-3)


def test_a_resumed_run_and_two_ranks_give_the_same_weights_and_scores(domes, tmp_path, score):
    constant = ["optim=sgd", "optim.schedule={_target_:torch.optim.lr_scheduler.ConstantLR}", "optim.warmup=0"]
    words = [*on_domes(domes), TASKS[score], *constant, "train.freeze_norm=true"]
    snl("train", *words, "train.steps=6", f"output={tmp_path / 'straight'}")
    snl("train", *words, "train.steps=3", f"output={tmp_path / 'resumed'}")
    snl("train", "resume=auto", "trust_code=true", "train.steps=6", f"output={tmp_path / 'resumed'}")
    assert_same_weights(tmp_path / "straight", tmp_path / "resumed")
    finish(start("train", *words, "train.steps=6", f"output={tmp_path / 'ranks'}", launcher=TWO_RANKS))
    assert_same_weights(tmp_path / "straight", tmp_path / "ranks", 1e-4)

    scoring = [f"checkpoint={tmp_path / 'straight' / 'last.pt'}", "device=cpu", "split=all", "trust_code=true"]
    snl("eval", *scoring, f"output={tmp_path / 'one'}")
    finish(start("eval", *scoring, f"output={tmp_path / 'two'}", launcher=TWO_RANKS))
    one, two = (metrics(tmp_path / name) for name in ("one", "two"))
    assert (two[score], two["count"]) == pytest.approx((one[score], one["count"]))


def test_an_onnx_file_and_its_metadata_give_the_predictions(domes, tmp_path, score):
    snl("train", *on_domes(domes), TASKS[score], "train.steps=30", "train.validate_every=99", f"output={tmp_path}")
    snl("export", f"checkpoint={tmp_path / 'best.pt'}")
    session, predictor = onnxruntime.InferenceSession(tmp_path / "best.onnx"), Predictor(tmp_path / "best.pt")
    about = {
        key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items() if "output" in key
    }
    prepared = predictor._prepared(cloud := read_cloud(domes / "val" / "4.laz"))
    voxels = predictor._trained.inference.voxelizer(prepared.cloud)
    inputs = {entry.name: tensor.numpy() for entry, tensor in zip(session.get_inputs(), collate([voxels]), strict=True)}
    outputs, decoded = (
        session.run(None, inputs)[0][voxels.voxel_of_point][prepared.merged_into],
        predictor.predict(cloud),
    )
    assert len(about["outputs"]) == outputs.shape[1]
    if score == "pq":
        assert decoded["instance"].any()
        assert (outputs[decoded["instance"] > 0, about["outputs"].index("member_logit")] > -1e-3).all()
    else:
        values = outputs * about["output_deviations"] + about["output_means"]
        np.testing.assert_allclose(values[:, 0], decoded["predicted_depth"], rtol=1e-5)
