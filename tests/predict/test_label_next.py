from pathlib import Path

import laspy
import numpy as np
import pytest

from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.predict.label_next import draw_apart
from tests.commands import refusal, snl, table
from tests.toy_data import toy_scene, write_las

TABLE = "snl-label-next.csv"


def test_places_are_drawn_by_their_weight():
    voxels, random = 100 * np.eye(3), np.random.default_rng(0)
    firsts = [draw_apart(voxels, np.array([0.1, 0.3, 0.6]), 1, random)[0][0] for _ in range(2000)]
    np.testing.assert_allclose(np.bincount(firsts) / 2000, [0.1, 0.3, 0.6], atol=0.03)


def test_places_lie_apart_and_may_run_out():
    random = np.random.default_rng(0)
    voxels = random.random((90, 3)) + np.repeat(100 * np.eye(3), 30, axis=0)
    indices, priorities = draw_apart(voxels, np.ones(90), 10, random)
    assert sorted(indices // 30) == [0, 1, 2]
    assert (np.diff(priorities) < 0).all()
    assert not len(draw_apart(voxels[:0], np.ones(0), 10, random)[0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_listed_places_are_doubtful_rows_of_their_files_and_survive_resuming(tmp_path):
    for number in range(2):
        points, codes = toy_scene(np.random.default_rng(number))
        write_las(tmp_path / f"tiles/{'=ab'[number]}.las", points * (3, 3, 0.3) + (1e3 * number, 0, 0), 0 * codes)
    words = ["checkpoint=airborne", f"input={tmp_path / 'tiles'}", f"output={tmp_path / 'out'}", "label_next=10"]
    snl("predict", *words)
    rows, predictor = table(tmp_path / "out" / TABLE), Predictor("airborne")
    assert len(rows) == 10
    assert {row["file"] for row in rows} == {"'=.las", "a.las"}
    for row in rows:
        path, index = tmp_path / "tiles" / row["file"].lstrip("'"), int(row["row"])
        np.testing.assert_allclose([float(row[axis]) for axis in "xyz"], laspy.read(path).xyz[index], rtol=0, atol=1e-4)
        probabilities = dict(
            zip(predictor.classes.values(), predictor.prediction(path).probabilities[index], strict=True)
        )
        first, second = sorted(probabilities, key=probabilities.get)[-2:]
        assert (second, first) == (row["likeliest"], row["second"])
        assert probabilities[second] - probabilities[first] < 0.95
    assert not list(laspy.read(tmp_path / "out/a.las").point_format.extra_dimension_names)

    (tmp_path / "out/a.las").unlink()
    snl("predict", *words, "resume=auto")
    assert table(tmp_path / "out" / TABLE) == rows
    snl("predict", "checkpoint=airborne", f"input={tmp_path / 'out'}", f"output={tmp_path / 'again'}")
    assert [row["file"] for row in table(tmp_path / "again/snl-predict.csv")] == ["'=.las", "a.las"]


def test_objects_have_no_places(tmp_path):
    checkpoint = Path(__file__).parents[1] / "release/format_1/objects.pt"
    words = [f"checkpoint={checkpoint}", f"input={tmp_path}", f"output={tmp_path / 'out'}", "label_next=5"]
    assert "label_next is for the semantic segmentation" in refusal("predict", *words)
