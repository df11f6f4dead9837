"""The names of copies and of their fields, and the copies of empty tiles."""

import laspy
import numpy as np
import pyproj
import pytest

from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.data.formats.labelled import write_labelled
from sparse_nonlocal.data.formats.names import class_field_names
from sparse_nonlocal.data.formats.provenance import predicted_fields
from sparse_nonlocal.predict import Predictor
from tests.commands import on_scenes, predict, refusal, snl, table
from tests.outside import laszip_read, pdal, pdal_read
from tests.toy_data import toy_scene, write_las

POINTS, CODES = toy_scene(np.random.default_rng(1))


def results(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("[!.]*") if path.suffix != ".csv"}


def test_the_copy_of_a_copc_has_a_plain_name(scene_run, tmp_path):
    plain = write_las(tmp_path / "plain.laz", POINTS, CODES, crs=2154)
    pdal("translate", plain, tmp_path / "a.copc.laz", "--writers.copc.forward=all")
    predict(scene_run, tmp_path / "a.copc.laz", tmp_path / "out")
    assert list(results(tmp_path / "out")) == ["a.laz"]
    found, crs = pdal_read(tmp_path / "out/a.laz")
    assert (len(found["X"]), crs.to_epsg()) == (len(POINTS), 2154)


@pytest.mark.slow
def test_the_errors_of_a_copc_have_a_plain_name(scene_run, tmp_path):
    (site := tmp_path / "site").mkdir()
    pdal("translate", write_las(tmp_path / "plain.laz", POINTS, CODES), site / "a.copc.laz")
    words = [f"data.root={site}", "split=all", "errors=true", f"output={tmp_path / 'out'}"]
    snl("eval", f"checkpoint={scene_run / 'best.pt'}", *words)
    (copy,) = (tmp_path / "out/errors").glob("*.laz")
    assert (copy.name, laszip_read(copy).header.vlrs.get_by_id("copc")) == ("a.laz", [])


def test_a_copc_beside_its_twin_gets_another_name(scene_run, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    write_las(source / "a.laz", POINTS, CODES)
    write_las(source / "a.COPC.laz", POINTS[1:], CODES[1:])
    predict(scene_run, source, output)
    rows = {name: len(laspy.read(output / name)) for name in results(output)}
    assert rows == {"a.laz": len(POINTS), "a_from_copc.laz": len(POINTS) - 1}

    (source / "a.laz").unlink()  # The other's result must not pass for this one's, whose name it now has.
    predict(scene_run, source, output, "resume=auto")
    assert len(laspy.read(output / "a.laz")) == len(POINTS) - 1


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["laz", "las", "ply"])
def test_an_empty_tile_gets_an_empty_copy(scene_run, tmp_path, suffix):
    source, output, words = tmp_path / "in", tmp_path / "out", [f"format={suffix}", "confidence=true", "paint=true"]
    write_las(source / "land.laz", POINTS, CODES, crs=2154)
    write_las(source / "sea.laz", POINTS[:0], CODES[:0], crs=2154)
    predict(scene_run, source, output, *words)
    if suffix == "ply":
        land, sea = ((output / f"{name}.ply").read_bytes() for name in ("land", "sea"))
        assert land.startswith(sea.replace(b"vertex 0", b"vertex %d" % len(POINTS)))
    else:
        land, sea = (laszip_read(output / f"{name}.{suffix}") for name in ("land", "sea"))
        assert (len(sea), sea.point_format, sea.header.parse_crs()) == (0, land.point_format, pyproj.CRS(2154))
    assert "empty" in table(output / "snl-predict.csv")[1]["found_and_done"]

    before = results(output)
    predict(scene_run, source, output, *words, "resume=auto")
    assert results(output) == before


def test_an_empty_array_table_or_ply_gets_empty_labels(scene_run, tmp_path):
    (source := tmp_path / "in").mkdir()
    np.save(source / "a.npy", POINTS[:0])
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    (source / "b.ply").write_text(f"ply\nformat ascii 1.0\nelement vertex 0\n{properties}end_header\n")
    (source / "c.csv").write_text("x,y,z,intensity\n")
    predict(scene_run, source, tmp_path / "out")
    assert [(tmp_path / f"out/{name}.labels").read_text() for name in "abc"] == ["", "", ""]


def test_an_empty_object_has_no_class(object_run, tmp_path):
    source = write_las(tmp_path / "a.laz", POINTS[:0], CODES[:0])
    words = [f"checkpoint={object_run / 'best.pt'}", f"input={source}", f"output={tmp_path / 'out'}"]
    assert "a.laz: The file holds no points" in refusal("predict", *words)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "word"), [("1.2", "confidence=true"), ("1.2", "field=mine"), ("1.4", "field=mine")]
)
def test_the_summary_says_what_pdal_needs_to_see_a_new_field(scene_run, tmp_path, capsys, version, word):
    modern = laspy.read(write_las(tmp_path / "a.laz", POINTS, CODES))
    laspy.convert(modern, point_format_id=1, file_version=version).write(tmp_path / "a.laz")
    predict(scene_run, tmp_path / "a.laz", tmp_path / "out", word)
    options = [word.rstrip(".") for word in "".join(capsys.readouterr()).split() if word.startswith("--readers")]
    assert len(options) == (version == "1.2")
    assert {"confidence", "mine"} & set(pdal_read(tmp_path / "out/a.laz", *options)[0])


def test_each_class_has_a_field_that_tells_it_apart():
    expected = {
        "veg: low": "veg_low",
        "Forêt dense": "foret_dense",
        "7": "7",
        "земля": "code_13",
        "建物 2": "code_14",
        "wire <1m": "code_15",
        "wire >1m": "code_16",
        "a very long name of the first kind": "code_17",
        "a very long name of the second kind": "code_18",
        "code 13": "code_19",
    }
    assert class_field_names("probability", list(expected), range(10, 20)) == [
        f"probability_{name}" for name in expected.values()
    ]


@pytest.mark.slow
def test_probabilities_of_classes_with_any_name(scenes, tmp_path):
    (tmp_path / "names.yaml").write_text('data:\n  classes: {"veg: low": [2], 建物: [6]}\n', "utf-8")
    snl("train", f"config={tmp_path / 'names.yaml'}", *on_scenes(scenes), "train.epochs=1", f"output={tmp_path}/run")
    expected = Predictor(tmp_path / "run/best.pt").prediction(scenes / "test/d.laz").probabilities
    for suffix in ("ply", "laz"):
        predict(tmp_path / "run", scenes / "test", tmp_path / suffix, f"format={suffix}", "probabilities=true")
        fields = read_cloud(tmp_path / suffix / f"d.{suffix}").fields
        np.testing.assert_array_equal(np.c_[fields["probability_veg_low"], fields["probability_code_6"]], expected)


@pytest.mark.parametrize("name", ["b.ply", "b.laz"])
def test_the_note_of_predictions_names_the_field_as_it_was_written(tmp_path, name):
    np.save(tmp_path / "a.npy", POINTS)
    write_labelled(tmp_path / "a.npy", tmp_path / name, {"my-class": CODES}, predicted=True)
    assert predicted_fields(tmp_path / name) == {"my_class"} <= set(read_cloud(tmp_path / name).fields)
