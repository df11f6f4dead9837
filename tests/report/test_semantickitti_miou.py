"""SemanticKITTI's scorer divides by 19, whichever classes occur."""

import shutil

import numpy as np
import pytest
import torch

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.data.classes import Classes
from tests.commands import TINY, curve, metrics, predict, snl, stored, table
from tests.toy_data import ROOF, dataset_of, task_on, toy_scene

CAR, ROAD = 10, 40


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("streets")
    points, codes = toy_scene(np.random.default_rng(0), rows=400)
    for sequence in (root / "data/sequences/00", root / "data/sequences/08"):
        for folder in ("velodyne", "labels"):
            (sequence / folder).mkdir(parents=True)
        np.column_stack([points, codes == ROOF]).astype("<f4").tofile(sequence / "velodyne/000000.bin")
        np.where(codes == ROOF, CAR, ROAD).astype("<u4").tofile(sequence / "labels/000000.label")
    words = ["data=semantickitti", f"data.root={root / 'data'}", "attention=none", "optim.lr=0.05", "train.epochs=12"]
    snl("train", *TINY, *words, "train.validate_every=12", f"output={root / 'run'}")
    return root / "run"


def test_absent_classes_count_as_zero_and_only_true_ones_are_present():
    classes = Classes(list("abcdefghijklmnopqrs"), list(range(19)))
    meter = task_on(dataset_of("scenes", "unused", layout="semantickitti", voxel_unit="m"), classes).meter()
    meter.count(np.array([0, 0, 1, 1, -1]), np.array([0, 2, 1, 1, 3]))
    assert [meter.compute()[key] for key in ("miou", "miou_present")] == pytest.approx([1.5 / 19, 1.5 / 2])


@pytest.mark.slow
def test_every_command_gives_the_official_figure(run, tmp_path, capsys):
    sequence = run.with_name("data") / "sequences/08"
    predict(run, sequence, tmp_path / "out")
    found = np.fromfile(tmp_path / "out/sequences/08/predictions/000000.label", "<u4")
    truth = np.fromfile(sequence / "labels/000000.label", "<u4")
    total = sum(((found == c) & (truth == c)).sum() / ((found == c) | (truth == c)).sum() for c in (CAR, ROAD))
    assert total > 0.5

    snl("eval", f"checkpoint={run / 'best.pt'}", "split=val", f"output={tmp_path / 'eval'}")
    assert (
        f"mIoU {total / 19:.2%} over all 19 classes and {total / 2:.2%} over the 2 present" in capsys.readouterr().out
    )
    for scores in map(metrics, (run, tmp_path / "eval")):
        assert (scores["miou"], scores["miou_present"]) == pytest.approx((total / 19, total / 2))
    assert curve(run, "val/miou_present")[-1][1] == pytest.approx(total / 2)
    snl("report", f"runs={run}", f"output={tmp_path / 'report'}")
    assert float(table(tmp_path / "report/report.csv")[0]["mean"]) == pytest.approx(100 * total / 19)


def test_merged_classes_are_scored_as_any_others(run, tmp_path):
    snl("eval", f"checkpoint={run / 'best.pt'}", "split=val", "merge={flat:[road,parking]}", f"output={tmp_path}")
    ious = [row["iou"] for row in metrics(tmp_path)["per_class"].values() if row["iou"] is not None]
    assert len(ious) < 18
    assert metrics(tmp_path)["miou"] == pytest.approx(np.mean(ious))


def test_the_score_that_a_released_run_has_to_beat_is_the_official_one(run, tmp_path):
    content, official = stored(shutil.copy(run / "best.pt", tmp_path)), metrics(run)
    content["validation"]["miou"] = content["validation"].pop("miou_present")
    torch.save(content | {"version": "0.1.0"}, tmp_path / "best.pt")
    found = load_checkpoint(tmp_path / "best.pt").validation
    assert (found["miou"], found["miou_present"]) == pytest.approx((official["miou"], official["miou_present"]))
