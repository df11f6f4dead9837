"""Instance ids across files, and the table of instances."""

import shutil

import numpy as np
import pytest

from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor, instance_table
from sparse_nonlocal.predict.instance_table import final_ids
from tests.commands import predict, refusal, table
from tests.toy_data import toy_domes, write_las

POINTS, CODES, _ = toy_domes(np.random.default_rng(1), 10_000, width=32)
TILES = (POINTS[:, 0] > 12) * 2 + (POINTS[:, 1] > 20)  # Both borders run through domes.


@pytest.fixture
def tiles(tmp_path):
    for tile in range(4):
        write_las(tmp_path / "tiles" / f"{tile}.laz", POINTS[tile == TILES], 0 * CODES[tile == TILES])
    return tmp_path / "tiles"


def ids_in(folder, suffix=".laz"):
    ids = np.zeros(len(POINTS), int)
    for tile in range(4):
        ids[tile == TILES] = read_cloud(folder / f"{tile}{suffix}").fields["instance"]
    return ids


def is_same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def test_linked_parts_take_the_lowest_id_that_any_has_and_new_ones_the_next():
    ids, links = np.array([4, -1, -2, 9, -1, 9, -2]), np.array([[1, 0], [1, 3], [2, 6]])
    assert final_ids(ids, links).tolist() == [4, 4, 10, 4, 11, 4, 10]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["laz", "ply"])
def test_tiles_give_the_instances_of_the_whole_scene_and_the_table_describes_them(
    instance_run, tiles, tmp_path, suffix
):
    whole = Predictor(instance_run / "best.pt").predict(write_las(tmp_path / "whole.laz", POINTS, 0 * CODES))
    predict(instance_run, tiles, tmp_path / "found", f"format={suffix}")
    ids, rows = ids_in(tmp_path / "found", f".{suffix}"), table(tmp_path / "found" / "instances.csv")
    assert is_same_partition(ids, whole["instance"])
    assert sum(len(set(TILES[ids == number])) > 1 for number in set(ids) - {0}) >= 6
    assert [int(row["instance"]) for row in rows] == sorted(set(ids) - {0}) == list(range(1, len(rows) + 1))
    for row in rows:
        members = ids == int(row["instance"])
        points = POINTS[members] + (600_000, 6_000_000, 0)
        assert (row["class"], int(row["points"])) == ("6", members.sum())
        assert row["file"] == f"{np.bincount(TILES[members]).argmax()}.laz"
        assert [float(row[axis]) for axis in "xyz"] == pytest.approx(points.mean(0), abs=1e-4)
        assert [float(row[f"size_{axis}"]) for axis in "xyz"] == pytest.approx(np.ptp(points, axis=0), abs=1e-4)
        assert float(row["confidence"]) == pytest.approx(whole["instance_confidence"][members][0], abs=0.01)


@pytest.mark.slow
def test_the_network_s_own_tiles_cut_no_instance(instance_run, tmp_path):
    path = write_las(tmp_path / "whole.laz", POINTS, 0 * CODES)
    whole, tiled = (Predictor(instance_run / "best.pt", data={"max_voxels": n}).predict(path) for n in (9000, 400))
    assert is_same_partition(whole["instance"], tiled["instance"])


@pytest.mark.slow
def test_an_interrupted_numbering_is_finished_and_later_files_change_no_id(instance_run, tiles, tmp_path, monkeypatch):
    predict(instance_run, tiles, tmp_path / "straight")
    calls, replace = [], instance_table.replace_field

    def stopping(*arguments):
        replace(*arguments)
        calls.append(arguments)
        if len(calls) == 2:
            raise UserError("The disk is full.")

    monkeypatch.setattr(instance_table, "replace_field", stopping)
    with pytest.raises(SystemExit):
        predict(instance_run, tiles, tmp_path / "found")
    predict(instance_run, tiles, tmp_path / "found", "resume=auto")
    np.testing.assert_array_equal(ids := ids_in(tmp_path / "found"), ids_in(tmp_path / "straight"))

    (tmp_path / "found" / "1.laz").unlink()
    predict(instance_run, tiles, tmp_path / "found", "resume=auto")
    again = ids_in(tmp_path / "found")
    assert is_same_partition(again, ids)
    np.testing.assert_array_equal(again[TILES != 1], ids[TILES != 1])

    predict(instance_run, shutil.copy(tiles / "0.laz", tmp_path / "-other.laz"), tmp_path / "found")
    np.testing.assert_array_equal(ids_in(tmp_path / "found"), again)
    others = set(read_cloud(tmp_path / "found" / "-other.laz").fields["instance"]) - {0}
    assert min(others) > again.max()
    assert {int(row["instance"]) for row in table(tmp_path / "found" / "instances.csv")} == {*others, *again} - {0}

    predict(instance_run, tiles, tmp_path / "straight", "overwrite=true")
    np.testing.assert_array_equal(ids_in(tmp_path / "straight"), ids)


@pytest.mark.slow
def test_files_without_instances_and_a_table_of_the_user_s(instance_run, tmp_path):
    write_las(tmp_path / "in" / "empty.laz", POINTS[:0], CODES[:0])
    flat = np.vstack([POINTS[:3000] * (0.5, 0.5, 0.01), [np.nan] * 3])
    np.savetxt(tmp_path / "in" / "flat.xyz", flat)
    predict(instance_run, tmp_path / "in", tmp_path / "found")
    assert not read_cloud(tmp_path / "found" / "flat.ply").fields["instance"].any()
    assert table(tmp_path / "found" / "instances.csv") == []

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "instances.csv").write_text("tree,species\n")
    words = [f"checkpoint={instance_run / 'best.pt'}", f"input={tmp_path / 'in'}", f"output={tmp_path / 'mine'}"]
    assert "would be lost" in refusal("predict", *words)
