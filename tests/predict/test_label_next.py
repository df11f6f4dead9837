from pathlib import Path
from types import SimpleNamespace

import laspy
import numpy as np
import pytest

from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.predict.label_next import Place, PlaceFinder, in_turn, most_doubtful
from tests.commands import refusal, snl, table
from tests.toy_data import toy_scene, write_las

TABLE = "snl-label-next.csv"


def test_doubt_is_one_minus_the_gap_between_the_two_likeliest_classes():
    probabilities = np.array([[0.5, 0.1, 0.4], [0.0, 1.0, 0.0], [0.1, 0.45, 0.45]])
    doubt, pairs = PlaceFinder(1, ["a", "b", "c"], SimpleNamespace()).select({"probabilities": probabilities}).values()
    np.testing.assert_allclose(doubt, [0.9, 0, 1])
    assert [divmod(pair, 3) for pair in pairs[[0, 2]]] == [(0, 2), (1, 2)]


def test_a_doubtful_patch_beats_a_lone_point_and_places_lie_apart():
    patch = np.random.default_rng(0).random((30, 3)) * 3
    voxels = np.vstack([patch, np.add(patch, [8, 0, 0]), np.add(patch, [100, 0, 0]), [[200, 0, 0]]])
    doubt = np.repeat([0.8, 0.7, 0.5, 1.0], [30, 30, 30, 1])
    doubt[7] = 0.9
    indices, sums = most_doubtful(voxels, doubt, 10)
    assert (indices // 30).tolist() == [0, 2, 3]
    assert indices[0] == 7
    np.testing.assert_allclose(sums, [29 * 0.64 + 0.81, 7.5, 1])


def test_a_rare_pair_of_classes_gets_its_turn():
    places = [Place(0, 0, 0, 0, "a", other, doubt) for other, doubt in [("b", 9), ("b", 10), ("b", 8), ("c", 4)]]
    assert in_turn(places) == [1, 0, 3, 2]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_listed_places_are_doubtful_rows_of_their_files_and_survive_resuming(tmp_path):
    for number in range(2):
        points, codes = toy_scene(np.random.default_rng(number))
        write_las(
            tmp_path / f"tiles/{'=ab'[number]}.las", points * (3, 3, 0.3) + (5e5 + 1e3 * number, 6e6, 0), 0 * codes
        )
    words = ["checkpoint=airborne", f"input={tmp_path / 'tiles'}", f"output={tmp_path / 'out'}", "label_next=5"]
    snl("predict", *words)
    rows, predictor = table(tmp_path / "out" / TABLE), Predictor("airborne")
    assert len(rows) == 5
    assert {row["file"] for row in rows} == {"'=.las", "a.las"}
    for row in rows:
        path, index = tmp_path / "tiles" / row["file"].lstrip("'"), int(row["row"])
        np.testing.assert_allclose([float(row[axis]) for axis in "xyz"], laspy.read(path).xyz[index], rtol=0, atol=1e-4)
        probabilities = dict(
            zip(predictor.classes.values(), predictor.prediction(path).probabilities[index], strict=True)
        )
        first, second = sorted(probabilities, key=probabilities.get)[-2:]
        assert {first, second} == {row["either"], row["other"]}
        assert probabilities[second] - probabilities[first] < 0.9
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
