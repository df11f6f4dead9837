"""A run tells how it is going."""

import re

import numpy as np
import pytest

from sparse_nonlocal.kernels import chosen_kernels
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.training.trainer import Trainer
from sparse_nonlocal.utils import progress
from tests.commands import curve, metrics, on_objects, refusal, snl
from tests.toy_data import EXTENTS


@pytest.mark.slow
def test_without_a_terminal_lines_give_step_loss_speed_and_time_left(objects, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    snl("train", *on_objects(objects), "train.epochs=1", "train.log_every=1", f"output={tmp_path}")
    out = capsys.readouterr().out
    lines = re.findall(
        r"^Training: step (\d) of 5, epoch 1, loss (\S+), \S+ steps/s, \d+:\d\d:\d\d left$", out, re.MULTILINE
    )
    losses = [loss for _, loss in curve(tmp_path, "train/loss")]
    assert [step for step, _ in lines] == list("12345")
    assert float(lines[-1][1]) == pytest.approx(np.mean(losses), abs=1e-3)
    assert "Kernels: tuned for the CPU" in out
    logged = (tmp_path / "train.log").read_text()
    assert [line for line in out.splitlines() if line not in logged] == []


@pytest.mark.slow
def test_the_log_keeps_every_launch_with_its_warnings_and_its_error(objects, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError("no room")

    snl("train", *on_objects(objects), "train.epochs=1", f"output={tmp_path}")
    monkeypatch.setattr(Trainer, "train_step", fail)
    with chosen_kernels("reference"):
        refusal("train", "resume=auto", "train.epochs=2", f"output={tmp_path}")
    story = (
        "Saving to.*Epoch 1/1.*WARNING Kernels: plain PyTorch.*SNL_KERNELS=reference.*Resuming at step 5.*ERROR no room"
    )
    assert re.search(story, (tmp_path / "train.log").read_text(), re.DOTALL)


@pytest.mark.slow
def test_validation_loss_is_the_training_loss_on_the_validation_split(objects, tmp_path):
    snl("train", *on_objects(objects), "train.epochs=1", "train.class_weights={pole:3}", f"output={tmp_path}")
    predictor, weights, total = Predictor(tmp_path / "best.pt"), {"cube": 1, "plate": 1, "pole": 3}, 0
    for path in objects.glob("*/val/*"):
        surprise = {name: -weights[name] * np.log(p) for name, p in predictor.classify(path).items()}
        total += 0.9 * surprise[path.parts[-3]] + 0.1 * np.mean(list(surprise.values()))
    assert curve(tmp_path, "val/loss") == [(5, pytest.approx(total / (2 * sum(weights.values())), rel=1e-4))]
    for name in EXTENTS:
        assert curve(tmp_path, f"val_iou/{name}") == [(5, pytest.approx(metrics(tmp_path)["per_class"][name]["iou"]))]


def test_a_scenes_loss_falls_and_each_class_has_a_curve(smoothed_run):
    (_, first), (_, last) = curve(smoothed_run, "val/loss")
    floor = -(0.95 * np.log(0.95) + 0.05 * np.log(0.05))  # of two classes with smoothed labels
    assert floor < last < first
    ious = [curve(smoothed_run, f"val_iou/{code}")[-1][1] for code in (2, 6)]
    assert np.mean(ious) == pytest.approx(curve(smoothed_run, "val/miou")[-1][1])
