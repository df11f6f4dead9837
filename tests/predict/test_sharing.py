"""Several commands with one output, and results that are not what the manifest recorded."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import folders
from sparse_nonlocal.predict.manifest import Lease, Manifest
from sparse_nonlocal.predict.records import entry_path
from tests.commands import finish, predict, refusal, start, table
from tests.toy_data import toy_scene

RELEASED_RUNS = Path(__file__).parents[1] / "release/runs_f74782a"
RELEASED_DIGESTS = {  # as commit cfcfb88 recorded them for those runs, with no key set
    "scenes": "edfa87834093ba45db1c8f1fb28ffcd3c443407073951e680080431ce4218985",
    "objects": "495d2ecde096431ddc32ef503d1daa216201b299ed031f0889347e5fd7aeef86",
}
PATIENCE = 300  # seconds, after which a test that would hang fails


def refused(run, source, output, *words):
    return refusal("predict", f"checkpoint={run / 'best.pt'}", f"input={source}", f"output={output}", *words)


@pytest.fixture
def folder_of(monkeypatch):
    """Builds what a command would work with, so that a test can run it on a thread."""

    def build(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(folders.Folder, "label", lambda folder: built.append(folder) or [])
            predict(*arguments)
        return built.pop()

    built = []
    return build


@contextmanager
def stopped_before(folder, name, go_on):
    """Runs `folder` until it is about to write the result of `name`."""
    arrived, write = threading.Event(), folder._write

    def paused(job, answer):
        if job.name == Path(name):
            arrived.set()
            assert go_on.wait(PATIENCE)
        write(job, answer)

    folder._write = paused
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(folder.label)
        try:
            assert arrived.wait(PATIENCE)
            yield
        finally:
            go_on.set()
        assert running.result() == []


@pytest.fixture
def tiles(scenes, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(6):
        shutil.copy(scenes / "test/d.laz", tmp_path / f"in/{number}.laz")
    return tmp_path / "in"


@pytest.mark.slow
@pytest.mark.parametrize("word", ["overwrite=false", "overwrite=true", "resume=auto"])
def test_other_work_is_refused_while_a_command_runs(scene_run, scenes, tiles, tmp_path, folder_of, word):
    output = tmp_path / "out"
    with stopped_before(folder_of(scene_run, tiles, output), "0.laz", threading.Event()):
        other_checkpoint = refused(RELEASED_RUNS / "scenes", tiles, output, word)
        assert "is writing to" in other_checkpoint
        assert "other settings" in refused(scene_run, tiles, output, word, "confidence=true")
        assert "from another input" in refused(scene_run, scenes / "test", output, word)
    assert sorted(path.name for path in output.glob("*.laz")) == [f"{number}.laz" for number in range(6)]
    predict(scene_run, scenes / "test", output, word)  # the folder is free again


@pytest.mark.slow
@pytest.mark.parametrize("word", ["overwrite=false", "overwrite=true", "resume=auto"])
def test_identical_commands_share_the_work(scene_run, tiles, tmp_path, folder_of, monkeypatch, word):
    first, second = (folder_of(scene_run, tiles, tmp_path / "out", word) for _ in range(2))
    go_on, wait_for = threading.Event(), second.manifest.wait_for
    monkeypatch.setattr(second.manifest, "wait_for", lambda name: (go_on.set(), wait_for(name)))
    with stopped_before(first, "1.laz", go_on):
        assert second.label() == []
        assert len(list((tmp_path / "out").glob("*.laz"))) == 6  # it does not end before the other's files are there
    assert (first._labelled + second._labelled, second._labelled >= 2) == (6, True)


@pytest.mark.slow
def test_identical_processes_give_one_whole_table(object_run, objects, tmp_path):
    words = [f"checkpoint={object_run / 'best.pt'}", f"input={objects}", f"output={tmp_path}", "resume=auto"]
    for process in [start("predict", *words, "device=cpu") for _ in range(2)]:
        finish(process)
    assert len(table(tmp_path / "predictions.csv")) == len(list(objects.rglob("*.xyz")))


def test_array_tasks_may_bring_their_own_inputs_unless_their_results_collide(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "1")

    def joined(source, result):
        return Manifest(tmp_path / source, tmp_path, "settings").joined([tmp_path / result])

    with (
        joined("a.laz", "a.laz"),
        joined("b.laz", "b.laz"),
        pytest.raises(UserError, match="from another input"),
        joined("other/a.laz", "a.laz"),
    ):
        pass


def test_a_killed_command_does_not_hold_the_folder(scene_run, scenes, tmp_path):
    (running := tmp_path / ".snl-predict/running").mkdir(parents=True)
    (running / "killed.json").write_text(json.dumps(Lease("other settings", "", "", [])))
    predict(scene_run, scenes / "test", tmp_path)
    assert list(running.iterdir()) == []


def as_released(output, name, digest=None):
    settings, stamp, done, source, _, row, *_ = json.loads(entry_path(output, name).read_text())
    entry_path(output, name).write_text(json.dumps([digest or settings, stamp, done, source, "None None", row]))


@pytest.mark.slow
@pytest.mark.parametrize(("task", "name"), [("scenes", "test/d.laz"), ("objects", "pole/test/0.xyz")])
def test_a_released_output_folder_resumes(task, name, request, tmp_path, capsys):
    source = request.getfixturevalue(task) / name
    predict(RELEASED_RUNS / task, source, tmp_path)
    as_released(tmp_path, Path(source.name), RELEASED_DIGESTS[task])
    predict(RELEASED_RUNS / task, source, tmp_path, "resume=auto")
    assert "1 of 1 files are done already" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("record", ["whole", "released", "absent"])
@pytest.mark.parametrize("suffix", ["laz", "las", "ply", "labels"])
def test_a_truncated_result_is_refused_or_redone(scene_run, tmp_path, suffix, record):
    points, codes = toy_scene(np.random.default_rng(1))
    np.savez(source := tmp_path / "s.npz", points=points, intensity=np.arange(len(codes)) % 100)
    output, words = tmp_path / "out", ["resume=auto", *([f"format={suffix}"] if suffix != "labels" else [])]
    predict(scene_run, source, output, *words)
    if record == "released":
        as_released(output, Path("s.npz"))
        predict(scene_run, source, output, *words)
    if record == "absent":
        shutil.rmtree(output / ".snl-predict")
    whole = (result := output / f"s.{suffix}").read_bytes()
    result.write_bytes(whole[: len(whole) // 2])

    message = refused(scene_run, source, output, *words)
    assert ("unknown origin" if record == "absent" else "cut short") in message
    assert ("overwrite=true" in message, result.stat().st_size) == (True, len(whole) // 2)
    predict(scene_run, source, output, *words, "overwrite=true")
    assert result.stat().st_size == len(whole)


def test_a_result_that_was_corrected_is_left_alone(scene_run, scenes, tmp_path):
    predict(scene_run, scenes / "test", tmp_path)
    shutil.copy(scenes / "test/d.laz", tmp_path)
    predict(scene_run, scenes / "test", tmp_path, "resume=auto")
    assert (tmp_path / "d.laz").read_bytes() == (scenes / "test/d.laz").read_bytes()
