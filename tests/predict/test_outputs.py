import laspy
import numpy as np
import pytest
from scipy import stats

from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.data.colours import class_colours
from sparse_nonlocal.predict import Predictor
from tests.commands import predict, refusal, table
from tests.toy_data import GROUND, ROOF, dataset_of, toy_scene

ALL = ["confidence=true", "entropy=true", "probabilities=true"]


def test_confidence_entropy_and_probabilities_agree(scene_run, scenes, tmp_path):
    predict(scene_run, scenes / "test", tmp_path, "field=predicted", "data.keep_codes=[]", *ALL)
    source, written = laspy.read(scenes / "test/d.laz"), laspy.read(tmp_path / "d.laz")
    np.testing.assert_array_equal(written.classification, source.classification)
    probabilities = np.column_stack([written.probability_2, written.probability_6])
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(written.predicted, np.array([GROUND, ROOF])[probabilities.argmax(1)])
    np.testing.assert_array_equal(written.confidence, probabilities.max(1))
    np.testing.assert_allclose(written.entropy, stats.entropy(probabilities, axis=1), atol=1e-5)

    found = Predictor(scene_run / "best.pt", data={"keep_codes": []}).prediction(scenes / "test/d.laz")
    np.testing.assert_array_equal(found.codes, written.predicted)
    np.testing.assert_array_equal(found.probabilities, probabilities)
    np.testing.assert_array_equal([found.confidence, found.entropy], [written.confidence, written.entropy])


@pytest.mark.parametrize(("word", "name", "white"), [("confidence=true", "s.ply", 255), ("format=laz", "s.laz", 65535)])
def test_any_scene_comes_back_with_its_labels_and_colours(scene_run, tmp_path, word, name, white):
    points, codes = toy_scene(np.random.default_rng(1))
    np.savez(tmp_path / "s.npz", points=points, intensity=np.arange(len(codes)) % 100)
    predict(scene_run, tmp_path / "s.npz", tmp_path / "out", word, "data.colours={6:blue}")
    cloud = read_cloud(tmp_path / "out" / name)
    np.testing.assert_allclose(cloud.points, points, atol=1e-4)
    assert (cloud.fields["classification"] == codes).mean() > 0.97
    colours = np.column_stack([cloud.fields[channel] for channel in ("red", "green", "blue")]) / white
    np.testing.assert_allclose(
        np.unique(colours[cloud.fields["classification"] == ROOF], axis=0), [[0, 0, 1]], atol=0.01
    )


def test_objects_list_every_probability(object_run, objects, tmp_path):
    predict(object_run, objects / "pole/test/0.xyz", tmp_path, *ALL)
    (row,), found = (
        table(tmp_path / "predictions.csv"),
        Predictor(object_run / "best.pt").classify(objects / "pole/test/0.xyz"),
    )
    assert {name: float(row[f"probability_{name}"]) for name in found} == pytest.approx(found, abs=1e-6)
    assert float(row["entropy"]) == pytest.approx(stats.entropy(list(found.values())), abs=1e-5)


@pytest.mark.parametrize("word", ["format=ply", "neighbours=true", "field=x"])
def test_keys_for_scenes_are_refused_for_objects(object_run, objects, tmp_path, word):
    words = [f"checkpoint={object_run / 'best.pt'}", f"input={objects}", f"output={tmp_path}", word]
    assert "is for scenes" in refusal("predict", *words)


def test_classes_have_conventional_and_distinct_colours(tmp_path):
    names = [
        "low_vegetation",
        "Trees",
        "building",
        "9",
        "street light",
        "car",
        "vegetation",
        *map(str, range(100, 130)),
    ]
    colours = class_colours(names, dataset_of("scenes", tmp_path, label_field="classification").settings)
    assert colours[:4].argmax(1).tolist() == [1, 1, 0, 2]  # green, green, red, blue
    assert len(np.unique(colours, axis=0)) == len(names) + 1


def test_a_bin_of_another_width_needs_its_columns_named(scene_run, tmp_path):
    points, codes = toy_scene(np.random.default_rng(1))
    np.column_stack([points, np.ones((len(codes), 2)), np.arange(len(codes)) % 100]).astype("<f4").tofile(
        tmp_path / "s.bin"
    )
    words = [f"checkpoint={scene_run / 'best.pt'}", f"input={tmp_path / 's.bin'}", f"output={tmp_path / 'out'}"]
    assert "data.bin_fields" in refusal("predict", *words)
    predict(scene_run, tmp_path / "s.bin", tmp_path / "out", "data.bin_fields=[x,y,z,a,b,intensity]", "format=ply")
    assert (read_cloud(tmp_path / "out/s.ply").fields["classification"] == codes).mean() > 0.97
