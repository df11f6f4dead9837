"""train.steps and train.minutes. No test waits for a clock: the costs are given."""

import pytest
import yaml

from sparse_nonlocal.training import run
from sparse_nonlocal.training.length import Costs, steps_within
from tests.commands import assert_same_weights, curve, metrics, on_objects, refusal, snl, stored


def settings(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())["train"]


def seconds_taken(steps, every, costs, steps_per_epoch):
    total = costs.trial
    for step in range(1, steps + 1):
        epoch, rest = divmod(step, steps_per_epoch)
        total += costs.step + costs.saving * (not rest or step == steps)
        total += (costs.validation + costs.saving) * (step == steps or not (rest or epoch % every))
    return total


@pytest.mark.parametrize("steps_per_epoch", [1, 7, 300, 5000])
@pytest.mark.parametrize("given", [None, 1, 4])
def test_the_steps_fill_the_time(steps_per_epoch, given):
    costs = Costs(trial=20, step=0.5, validation=15, saving=0.2)
    steps, every = steps_within(600, costs, steps_per_epoch, given)
    assert 600 - 16 <= seconds_taken(steps, every, costs, steps_per_epoch) <= 601
    assert every == given if given else steps // (steps_per_epoch * every) * costs.validation <= 60


def test_a_budget_that_the_trial_has_used_up_leaves_one_step():
    assert steps_within(5, Costs(20, 1, 1, 0), 10, None)[0] == 1


@pytest.mark.slow
def test_a_run_of_steps_ends_within_an_epoch_and_can_be_lengthened(objects, tmp_path):
    snl("train", *on_objects(objects), "train.steps=7", "train.epochs=50", f"output={tmp_path}")
    (first, _), *_, (last, _) = curve(tmp_path, "val/accuracy")
    assert (first, last, metrics(tmp_path)["training"]["steps"]) == (5, 7, 7)
    assert "train.steps=6 is fewer" in refusal("train", "resume=auto", f"output={tmp_path}", "train.steps=6")
    for word, steps in [("train.steps=9", 9), ("train.epochs=3", 15)]:
        snl("train", "resume=auto", f"output={tmp_path}", word)
        assert stored(tmp_path / "last.pt")["training"]["progress"]["steps"] == steps


@pytest.mark.slow
def test_minutes_become_steps_that_repeat_and_resume_exactly(objects, tmp_path, monkeypatch):
    measure, trials = run.measure_costs, []

    def with_known_costs(*arguments):
        trials.append(measure(*arguments))  # whose steps must leave no trace
        return Costs(trial=0, step=0.05, validation=0, saving=0)

    monkeypatch.setattr(run, "measure_costs", with_known_costs)
    words = [*on_objects(objects), "train.average_decay=0.9", "resume=auto"]
    for _ in range(2):
        snl("train", *words, "train.minutes=0.0105", f"output={tmp_path / 'timed'}")
    assert settings(tmp_path / "timed")["steps"] == 12
    snl("train", f"config={tmp_path / 'timed/config.yaml'}", f"output={tmp_path / 'repeated'}")
    snl("train", *words, "train.steps=12", f"output={tmp_path / 'counted'}")
    assert len(trials) == 1
    assert min(trials[0]) > 0
    for other in ("repeated", "counted"):
        assert_same_weights(tmp_path / "timed", tmp_path / other)

    assert "train.minutes: was" in refusal("train", *words, "train.minutes=1", f"output={tmp_path / 'timed'}")
    snl("train", f"config={tmp_path / 'timed/config.yaml'}", "train.minutes=0.0055", f"output={tmp_path / 'shorter'}")
    assert settings(tmp_path / "shorter")["steps"] == 6
