"""snl-eval does not take predictions for the truth."""

import json
import shutil

import laspy
import numpy as np
import pytest

from tests.commands import metrics, predict, refusal, snl
from tests.toy_data import GROUND, ROOF, toy_scene, write_las


@pytest.fixture
def scoring(scene_run, tmp_path):
    def words(root):
        return [
            f"checkpoint={scene_run / 'best.pt'}",
            f"data.root={root}",
            "split=all",
            f"output={tmp_path / 'scores'}",
        ]

    return words


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["laz", "las", "ply"])
def test_predictions_are_refused_wherever_they_are_copied(scene_run, scenes, tmp_path, scoring, suffix):
    predict(scene_run, scenes / "test", tmp_path / "out", f"format={suffix}")
    (tmp_path / "copy").mkdir()
    shutil.copy(tmp_path / f"out/d.{suffix}", tmp_path / f"copy/renamed.{suffix}")
    predict(scene_run, tmp_path / "copy", tmp_path / "again", "field=predicted", "format=laz")
    for name in ("out", "copy", "again"):
        assert "corrected=true" in refusal("eval", *scoring(tmp_path / name))
    assert not (tmp_path / "scores").exists()
    snl("eval", *scoring(tmp_path / "copy"), "corrected=true")
    assert metrics(tmp_path / "scores")["corrected"]


def as_released(output):
    las = laspy.read(output / "d.laz")
    las.vlrs = [record for record in las.vlrs if record.user_id != "sparse_nonlocal"]
    las.write(output / "d.laz")
    for path in output.glob(".snl-predict/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text())[:6]))


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
def test_only_the_field_that_was_predicted_is_refused(scene_run, tmp_path, scoring, released):
    points, codes = toy_scene(np.random.default_rng(0))
    codes[10:20] = GROUND + ROOF - codes[10:20]  # so that even a perfect prediction differs from the labels
    source = write_las(tmp_path / "source/d.laz", points, codes).parent
    for name, field in {"replaced": "classification", "kept": "predicted"}.items():
        predict(scene_run, source, tmp_path / name, f"field={field}")
        if released:
            as_released(tmp_path / name)
    assert "written by snl-predict" in refusal("eval", *scoring(tmp_path / "replaced"))
    assert "written by snl-predict" in refusal("eval", *scoring(tmp_path / "kept"), "data.label_field=predicted")
    snl("eval", *scoring(tmp_path / "kept"))
    assert metrics(tmp_path / "scores")["count"] == 2990


def test_true_files_beside_predictions_are_scored(scene_run, scenes, tmp_path, scoring):
    predict(scene_run, scenes / "test", tmp_path / "out", "format=ply")
    shutil.copy(scenes / "train/a.laz", tmp_path / "out/d.laz")
    snl("eval", *scoring(tmp_path / "out"), "data.suffixes=[.laz]")
    assert metrics(tmp_path / "scores")["count"] == 2990


@pytest.mark.slow
@pytest.mark.parametrize("output", ["site", "site/labels"])
def test_a_predicted_label_file_is_refused(scene_run, tmp_path, scoring, output):
    points, codes = toy_scene(np.random.default_rng(1))
    (site := tmp_path / "site").mkdir()
    np.savez(site / "s.npz", points=points, intensity=np.arange(len(codes)) % 100)
    predict(scene_run, site, tmp_path / output)
    assert f"{output}/s.labels were written by snl-predict" in refusal("eval", *scoring(site), "data.label_field=''")
