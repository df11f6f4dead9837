"""A folder as one survey: context from neighbours, continuing, and several processes."""

import os
import shutil
import threading

import laspy
import numpy as np
import pytest

from sparse_nonlocal.data import survey
from sparse_nonlocal.errors import BadFileError
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.predict.manifest import Manifest
from sparse_nonlocal.predict.pipeline import overlapped
from sparse_nonlocal.utils.storage import aside_of
from tests.commands import finish, predict, refusal, start, table
from tests.toy_data import dataset_of, reader, toy_scene, write_las

POINTS, CODES = toy_scene(np.random.default_rng(1))
INTENSITY = np.arange(len(CODES)) % 100


def refused(run, source, output, *words):
    return refusal("predict", f"checkpoint={run / 'best.pt'}", f"input={source}", f"output={output}", *words)


def open_trained_for(run):
    return Predictor(run / "best.pt")._trained


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.la?")}


def cut(folder, points, piece):
    for number in np.unique(piece):
        rows = piece == number
        write_las(folder / f"{number}.laz", points[rows], np.ones(rows.sum(), int), intensity=INTENSITY[rows])


def joined(folder, piece, field):
    values = np.empty(len(piece))
    for number in np.unique(piece):
        values[piece == number] = laspy.read(folder / f"{number}.laz")[field]
    return values


@pytest.mark.slow
@pytest.mark.parametrize("small_bytes", [0, survey.SMALL_BYTES], ids=["by headers", "by points"])
def test_a_tile_cut_into_four_gets_the_whole_tiles_answers(smoothed_run, tmp_path, monkeypatch, small_bytes):
    monkeypatch.setattr(survey, "SMALL_BYTES", small_bytes)
    whole = Predictor(smoothed_run / "best.pt").prediction(
        write_las(tmp_path / "whole.laz", POINTS, np.ones_like(CODES))
    )
    piece = (POINTS[:, :2] > np.median(POINTS[CODES == 6, :2], 0)) @ [1, 2]  # through the roof
    cut(tmp_path / "in", POINTS, piece)
    for name, words in {"apart": ["neighbours=false"], "together": []}.items():
        predict(smoothed_run, tmp_path / "in", tmp_path / name, "confidence=true", *words)
    np.testing.assert_array_equal(joined(tmp_path / "together", piece, "classification"), whole.codes)
    np.testing.assert_allclose(joined(tmp_path / "together", piece, "confidence"), whole.confidence, atol=1e-4)
    assert np.abs(joined(tmp_path / "apart", piece, "confidence") - whole.confidence).max() > 0.01


@pytest.mark.parametrize("rim_rows", [0, survey.RIM_ROWS])
def test_a_file_gets_only_the_points_near_it_on_the_common_grid(tmp_path, monkeypatch, rim_rows):
    monkeypatch.setattr(survey, "RIM_ROWS", rim_rows)
    points = (POINTS * [150, 0.05, 0]).round(3)  # a strip of 3 km
    cut(tmp_path, points, piece := (points[:, 0] // 300).astype(int))
    scenes = reader(dataset_of("scenes", tmp_path, features=["offset"], voxel_unit="m"))
    whole = scenes.surveys(sorted(tmp_path.iterdir()), all_tiles=False)[tmp_path / "7.laz"]
    assert [path.name for path in whole.neighbours(tmp_path / "7.laz")] == ["6.laz", "8.laz"]
    prepared, own = scenes.prepare_file(tmp_path / "7.laz", whole), points[piece == 7]
    near = (points[:, 0] > own[:, 0].min() - 25.5) & (points[:, 0] < own[:, 0].max() + 25.5)
    assert len(own) < len(prepared.cloud.points) == pytest.approx(near.sum(), abs=5)
    moved = np.median(own - points.min(0) - prepared.cloud.points[prepared.merged_into], 0)
    assert moved == pytest.approx([2048, 0, 0], abs=1e-3)  # a whole number of any stride


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["data.standardize=[intensity]"]], ids=["by default", "standardized"])
def test_a_neighbour_on_another_scale_is_rescaled_apart(scene_run, tmp_path, words):
    piece = (POINTS[:, 0] > 10).astype(int)
    for name, gain in {"even": 1, "odd": 14}.items():
        cut(tmp_path / name, POINTS, piece)
        rows = piece == 1
        write_las(tmp_path / name / "1.laz", POINTS[rows], np.ones(rows.sum(), int), intensity=gain * INTENSITY[rows])
        predict(scene_run, tmp_path / name, tmp_path / f"{name}_out", "confidence=true", *words)
    even, odd = (joined(tmp_path / f"{name}_out", piece, "confidence") for name in ("even", "odd"))
    np.testing.assert_allclose(odd, even, atol=0.01)


def test_all_tiles_on_another_scale_get_one_correction(scene_run, tmp_path):
    piece, trained = (POINTS[:, 0] > 10).astype(int), open_trained_for(scene_run)
    for number, gain in enumerate((14, 17)):  # as if one tile held brighter things
        rows = piece == number
        write_las(tmp_path / f"{number}.laz", POINTS[rows], np.ones(rows.sum(), int), intensity=gain * INTENSITY[rows])
    paths = sorted(tmp_path.iterdir())
    scenes = reader(trained.dataset)
    inputs = [scenes.prepare_file(path, scenes.surveys(paths, all_tiles=False)[path]) for path in paths]
    first, second = (found.cloud.fields["intensity"][found.merged_into].mean() for found in inputs)
    assert second / first == pytest.approx(17 / 14, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("offset", "shift", "crs", "are_tiles"),
    [
        ((600_000, 6_000_000, 0), 20, None, True),
        ((600_000, 6_000_000, 0), 18, None, True),  # with a buffer
        ((0, 0, 0), 20, "EPSG:2154", True),
        ((0, 0, 0), 20, None, False),
        ((600_000, 6_000_000, 0), 10, None, False),
        ((600_000, 6_000_000, 0), 2000, None, False),
    ],
)
def test_only_adjacent_georeferenced_files_are_tiles(scene_run, tmp_path, offset, shift, crs, are_tiles):
    write_las(tmp_path / "in/a.laz", POINTS, np.ones_like(CODES), offset, crs)
    write_las(tmp_path / "in/b.laz", POINTS + np.array([shift, 0, 0.3]), np.ones_like(CODES), offset, crs)
    predict(scene_run, tmp_path / "in", tmp_path / "out", "confidence=true")
    alone = Predictor(scene_run / "best.pt").prediction(tmp_path / "in/b.laz").confidence
    assert np.array_equal(laspy.read(tmp_path / "out/b.laz").confidence, alone) != are_tiles


def test_a_row_at_the_origin_does_not_part_a_tile_from_its_neighbours(tmp_path):
    for number in range(3):
        points = POINTS + np.array([20 * number + 600_000, 900_000, 0])
        points[0] *= number != 1
        write_las(tmp_path / f"{number}.laz", points, CODES, offset=(0, 0, 0))
    tiles = reader(dataset_of("scenes", tmp_path)).surveys(sorted(tmp_path.iterdir()), all_tiles=False)[
        tmp_path / "1.laz"
    ]
    assert [path.name for path in tiles.neighbours(tmp_path / "1.laz")] == ["0.laz", "2.laz"]


def test_files_that_are_no_survey_are_refused(scene_run, tmp_path):
    for number in range(11):
        write_las(tmp_path / f"in/{number}.laz", POINTS[:50], CODES[:50])
    assert "tiles of one survey" in refused(scene_run, tmp_path / "in", tmp_path / "out", "neighbours=true")


def test_a_header_with_wrong_bounds_or_a_bad_neighbour_is_named(scene_run, tmp_path):
    cut(tmp_path / "in", POINTS, (POINTS[:, 0] // 7).astype(int))
    (tmp_path / "in/2.laz").write_bytes(b"LASF")
    with (tmp_path / "in/0.laz").open("r+b") as file:
        file.seek(179)  # the highest x
        file.write(np.float64(600_001).tobytes())
    message = refused(scene_run, tmp_path / "in", tmp_path / "out", "neighbours=true")
    assert "0.laz: The file has points outside the bounds in its header" in message
    assert "2.laz: " in message
    assert list(stamps(tmp_path / "out")) == ["1.laz"]


@pytest.mark.slow
def test_resuming_does_only_what_is_missing_or_changed(scene_run, scenes, tmp_path):
    source, output = shutil.copytree(scenes / "train", tmp_path / "in"), tmp_path / "out"
    for name in ("c.laz", "d.laz"):
        shutil.copy(source / "a.laz", source / name)
    predict(scene_run, source, output)
    before, content = stamps(output), (output / "c.laz").read_bytes()
    (output / "c.laz").rename(aside_of(output / "c.laz"))
    aside_of(output / "a.laz").touch()
    write_las(source / "d.laz", POINTS[:2000], CODES[:2000])

    predict(scene_run, source, output, "resume=auto", "data.max_voxels=2000")
    assert {name for name, stamp in stamps(output).items() if stamp != before[name]} == {"c.laz", "d.laz"}
    assert ((output / "c.laz").read_bytes(), len(laspy.read(output / "d.laz"))) == (content, 2000)
    assert list(output.glob(".*.partial")) == []


@pytest.mark.slow
def test_results_of_other_settings_are_not_taken_for_finished(scene_run, scenes, tmp_path):
    predict(scene_run, scenes / "test", tmp_path)
    assert "other settings" in refused(scene_run, scenes / "test", tmp_path, "resume=auto", "confidence=true")
    predict(scene_run, scenes / "test", tmp_path, "resume=auto", "confidence=true", "overwrite=true")
    assert laspy.read(tmp_path / "d.laz").confidence[10:].min() >= 0.5

    shutil.rmtree(tmp_path / ".snl-predict")
    before = stamps(tmp_path)
    assert "nothing says which checkpoint" in refused(scene_run, scenes / "test", tmp_path, "resume=auto")
    assert (stamps(tmp_path), (tmp_path / ".snl-predict").exists()) == (before, False)


@pytest.mark.slow
def test_resuming_spares_another_inputs_results(scene_run, object_run, objects, tmp_path):
    for name, rows in {"first": 3000, "second": 2000}.items():
        write_las(tmp_path / name / "a.laz", POINTS[:rows], CODES[:rows])
    predict(scene_run, tmp_path / "first", tmp_path / "out")
    before = stamps(tmp_path / "out")
    assert "another input" in refused(scene_run, tmp_path / "second", tmp_path / "out", "resume=auto")
    predict(scene_run, (tmp_path / "first").rename(tmp_path / "moved"), tmp_path / "out", "resume=auto")
    assert stamps(tmp_path / "out") == before
    predict(object_run, objects / "pole/test", tmp_path)
    assert "another input" in refused(object_run, objects / "pole/test/0.xyz", tmp_path, "resume=auto")


@pytest.mark.slow
def test_a_later_array_is_refused_or_overwrites(scene_run, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "1")
    predict(scene_run, scenes / "test", tmp_path)
    (tmp_path / "d.laz").write_bytes(b"")
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "2")
    assert "exists" in refused(scene_run, scenes / "test", tmp_path)
    predict(scene_run, scenes / "test", tmp_path, "overwrite=true")
    assert len(laspy.read(tmp_path / "d.laz")) == 3000


@pytest.mark.slow
def test_objects_go_on_after_an_interruption(object_run, objects, tmp_path, monkeypatch, capsys):
    predict(object_run, objects / "pole", tmp_path / "whole")
    read, calls = np.loadtxt, iter(range(100))

    def interrupted(*arguments, **options):
        if next(calls) == 6:
            raise KeyboardInterrupt
        return read(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):  # noqa: PT012
        patch.setattr(np, "loadtxt", interrupted)
        predict(object_run, objects / "pole", tmp_path / "out")
    assert not (tmp_path / "out/predictions.csv").exists()
    predict(object_run, objects / "pole", tmp_path / "out", "resume=auto")
    assert " of 12 files are done already" in capsys.readouterr().out
    assert table(tmp_path / "out/predictions.csv") == table(tmp_path / "whole/predictions.csv")


def test_array_tasks_leave_each_others_files_alone(object_run, objects, tmp_path, monkeypatch):
    for name, value in {"COUNT": 2, "MIN": 1, "ID": 2}.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))
    names = sorted(path.relative_to(objects / "pole") for path in (objects / "pole").rglob("*.xyz"))
    other = Manifest(objects / "pole", tmp_path, "")
    claims = other.claimed(names)
    held = [next(claims), next(claims)]
    assert held == names[6:8]

    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    predict(object_run, objects / "pole", tmp_path)
    assert [row["file"] for row in table(tmp_path / "predictions.csv")] == [str(n) for n in names if n not in held]
    for name in held:
        other.release(name)
    predict(object_run, objects / "pole", tmp_path)
    assert [row["file"] for row in table(tmp_path / "predictions.csv")] == list(map(str, names))


@pytest.mark.slow
def test_ranks_label_each_file_once(scene_run, scenes, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(30):
        os.link(shutil.copy(scenes / "test/d.laz", tmp_path / "one.laz"), tmp_path / f"in/{number}.laz")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    words = [f"checkpoint={scene_run / 'best.pt'}", f"input={tmp_path / 'in'}", f"output={tmp_path / 'out'}"]
    lines = finish(start("predict", *words, "device=cpu", launcher=torchrun)).splitlines()
    assert sum(int(line.split()[1]) for line in lines if line.startswith("Labelled")) == 30
    assert len({path.read_bytes() for path in (tmp_path / "out").glob("*.laz")}) == 1
    assert len(stamps(tmp_path / "out")) == 30


@pytest.mark.slow
@pytest.mark.parametrize("truth", ["labels/s.labels", "s.txt", "s.labels"])
def test_a_prediction_never_shadows_the_truth(scene_run, tmp_path, truth):
    (tmp_path / "test/labels").mkdir(parents=True)
    np.savez(tmp_path / "test/s", points=POINTS, intensity=INTENSITY)
    np.savetxt(tmp_path / "test" / truth, CODES, "%d")
    message = refused(scene_run, tmp_path / "test", tmp_path / "test", "overwrite=true")
    assert ("never overwritten" if truth == "s.labels" else "would be taken for the true labels") in message
    assert "Choose another output" in refused(scene_run, tmp_path / "test", tmp_path / "test", "format=ply")

    np.savetxt(tmp_path / "test/s.seg", CODES, "%d")
    with pytest.raises(ValueError, match="two label files"):
        dataset_of("scenes", tmp_path).prepare(["test"])


def test_reading_and_writing_overlap_with_the_network():
    all_three = threading.Barrier(3, timeout=60)  # breaks unless three stages are at work at once

    def stage(meeting_job):
        def work(job, *_):
            if job == 4:
                raise BadFileError("bad")
            if job == meeting_job:
                all_three.wait()

        return work

    outcomes = overlapped(range(1, 6), stage(3), stage(2), stage(1), lambda *_: True)
    assert [(job, bool(error)) for job, error in outcomes] == [(job, job == 4) for job in range(1, 6)]
