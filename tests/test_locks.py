"""Locks on a disk without flock. A process on another node is one whose host has another name."""

import errno
import fcntl
import logging
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils import locks
from tests.commands import on_objects, refusal, snl, stored
from tests.toy_data import load

HEARTBEAT, LEASE = 0.05, 0.5
HOLDER = """
import errno, fcntl, pathlib, socket, sys

def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from sparse_nonlocal.utils import locks

locks.HEARTBEAT_SECONDS, locks.LEASE_SECONDS = map(float, sys.argv[2:])
with locks.acquire(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def without_flock(monkeypatch, request):
    def flock(*_):
        raise OSError(number := getattr(request, "param", errno.ENOSYS), os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", HEARTBEAT)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE)
    monkeypatch.setattr(locks, "_end_process", lambda _: None)  # which here would be pytest's


@pytest.fixture
def hold(request):
    """Starts a process on another node that holds a lock until its stdin is closed."""

    def start(path):
        line = [sys.executable, "-c", HOLDER, path, str(HEARTBEAT), str(locks.LEASE_SECONDS)]
        holder = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        request.addfinalizer(lambda: kill(holder))
        assert holder.stdout.readline() == b"held\n"
        assert "another-node" in path.with_name(f"{path.name}.lease").read_text()
        return holder

    return start


def kill(holder):
    """And let as much time pass as even the quickest requeue takes."""
    with holder:
        holder.kill()
    time.sleep(3 * HEARTBEAT)


@pytest.mark.parametrize("without_flock", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], indirect=True)
def test_a_lock_excludes_others_until_it_is_released_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 600)
    held = locks.acquire(tmp_path / ".lock")
    with pytest.raises(TimeoutError):
        locks.acquire(tmp_path / ".lock", timeout=0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(held.close).result()
    locks.acquire(tmp_path / ".lock", timeout=0).close()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("clock_error", [0, -3600, 3600])
def test_the_living_are_told_from_the_dead_whatever_the_clocks_say(tmp_path, monkeypatch, hold, clock_error):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 600)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + clock_error)
    hold(tmp_path / "living")
    with pytest.raises(TimeoutError):
        locks.acquire(tmp_path / "living", timeout=0)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE)
    kill(hold(tmp_path / "dead"))
    locks.acquire(tmp_path / "dead", timeout=0).close()


def test_a_holder_that_stood_still_and_lost_its_lock_stops(tmp_path, hold, caplog, monkeypatch):
    monkeypatch.setattr(locks, "log", logging.getLogger("test_locks"))  # the commands' logger does not propagate
    holder = hold(tmp_path / ".lock")
    holder.send_signal(signal.SIGSTOP)
    with caplog.at_level(logging.INFO), locks.acquire(tmp_path / ".lock"):
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(60) == 1
        assert (tmp_path / ".lock.lease").exists()
    assert b"has lost its lock" in holder.stderr.read()
    assert "seems to have been killed" in caplog.text


def test_a_marker_that_cannot_be_taken_over_is_named(tmp_path):
    (tmp_path / ".lock.lease").write_text(f"{os.getpid()}\nanother-node\n")
    with pytest.raises(UserError, match=r"\.lock\.lease\. Delete that file"):
        locks.acquire(tmp_path / ".lock")


@pytest.mark.slow
def test_a_run_is_refused_while_another_lives_and_resumes_once_that_is_killed(objects, tmp_path, hold, monkeypatch):
    words = [*on_objects(objects), f"output={tmp_path}"]
    (tmp_path / ".lock").touch()  # as in a folder that was copied from a disk with flock
    snl("train", *words, "train.epochs=1")
    steps = stored(tmp_path / "last.pt")["training"]["progress"]["steps"]
    with monkeypatch.context() as patch:
        patch.setattr(locks, "LEASE_SECONDS", 600)
        living = hold(tmp_path / ".lock")
        assert "Another run is using" in refusal("train", *words)
        living.communicate()
    kill(hold(tmp_path / ".lock"))
    snl("train", *words, "train.epochs=2", "resume=auto")
    assert stored(tmp_path / "last.pt")["training"]["progress"]["steps"] == 2 * steps


def test_the_cache_is_rebuilt_after_its_builder_is_killed(scenes, tmp_path, hold, monkeypatch):
    monkeypatch.setenv("SNL_CACHE", str(tmp_path))
    options = {"label_field": "classification", "voxel_size": 0.5}
    entry = load("scenes", scenes, **options).split("train")[0].source.path
    entry.unlink()
    kill(hold(entry.with_name(".lock")))
    load("scenes", scenes, **options)
    assert entry.exists()
    assert not entry.with_name(".lock.lease").exists()
