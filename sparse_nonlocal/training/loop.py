"""The course of a run: steps, checkpoints, validation and signals."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from torch.utils.data import DataLoader
from tqdm import tqdm

from sparse_nonlocal.data.batches import Batch, TrainingBatches
from sparse_nonlocal.training.board import Board
from sparse_nonlocal.training.checkpoint import Checkpoint
from sparse_nonlocal.training.inference import Inference
from sparse_nonlocal.training.interrupts import Interrupted, Interrupts, outlive_signals
from sparse_nonlocal.training.metrics import Metrics, score, summary
from sparse_nonlocal.training.tasks import Task
from sparse_nonlocal.training.trainer import Trainer

log = logging.getLogger(__name__)
SECONDS_BETWEEN_PICTURES = 120


@dataclass
class Loop:
    """Only the writer has a `board`. `description` is what all the run's checkpoints have in common."""

    trainer: Trainer
    batches: TrainingBatches
    validation: Task | None
    description: Checkpoint
    folder: Path
    board: Board | None = None
    best: Metrics | None = None
    _interrupts: Interrupts = field(default_factory=Interrupts)
    _saved_at: float = 0.0
    _drawn_at: float = -math.inf

    def run(self) -> None:
        """Raises `Interrupted` on a signal, once last.pt is up to date."""
        trainer, progress = self.trainer, self.trainer.progress
        hidden = None if trainer.world.is_writer else True
        bar = tqdm(desc="Training", total=trainer.total_steps, initial=progress.steps, unit="step", disable=hidden)
        with self._interrupts.deferred(), bar:
            # A resumed run may have stopped between an epoch's checkpoint and its validation.
            self._validate_if_due()
            asked_at = time.perf_counter()
            for batches in self._remaining_batches():
                progress.data_seconds += time.perf_counter() - asked_at
                result = trainer.train_step(batches)
                seconds = time.perf_counter() - asked_at
                progress.seconds += seconds
                if result and self.board and (progress.steps - 1) % trainer.settings.log_every == 0:
                    self.board.training(progress.steps - 1, result, seconds, trainer.network)
                    bar.set_postfix(epoch=self._epochs_done() + 1, loss=f"{result.loss:.3f}", refresh=False)
                bar.update()
                self._after_step()
                asked_at = time.perf_counter()

    def _remaining_batches(self) -> Iterator[list[Batch]]:
        steps = range(self.trainer.progress.steps, self.trainer.total_steps)
        yield from DataLoader(
            self.batches,
            batch_size=None,
            sampler=steps,
            num_workers=self.trainer.settings.workers or 0,
            worker_init_fn=outlive_signals,
            pin_memory=self.trainer.network.device.type == "cuda",
        )

    def _after_step(self) -> None:
        overdue = time.monotonic() - self._saved_at >= 60 * self.trainer.settings.save_minutes
        # The ranks must agree, since saving and stopping involve them all.
        signalled, any_overdue = self.trainer.world.sum([self._interrupts.pending, overdue]).tolist()
        if signalled:
            self.save("last.pt")
            raise Interrupted(max(self.trainer.world.gather(self._interrupts.pending)))
        if any_overdue or self._at_end_of_epoch():
            self.save("last.pt")
            self._validate_if_due()

    def _validate_if_due(self) -> None:
        finished = self.trainer.progress.steps == self.trainer.total_steps
        due = self._at_end_of_epoch() and self._epochs_done() % self.trainer.settings.validate_every == 0
        if not (finished or due):
            return
        if self.validation:
            with self._interrupts.allowed():
                self._validate(self.validation, finished)
        else:
            self.save("best.pt")

    def _validate(self, task: Task, finished: bool) -> None:
        trainer, step = self.trainer, self.trainer.progress.steps
        trainer.world.share_buffers(trainer.result)
        inference = Inference(trainer.result, self.batches.voxelizer)
        confusion = task.confusion(inference, trainer.world)
        metrics = {"split": "val", "epoch": self._epochs_done(), **score(confusion, task.classes)}
        log.info(f"Epoch {metrics['epoch']}/{trainer.settings.epochs}: val {summary(metrics)}")
        if self.best is None or metrics[task.headline] >= self.best[task.headline]:
            self.best = metrics
            self.save("best.pt", metrics)
        if self.board:
            self.board.validation(step, metrics)
            if finished or time.monotonic() - self._drawn_at > SECONDS_BETWEEN_PICTURES:
                self.board.pictures(step, confusion, task, inference, trainer.settings.attention_point)
                self._drawn_at = time.monotonic()

    def save(self, name: str, validation: Metrics | None = None) -> None:
        if self.trainer.world.is_writer:
            weights = dict(self.trainer.result.model.state_dict())
            state = {"model": weights, "validation": validation, "training": self.trainer.state_dict()}
            self.description.model_copy(update=state).save(self.folder / name)
        self._saved_at = time.monotonic()

    def _epochs_done(self) -> int:
        return self.trainer.progress.steps // self.batches.steps_per_epoch

    def _at_end_of_epoch(self) -> bool:
        steps = self.trainer.progress.steps
        return steps > 0 and steps % self.batches.steps_per_epoch == 0
