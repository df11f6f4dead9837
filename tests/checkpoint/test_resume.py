import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

from sparse_nonlocal.training.trainer import Trainer
from tests.commands import TINY, assert_same_weights, curve, metrics, on_objects, on_scenes, refusal, snl, start, stored
from tests.toy_data import toy_scene, write_objects

LONG = ["train.epochs=16", "train.log_every=1", "train.average_decay=0.9", "train.validate_every=4"]
KILLED_WHILE_SAVING = """
import io, os, torch
from sparse_nonlocal.cli.train import main
save, calls = torch.save, []
def die_halfway(content, file):
    calls.append(None)
    if len(calls) < 3:
        return save(content, file)
    save(content, whole := io.BytesIO())
    file.write(whole.getvalue()[: whole.tell() // 2])
    file.flush()
    os.kill(os.getpid(), 9)
torch.save = die_halfway
main()
"""


@pytest.fixture(scope="module")
def unbroken(objects, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    snl("train", *on_objects(objects), *LONG, f"output={folder}")
    return folder


def steps_done(folder):
    return stored(folder / "last.pt")["training"]["progress"]["steps"] if (folder / "last.pt").exists() else -1


def wait_for_step(step, folder, process):
    while steps_done(folder) < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def stop_after(steps, monkeypatch):
    """Make this process signal itself in the middle of that step."""
    train_step = Trainer.train_step

    def signalling(trainer, batches):
        if trainer.counters.steps + 1 == steps:
            signal.raise_signal(signal.SIGINT)
        return train_step(trainer, batches)

    monkeypatch.setattr(Trainer, "train_step", signalling)


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(objects, unbroken, tmp_path):
    words = [*on_objects(objects), *LONG, "resume=auto", f"output={tmp_path}"]
    moments = random.Random(0)
    for workers, minutes in ((0, 0), (2, 10), (1, 0)):
        step = steps_done(tmp_path) + moments.randint(2, 7)
        settings = [f"train.workers={workers}", f"train.save_minutes={minutes}"]
        with start("train", *words, *settings, start_new_session=True) as process:
            wait_for_step(step, tmp_path, process)
            time.sleep(moments.uniform(0, 0.03))
            os.killpg(process.pid, signal.SIGKILL)
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *words], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".*.pt.partial"))
    assert 0 < steps_done(tmp_path) < steps_done(unbroken)

    snl("train", *words)
    assert_same_weights(tmp_path, unbroken)
    assert metrics(tmp_path) | {"training": None} == metrics(unbroken) | {"training": None}
    for tag in ("train/loss", "val/accuracy", "val/loss"):
        assert curve(tmp_path, tag) == curve(unbroken, tag)


@pytest.mark.slow
def test_sigterm_to_the_whole_group_saves_and_prints_how_to_go_on(objects, unbroken, tmp_path):
    run = tmp_path / "my run"
    process = start("train", *on_objects(objects), *LONG, "train.workers=1", f"output={run}", start_new_session=True)
    wait_for_step(1, run, process)
    os.killpg(process.pid, signal.SIGTERM)
    out, errors = process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert "Traceback" not in errors
    snl("train", *shlex.split(out.splitlines()[-1])[1:])
    assert_same_weights(run, unbroken)


@pytest.mark.slow
def test_scenes_resume_from_mid_epoch_into_another_folder(scenes, tmp_path, monkeypatch):
    words = [*on_scenes(scenes), "train.epochs=3"]
    snl("train", *words, f"output={tmp_path / 'whole'}")
    stop_after(3, monkeypatch)
    with pytest.raises(SystemExit, match="130"):
        snl("train", *words, f"output={tmp_path / 'first'}")
    assert steps_done(tmp_path / "first") == 3
    assert 3 % (steps_done(tmp_path / "whole") // 3)
    snl("train", f"resume={tmp_path / 'first/last.pt'}", f"output={tmp_path / 'second'}")
    assert_same_weights(tmp_path / "whole", tmp_path / "second")


@pytest.mark.slow
def test_a_longer_schedule_is_honoured(objects, tmp_path):
    words = [*on_objects(objects), "train.log_every=1"]
    snl("train", *words, "train.epochs=8", f"output={tmp_path / 'long'}")
    snl("train", *words, "train.epochs=4", f"output={tmp_path / 'short'}")
    snl("train", "resume=auto", "train.epochs=8", f"output={tmp_path / 'short'}")
    long, extended = (curve(tmp_path / name, "train/learning_rate") for name in ("long", "short"))
    assert extended[20:] == long[20:]
    assert len(extended) == 40


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", ["seed=1", "data.voxel_size=0.3", "train.batch_size=4", "train.epochs=2", "optim.lr=0.3"]
)
def test_a_change_that_cannot_be_honoured_is_refused_by_name(object_run, change):
    before = {path: path.read_bytes() for path in object_run.iterdir() if path.is_file() and path.name != ".lock"}
    assert change.partition("=")[0] in refusal("train", "resume=auto", f"output={object_run}", change)
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.slow
def test_data_may_move_but_not_change(object_run, tmp_path):
    root, run = write_objects(tmp_path / "moved"), shutil.copytree(object_run, tmp_path / "run")
    snl("train", "resume=auto", f"output={run}", f"data.root={root}")
    (root / "cube/train/0.xyz").unlink()
    assert "train split have changed" in refusal("train", "resume=auto", f"output={run}")


def write_labelled_scenes(root):
    for number, name in enumerate(("train/a", "val/b", "test/c")):
        points, codes = toy_scene(np.random.default_rng(number), 500)
        (root / name).parent.mkdir(parents=True)
        np.savetxt(root / f"{name}.xyz", points, "%.3f")
        np.savetxt(root / f"{name}.labels", codes, "%d")


def edit_in_place(path):
    """One digit changes, while the size and the time of modification stay."""
    status, content = path.stat(), path.read_bytes()
    path.write_bytes(content.replace(b"2", b"6", 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["train/a.xyz", "train/a.labels", "val/b.xyz", "val/b.labels"])
def test_a_file_that_was_edited_in_place_is_refused_by_name(tmp_path, edited):
    root, resume = tmp_path / "data", ["resume=auto", f"output={tmp_path / 'run'}"]
    write_labelled_scenes(root)
    snl("train", *TINY, "data=scenes", f"data.root={root}", "data.voxel_size=0.5", "train.epochs=1", *resume)
    copy = shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copy)
    edit_in_place(root / edited)
    assert f"has changed: {edited.partition('.')[0]}.xyz." in refusal("train", *resume, "train.epochs=2")

    edit_in_place(copy / "test/c.xyz")  # which the run never read
    snl("train", *resume, "train.epochs=2", f"data.root={copy}")
    assert metrics(tmp_path / "run")["training"]["steps"] == steps_done(tmp_path / "run") > 1


@pytest.mark.slow
def test_an_edited_object_of_an_hdf5_file_is_refused(tmp_path):
    resume = ["resume=auto", f"output={tmp_path / 'run'}"]
    with h5py.File(tmp_path / "train.h5", "w") as file:
        file["data"], file["label"] = np.random.default_rng(0).random((10, 50, 3)), [0, 1] * 5
    snl("train", *on_objects(tmp_path), "data.test_fraction=0", "train.epochs=1", *resume)
    snl("train", *resume, "train.epochs=2")
    with h5py.File(tmp_path / "train.h5", "r+") as file:
        file["data"][3, 0, 0] = 0.5
    assert "has changed: train.h5:3." in refusal("train", *resume, "train.epochs=3")
