"""Noise, placeholder rows and the codes that a file already has, with no key set."""

from pathlib import Path

import laspy
import numpy as np
import pytest
import torch

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.placeholders import filled_rows, zero_rows
from sparse_nonlocal.predict import Predictor
from tests.commands import TINY, metrics, on_scenes, predict, refusal, snl, stored, table
from tests.toy_data import GROUND, ROOF, load, toy_object, toy_scene, write_las

RELEASED = Path(__file__).parents[1] / "release/runs_cfcfb88/scenes"
POINTS, CODES = toy_scene(np.random.default_rng(1))
ROWS = len(CODES)


@pytest.fixture(params=["new", "released"])
def run(request, scene_run):
    return scene_run if request.param == "new" else RELEASED


def labelled(run, folder, points, codes=None, *words, **options):
    source = write_las(folder / "a.laz", points, np.ones(len(points), int) if codes is None else codes, **options)
    predict(run, source, folder / "out", "overwrite=true", *words)
    return np.array(laspy.read(folder / "out/a.laz").classification)


@pytest.mark.slow
def test_noise_gets_its_codes_and_a_return_from_indoors_is_not_ground(run, tmp_path):
    low, high = [[1, 17, -4], [17, 1, -20]], [[5, 5, 90], [15, 15, 300]]
    indoors, hall = [[10, 7, 0.05], [10, 13, 1.5]], POINTS * [1, 1, 0]
    hall[:, 2] = 4 * (np.abs(hall[:, :2] - 10) < 8).all(1)
    clean, found = (labelled(run, tmp_path, points) for points in (hall, np.vstack([hall, low, high, indoors])))
    assert found[ROWS:].tolist() == [7, 7, 18, 18, ROOF, ROOF]
    assert (found[:ROWS] == clean).mean() > 0.99
    (row,) = table(tmp_path / "out/snl-predict.csv")
    assert row["found_and_done"] == "2 points marked as low noise (7) | 2 points marked as high noise (18)"
    assert set(labelled(run, tmp_path, np.vstack([POINTS, low, high]), None, "data.asprs=false")) == {GROUND, ROOF}


@pytest.mark.slow
def test_codes_without_a_class_are_kept_and_noise_is_hidden(run, tmp_path, capsys):
    ghost = POINTS[:1500] - np.array([0, 0, 3])  # too many to be found as noise
    codes = np.resize([0, 1, 12, 9, 17, GROUND, ROOF], ROWS)
    points, all_codes = np.vstack([POINTS, ghost]), np.concatenate([codes, np.resize([7, 18], 1500)])
    clean, found = labelled(run, tmp_path, POINTS), labelled(run, tmp_path, points, all_codes)
    np.testing.assert_array_equal(found, [*np.where(np.isin(codes, [9, 17]), codes, clean), *all_codes[ROWS:]])
    out = capsys.readouterr().out
    assert (f"{(codes == 9).sum()} points kept as code 9" in out, "750 points kept as code 18" in out) == (True, True)
    np.testing.assert_array_equal(labelled(run, tmp_path, POINTS, codes, "data.keep_codes=[]"), clean)
    only_water = labelled(run, tmp_path, POINTS, codes, "data.keep_codes=9")
    np.testing.assert_array_equal(only_water, np.where(codes == 9, 9, clean))


@pytest.mark.slow
def test_noise_is_not_scored_and_a_kept_code_is_no_prediction(run, tmp_path):
    codes = np.where(np.arange(ROWS) < 300, np.resize([0, 7, 12, 18], ROWS), CODES)
    write_las(tmp_path / "site/a.laz", POINTS, codes)
    words = [f"checkpoint={run / 'best.pt'}", f"data.root={tmp_path / 'site'}", "split=all", "data.ignore=[]"]
    snl("eval", *words, f"output={tmp_path / 'plain'}")
    assert metrics(tmp_path / "plain")["count"] == ROWS - 300
    assert "75 points of code 18 (noise) left out" in metrics(tmp_path / "plain")["inputs"]["a.laz"]

    write_las(tmp_path / "site/a.laz", POINTS, np.where(POINTS[:, 0] < 2, 9, codes))
    snl("eval", *words, "data.classes={a:[2],b:[6],water:[9]}", "merge={a:2,b:6}", f"output={tmp_path / 'water'}")
    assert metrics(tmp_path / "water")["per_class"]["water"]["iou"] == 0


def test_never_classified_points_are_no_class(tmp_path, capsys):
    write_las(tmp_path / "train/a.laz", POINTS, np.where(np.arange(ROWS) < 160, CODES, 0))
    dataset = load("scenes", tmp_path, label_field="classification")
    assert (dataset.classes.codes, dataset.class_counts("train").sum()) == ([GROUND, ROOF], 150)
    assert load("scenes", tmp_path, label_field="classification", asprs=False).classes.codes == [0, GROUND, ROOF, 7]
    named = load("scenes", tmp_path, label_field="classification", classes={"other": [0, 6], "ground": [2]})
    assert named.class_counts("train").sum() == ROWS - 10
    snl("train", *on_scenes(tmp_path), "train.epochs=1", f"output={tmp_path / 'run'}")
    assert "2,840 points of code 0 taken as unlabelled" in capsys.readouterr().out


def test_a_released_run_that_learned_such_a_code_keeps_it(tmp_path):
    content = stored(RELEASED / "best.pt")
    content["config"]["data"]["classes"], content["classes"], content["codes"] = None, ["0", "2"], [0, 2]
    torch.save(content, tmp_path / "best.pt")
    assert load_checkpoint(tmp_path / "best.pt").config.data.classes == {"0": [0], "2": [2]}


@pytest.mark.slow
@pytest.mark.parametrize(("fill", "code"), [(-9999, 7), (0, 7), (32767, 18)])
def test_rows_with_a_fill_value_for_their_height_change_no_other(run, tmp_path, fill, code):
    points, filled = POINTS + np.array([0, 0, 30]), POINTS[:1200] * [1, 1, 0] + [0, 0, fill]
    clean, found = (labelled(run, tmp_path, cloud) for cloud in (points, np.vstack([points, filled])))
    np.testing.assert_array_equal(found, [*clean, *[code] * 1200])


def test_several_fill_values_are_all_found():
    fills = [POINTS[:300] * [1, 1, 0] + [0, 0, fill] for fill in (-9999, -32768, 9999)]
    assert np.flatnonzero(~filled_rows(np.vstack([POINTS, *fills]), 0.25)).tolist() == list(range(ROWS))


def test_a_fill_value_at_the_limit_of_floats(scene_run):
    points, fields = np.vstack([POINTS, [5, 5, -3.4e38]]), {"intensity": np.arange(ROWS + 1) % 100}
    found = Predictor(scene_run / "best.pt").segment(Cloud(points, fields))
    assert ((found[10:-1] == CODES[10:]).mean() > 0.99, found[-1]) == (True, 7)


def test_treetops_of_equal_height_are_no_fill_value():
    tree = np.column_stack([np.full(5, 3), np.full(5, 3), np.linspace(16, 20, 5)])
    assert not filled_rows(np.tile(np.vstack([POINTS, tree]), (12, 1)), 0.25).any()


def test_level_ground_and_a_real_point_at_the_origin_stay():
    x, y = np.mgrid[:40:0.5, :40:0.5].reshape(2, -1)
    points = np.column_stack([x, y, 30.0 * (np.maximum(abs(x - 20), abs(y - 20)) < 4)])
    assert (filled_rows(points, 0.25).any(), zero_rows(points).any()) == (False, False)


@pytest.mark.slow
def test_one_row_at_the_origin_is_left_out_of_a_georeferenced_scene(run, tmp_path):
    points = POINTS + np.array([600_000, 900_000, 50])
    clean, found = (labelled(run, tmp_path, p, offset=(0, 0, 0)) for p in (points, np.vstack([points, [0, 0, 0]])))
    np.testing.assert_array_equal(found, [*clean, 7])


@pytest.mark.parametrize(("count", "centre"), [(1, 1000), (3, 1000), (200, 1000), (200, 0)])
def test_a_depth_cameras_zero_rows_count_as_missing(object_run, count, centre):
    points, predictor = toy_object("pole", np.random.default_rng(0)) - 1000 + centre, Predictor(object_run / "best.pt")
    zeros, nans = (predictor.classify(Cloud(np.vstack([np.full((count, 3), v), points]))) for v in (0, np.nan))
    assert zeros == nans == predictor.classify(Cloud(points))


@pytest.mark.slow
def test_a_scene_of_a_few_voxels_is_refused_with_a_size_that_fits(tmp_path):
    write_las(tmp_path / "train/a.laz", POINTS / 20, CODES)
    words = [*TINY, "data=scenes", f"data.root={tmp_path}", "data.label_field=classification", "train.epochs=1"]
    advice = refusal("train", *words, "data.voxel_size=0.25", f"output={tmp_path / 'refused'}").split()[-1].rstrip(".")
    assert float(advice.removeprefix("data.voxel_size=")) == pytest.approx(1 / 100, rel=0.2)
    snl("train", *words, advice, f"output={tmp_path / 'run'}")
