"""One step of training, and the state that the next depends on."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sparse_nonlocal import experimental
from sparse_nonlocal.checkpoint.format import Checkpoint
from sparse_nonlocal.config.training import AnyOptim, TrainSettings
from sparse_nonlocal.errors import DivergedError, UserError
from sparse_nonlocal.kernels import bf16_convolutions
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.passes import Passes
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.batches import Batch
from sparse_nonlocal.tasks.targets import as_scalar
from sparse_nonlocal.tasks.task import Task
from sparse_nonlocal.training.ema import ModelEma
from sparse_nonlocal.training.guard import Snapshot, step_if
from sparse_nonlocal.training.optim import build_optimizer, freeze
from sparse_nonlocal.training.schedule import Schedule

MAX_NON_FINITE_IN_A_ROW = 20  # above the 16 halvings that fp16's loss scale may need


@dataclass
class Counters:
    """A run's progress, which its checkpoints store."""

    steps: int = 0
    non_finite_steps: int = 0
    non_finite_in_a_row: int = 0
    unlabelled_steps: int = 0
    seconds: float = 0.0
    data_seconds: float = 0.0


class StepResult(NamedTuple):
    """The figures of one step, over all ranks. `metrics` are the task's."""

    step: int
    loss: float
    metrics: dict[str, float]
    learning_rate: float
    voxels: int


class _PendingStep(NamedTuple):
    """A step whose figures are still on the device."""

    result: StepResult
    figures: Tensor  # the loss, whether it was finite, and this rank's part of each metric


class Trainer:
    """Takes optimizer steps on a task's loss, with gradient accumulation, mixed precision, DDP and an EMA."""

    def __init__(
        self,
        network: Network,
        task: Task,
        settings: TrainSettings,
        optim: AnyOptim,
        total_steps: int,
        seed: int,
        world: World,
        steps_per_epoch: int = 1,
    ) -> None:
        if settings.sync_norm and world.is_group:
            network.sync_norms()
        self.network = network
        self.settings = settings
        self.optim = optim
        self.task = task
        self.total_steps = total_steps
        self.seed = seed
        self.world = world
        self.counters = Counters()
        self.steps_per_epoch = steps_per_epoch
        self.frozen = freeze(network.model, optim.frozen)
        self._start_optimizer()
        self.scaler = torch.GradScaler(network.device.type, enabled=network.precision == "fp16")
        self.passes = experimental.training_passes(network, settings, world) or Passes(network)
        self.parallel: Any = self.passes
        if world.is_group:  # a user's model may have parameters that a pass leaves out
            self.parallel = DistributedDataParallel(self.passes, find_unused_parameters=network.expected is not None)
        self.ema = ModelEma(network, settings.average_decay) if settings.average_decay else None
        self.unread: list[_PendingStep] = []

    @property
    def eval_model(self) -> Network:
        """The network to score and save, which is the EMA if there is one."""
        return self.ema.network if self.ema else self.network

    def train_step(self, micro_batches: Sequence[Batch]) -> None:
        """Learn from this rank's share of a step. Its figures stay on the device until `read_results`."""
        step, self.counters.steps = self.counters.steps, self.counters.steps + 1
        self.passes.begin_step()
        with self.passes.staging() as held:
            batches = [batch.staged(self.network.device) for batch in micro_batches]
            weights = [float(self.task.loss_weight(b.targets)) if len(b.rows) else 0.0 for b in batches]
            sizes = [sum(weights), sum(len(b.rows) for b in batches), sum(len(b.features) for b in batches)]
            weight, rows, voxels = self.world.sum(sizes).tolist()
            held += batches
        if not rows:
            self.counters.unlabelled_steps += 1
            return

        # Seeded anew, so that dropout needs no saved state.
        torch.manual_seed(int(np.random.default_rng([self.seed, 2, step, self.world.rank]).integers(2**63)))
        statistics = Snapshot(self.network)
        loss, metrics = self._accumulate_gradients(batches, [share / weight for share in weights], rows)
        rate = self.schedule.set_rates(step)
        figures = torch.stack([*self._update_weights(loss, statistics), *metrics.values()])
        result = StepResult(step, math.nan, dict.fromkeys(metrics, math.nan), rate, int(voxels))
        self.unread.append(_PendingStep(result, figures))

    def read_results(self) -> list[StepResult]:
        """Wait for the steps since the last call, count those that were skipped, and return the others.

        All ranks must call it together.
        """
        unread, self.unread, results = self.unread, [], []
        figures = [step.figures.tolist() for step in unread]
        parts = [
            dict(zip(step.result.metrics, row[2:], strict=True)) for step, row in zip(unread, figures, strict=True)
        ]
        for step, (loss, is_finite, *_), *ranks in zip(unread, figures, *self.world.gather(parts), strict=True):
            if is_finite:
                self.counters.non_finite_in_a_row = 0
                metrics = {name: sum(part.get(name, 0) for part in ranks) for part in ranks for name in part}
                results.append(step.result._replace(loss=loss, metrics=metrics))
            else:
                self._count_non_finite_step()
        return results

    def state_dict(self) -> dict[str, Any]:
        """What resuming needs besides the weights of `eval_model`."""
        state: dict[str, Any] = {
            "progress": asdict(self.counters),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }
        if self.ema:
            state |= {"unaveraged": self.network.model.state_dict(), "averaged_steps": self.ema.steps}
        return state

    def restore(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.training or {}
        try:
            self.counters = Counters(**state["progress"])
            self.eval_model.model.load_state_dict(checkpoint.model)
            self._start_optimizer(state["optimizer"])
            if state["scaler"]:
                self.scaler.load_state_dict(state["scaler"])
            if self.ema:
                self.network.model.load_state_dict(state["unaveraged"])
                self.ema.steps.copy_(state["averaged_steps"])
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"The checkpoint's state does not fit its own config. {error!s:.400}") from error
        if self.counters.steps > self.total_steps:
            key = "steps" if self.settings.steps else "epochs"
            raise UserError(f"train.{key}={getattr(self.settings, key)} is fewer than the run has done already.")

    def _start_optimizer(self, state: Any = None) -> None:
        self.optimizer = build_optimizer(self.network.model, self.optim, state)
        self.schedule = Schedule(self.optimizer, self.optim, self.total_steps, self.steps_per_epoch)

    def _accumulate_gradients(
        self, batches: Sequence[Batch], shares: Sequence[float], total_rows: int
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return this rank's part of the step's loss and of each metric.

        `shares` are the batches' parts of the loss over all ranks, so the gradient is the same however a step is split.
        """
        device = self.network.device
        total_loss, metrics = torch.zeros((), device=device), dict[str, Tensor]()
        for batch, share in zip(batches, shares, strict=True):
            self.network.train()
            self.network.freeze_norms(None if self.settings.freeze_norm else self.frozen)
            with self.passes.staging() as held:
                rows, targets = (tensor.to(device, non_blocking=True) for tensor in (batch.rows, batch.targets))
                x = self.passes.prepare(batch.coordinates, batch.features)
                held += rows, targets, x, x.F
            with self.parallel.no_sync() if self.world.is_group and batch is not batches[-1] else nullcontext():
                outputs = self.parallel(x).index_select(0, rows)
                # Without rows the loss is zero, yet every rank must run backward.
                loss = as_scalar(self.task.loss(outputs, targets), "A loss") * share if len(rows) else outputs.sum()
                with bf16_convolutions(self.network.precision == "bf16"):
                    self.scaler.scale(loss * self.world.size).backward()  # the ranks' gradients get averaged
            total_loss += loss.detach()
            for name, mean in self.task.metrics(outputs.detach(), targets).items() if len(rows) else ():
                part = as_scalar(mean, f"The metric {name}").to(total_loss) * (len(rows) / total_rows)
                metrics[name] = metrics.get(name, 0) + part.detach()
        return total_loss, metrics

    def _update_weights(self, loss: Tensor, statistics: Snapshot) -> tuple[Tensor, Tensor]:
        """Return all ranks' loss, and whether the step was finite and so taken."""
        self.scaler.unscale_(self.optimizer)
        parameters = [parameter for parameter in self.network.parameters() if parameter.grad is not None]
        gradient_norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        faults = statistics.spoiled(loss.device) + ~(loss + gradient_norm).isfinite()
        loss, faults = self.world.sum_in_place(torch.stack([loss, faults]))
        is_finite = faults == 0
        if self.settings.clip_norm:
            nn.utils.clip_grads_with_norm_(parameters, self.settings.clip_norm, gradient_norm)
        step_if(is_finite, self.optimizer)
        statistics.restore_unless(is_finite)
        if self.ema:
            self.ema.update_if(is_finite, self.network)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss, is_finite

    def _count_non_finite_step(self) -> None:
        self.counters.non_finite_steps += 1
        self.counters.non_finite_in_a_row += 1
        if self.counters.non_finite_in_a_row >= MAX_NON_FINITE_IN_A_ROW:
            raise DivergedError(
                f"The loss or its gradient was not finite for {MAX_NON_FINITE_IN_A_ROW} steps in a row. They were "
                "all skipped. Try a lower optim.lr, train.clip_norm=1 or precision=fp32, and check data.features."
            )
