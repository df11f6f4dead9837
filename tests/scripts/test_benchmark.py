"""The benchmark's arithmetic, on made-up timings. test_gpu_check.py runs its processes."""

from types import SimpleNamespace

import numpy as np
import pytest

from scripts.benchmark import attention, measure, precision
from scripts.benchmark.__main__ import report
from scripts.benchmark.workloads import Batch, join
from sparse_nonlocal.kernels.precision import bf16_is_allowed
from sparse_nonlocal.predict import Predictor


def test_joined_batches_keep_their_samples_apart():
    batch = Batch(np.array([[0, 1, 1, 1], [1, 1, 1, 1], [1, 2, 1, 1]]), np.zeros((3, 3)), np.zeros(2))
    assert join([batch] * 3).coordinates[:, 0].tolist() == [0, 1, 1, 2, 3, 3, 4, 5, 5]


def test_an_engine_that_computes_something_else_is_not_timed():
    entrants = [measure.Contender(name, "", {}) for name in ("ours", "plain", "peer")]
    calls = [lambda *_, sign=sign: sign * np.ones(4) for sign in (1, 1, -1)]
    with pytest.raises(RuntimeError, match=r"not compute the same network.*peer"):
        measure.compare(entrants, calls, [None])


def test_a_peer_is_reported_at_its_best_setting_for_each_task():
    def row(name, threads, training, inference):
        times = {"training": training, "inference": inference}
        return {"name": name, "environment": {"THREADS": threads}, "logit_error": 0, **times}

    engines = [row("ours", "2", 0.1, 0.01), row("peer", "1", 0.4, 0.09), row("peer", "2", 0.7, 0.05)]
    engines[2] |= {"logit_error": 0.2}
    totals = {"voxels": 9, "flop": {"training": 5e9}, "dense_flops": 2e11, "growth": {"training": 11}}
    text = report("Title", totals | {"engines": engines})
    assert "| peer | 400.0 (4.00x) | 50.0 (5.00x) |" in text
    assert "peer, fastest training: THREADS=1" in text
    assert "peer with THREADS=2 is wrong, by 2e-01" in text
    assert "25% of dense matmul speed" in text


def test_the_attention_table_compares_the_medians_after_a_warm_up(monkeypatch):
    assert attention.step_seconds(attention.NonLocal(attention.CHANNELS), [30, 50], "auto") > 0
    seconds = iter([9, 9, 0.001, 0.004, 0.002, 0.006, 0.005, 0.007])
    monkeypatch.setattr(attention, "step_seconds", lambda *_: next(seconds))
    assert attention.table(3, [(attention.NonLocal, [30, 50])]).endswith("| 2 | 40 | 2.0 | 6.0 (3.00x) |")


def test_the_precision_table_times_each_step_with_and_without_bf16():
    def step(seconds):
        return seconds / 2 if bf16_is_allowed.get() else seconds

    runner = SimpleNamespace(training=step, inference=lambda seconds: step(seconds) / 4)
    assert precision.speed_table(runner, [9, 0.08, 0.1, 0.3]).endswith(
        "| Training step | 50.0 | 100.0 (2.00x) |\n| Inference | 12.5 | 25.0 (2.00x) |"
    )


@pytest.mark.slow
def test_bf16_changes_hardly_any_label_of_the_pretrained_model(scenes, monkeypatch):
    monkeypatch.setattr(precision.bfloat16, "IS_FAST", True)
    file = scenes / "test/d.laz"
    single, half = (Predictor("airborne", precision=name).prediction(file) for name in ("fp32", "bf16"))
    assert 0 < np.nanmax(abs(single.probabilities - half.probabilities)) < 0.1
    assert (share := (single.codes == half.codes).mean()) >= 0.995
    assert precision.labels_table([file]).endswith(f"| {share:.3%} |")
