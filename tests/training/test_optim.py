import math

import numpy as np
import pytest
import torch
from torch import nn

from sparse_nonlocal.attention import GlobalContext
from sparse_nonlocal.config.training import OptimSettings
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.training.optim import build_optimizer
from sparse_nonlocal.training.schedule import Schedule
from tests.toy_data import optim_settings

SETTINGS = optim_settings("adamw", lr=0.1, momentum=0.9, weight_decay=0.5, warmup=0)


def model_on(engine):
    layers = {
        "convolution": engine.MinkowskiConvolution(1, 4, kernel_size=1, bias=True, dimension=3),
        "instance_norm": engine.MinkowskiInstanceNorm(4),
        "layer_norm": nn.LayerNorm((2, 4)),
        "block": GlobalContext(4),
    }
    model = nn.ModuleDict(layers)
    for parameter in model.parameters():
        nn.init.ones_(parameter)
        parameter.grad = torch.zeros_like(parameter)
    return model


def shrunk_by_a_step(model, optimizer):
    optimizer.step()
    return {name for name, parameter in model.named_parameters() if (parameter < 1).any()}


def test_only_matrices_decay(engine):
    model = model_on(engine)
    matrices = {"convolution.kernel", "block.score.weight", "block.transform.0.weight", "block.transform.3.weight"}
    assert shrunk_by_a_step(model, build_optimizer(model, SETTINGS)) == matrices


def test_a_run_that_began_with_decay_on_every_2d_parameter_resumes(engine):
    model = model_on(engine)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.5},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    resumed = build_optimizer(model, SETTINGS, torch.optim.AdamW(groups, 0.1).state_dict())
    assert shrunk_by_a_step(model, resumed) == {name for name, p in model.named_parameters() if p.ndim > 1}


def rates_over(steps, start=0, **changes):
    """Of the first layer's weight and of the second's, at each step."""
    model, settings = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), OptimSettings(**dict(SETTINGS) | changes)
    optimizer = build_optimizer(model, settings)
    schedule, found = Schedule(optimizer, settings, steps, steps_per_epoch=2), []
    for step in range(start, steps):
        schedule.set_rates(step)
        rate_of = {parameter: group["lr"] for group in optimizer.param_groups for parameter in group["params"]}
        found.append([rate_of[layer.weight] for layer in model])
    return found


def test_chosen_parameters_follow_the_schedule_from_their_own_peak():
    shares = [(1 + math.cos(math.pi * step / 4)) / 2 for step in range(4)]
    np.testing.assert_allclose(rates_over(4, rates={"*": 7, "1": 2}), np.outer(shares, [7, 2]))
    with pytest.raises(UserError, match=r"optim.rates: 'head' matches no parameter. They are in 0.weight"):
        rates_over(4, rates={"head": 1})


@pytest.mark.parametrize("start", [0, 3])
def test_a_scheduler_of_torchs_steps_by_step_or_by_epoch_and_catches_up(start):
    halving = {"_target_": "torch.optim.lr_scheduler.ExponentialLR", "gamma": 0.5}
    for every, powers in ("step", np.arange(6)), ("epoch", np.arange(6) // 2):
        found = rates_over(6, start, schedule=halving, schedule_every=every, rates={"1": 2})
        np.testing.assert_allclose(found, np.outer(0.5**powers, [0.1, 2])[start:])


def test_a_scheduler_is_told_the_length_and_the_peaks():
    found = np.array(rates_over(10, schedule={"_target_": "torch.optim.lr_scheduler.OneCycleLR"}, rates={"1": 2}))
    np.testing.assert_allclose([found.max(0), found[-1]], [[0.1, 2], [0.1 / 25e4, 2 / 25e4]])


def test_one_cycle_suits_a_run_of_any_length():
    for steps in range(1, 45):  # at 20, the rise takes exactly one step
        rates = np.array(rates_over(steps, curve="one_cycle", warmup=0.05))
        assert (rates.max(), rates[-1, 0]) == pytest.approx((0.1, 1e-5 if steps > 1 else 0.1), rel=0.01)


def test_one_cycle_also_cycles_sgds_momentum():
    settings = OptimSettings(**dict(SETTINGS) | {"name": "sgd", "curve": "one_cycle", "warmup": 0.25})
    ours, theirs = (build_optimizer(nn.Linear(2, 2), settings) for _ in range(2))
    schedule, scheduler = (
        Schedule(ours, settings, 20),
        torch.optim.lr_scheduler.OneCycleLR(theirs, 0.1, 20, pct_start=0.25),
    )
    for step in range(20):
        schedule.set_rates(step)
        assert ours.param_groups[0]["momentum"] == pytest.approx(theirs.param_groups[0]["momentum"])
        theirs.step()
        scheduler.step()
