import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from tests.toy_data import dataset_of, load, toy_scene, write_las, write_objects

needs_proc = pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="reads Linux's /proc")
STUCK_WORKERS = """
import os, pathlib, sys, time
from sparse_nonlocal.cli.errors import handle_errors
from sparse_nonlocal.utils.console import show_log
from sparse_nonlocal.data.cache import prepare_all

def stuck(path):
    path.with_name(f"{os.getpid()}.worker").touch()
    time.sleep(600)

show_log()
with handle_errors("train"):
    prepare_all([(pathlib.Path(sys.argv[1], name),) for name in "abcd"], stuck, "key", jobs=2)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SNL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_entries_are_made_anew_only_for_what_changed_or_broke(tmp_path, cache):
    root = write_objects(tmp_path / "data", [("train", 2)], ["cube"])

    def entries():
        return {(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in cache.rglob("*.pt")}

    def clouds_and_new_entries(**changes):
        before, examples = entries(), load("folder", root, **changes).examples
        return [examples[item].cloud.points.tobytes() for item in sorted(examples)], len(entries() - before)

    clouds, written = clouds_and_new_entries()
    assert written == 2
    assert clouds_and_new_entries() == clouds_and_new_entries(seed=1) == (clouds, 0)
    next(cache.rglob("index.json")).write_text("[3")
    assert clouds_and_new_entries() == (clouds, 0)

    cut, flipped = cache.rglob("*.pt")
    cut.write_bytes(cut.read_bytes()[:-50])
    content = bytearray(flipped.read_bytes())
    content[max(content.find(cloud) for cloud in clouds)] ^= 1
    flipped.write_bytes(content)
    assert clouds_and_new_entries() == (clouds, 2)

    shutil.copy(root / "cube/train/0.xyz", root / "cube/train/1.xyz")
    assert clouds_and_new_entries() == ([clouds[0]] * 2, 1)
    assert clouds_and_new_entries(voxel_size=0.1)[1] == 2
    assert sum(path.is_file() for path in root.rglob("*")) == 2


@needs_proc
def test_a_warm_cache_is_opened_without_its_lock_and_without_reading_its_points(tmp_path):
    options = {"label_field": "classification", "features": ["intensity"], "voxel_size": 0.1}

    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    def read_and_stored(rows):
        write_las(tmp_path / f"{rows}/train/a.las", *toy_scene(np.random.default_rng(0), rows))
        (scene,) = load("scenes", tmp_path / str(rows), **options).split("train")
        with FileLock(scene.source.path.with_name(".lock")):
            before = bytes_read()
            assert load("scenes", tmp_path / str(rows), **options).class_counts("train").sum() == rows - 10  # noise
            return np.array([bytes_read() - before, scene.source.path.stat().st_size])

    more_read, more_stored = read_and_stored(60_000) - read_and_stored(20_000)
    assert abs(more_read) < more_stored / 20


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@needs_proc
@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("parent", signal.SIGTERM, 143),
        ("group", signal.SIGINT, 130),
        ("worker", signal.SIGKILL, 1),
        ("parent", signal.SIGKILL, -9),
    ],
)
def test_stopping_the_preparation_leaves_no_process(tmp_path, victim, number, status):
    line = [sys.executable, "-c", STUCK_WORKERS, tmp_path]
    process = subprocess.Popen(line, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while len(workers := [int(path.stem) for path in tmp_path.glob("*.worker")]) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    os.kill({"parent": process.pid, "group": -process.pid, "worker": workers[0]}[victim], number)
    errors = process.communicate(timeout=120)[1]  # which waits for every process that shares the pipe
    assert process.returncode == status
    assert not any(map(alive, workers))
    if status > 0:
        assert "data.jobs" in errors
        assert "Traceback" not in errors


def test_a_warm_cache_knows_the_digests_without_opening_the_files(tmp_path, monkeypatch):
    root = write_objects(tmp_path / "data", [("train", 2)], ["cube"])

    def digests():
        objects = dataset_of("folder", root)
        objects.prepare(["train", "val", "test"])
        return objects.digests

    expected = {f"cube/train/{p.name}": hashlib.sha256(p.read_bytes()).hexdigest()[:16] for p in root.rglob("*.xyz")}
    assert digests() == expected
    opened, open_path = [], Path.open
    monkeypatch.setattr(Path, "open", lambda path, *a, **k: opened.append(path) or open_path(path, *a, **k))
    assert digests() == expected
    assert [path for path in opened if path.is_relative_to(root)] == []
