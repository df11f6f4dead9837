"""Real processes, joined by gloo on the loopback interface."""

import os
import socket

import pytest

from tests.commands import assert_same_weights, finish, metrics, on_objects, on_scenes, own_network, snl, start, stored

pytestmark = pytest.mark.slow
COMPARABLE = ["train.freeze_norm=true", "model.dropout=0", "optim=sgd", "optim.lr=0.01", "train.epochs=2"]
FAULTS = """
import os, pathlib

class DiesOnce:
    calls = 0

    def __call__(self, cloud, random):
        self.calls += 1
        if os.environ.get("RANK") == "1" and self.calls == 30 and not pathlib.Path("died").exists():
            pathlib.Path("died").touch()
            os.kill(os.getpid(), 9)
        return cloud

class DiesBeforeJoining:
    def __init__(self):
        if os.environ.get("RANK") == "1" and not pathlib.Path("died").exists():
            pathlib.Path("died").touch()
            os.kill(os.getpid(), 9)

    def __call__(self, cloud, random):
        return cloud
"""


def torchrun(command, *words, machines=1, restarts=0, c10d=False, **options):
    """Two ranks: on one machine, or under two launchers as on two."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", f"--nnodes={machines}", f"--nproc-per-node={2 // machines}"]
    launcher.append(f"--max-restarts={restarts}")
    if c10d:
        launcher += [
            "--rdzv-backend=c10d",
            "--rdzv-id=test",
            f"--rdzv-endpoint=127.0.0.1:{port}",
            "--local-addr=127.0.0.1",
        ]
        launchers = [[*launcher, f"--rdzv-conf=is_host={rank == 0}"] for rank in range(machines)]
    else:
        launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        launchers = [[*launcher, f"--node-rank={rank}"] for rank in range(machines)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONPATH": "."}
    return "".join(map(finish, [start(command, *words, launcher=x, env=environment, **options) for x in launchers]))


def test_two_ranks_train_a_users_network_as_one_process_does(objects, tmp_path):
    comparable = [word for word in COMPARABLE if not word.startswith("model.")]
    words = [*own_network(on_objects(objects)), *comparable, "loss=focal", "attention=nonlocal", "attention.after=down"]
    snl("train", *words, "train.patience=5", f"output={tmp_path / 'one'}")
    torchrun("train", *words, "train.patience=5", f"output={tmp_path / 'two'}")
    assert_same_weights(tmp_path / "one", tmp_path / "two", 1e-5)


@pytest.mark.parametrize(("task", "engine_name", "machines"), [("objects", "builtin", 2), ("scenes", "minkowski", 1)])
def test_two_ranks_match_one_process(task, engine_name, machines, request, tmp_path):
    if engine_name == "minkowski":
        request.getfixturevalue("minkowski")
    words = (on_objects if task == "objects" else on_scenes)(request.getfixturevalue(task))
    # An odd batch, so that the ranks get unequal shares and one of them an empty part.
    words += [*COMPARABLE, f"engine={engine_name}", "train.batch_size=3"]
    words += ["loss=cross_entropy"]  # The Lovász loss depends on how a batch is shared out.
    snl("train", *words, f"output={tmp_path / 'one'}")
    out = torchrun("train", *words, "train.accumulate=2", f"output={tmp_path / 'two'}", machines=machines)
    assert_same_weights(tmp_path / "one", tmp_path / "two", 1e-4)
    assert metrics(tmp_path / "one")["count"] == metrics(tmp_path / "two")["count"]
    assert out.count("Next:") == len(list((tmp_path / "two").glob("events.*"))) == 1


def test_each_sample_is_scored_once(object_run, tmp_path):
    snl("eval", f"checkpoint={object_run / 'best.pt'}", f"output={tmp_path / 'one'}")
    torchrun("eval", f"checkpoint={object_run / 'best.pt'}", f"output={tmp_path / 'two'}")
    assert metrics(tmp_path / "two") == metrics(tmp_path / "one")
    assert metrics(tmp_path / "two")["count"] == 9


@pytest.mark.parametrize(("fault", "machines"), [("DiesOnce", 1), ("DiesOnce", 2), ("DiesBeforeJoining", 2)])
def test_torchrun_restarts_and_ends_the_run_when_a_rank_dies(fault, machines, objects, tmp_path, monkeypatch):
    (tmp_path / "faults.py").write_text(FAULTS)
    monkeypatch.syspath_prepend(tmp_path)
    words = [*on_objects(objects), *COMPARABLE, "train.epochs=4", f"data.augment=[{{_target_:faults.{fault}}}]"]
    snl("train", *words, f"output={tmp_path / 'one'}")
    out = torchrun(
        "train", *words, "resume=auto", "output=two", machines=machines, restarts=3, c10d=machines > 1, cwd=tmp_path
    )
    assert (tmp_path / "died").exists()
    assert ("Resuming at step" in out) == (fault == "DiesOnce")
    assert stored(tmp_path / "two/last.pt")["training"]["progress"]["steps"] == 20
    assert_same_weights(tmp_path / "one", tmp_path / "two", 1e-4)
