import csv
import shutil

import numpy as np
import pytest
from matplotlib.image import imread

from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.tasks.pictures import confusion_picture
from tests.commands import metrics, on_objects, predict, refusal, snl, table
from tests.toy_data import ROOF, toy_scene, write_las, write_objects


def test_scores_follow_the_labels(object_run, tmp_path, capsys):
    root = write_objects(tmp_path / "data")
    (root / "pole/test/0.xyz").rename(root / "cube/test/pole.xyz")
    snl("eval", f"checkpoint={object_run / 'best.pt'}", f"data.root={root}", f"output={tmp_path}", "batch_size=4")
    scores = metrics(tmp_path)
    assert (scores["count"], scores["accuracy"]) == (9, pytest.approx(8 / 9))
    assert scores["mean_class_accuracy"] == pytest.approx((3 / 4 + 1 + 1) / 3)
    assert scores["miou"] == pytest.approx((3 / 4 + 1 + 2 / 3) / 3)
    rows = list(csv.reader((tmp_path / "confusion.csv").read_text().splitlines()))
    assert rows[1:] == [["cube", "3", "0", "1"], ["plate", "0", "3", "0"], ["pole", "0", "0", "2"]]
    assert (tmp_path / "confusion.png").read_bytes().startswith(b"\x89PNG")
    assert "cube 4 75.00% 100.00% 75.00%" in " ".join(capsys.readouterr().out.split())


def test_votes_are_kept_apart_from_plain_scores(object_run, tmp_path):
    checkpoint = shutil.copy(object_run / "best.pt", tmp_path)
    for votes in (1, 3):
        snl("eval", f"checkpoint={checkpoint}", f"votes={votes}")
    assert [metrics(tmp_path / name)["votes"] for name in ("eval_test", "eval_test_votes3")] == [1, 3]


@pytest.mark.slow
def test_a_made_split_is_scored_only_while_it_is_the_runs_own(tmp_path):
    root = write_objects(tmp_path / "data", counts=[("", 10)])
    snl("train", *on_objects(root), "train.epochs=1", f"output={tmp_path / 'run'}")
    checkpoint = f"checkpoint={tmp_path / 'run/best.pt'}"
    snl("eval", checkpoint)
    assert metrics(tmp_path / "run/eval_test")["count"] == 3
    shutil.copy(root / "cube/0.xyz", root / "cube/00.xyz")
    assert "split=all" in refusal("eval", checkpoint)
    snl("eval", checkpoint, "split=all")
    assert metrics(tmp_path / "run/eval_all")["count"] == 31


@pytest.mark.slow
def test_classes_are_matched_by_name(object_run, tmp_path):
    root = write_objects(tmp_path / "data", names=["plate", "pole"])
    words = [f"checkpoint={object_run / 'best.pt'}", f"data.root={root}", f"output={tmp_path}"]
    snl("eval", *words)
    assert (metrics(tmp_path)["accuracy"], metrics(tmp_path)["per_class"]["cube"]["iou"]) == (1, None)
    (root / "pole").rename(root / "mast")
    assert "lacks: ['mast']" in refusal("eval", *words, "overwrite=true")


@pytest.mark.parametrize("change", ["model.widths=[8]", "attention=none", "data.voxel_size=1", "+data.voxel_size=1"])
def test_what_shaped_the_model_cannot_be_changed(object_run, change):
    assert "comes from the checkpoint" in refusal("eval", f"checkpoint={object_run / 'best.pt'}", change)


def test_a_runs_own_metrics_are_not_overwritten(object_run):
    assert "would be lost" in refusal("eval", f"checkpoint={object_run / 'best.pt'}", f"output={object_run}")


@pytest.fixture
def other_site(tmp_path):
    """Ground is 7, which the checkpoint ignores, and roofs are 20 or 21. Half of one file's roof is called ground."""
    points, codes = toy_scene(np.random.default_rng(1))
    codes = np.where(points[:, 2] > 1, 20 + np.arange(len(codes)) % 2, 7)
    write_las(tmp_path / "site/a.laz", points, codes)
    write_las(tmp_path / "site/b.laz", points, np.where(codes == 21, 7, codes))
    return [f"data.root={tmp_path / 'site'}", "split=all", f"output={tmp_path}"], codes


@pytest.mark.slow
def test_another_sites_codes_meet_the_checkpoints_classes(scene_run, other_site, tmp_path):
    words, codes = other_site
    words += [f"checkpoint={scene_run / 'best.pt'}"]
    message = refusal("eval", *words)
    assert ("data.classes" in message, "skip_bad_files" in message) == (True, False)
    words += ["data.classes={roof:[20,21],soil:[7]}"]
    assert "['2', '6'] have no counterpart" in refusal("eval", *words)
    assert "no class '5'" in refusal("eval", *words, "merge={soil:[2,5],roof:6}")
    snl("eval", *words, "merge={soil:[2],roof:6}", "errors=true")

    predictor = Predictor(scene_run / "best.pt", data={"keep_codes": []})
    found = np.where(predictor.segment(tmp_path / "site/b.laz") == ROOF, 20, 7)
    truths = {"b.laz": np.where(codes == 20, 20, 7), "a.laz": np.where(codes > 7, 20, 7)}
    rows = table(tmp_path / "files.csv")
    assert [(row["file"], float(row["accuracy"])) for row in rows] == [
        (n, (t == found).mean()) for n, t in truths.items()
    ]
    assert (rows[0]["most_mistaken"], rows[0]["taken_for"]) == ("soil", "roof")
    assert float(rows[0]["iou_roof"]) == pytest.approx(0.5, abs=0.05)
    assert metrics(tmp_path)["accuracy"] == pytest.approx(np.mean([truth == found for truth in truths.values()]))

    errors = read_cloud(tmp_path / "errors/b.laz").fields
    np.testing.assert_array_equal([errors["truth"], errors["predicted"]], [truths["b.laz"], found])
    np.testing.assert_array_equal(
        [errors["error"], errors["red"] > 2 * errors["green"].astype(int)], [truths["b.laz"] != found] * 2
    )
    red_pixels = [
        (np.abs(imread(tmp_path / f"errors/{name}.png")[..., :3] * 255 - (230, 20, 20)) < 2).all(2).sum()
        for name in truths
    ]
    assert red_pixels[0] > 5 * red_pixels[1] + 100


@pytest.mark.slow
def test_what_would_mislead_is_named(scene_run, other_site, tmp_path, capsys):
    words = [*other_site[0], f"checkpoint={scene_run / 'best.pt'}", "data.classes={roof:[20,21,6],soil:[7,2]}"]
    (tmp_path / "old.yaml").write_text("merge: {other: [2]}")
    predict(scene_run, tmp_path / "site", tmp_path / "site/labelled")
    snl("eval", *words, f"config={tmp_path / 'old.yaml'}", "merge={soil:2,rof:6}")
    warnings = capsys.readouterr().err
    assert ("merged into ['roof']" in warnings, "of an snl command: labelled/a.laz" in warnings) == (True, True)
    labelled = f"data.root={tmp_path / 'site/labelled'}"
    assert "labelled/a.laz and 1 more were written by" in refusal("eval", *words, "merge={soil:2,roof:6}", labelled)
    words += ["merge={soil:2,roof:6}", "errors=true"]
    assert "taken for data" in refusal("eval", *words, f"output={tmp_path / 'site/checked'}")


def test_merged_classes_forgive_mistakes_among_them(object_run, tmp_path):
    root = write_objects(tmp_path / "data")
    (root / "pole/test/0.xyz").rename(root / "plate/test/pole.xyz")
    words = [f"checkpoint={object_run / 'best.pt'}", f"data.root={root}", f"output={tmp_path}"]
    snl("eval", *words)
    worst = table(tmp_path / "files.csv")[0]
    assert (worst["file"], worst["most_mistaken"], worst["taken_for"]) == ("plate/test/pole.xyz", "plate", "pole")
    snl("eval", *words, "merge={thin:[plate,pole]}", "overwrite=true")
    assert (metrics(tmp_path)["accuracy"], metrics(tmp_path)["per_class"]["thin"]["count"]) == (1, 6)


def test_confusion_cells_show_their_counts():
    first, second = (
        confusion_picture(np.array([[3, 1], [1, 3]]) * factor, Classes(["a", "b"], [0, 1])) for factor in (1, 2)
    )
    assert 0 < (first != second).any(2).mean() < 0.01  # the same shares, so only the digits differ
