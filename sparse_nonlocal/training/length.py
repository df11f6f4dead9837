"""How long a run is. `train.epochs`, `train.steps` and `train.minutes` all come down to a number of steps."""

import copy
import logging
import math
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.training import TrainSettings
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.batches import TrainingBatches
from sparse_nonlocal.training.loop import load_batches
from sparse_nonlocal.training.trainer import Trainer
from sparse_nonlocal.utils.integers import ceil_div

log = logging.getLogger(__name__)
MIN_EPOCHS = 12
UNTIMED_STEPS, LEAST_TIMED_STEPS = 2, 3  # The first steps compile kernels and start workers.
TRIAL_SHARE, LONGEST_TRIAL = 0.05, 60  # of the budget, and in seconds
VALIDATION_SHARE = 0.1  # of the budget, unless the user says how often to validate
VALIDATION_COST = 0.5  # Scoring a sample takes about this share of the time of training on it.
_ENDLESS = 10**9


class Costs(NamedTuple):
    """In seconds."""

    trial: float
    step: float
    validation: float
    saving: float


def settled_length(
    train: TrainSettings,
    given: Collection[str],
    resumed: TrainSettings | None,
    steps_per_epoch: int,
    least_steps: int,
    measure: Callable[[], Costs],
) -> TrainSettings:
    """The settings to store, with `epochs` filled in, and with `steps` unless the run has whole epochs.

    Steps win over minutes, and minutes over epochs, but a key that the user has `given` wins over a stored one. Without
    any of them, the run has at least `least_steps`.
    """
    steps, minutes, every = train.steps, train.minutes, train.validate_every
    if train.epochs and "train.epochs" in given and not {"train.steps", "train.minutes"}.intersection(given):
        steps = minutes = None
    if minutes and not (steps and (resumed or "train.steps" in given or "train.minutes" not in given)):
        keeps_interval = "train.validate_every" in given
        steps, every = steps_within(60 * minutes, measure(), steps_per_epoch, every if keeps_interval else None)
        log.info(f"train.minutes={minutes:g} allows train.steps={steps}, with train.validate_every={every}.")
    epochs = ceil_div(steps, steps_per_epoch) if steps else train.epochs or (resumed and resumed.epochs)
    epochs = epochs or max(MIN_EPOCHS, ceil_div(least_steps, steps_per_epoch))
    return train.model_copy(update={"epochs": epochs, "steps": steps, "minutes": minutes, "validate_every": every})


def steps_within(seconds: float, costs: Costs, steps_per_epoch: int, validate_every: int | None) -> tuple[int, int]:
    """The number of steps that fit into `seconds`, and the number of epochs between validations."""
    epoch = steps_per_epoch * costs.step + costs.saving
    validation = costs.validation + costs.saving  # which may find a new best
    every = validate_every or max(1, math.ceil(validation / (VALIDATION_SHARE * epoch)))
    left = seconds - costs.trial - validation  # The last step is always validated.
    rounds, rest = divmod(max(left, 0), every * epoch + validation)
    return max(1, int((rounds * every + min(rest / epoch, every)) * steps_per_epoch)), every


def measure_costs(config: TrainConfig, network: Network, batches: TrainingBatches, validation: Sequence[Any]) -> Costs:
    """Time some steps, and put the weights back, so that the run is the same as one that is given its steps."""
    began, weights = time.perf_counter(), copy.deepcopy(network.model.state_dict())
    limit, ends = min(LONGEST_TRIAL, TRIAL_SHARE * 60 * (config.train.minutes or 0)), []
    # Without the other ranks, so that each can stop when it likes.
    trainer = Trainer(network, batches.task, config.train, config.optim, _ENDLESS, config.seed, World())
    for step in load_batches(batches, trainer):
        trainer.train_step(step)
        trainer.read_results()
        ends.append(time.perf_counter())
        if len(ends) >= UNTIMED_STEPS + LEAST_TIMED_STEPS and ends[-1] - ends[UNTIMED_STEPS - 1] > limit:
            break
    step_seconds = (ends[-1] - ends[UNTIMED_STEPS - 1]) / (len(ends) - UNTIMED_STEPS)
    with tempfile.TemporaryFile() as file:
        torch.save([weights, trainer.state_dict()], file)
    saving = time.perf_counter() - ends[-1]
    network.model.load_state_dict(weights)
    samples = batches.task.data.dataset.samples_to_cover(validation, batches.sampling).sum()
    scoring = VALIDATION_COST * step_seconds * samples / batches.sampling.batch_size
    costs = Costs(time.perf_counter() - began, step_seconds, float(scoring), saving)
    return Costs(*map(max, zip(*batches.world.gather(costs), strict=True)))
