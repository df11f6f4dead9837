"""A user's own task, from training to prediction."""

import laspy
import numpy as np
import pytest
import torch

from sparse_nonlocal import evaluate, train
from sparse_nonlocal.predict import Predictor
from tests.commands import assert_same_weights, curve, metrics, on_objects, on_scenes, predict, refusal, snl, table
from tests.tasks import custom
from tests.toy_data import EXTENTS, toy_object


def task(name):
    return f"task._target_=tests.tasks.custom.{name}"


@pytest.mark.slow
def test_plain_cross_entropy_as_a_custom_task_trains_as_the_shipped_one(scenes, tmp_path):
    words = [*on_scenes(scenes), "train.epochs=1", "train.accumulate=2", "optim=sgd"]
    snl("train", *words, "loss=cross_entropy", "train.class_balance=0", f"output={tmp_path / 'shipped'}")
    snl("train", *words, task("PlainSegmentation"), f"output={tmp_path / 'custom'}")
    assert_same_weights(tmp_path / "shipped", tmp_path / "custom", tolerance=1e-5)
    assert metrics(tmp_path / "custom")["loss"] == pytest.approx(metrics(tmp_path / "shipped")["loss"], rel=1e-4)

    predict(tmp_path / "custom", scenes / "test", tmp_path / "out", "trust_code=true")
    copy, source = laspy.read(tmp_path / "out/d.laz"), laspy.read(scenes / "test/d.laz")
    np.testing.assert_array_equal(copy.classification, source.classification)
    found = torch.tensor(np.column_stack([copy.output_0, copy.output_1])).softmax(1)
    shipped = Predictor(tmp_path / "shipped/best.pt", data={"keep_codes": []})  # so that it too sees the noise points
    expected = shipped.prediction(scenes / "test/d.laz").probabilities
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.slow
def test_noise_that_training_left_out_is_left_out_of_a_prediction_too(scenes, tmp_path):
    words = [*on_scenes(scenes), "data.ignore=[]", task("PlainSegmentation"), "train.epochs=1"]
    snl("train", *words, f"output={tmp_path}")
    outputs = Predictor(tmp_path / "best.pt", trust_code=True).predict(scenes / "test/d.laz")["output"]
    np.testing.assert_array_equal(np.isnan(outputs).any(1), laspy.read(scenes / "test/d.laz").classification == 7)


@pytest.mark.slow
def test_a_number_for_each_object_is_learned_from_a_flat_folder(tmp_path):
    random, root, run = np.random.default_rng(0), tmp_path / "shapes", tmp_path / "runs/a"
    root.mkdir()
    for number, name in enumerate(list(EXTENTS) * 12):
        np.save(root / f"{number}_{name}.npy", toy_object(name, random))
    words = [*on_objects(root), task("Flatness"), "task.tolerance=0.3", "data.augment=[]", "train.validate_every=3"]
    snl("train", *words, "train.epochs=12", "data.test_fraction=0.3", f"output={run}")
    assert metrics(run)["close"] == pytest.approx(max(value for _, value in curve(run, "val/close")))
    assert curve(run, "train/close")

    assert "trust_code=true" in refusal("eval", f"checkpoint={run / 'best.pt'}")
    snl("eval", f"checkpoint={run / 'best.pt'}", "trust_code=true", "split=all", f"output={tmp_path / 'scores'}")
    predict(run, root, tmp_path / "out", "trust_code=true")
    errors = []
    for row in table(tmp_path / "out/predictions.csv"):
        points = np.load(root / row["file"])
        radius = np.linalg.norm(points - (points.min(0) + points.max(0)) / 2, axis=1).max()
        errors.append(float(row["output_0"]) - np.ptp(points[:, 2]) / radius)
    scores = metrics(tmp_path / "scores")
    assert (scores["count"], scores["loss"]) == (36, pytest.approx(np.mean(np.square(errors)), rel=1e-3))
    assert scores["close"] == pytest.approx(np.mean(np.abs(errors) < 0.3))
    assert scores["loss"] < 0.15  # a constant would give over 0.5

    snl("report", f"runs={run.parent}", "trust_code=true", f"output={tmp_path / 'report'}")
    assert float(table(tmp_path / "report/report.csv")[0]["mean"]) == pytest.approx(metrics(run)["close"])
    with pytest.raises(ValueError, match=r"use predict\(\)"):
        Predictor(run / "best.pt", trust_code=True).classify(root / "0_cube.npy")
    words = [f"checkpoint={run / 'best.pt'}", "trust_code=true", f"input={root}", f"output={tmp_path / 'more'}"]
    assert "tasks that predict classes" in refusal("predict", *words, "confidence=true")


@pytest.mark.slow
def test_random_targets_resume_exactly_and_the_lowest_loss_is_best(objects, tmp_path):
    words = ["model=unet", *on_objects(objects), task("Denoising"), "optim.warmup=0"]
    words += ["optim.schedule={_target_:torch.optim.lr_scheduler.ConstantLR}"]
    snl("train", *words, "train.epochs=2", f"output={tmp_path / 'whole'}")
    snl("train", *words, "train.epochs=1", f"output={tmp_path / 'parts'}")
    snl("train", "resume=auto", "trust_code=true", "train.epochs=2", f"output={tmp_path / 'parts'}")
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")
    losses = [value for _, value in curve(tmp_path / "whole", "val/loss")]
    assert metrics(tmp_path / "whole")["loss"] == pytest.approx(min(losses)) != max(losses)


@pytest.mark.slow
def test_a_class_that_cannot_be_imported_is_given_again(scenes, tmp_path):
    class Local(custom.Denoising):
        pass

    run = train(*on_scenes(scenes), "train.epochs=1", task=Local, output=tmp_path)
    found = Predictor(run, task=Local).predict(scenes / "test/d.laz")
    assert (found["output"].shape, run.score) == ((3000, 3), run.scores["loss"])
    assert evaluate(run, "split=val", task=Local).score == pytest.approx(run.score)


@pytest.mark.slow
def test_decoded_values_keep_their_precision(scenes, tmp_path):
    snl("train", *on_scenes(scenes), task("WideValues"), "train.epochs=1", f"output={tmp_path}")
    predict(tmp_path, scenes / "test", tmp_path / "out", "trust_code=true")
    copy = laspy.read(tmp_path / "out/d.laz")
    assert (copy.distance[-1], copy.id[-1]) == (5_400_000.123, 3_000_000_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([task("TooFewTargets")], "a row of targets for each point"),
        ([task("LossForEachRow")], "one number"),
        ([task("UnknownMetric")], "'psnr' is missing"),
        ([task("FlatTargets")], "would broadcast"),
        ([task("UnreadField")], "did not find 'moisture'"),
        ([task("MetricNamedLoss")], "needs another name"),
        ([task("NoDict")], "must return a dict of arrays"),
        ([task("NoOutputs")], "must set num_outputs"),
        ([task("Denoising"), "task.sigma=1"], "sigma"),
        ([task("Flatness")], "needs objects"),
        (["task=classification"], "needs objects"),
        (["task._target_=torch.nn.Identity"], "is not a task"),
    ],
)
def test_mistakes_are_named(scenes, tmp_path, words, message):
    assert message in refusal("train", *on_scenes(scenes), "train.epochs=1", *words, f"output={tmp_path}")
