import shutil

import laspy
import numpy as np
import pytest

from sparse_nonlocal.data import Cloud, read_cloud
from sparse_nonlocal.predict import Predictor
from tests.commands import metrics, predict, refusal, snl, table
from tests.toy_data import GROUND, NOISE, ROOF, toy_scene, write_las


def test_objects_give_a_table_whose_names_stay_text(object_run, objects, tmp_path):
    for name, source in {"=1+1.xyz": "plate", "sub/scan (1).xyz": "pole"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(objects / source / "test/0.xyz", tmp_path / name)
    for _ in range(2):  # the second time, the first table lies among the inputs
        predict(object_run, tmp_path, tmp_path / "out", "overwrite=true")
    rows = table(tmp_path / "out/predictions.csv")
    assert [(row["file"], row["class"]) for row in rows] == [("'=1+1.xyz", "plate"), ("sub/scan (1).xyz", "pole")]
    from_python = Predictor(object_run / "best.pt").classify(tmp_path / "=1+1.xyz")
    assert float(rows[0]["probability"]) == pytest.approx(from_python["plate"], abs=1e-6)


def test_an_objects_unit_and_place_do_not_matter(object_run, objects):
    predictor, points = Predictor(object_run / "best.pt"), read_cloud(objects / "cube/test/0.xyz").points
    assert predictor.classify(Cloud(points * 1000 - 5e6)) == pytest.approx(predictor.classify(Cloud(points)), abs=1e-4)


def test_a_bad_file_is_named_and_the_others_are_labelled(object_run, objects, tmp_path):
    source = shutil.copytree(objects / "pole/test", tmp_path / "in")
    (source / "1.xyz").write_text("")
    words = [f"checkpoint={object_run / 'best.pt'}", f"input={source}", f"output={tmp_path / 'out'}"]
    assert "1.xyz: The file is empty" in refusal("predict", *words)
    assert [row["file"] for row in table(tmp_path / "out/predictions.csv")] == ["0.xyz", "2.xyz"]


def test_a_labelled_las_scores_as_snl_eval_does_and_keeps_all_else(scene_run, scenes, tmp_path):
    predict(scene_run, scenes / "test", tmp_path)
    snl("eval", f"checkpoint={scene_run / 'best.pt'}", f"output={tmp_path}")
    before, after = laspy.read(scenes / "test/d.laz"), laspy.read(tmp_path / "d.laz")
    truth, found = (np.array(las.classification)[before.classification != NOISE] for las in (before, after))
    ious = [((truth == c) & (found == c)).sum() / ((truth == c) | (found == c)).sum() for c in (GROUND, ROOF)]
    assert metrics(tmp_path)["miou"] == pytest.approx(np.mean(ious))
    assert (metrics(tmp_path)["count"], np.mean(ious) > 0.9) == (2990, True)
    np.testing.assert_array_equal(after.classification == NOISE, before.classification == NOISE)
    for name in set(before.point_format.dimension_names) - {"classification"}:
        np.testing.assert_array_equal(before[name], after[name])


def test_a_scene_5000_km_away_gets_the_same_labels(scene_run, tmp_path):
    points, codes = toy_scene(np.random.default_rng(1))
    points[:, 2] = np.random.default_rng(2).uniform(0, 5, len(points))  # unlike the training scenes, so hard to call
    write_las(tmp_path / "near.laz", points, codes, offset=(0, 0, 0))
    write_las(tmp_path / "far.laz", points, codes, offset=(5e6 + 0.123, 5e6, 1000))
    near, far = (Predictor(scene_run / "best.pt").segment(tmp_path / name) for name in ("near.laz", "far.laz"))
    assert set(near[10:]) == {GROUND, ROOF}
    np.testing.assert_array_equal(near, far)


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["data.max_voxels=100"], ["votes=3"]], ids=["whole", "tiled", "votes"])
def test_each_row_of_a_text_file_gets_its_code_in_order(scene_run, tmp_path, words):
    points, codes = toy_scene(np.random.default_rng(1))
    points[3] = np.nan
    rows = np.column_stack([points, np.arange(len(points)) % 100])
    np.savetxt(tmp_path / "scan.csv", rows, delimiter=",", header="x,y,z,intensity", comments="")
    predict(scene_run, tmp_path / "scan.csv", tmp_path / "out", *words)
    found = np.loadtxt(tmp_path / "out/scan.labels")
    assert (len(found), found[3]) == (len(codes), NOISE)
    assert (found == codes).mean() > 0.97


@pytest.mark.slow
def test_inputs_and_earlier_results_are_not_overwritten(scene_run, scenes, tmp_path):
    source = shutil.copytree(scenes / "test", tmp_path / "in")
    (tmp_path / "link").symlink_to(source)
    words = [f"checkpoint={scene_run / 'best.pt'}", f"input={source}"]
    for output in (source, tmp_path / "link"):
        assert "never overwritten" in refusal("predict", *words, f"output={output}", "overwrite=true")
    assert (source / "d.laz").read_bytes() == (scenes / "test/d.laz").read_bytes()
    predict(scene_run, source, tmp_path / "out")
    assert "overwrite=true" in refusal("predict", *words, f"output={tmp_path / 'out'}")


def test_a_cloud_is_left_as_it_was_and_must_have_the_models_fields(scene_run):
    points, _ = toy_scene(np.random.default_rng(1))
    cloud, predictor = Cloud(points + 7, {"intensity": np.arange(len(points)) % 100}), Predictor(scene_run / "best.pt")
    predictor.segment(cloud)
    np.testing.assert_array_equal(cloud.points, points + 7)
    with pytest.raises(ValueError, match="'intensity'"):
        predictor.segment(Cloud(points))
    with pytest.raises(ValueError, match=r"use segment\(\)"):
        predictor.classify(cloud)


@pytest.mark.parametrize(("task", "name"), [("object", "cube/test/0.xyz"), ("scene", "test/d.laz")])
def test_attention_is_painted_on_the_inputs_own_points(task, name, request, tmp_path):
    source, words = request.getfixturevalue(f"{task}s") / name, ["data.keep_codes=[]"] if task == "scene" else []
    predict(request.getfixturevalue(f"{task}_run"), source, tmp_path, "attention_point=20", *words)
    painted = read_cloud(tmp_path / f"{source.name}.attention_stage2.ply")
    np.testing.assert_array_equal(painted.points, read_cloud(source).points)
    assert np.flatnonzero(painted.fields["green"] == 0).tolist() == [20]
    assert 0 < np.unique(painted.fields["weight"]).sum() <= 1 + 1e-5  # a softmax over the voxels
