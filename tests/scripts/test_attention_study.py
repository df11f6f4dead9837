"""The study's design and arithmetic on made-up scores, and one tiny run of it."""

import json
from collections import Counter

import h5py
import numpy as np
import pytest
import yaml

from scripts.attention_study import design, latency, shape_points, summary, training
from scripts.attention_study.design import Arm, Run


def write_shapes(root):
    """Test shapes lie far off."""
    root.mkdir(parents=True)
    (root / "shape_names.txt").write_text("rod\nball\n")
    shapes, labels = np.random.default_rng(0).normal(size=(20, 64, 3)) / 3, np.arange(20) % 2
    for split, shift in {"test": 100, "train": 0}.items():
        with h5py.File(root / f"{split}0.h5", "w") as file:
            file["data"], file["label"] = shapes + shift, labels
    return shapes


def write_metrics(folder, **metrics):
    folder.mkdir(parents=True)
    (folder / "metrics.json").write_text(json.dumps(metrics))


def test_each_arm_holds_out_each_training_sequence_once_and_in_the_same_turn(tmp_path):
    held_out, of_seed = Counter(), {}
    for run in [run for run in design.study_runs() if run.arm.task == "streets"]:
        settings = dict(word.split("=") for word in run.settings(tmp_path))
        splits = yaml.safe_load(settings["data.splits"].replace(":", ": "))
        assert sorted(splits["train"] + splits["val"]) == [f"{number:02}" for number in range(11) if number != 8]
        assert of_seed.setdefault(run.seed, splits) == splits
        held_out.update((run.arm, sequence) for sequence in splits["val"])
    assert list(held_out.values()) == [1] * 9 * 10


def test_no_two_runs_share_a_folder():
    runs = design.pilot_runs() + design.study_runs()
    assert len({run.folder for run in runs}) == len(runs)


def test_points_carry_their_training_shapes_class(tmp_path):
    shapes = write_shapes(tmp_path / "data")
    points, labels = zip(*shape_points.load(str(tmp_path / "data"), per_class=2), strict=True)
    np.testing.assert_array_equal(points, shapes[[0, 2, 1, 3]])
    np.testing.assert_array_equal(labels, np.repeat([[0], [0], [1], [1]], 64, axis=1))


def test_a_class_that_is_only_predicted_does_not_count(tmp_path):
    run = Run(Arm("streets", 1, "none"), 0)
    rows = {"road": {"count": 9, "iou": 0.75}, "car": {"count": 1, "iou": 0.25}, "truck": {"count": 0, "iou": 0.0}}
    write_metrics(tmp_path / run.folder, per_class=rows)
    assert summary.read_scores([run], tmp_path) == {run.arm: {0: 50}}


def test_gains_pair_by_seed_and_are_bold_beyond_the_noise():
    scores = {run.arm: {0: 10, 1: 50, 2: 90} for run in design.study_runs()}
    scores[Arm("shapes", 1, "nonlocal")] = {2: 96, 1: 55, 0: 14}
    scores[Arm("shapes", 2, "none")] = {0: 10, 1: 51, 2: 92}
    table = summary.study_table(scores, {arm: 10 * arm.stages + design.BLOCKS.index(arm.block) for arm in scores})
    # Both have a deviation of 1, and Student's t is 4.30 for three pairs.
    assert "| 1 | 50.0 | +1.0 ± 2.5 | **+5.0 ± 2.5** | +0.0 ± 0.0 | 10 / 11 / 12 |" in table


@pytest.mark.slow
def test_a_run_is_trained_once_then_reported_and_timed(tmp_path):
    write_shapes(tmp_path / "modelnet40_1024")
    run, output = Run(Arm("points", 1, "nonlocal"), 0), tmp_path / "runs"
    for _ in range(2):
        training.train_all([run], tmp_path, output, jobs=1)
    assert len((output / run.folder / training.CPU_FILE).read_text().split()) == 1
    training.report_all([run], output, jobs=1)
    assert "nonlocal" in (output / run.group / "report_val/report.md").read_text()
    assert latency.milliseconds([run], tmp_path, output)[run.arm] > 0


@pytest.mark.slow
def test_a_failed_run_stops_the_study_and_names_its_log(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "settings", lambda *_: ["no_such_key=1"])
    with pytest.raises(SystemExit, match=r"snl-train failed.*output\.txt"):
        training.train_all(design.study_runs()[:1], tmp_path, tmp_path, jobs=1)
