"""The study's design and arithmetic on made-up scores, and one tiny run of it."""

import re

import h5py
import numpy as np
import pytest
import yaml

from scripts.attention_study import design, latency, shape_points, summary
from scripts.attention_study.buildings import in_wide_buildings
from scripts.attention_study.design import Arm, Run
from scripts.attention_study.scores import scores_of
from scripts.training_runs import train_all


def write_shapes(root):
    """Test shapes lie far off."""
    root.mkdir(parents=True)
    (root / "shape_names.txt").write_text("rod\nball\n")
    shapes, labels = np.random.default_rng(0).normal(size=(20, 64, 3)) / 3, np.arange(20) % 2
    for split, shift in {"test": 100, "train": 0}.items():
        with h5py.File(root / f"{split}0.h5", "w") as file:
            file["data"], file["label"] = shapes + shift, labels
    return shapes


def test_no_held_out_site_is_trained_on(tmp_path):
    for site in ["train/farm", "train/forest", "val/hills", *(f"train/{town}" for town in design.TOWNS)]:
        (tmp_path / "airborne" / site).mkdir(parents=True)
    settings = dict(word.split("=") for word in Run(Arm("airborne", 5, "none"), 0).settings(tmp_path))
    assert yaml.safe_load(settings["data.splits.train"]) == ["farm", "forest"]
    assert [site.name for site in design.held_out_sites(tmp_path / "airborne")] == ["hills", *design.TOWNS]


def test_no_two_runs_share_a_folder():
    runs = {*design.pilot_runs(), *design.study_runs()}
    assert len({run.folder for run in runs}) == len(runs)


@pytest.mark.parametrize("density", [0.3, 5])
def test_a_building_is_wide_only_if_it_is_so_in_every_direction(density):
    points = np.random.default_rng(0).uniform(0, 300, (int(density * 300**2), 3))
    x, y, _ = points.T
    hall = (abs(x - 60) < 25) & (abs(y - 60) < 25)
    diagonal_row = (abs(x - y) < 20) & (abs(x + y - 400) < 120)  # 28 m wide, in a box of 140 m
    codes = np.where(hall | diagonal_row, 6, 2)
    np.testing.assert_array_equal(in_wide_buildings(points, codes), hall)


def test_points_carry_their_training_shapes_class(tmp_path):
    shapes = write_shapes(tmp_path / "data")
    points, labels = zip(*shape_points.load(str(tmp_path / "data"), per_class=2), strict=True)
    np.testing.assert_array_equal(points, shapes[[0, 2, 1, 3]])
    np.testing.assert_array_equal(labels, np.repeat([[0], [0], [1], [1]], 64, axis=1))


def test_differences_pair_by_seed_and_are_bold_beyond_the_noise():
    names = ["last_gain", *(name for metrics in summary.METRICS.values() for name in metrics)]
    results = {run: dict.fromkeys(names, [10, 50, 90][run.seed]) for run in design.study_runs()[::-1]}
    for seed, (with_nonlocal, with_linear) in enumerate([(14, 10), (55, 51), (96, 92)]):
        results[Run(Arm("points", 1, "nonlocal"), seed)]["miou"] = with_nonlocal
        results[Run(Arm("points", 1, design.BLOCKS[2]), seed)]["miou"] = with_linear
    table = summary.study_table(results, {run.arm: 10 + design.BLOCKS.index(run.arm.block) for run in results})
    # Both have a deviation of 1, and Student's t is 4.30 for three pairs.
    assert "| Points, 1 stage | mIoU, % | 50.0 | **+5.0 ± 2.5** | +1.0 ± 2.5 |" in table
    assert "| Latency, ms | 10 | 11 | 12 |" in table


@pytest.mark.slow
def test_a_run_is_trained_once_then_scored_and_timed(tmp_path, capsys):
    write_shapes(tmp_path / "modelnet40_1024")
    run, output = Run(Arm("points", 1, "dot_product"), 0), tmp_path / "runs"
    for _ in range(2):
        train_all([run], tmp_path, output, jobs=1)
    assert capsys.readouterr().out.count("Trained") == 1
    logged = re.search(r"Epoch 30/30: .* mIoU ([\d.]+)%", (output / run.folder / "output.txt").read_text())
    assert scores_of(run, tmp_path, output)["miou"] == pytest.approx(float(logged[1]), abs=0.01)
    assert latency.milliseconds([run], tmp_path, output)[run.arm] > 0


@pytest.mark.slow
def test_a_failed_run_stops_the_study_and_names_its_log(tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "settings", lambda *_: ["no_such_key=1"])
    with pytest.raises(SystemExit, match=r"snl-train failed.*output\.txt"):
        train_all(design.study_runs()[:1], tmp_path, tmp_path, jobs=1)
