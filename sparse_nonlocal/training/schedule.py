"""The learning rate at each step. A schedule stores nothing, so a resumed run may change its rate or its length."""

import inspect
import math
import warnings

import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau

from sparse_nonlocal.config.targets import instantiate, resolve
from sparse_nonlocal.config.training import AnyOptim
from sparse_nonlocal.errors import UserError

LENGTHS = ("total_steps", "total_iters", "T_max")  # what torch's schedulers call the length of a run
POLY_POWER = 0.9
CYCLE_START, CYCLE_END = 0.1, 1e-4  # of the peak rate, as in Pointcept's configs for rooms


class Schedule:
    """Sets the optimizer's learning rates as a function of the step, so that no scheduler state is stored."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, settings: AnyOptim, total_steps: int, steps_per_epoch: int = 1
    ) -> None:
        self._optimizer, self._warmup, self._total_steps = optimizer, settings.warmup, total_steps
        self._curve = settings.curve
        self._peaks = [group["lr"] for group in optimizer.param_groups]
        self._steps_per_tick, self._ticks = steps_per_epoch if settings.schedule_every == "epoch" else 1, 0
        self._scheduler = None
        if settings.schedule:
            if (kind := resolve(settings.schedule)) is ReduceLROnPlateau:
                raise UserError("optim.schedule cannot follow a score. Choose another, and stop with train.patience.")
            known = dict.fromkeys(LENGTHS, max(1, total_steps // self._steps_per_tick)) | {"max_lr": self._peaks}
            taken = {name: value for name, value in known.items() if name in inspect.signature(kind).parameters}
            self._scheduler = instantiate(taken | settings.schedule, optimizer)

    def set_rates(self, step: int) -> float:
        """Return the rate of the parameters that have none of their own."""
        if self._scheduler:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*lr_scheduler.step")  # as it catches up, or after a skipped step
                while self._ticks < step // self._steps_per_tick:
                    self._scheduler.step()
                    self._ticks += 1
        elif self._curve == "one_cycle":
            self._cycle(step)
        else:
            for group, peak in zip(self._optimizer.param_groups, self._peaks, strict=True):
                group["lr"] = self._rise_and_fall(peak, step)
        return float(self._optimizer.param_groups[0]["lr"])

    def _rise_and_fall(self, peak: float, step: int) -> float:
        rising_steps = round(self._warmup * self._total_steps)
        if step < rising_steps:
            return peak * (step + 1) / rising_steps
        done, falling_steps = step - rising_steps, self._total_steps - rising_steps
        if self._curve == "poly":
            return peak * (1 - done / falling_steps) ** POLY_POWER
        return peak * _half_cosine(done, falling_steps)

    def _cycle(self, step: int) -> None:
        """The 1cycle policy (Smith and Topin, 2017): the momentum falls while the rate rises, and then returns.

        It gives the values of torch's OneCycleLR, which divides by zero if the rise takes exactly one step.
        """
        top = max(self._warmup * self._total_steps - 1, 0)
        if step < top:
            low, height = CYCLE_START, 1 - _half_cosine(step, top)
        else:
            low, height = CYCLE_END, _half_cosine(step - top, self._total_steps - 1 - top or 1)
        defaults = self._optimizer.defaults
        for group, peak in zip(self._optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = peak * (low + (1 - low) * height)
            if "betas" in defaults:
                group["betas"] = _cycled_momentum(defaults["betas"][0], height), *defaults["betas"][1:]
            elif "momentum" in defaults:
                group["momentum"] = _cycled_momentum(defaults["momentum"], height)


def _half_cosine(done: float, steps: float) -> float:
    """Falls from 1 to 0."""
    return (1 + math.cos(math.pi * done / steps)) / 2


def _cycled_momentum(middle: float, height: float) -> float:
    """From 0.95 at a `height` of 0 to 0.85 at 1, for a `middle` of 0.9. For any other it stays between 0 and 1."""
    return middle + min(middle, 1 - middle) * (0.5 - height)
