"""The course of a run: steps, checkpoints, validation and signals."""

import logging
import math
import statistics
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import joblib
import torch
from torch.utils.data import DataLoader

from sparse_nonlocal.checkpoint.format import Checkpoint
from sparse_nonlocal.config.paths import BEST, LAST
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.runners import runner_for
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.tasks.batches import Batch, TrainingBatches
from sparse_nonlocal.tasks.meter import Metrics
from sparse_nonlocal.training.folder import RunFolder
from sparse_nonlocal.training.tensorboard import TensorBoardLogger
from sparse_nonlocal.training.trainer import Trainer
from sparse_nonlocal.utils.integers import ceil_div
from sparse_nonlocal.utils.interrupts import Interrupted, Interrupts, outlive_signals
from sparse_nonlocal.utils.progress import Progress

log = logging.getLogger(__name__)
SECONDS_BETWEEN_PICTURES = 120
SMOOTHED_STEPS = 20  # the loss that is shown is the mean of this many
MOST_UNREAD = 10  # steps whose results wait on the device


def load_batches(batches: TrainingBatches, trainer: Trainer) -> Iterator[list[Batch]]:
    """Yield the micro-batches of each step that the trainer has yet to take."""
    workers, on_gpu = trainer.settings.workers, trainer.network.device.type == "cuda"
    if workers is None:  # on a CPU, the cores are better spent on the model
        workers = min(8, joblib.cpu_count() // torch.cuda.device_count()) if on_gpu else 0
    steps = range(trainer.counters.steps, trainer.total_steps)
    yield from DataLoader(
        batches, batch_size=None, sampler=steps, num_workers=workers, worker_init_fn=outlive_signals, pin_memory=on_gpu
    )


@dataclass
class Loop:
    """The training loop. `template` is what all the run's checkpoints have in common. Only the first rank logs."""

    trainer: Trainer
    batches: TrainingBatches
    validation_examples: dict[str, Any]
    template: Checkpoint
    folder: RunFolder
    best: Metrics | None = None
    stopped_early: bool = False
    _logger: TensorBoardLogger | None = None
    _interrupts: Interrupts = field(default_factory=Interrupts)
    _saved_at: float = field(default_factory=time.monotonic)
    _drawn_at: float = -math.inf
    _read_at: float = 0  # in the run's own seconds
    _losses: deque[float] = field(default_factory=lambda: deque(maxlen=SMOOTHED_STEPS))

    def run(self) -> None:
        """Raises `Interrupted` on a signal, once last.pt is up to date."""
        trainer, counters = self.trainer, self.trainer.counters
        self._read_at = counters.seconds
        with self._interrupts.deferred():
            self._begin()
            self._validate_if_due()  # a resumed run may have stopped between an epoch's checkpoint and its validation
            if self.stopped_early:
                return
            with Progress("Training", trainer.total_steps, "step", counters.steps, leave=True) as progress:
                asked_at = time.perf_counter()
                for batches in load_batches(self.batches, trainer):
                    counters.data_seconds += time.perf_counter() - asked_at
                    epoch = counters.steps // self.batches.steps_per_epoch + 1
                    trainer.train_step(batches)
                    counters.seconds += time.perf_counter() - asked_at
                    if self._is_logged(counters.steps - 1) or len(trainer.unread) >= MOST_UNREAD or not self._losses:
                        self._read_results()
                    progress.advance(f"epoch {epoch}, loss {statistics.fmean(self._losses or [math.nan]):.3f}")
                    self._after_step()
                    if self.stopped_early:
                        break
                    asked_at = time.perf_counter()

    def _begin(self) -> None:
        steps = self.trainer.counters.steps
        if len(set(self.trainer.world.gather(steps))) > 1:
            raise UserError("The ranks found different checkpoints. Put `output` on a disk that they all share.")
        self.best = self.folder.begin(self._checkpoint())
        log.info(f"{f'Resuming at step {steps:,} in' if steps else 'Saving to'} {self.folder.path}")
        if self.trainer.world.is_writer:
            self._logger = TensorBoardLogger(self.folder.path, steps)
            self._logger.hyperparameters(self.template.config.model_dump(), self.trainer.task)

    def _is_logged(self, step: int) -> bool:
        return step % self.trainer.settings.log_every == 0

    def _read_results(self) -> None:
        counters, began = self.trainer.counters, time.perf_counter()
        results = self.trainer.read_results()
        counters.seconds += time.perf_counter() - began
        seconds, self._read_at = counters.seconds - self._read_at, counters.seconds
        self._losses.extend(result.loss for result in results)
        if self._logger and results and self._is_logged(results[-1].step):
            self._logger.training(results[-1], sum(result.voxels for result in results) / seconds, self.trainer.network)

    def _after_step(self) -> None:
        overdue = time.monotonic() - self._saved_at >= 60 * self.trainer.settings.save_minutes
        # The ranks must agree, since saving and stopping involve them all.
        signalled, any_overdue = self.trainer.world.sum([self._interrupts.pending, overdue]).tolist()
        if signalled or any_overdue or self._at_end_of_epoch():
            self._read_results()  # a checkpoint counts the skipped steps
        if signalled:
            self._save(LAST)
            raise Interrupted(max(self.trainer.world.gather(self._interrupts.pending)))
        if any_overdue or self._at_end_of_epoch():
            self._save(LAST)
            self._validate_if_due()

    def _validate_if_due(self) -> None:
        finished = self.trainer.counters.steps == self.trainer.total_steps
        due = self._at_end_of_epoch() and self._epochs_done() % self.trainer.settings.validate_every == 0
        if not (finished or due):
            return
        if self.validation_examples:
            with self._interrupts.allowed():
                self._validate(finished)
        else:
            self._save(BEST)

    def _validate(self, finished: bool) -> None:
        trainer, task, sampling = self.trainer, self.trainer.task, self.batches.sampling
        trainer.world.share_buffers(trainer.eval_model)
        inference, meter = Inference(trainer.eval_model, sampling.voxelizer, task.activate), task.meter()
        runner = runner_for(task, inference)
        runner.score(self.validation_examples, sampling.batch_size, meter, trainer.world)
        epoch, step = self._epochs_done(), trainer.counters.steps
        metrics = {"split": "val", "epoch": epoch} | meter.compute()
        log.info(f"Epoch {epoch}/{self.template.config.train.epochs}: val {meter.summary(metrics)}")
        score, sign = meter.primary(metrics), 1 if task.higher_is_better else -1
        gain = sign * (score - meter.primary(self.best)) if self.best else math.inf
        if gain >= 0:
            self.best = metrics | {"risen_at": epoch if gain else self._improved_at()}
            self._save(BEST, self.best)
        if (patience := trainer.settings.patience) and not finished:
            # Only the writer knows the best of earlier launches.
            self.stopped_early = finished = trainer.world.gather(epoch - self._improved_at())[0] >= patience
        if self._logger:
            self._logger.scalars(step, meter.scalars(metrics))
            if finished or time.monotonic() - self._drawn_at > SECONDS_BETWEEN_PICTURES:
                cloud, targets, outputs = runner.preview(next(iter(self.validation_examples.values())))
                self._logger.images(step, meter.pictures(cloud, targets, outputs))
                self._logger.clouds(step, cloud.points, meter.point_colours(cloud, targets, outputs))
                self._logger.attention(step, inference, cloud, trainer.settings.attention_point)
                self._drawn_at = time.monotonic()

    def _improved_at(self) -> int:
        """The first epoch with the best score. best.pt holds the last."""
        best: Any = self.best
        return best.get("risen_at", best["epoch"])

    def _checkpoint(self, validation: Metrics | None = None) -> Checkpoint:
        weights, state = self.trainer.eval_model.model.state_dict(), self.trainer.state_dict()
        return self.template.model_copy(update={"model": weights, "validation": validation, "training": state})

    def _save(self, name: str, validation: Metrics | None = None) -> None:
        if self.trainer.world.is_writer:
            self._checkpoint(validation).save(self.folder.path / name)
        self._saved_at = time.monotonic()

    def _epochs_done(self) -> int:
        return ceil_div(self.trainer.counters.steps, self.batches.steps_per_epoch)

    def _at_end_of_epoch(self) -> bool:
        """With `train.steps`, the last epoch may be a short one."""
        steps = self.trainer.counters.steps
        return steps > 0 and (steps % self.batches.steps_per_epoch == 0 or steps == self.trainer.total_steps)
