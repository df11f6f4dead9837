"""Tiles as surveys deliver them give the clean tile's labels, or a refusal that names the key to set."""

import re
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.transforms import Tilt
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.predict import Predictor
from tests.commands import TINY, metrics, predict, refusal, snl, stored
from tests.toy_data import GROUND, dataset_of, load, reader, toy_scene, write_las

RELEASED = Path(__file__).parents[1] / "release/runs_f74782a/scenes"
METRES, FEET, HEIGHTS_IN_FEET, FOOT = "EPSG:2154", "EPSG:2992", "EPSG:26910+8228", 0.3048
POINTS, CODES = toy_scene(np.random.default_rng(1))
RAW = np.ones_like(CODES)
INTENSITY = np.arange(len(CODES)) % 100


@pytest.fixture(scope="module")
def clean_labels(scene_run):
    return Predictor(scene_run / "best.pt").segment(Cloud(POINTS, {"intensity": INTENSITY}))


@pytest.fixture
def labelled(scene_run, tmp_path, capsys):
    """The codes that snl-predict gives a file, and its warnings."""

    def run(source, *words, checkpoint=scene_run):
        capsys.readouterr()
        predict(checkpoint, source, tmp_path / "out", "overwrite=true", *words)
        return np.array(laspy.read(tmp_path / "out" / source.name).classification), capsys.readouterr().err

    return run


def with_noise(rows=40):
    noise = np.random.default_rng(2).uniform((1, 1, -25), (19, 19, -2), (rows, 3))
    return np.vstack([POINTS, noise])


def test_low_noise_changes_no_label(labelled, clean_labels, tmp_path):
    found, _ = labelled(write_las(tmp_path / "a.laz", with_noise(20), np.ones(len(CODES) + 20, int)))
    np.testing.assert_array_equal(found[: len(CODES)], clean_labels)
    assert set(found[len(CODES) :]) == {7}


def test_withheld_points_and_listed_codes_are_left_out_and_come_back(labelled, clean_labels, tmp_path):
    ghost = POINTS[:1500] + np.array([-3.1, 0, -3])  # too many to pass for noise
    codes, withheld = np.repeat([1, 18, 9], [len(CODES), 700, 800]), np.repeat([0, 0, 1], [len(CODES), 700, 800])
    source = write_las(tmp_path / "a.laz", np.vstack([POINTS, ghost]), codes, withheld=withheld)
    found, _ = labelled(source, "data.leave_out=[7,18]", "confidence=true")
    np.testing.assert_array_equal(found, [*clean_labels, *codes[len(CODES) :]])
    written = laspy.read(tmp_path / "out/a.laz")
    np.testing.assert_array_equal(written.withheld, withheld)
    np.testing.assert_array_equal(np.isnan(written.confidence), codes != 1)


def test_a_tile_that_is_all_withheld_comes_back(labelled, tmp_path):
    found, _ = labelled(write_las(tmp_path / "a.laz", POINTS, CODES, withheld=np.ones(len(CODES), int)))
    np.testing.assert_array_equal(found, CODES)


def test_withheld_points_are_neither_learned_nor_scored(scene_run, tmp_path):
    withheld = POINTS[:, 2] > 1
    for name in ("train/a.laz", "test/b.laz"):
        write_las(tmp_path / name, POINTS, np.where(withheld, 99, CODES), withheld=withheld)
    dataset = load("scenes", tmp_path, label_field="classification", ignore=[7])
    assert dataset.classes.codes == [GROUND]
    assert dataset.split("train")[0].open().cloud.points[:, 2].max() < 1
    snl("eval", f"checkpoint={scene_run / 'best.pt'}", f"data.root={tmp_path}", f"output={tmp_path / 'out'}")
    assert metrics(tmp_path / "out")["count"] == (CODES == GROUND).sum()


def test_an_objects_withheld_points_are_left_out(object_run, tmp_path):
    roof, predictor = POINTS[:, 2] > 1, Predictor(object_run / "best.pt")
    found = predictor.classify(write_las(tmp_path / "a.laz", POINTS, CODES, withheld=roof))
    assert found == predictor.classify(write_las(tmp_path / "b.laz", POINTS[~roof], CODES[~roof]))


def test_a_declared_no_data_value_is_missing(tmp_path):
    las = laspy.read(write_las(tmp_path / "train/a.las", POINTS, CODES))
    las.add_extra_dim(laspy.ExtraBytesParams("gain", np.float32, no_data=[-9999]))
    las.gain = np.where(np.arange(len(CODES)) % 100, 5, -9999)
    las.write(tmp_path / "train/a.las")
    (scene,) = load("scenes", tmp_path, label_field="classification", features=["gain"]).split("train")
    assert scene.field_moments[0, 1:].tolist() == [5, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crs", "factors", "words"),
    [
        (FEET, 1 / FOOT, []),
        (HEIGHTS_IN_FEET, [1, 1, 1 / FOOT], []),
        (None, 1 / FOOT, ["data.unit=ft"]),
        (METRES, [1, 1, 100], ["data.z_unit=cm"]),
    ],
)
def test_units_come_from_the_crs_or_a_setting(labelled, clean_labels, tmp_path, crs, factors, words):
    found, warnings = labelled(write_las(tmp_path / "a.laz", POINTS * factors, RAW, crs=crs), *words)
    assert (found == clean_labels).mean() > 0.999
    assert warnings == ""
    prepared = dataset_of("scenes", tmp_path, **dict(word[5:].split("=") for word in words), voxel_unit="m")
    extent = reader(prepared).prepare_file(tmp_path / "a.laz").cloud.points.max(0)
    assert extent == pytest.approx(np.ptp(POINTS, axis=0), abs=0.05)


def test_a_model_keeps_the_unit_of_its_training_files(tmp_path):
    write_las(tmp_path / "train/a.laz", POINTS / FOOT, CODES, crs=FEET)
    write_las(tmp_path / "val/b.laz", POINTS, CODES, crs=METRES)
    for scene in load("scenes", tmp_path, label_field="classification", voxel_size=1).split("train", "val"):
        assert scene.open().cloud.points.max(0) == pytest.approx(np.ptp(POINTS, axis=0) / FOOT, abs=0.2)


def test_a_setting_that_contradicts_the_crs_is_named(labelled, tmp_path):
    _, warnings = labelled(write_las(tmp_path / "a.laz", POINTS, CODES, crs=METRES), "data.unit=ft")
    assert "its CRS says m, and data.unit=ft" in warnings


@pytest.mark.slow
def test_a_released_checkpoint_converts_once_its_unit_is_known(labelled, tmp_path):
    expected, _ = labelled(write_las(tmp_path / "data/train/m.laz", POINTS, RAW, crs=METRES), checkpoint=RELEASED)
    source = write_las(tmp_path / "a.laz", POINTS / FOOT, RAW, crs=FEET)
    with pytest.raises(SystemExit, match=r"data\.voxel_unit=m"):
        labelled(source, checkpoint=RELEASED)

    content = stored(RELEASED / "best.pt")
    content["config"]["data"]["root"] = str(tmp_path / "data")
    torch.save(content, tmp_path / "best.pt")
    for found, warnings in (
        labelled(source, "data.voxel_unit=m", checkpoint=RELEASED),
        labelled(source, checkpoint=tmp_path),
    ):
        assert ((found == expected).mean() > 0.999, warnings) == (True, "")


def test_the_predictor_warns_and_takes_the_remedies(scene_run, clean_labels):
    predictor = Predictor(scene_run / "best.pt")
    with pytest.warns(UserWarning, match=r"density is 0\.\d+ points to a square metre, and was 7") as caught:
        [predictor.segment(Cloud(POINTS[::10], {"intensity": INTENSITY[:300]})) for _ in range(2)]
    assert [Path(warning.filename).name for warning in caught] == [Path(__file__).name]
    predictor = Predictor(scene_run / "best.pt", data={"unit": "mm", "up_axis": "-z", "field_scale": {"intensity": 2}})
    found = predictor.segment(Cloud(POINTS * [1000, -1000, -1000], {"intensity": INTENSITY / 2}))
    np.testing.assert_array_equal(found, clean_labels)


def test_codes_to_leave_out_need_a_field(scene_run, clean_labels):
    with pytest.warns(UserWarning, match="leaves nothing out"):
        found = Predictor(scene_run / "best.pt", data={"leave_out": [7]}).segment(
            Cloud(POINTS, {"intensity": INTENSITY})
        )
    np.testing.assert_array_equal(found, clean_labels)


def test_a_remedy_for_no_field_is_refused(scene_run, scenes, tmp_path):
    words = [f"checkpoint={scene_run / 'best.pt'}", f"input={scenes}", f"output={tmp_path}"]
    assert "names 'intensty'" in refusal("predict", *words, "data.field_scale={intensty:2}")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["lidarhd", "airborne"])
def test_the_recipes_train_on_all_of_igns_codes(recipe, tmp_path, capsys):
    codes = np.concatenate([[1, 3, 4, 5, 9, 17, 64, 65, 66, 67], CODES[10:]])
    write_las(tmp_path / "train/a.laz", POINTS, codes)
    snl("train", f"config={recipe}", *TINY, f"data.root={tmp_path}", "train.epochs=2", f"output={tmp_path / 'run'}")
    assert metrics(tmp_path / "run")["training"]["steps"] == 2
    assert re.search(r"Ignored the codes \[9, 17, (64, )?65, 66, 67\]", capsys.readouterr().err)


def test_version_1_estimates_the_ground_anew_on_a_tilted_crop(scenes):
    scenes_task = dataset_of("scenes", scenes, label_field="classification", features=["height"], height_version=1)
    (example, _), voxelizer = scenes_task.prepare(["train"]).split("train"), Voxelizer(0.25, ["height"], {})

    def heights(*augment):
        sample = scenes_task.sample(example, Sampling(voxelizer, augment, 1), np.random.default_rng(0))
        return np.median(voxelizer(sample.cloud).features[:, 3])  # above the widest opening, which lags behind a slope

    assert heights() == pytest.approx(heights(Tilt(slope=0)), abs=0.01)
    assert heights(Tilt(slope=1)) > heights() + 0.5
